"""A report as a headline and sections of sentences, charts and tables: one form for the page, terminal and notebook."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from rich.console import Console
from rich.table import Table as Grid

from primacy.experiments.audit import wording
from primacy.experiments.audit.wording import provenance
from primacy.render.html import Pages, draw, environment, render_examples
from primacy.render.terminal import safe_text
from primacy.render.text import percent, title
from primacy.runs.config import RunConfig
from primacy.runs.folder import EXAMPLES, REPORT
from primacy.stats.estimates import Estimate

if TYPE_CHECKING:
    from altair import LayerChart


COLUMN_WIDTH = 16  # of the terminal, for each column of figures


class Cell(NamedTuple):
    value: str
    interval: str = ""
    link: str = ""  # to a page within the run's folder


def cell(estimate: Estimate | None, show: Callable[[float], str] = percent) -> Cell:
    return (
        Cell("") if estimate is None else Cell(show(estimate.value), f"{show(estimate.low)} to {show(estimate.high)}")
    )


def quoted(estimate: Estimate | None, show: Callable[[float], str] = percent) -> str:
    """A figure and its interval, for a sentence."""
    return "unknown" if estimate is None else "{} ({})".format(*cell(estimate, show)[:2])


class Sheet(NamedTuple):
    """A table whose first column names its rows."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    printed: bool = False  # in the terminal too


class Chart(NamedTuple):
    draw: Callable[[int], "LayerChart"]  # at a width
    caption: str


class Section(NamedTuple):
    title: str
    parts: Sequence[str | Sheet | Chart]


@dataclass(frozen=True, kw_only=True)
class Findings:
    config: RunConfig
    kind: str
    size: str
    tone: str  # a verdict's, for its colour
    headline: str
    points: Sequence[tuple[str, str]]  # leads and paragraphs that follow the headline
    warnings: Sequence[str]
    notes: Sequence[str]
    sections: Sequence[Section]
    method: Sequence[tuple[str, str]]
    quoted: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by heading, for the page that holds the data


def render_findings(findings: Findings) -> Pages:
    config = findings.config
    has_examples = bool(config.example_prompt or any(findings.quoted.values()))
    template = environment().get_template("findings.html")
    page = template.render(
        findings=findings, wording=wording, draw=draw, has_examples=has_examples, provenance=provenance(config)
    )
    return {REPORT: page} | ({EXAMPLES: render_examples(config, findings.quoted)} if has_examples else {})


def render_findings_card(findings: Findings) -> str:
    return environment().get_template("findings_card.html").render(findings=findings, wording=wording)


def print_findings(findings: Findings, console: Console) -> None:
    for warning in findings.warnings:
        console.print(safe_text(f"Warning: {warning}\n", console, "yellow"))
    console.print(safe_text(f"{findings.headline}\n", console, "bold"))
    for lead, text in findings.points:
        console.print(safe_text(f"{lead}. {text}\n", console))
    console.print(safe_text(f"{title(findings.config)}: {findings.size}", console))
    for sheet in (part for section in findings.sections for part in section.parts):
        if isinstance(sheet, Sheet) and sheet.printed:
            for grid in _grids(sheet, console):
                console.print()
                console.print(grid)
    if findings.notes:
        console.print(safe_text("\n" + "\n".join(f"Note: {note}" for note in findings.notes), console))


def _grids(sheet: Sheet, console: Console) -> Iterator[Grid]:
    """A sheet with more columns than the terminal has room for comes in parts, each with the rows' names."""
    numbers = range(1, len(sheet.headings))
    size = math.ceil(len(numbers) / math.ceil(len(numbers) * COLUMN_WIDTH / console.width))
    for start in numbers[::size]:
        shown = [0, *range(start, min(start + size, numbers.stop))]
        grid = Grid(box=None, pad_edge=False, padding=(0, 2, 0, 0))
        for number in shown:
            heading = safe_text(sheet.headings[number], console)
            grid.add_column(heading, justify="right" if number else "left", overflow="fold")
        grid.columns[0].no_wrap = all(len(row[0].value) <= console.width // 4 for row in sheet.rows)
        for row in sheet.rows:
            cells = (row[number] for number in shown[1:])
            texts = (f"{one.value} ({one.interval})" if one.interval else one.value for one in cells)
            grid.add_row(*(safe_text(text, console) for text in (row[0].value, *texts)))
        yield grid
