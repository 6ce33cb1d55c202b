"""A run as a self-contained HTML page to forward, a second page with its data, and as a small card for a notebook."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import jinja2
from markupsafe import Markup

from primacy.experiments.audit import charts, wording
from primacy.experiments.audit import page as examples
from primacy.experiments.audit import page as tables
from primacy.experiments.audit import wording as method
from primacy.experiments.audit.figures import Summary
from primacy.render import text as text_of
from primacy.render.charts import NARROW, WIDE, can_draw, to_svg
from primacy.render.text import plain, shorten
from primacy.runs.config import RunConfig
from primacy.runs.folder import EXAMPLES, REPORT
from primacy.runs.records import Run

if TYPE_CHECKING:
    from altair import LayerChart


PROMPT_LENGTH = 200_000  # characters of a prompt or template; config.json holds them whole


class Drawing(NamedTuple):
    """A chart as inline SVG. A wide one is drawn again for phones, where shrinking it would make its text illegible."""

    narrow: Markup
    wide: Markup | None = None


Pages = dict[str, str]
"""A run's pages, by their files' names."""


def render_pages(run: Run, summary: Summary) -> Pages:
    config = run.config
    flipped, flipped_total = examples.flipped_items(run)
    failures, failed_total = examples.failures(run)
    samples = {"flipped": flipped, "flipped_total": flipped_total, "failed_total": failed_total}
    page = _render(
        "audit.html",
        run,
        summary,
        tables=tables.tables(summary),
        drawings=_drawings(summary),
        remarks=[*tables.skipped(summary), *summary.notes],
        next_steps=method.next_steps(config, summary),
        method=method.method(config, summary),
        provenance=method.provenance(config),
        **samples,
    )
    return {REPORT: page, EXAMPLES: render_examples(config, {}, failures=failures, **samples)}


def render_examples(config: RunConfig, quoted: Mapping[str, Sequence[str]], **samples: object) -> str:
    """The page that holds the data. `quoted` has texts by their heading; the prompt follows them."""
    prompt = {
        "The first prompt, as the model got it": config.example_prompt,
        "The system message": config.model.get("system"),
        "The template behind every prompt": config.template,
    }
    quoted = {**quoted, **{title: [shorten(str(text), PROMPT_LENGTH)] for title, text in prompt.items() if text}}
    template = environment().get_template("examples.html")
    return template.render({"flipped": (), "failures": ()} | samples, config=config, wording=wording, quoted=quoted)


def render_card(run: Run, summary: Summary) -> str:
    """A fragment with the warnings, the verdict and the key figures, styled inline so that it restyles nothing else."""
    return _render("card.html", run, summary)


def _render(name: str, run: Run, summary: Summary, /, **context: object) -> str:
    template = environment().get_template(name)
    key_figures = tables.key_figures(summary)
    return template.render(config=run.config, summary=summary, wording=wording, key_figures=key_figures, **context)


@functools.cache
def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("primacy.render"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.globals["text_of"] = text_of
    return made


def _visible(value: object) -> object:
    """Applied to all that a template prints, before escaping, so that no field can be forgotten."""
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _drawings(summary: Summary) -> dict[str, Drawing]:
    """The charts that this run has figures for. With two or three options, thirds add nothing to the slots."""
    drawings = {}
    curve, accuracy = summary.curve, summary.accuracy
    thirds_help = summary.slots is None or len(summary.slots) > 3
    if curve:
        drawings["slots"] = draw(functools.partial(charts.slot_chart, curve), wide=thirds_help)
    if summary.thirds and thirds_help:
        drawings["thirds"] = Drawing(_svg(charts.thirds_chart(summary.thirds)))
    by_third = summary.accuracy_by_gold_third if curve is None or curve.options > wording.SHORT_LIST else None
    if accuracy and by_third:
        drawings["accuracy_thirds"] = Drawing(_svg(charts.accuracy_thirds_chart(by_third, accuracy.value)))
    if accuracy and curve and curve.accuracy and any(curve.accuracy):
        chart = functools.partial(charts.accuracy_chart, curve.accuracy, accuracy.value)
        drawings["accuracy"] = draw(chart, wide=curve.options > wording.SHORT_LIST)
    return drawings


def draw(chart: Callable[[int], "LayerChart"], *, wide: bool = True) -> Drawing:
    return Drawing(_svg(chart(NARROW)), _svg(chart(WIDE)) if wide else None)


def _svg(chart: "LayerChart") -> Markup:
    return Markup(to_svg(chart) if can_draw() else "")
