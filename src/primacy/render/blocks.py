"""A report as blocks: a headline, then sections of sentences, tables and charts.

An experiment makes one `Page`. The terminal, the HTML page, the notebook and the export are all drawn from that.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from primacy.errors import PrimacyError
from primacy.render.text import NAME_LENGTH, one_line, percent
from primacy.runs.config import RunConfig
from primacy.stats.intervals import Estimate

if TYPE_CHECKING:
    from altair import LayerChart

Paragraph = tuple[str, str]
"""The few words that open it in bold, and the rest."""


class Cell(NamedTuple):
    value: str
    detail: str = ""  # in smaller type, such as an interval
    link: str = ""  # to a page within the run's folder
    estimate: Estimate | None = None  # the numbers behind it, for a spreadsheet


def cell(estimate: Estimate | None, show: Callable[[float], str] = percent) -> Cell:
    if estimate is None:
        return Cell("")
    return Cell(show(estimate.value), f"{show(estimate.low)} to {show(estimate.high)}", estimate=estimate)


def quoted(estimate: Estimate | None, show: Callable[[float], str] = percent) -> str:
    """A figure and its interval, for a sentence."""
    return "unknown" if estimate is None else "{} ({})".format(*cell(estimate, show))


class Table(NamedTuple):
    """Its first column names its rows."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    printed: bool = False  # in the terminal too
    marked: int | None = None  # the row that stands out


class Chart(NamedTuple):
    draw: Callable[[int], "LayerChart"]  # at a width
    caption: str
    wide: bool = True  # else it stands beside what follows


class ExamplesLink(NamedTuple):
    """Points at the page that holds the data."""

    what: str


Block = str | Table | Chart | ExamplesLink


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


class Example(NamedTuple):
    """Something of the user's own: an item, a prompt or a reply."""

    text: str
    label: str = ""
    answers: Sequence[Cell] = ()


class Examples(NamedTuple):
    title: str
    examples: Sequence[Example]
    introduction: str = ""


@dataclass(frozen=True, kw_only=True)
class Page:
    config: RunConfig
    kind: str
    size: str
    tone: str  # a verdict's, for its colour
    label: str = "Finding"
    headline: str  # what happened, in words that need no paper
    points: Sequence[Paragraph] = ()
    next_steps: Sequence[Paragraph] = ()
    next_command: str = ""  # to paste; it names the run's folder, so only the terminal shows it
    key_figures: Sequence[Sequence[Cell]] = ()  # each a name, a figure and its sample
    warnings: Sequence[str]
    notes: Sequence[str]
    private_notes: Sequence[str] = ()  # which may quote the data: for the terminal and the page of examples
    sections: Sequence[Section]
    method: Sequence[Paragraph]
    examples: Sequence[Examples] = ()  # kept off the page that gets forwarded
    failure: PrimacyError | None = None  # which sets the command's exit status

    @property
    def title(self) -> str:
        data, model = one_line(self.config.data, NAME_LENGTH), self.config.model.get("name")
        return f"{one_line(str(model), NAME_LENGTH)} on {data}" if model else data


def skipped_notes(skipped: Mapping[str, int]) -> list[str]:
    return [f"Skipped {number:,}: {reason}." for reason, number in skipped.items()]
