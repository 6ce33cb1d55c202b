"""A page as self-contained HTML to forward, a second file with its data, and a small card for a notebook."""

import functools
import json
from collections.abc import Mapping

import jinja2
from markupsafe import Markup

from primacy.render import charts
from primacy.render.blocks import Chart, Example, Examples, Page
from primacy.render.text import plain, shorten
from primacy.runs.config import RunConfig
from primacy.runs.folder import EXAMPLES, REPORT
from primacy.tasks.templates import SYSTEM_END

PROMPT_LENGTH = 200_000  # characters of a prompt or template; config.json holds them whole
VALUE_LENGTH = 600


def render_pages(page: Page) -> dict[str, str]:
    """By their files' names."""
    config = page.config
    prompt = {
        "The first prompt, as the model got it": config.example_prompt,
        "The system message": config.model.get("system"),
        "The template behind every prompt": (config.template or "").replace(SYSTEM_END, "\n\n"),
    }
    prompts = [Examples(name, [Example(shorten(str(text), PROMPT_LENGTH))]) for name, text in prompt.items() if text]
    examples = [
        group
        for group in (Examples("Notes", [*map(Example, page.private_notes)]), *page.examples, *prompts)
        if group.examples
    ]
    pages = {REPORT: _render("report.html", page, has_examples=bool(examples), provenance=provenance(config))}
    return pages | ({EXAMPLES: _render("examples.html", page, examples=examples)} if examples else {})


def render_card(page: Page) -> str:
    """A fragment, styled inline so that it restyles nothing else."""
    return _render("card.html", page)


def provenance(config: RunConfig) -> dict[str, dict[str, str]]:
    """Groups of names and values: what a reader needs to repeat the run, but for the prompt."""
    data = {"name": config.data, "credit": config.credit, "hash": config.data_hash or None, "limit": config.limit}
    columns = {f"{role} column": column for role, column in config.columns.items()}
    settings = ("design", "orders", "repeats", "answer", "seed") if config.design else ("seed",)
    groups: dict[str, Mapping[str, object]] = {
        "Model": {name: value for name, value in config.model.items() if name != "system"},
        "Data": data | columns,
        "Run": {name: getattr(config, name) for name in ("command", *settings)}
        | {name: value for name, value in config.settings.items() if name != "descriptions"}
        | config.observed,
        "Versions": config.versions,
    }
    return {
        title: {name: _value(value) for name, value in group.items() if value is not None}
        for title, group in groups.items()
        if group
    }


def _value(value: object) -> str:
    return shorten(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), VALUE_LENGTH)


def _render(name: str, page: Page, **context: object) -> str:
    return _environment().get_template(name).render(page=page, svg=_svg, **context)


@functools.cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("primacy.render"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _visible(value: object) -> object:
    """Applied to all that a template prints, before escaping, so that no field can be forgotten."""
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _svg(chart: Chart, *, wide: bool) -> Markup:
    return Markup(charts.to_svg(chart.draw(charts.WIDE if wide else charts.NARROW)) if charts.can_draw() else "")
