"""A run's summary in the terminal: warnings, one sentence, then the figures."""

from collections.abc import Iterable

from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from primacy.experiments.audit import wording
from primacy.experiments.audit.figures import Summary
from primacy.experiments.audit.page import Table, skipped, tables
from primacy.render.text import plain, title
from primacy.runs.records import Run

_COLOURS = {"biased": "red", "no_bias_found": "green", "inconclusive": "yellow"}


def print_summary(run: Run, summary: Summary, console: Console) -> None:
    for warning in summary.warnings:
        console.print(safe_text(f"Warning: {warning}", console, "yellow"))
        console.print()
    console.print(safe_text(wording.headline(summary), console, f"bold {_COLOURS[summary.verdict]}"))
    console.print()
    console.print(safe_text(f"{title(run.config)}: {wording.size(summary)}", console))
    console.print(_grid(tables(summary).values(), console))
    if summary.judge and summary.judge.candidates:
        console.print()
        console.print(safe_text(wording.winner(summary.judge), console, "bold"))
    remarks = [*skipped(summary), *(f"Note: {note}" for note in summary.notes)]
    if remarks:
        console.print()
        console.print(safe_text("\n".join(remarks), console))


def _grid(shown: Iterable[Table], console: Console) -> Grid:
    """All the tables in one grid, so that their columns line up."""
    grid = Grid.grid(padding=(0, 2))
    # Rich would otherwise cut a cell with an ellipsis, which an ASCII terminal cannot print.
    grid.add_column(overflow="fold", max_width=32)
    for _ in range(3):
        grid.add_column(justify="right", overflow="fold")
    for number, table in enumerate(shown):
        headings = ("", "95% interval", "sample") if number == 0 else ()
        grid.add_row()
        grid.add_row(safe_text(table.title, console, "bold"), *(Text(heading, "dim") for heading in headings))
        for figure in table.figures:
            label = safe_text(f"  {figure.label}", console)
            grid.add_row(label, Text(figure.value, "bold"), Text(figure.interval), Text(figure.sample, "dim"))
    return grid


def safe_text(text: str, console: Console, style: str = "") -> Text:
    """Text that Rich will not read as markup, and that the console's encoding can carry."""
    encodable = plain(text).encode(console.encoding, "backslashreplace").decode(console.encoding)
    return Text(encodable, style)
