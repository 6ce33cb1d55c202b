"""A page in the terminal: what happened, what to do next, and then its main tables. No word is ever split."""

import datetime
import itertools
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

from primacy.render.blocks import Page, Table
from primacy.render.text import plain
from primacy.runs.calls import Calls

GAP = 2  # spaces between columns
_COLOURS = {"biased": "red", "no_bias_found": "green"}
Line = tuple[str, str]  # with its style
StyledRow = tuple[list[str], str]


def print_page(page: Page, console: Console, said: Iterable[str] = ()) -> None:
    """Notes that were `said` while the run was going on are not repeated."""

    def wrapped(text: str, style: str = "", indent: str = "") -> list[Line]:
        return [(indent + line, style) for line in _wrap(safe(text), console.width - len(indent))]

    def safe(text: str) -> str:
        return plain(text).encode(console.encoding, "backslashreplace").decode(console.encoding)

    steps = [line for lead, text in page.next_steps for line in wrapped(f"{lead}. {text}", indent="  ")]
    steps += [(f"  {safe(page.next_command)}", "bold")] * bool(page.next_command)
    tables = [
        block for section in page.sections for block in section.blocks if isinstance(block, Table) and block.printed
    ]
    notes = [note for note in dict.fromkeys([*page.private_notes, *page.notes]) if note not in set(said)]
    paragraphs = [
        *(wrapped(f"Warning: {warning}", "yellow") for warning in page.warnings),
        wrapped(page.headline, f"bold {_COLOURS.get(page.tone, '')}"),
        *(wrapped(f"{lead}. {text}") for lead, text in page.points),
        [("What to do next", "bold"), *steps] if steps else [],
        wrapped(f"{page.title}: {page.size}"),
    ]
    # Neighbours with the same columns share their widths, so that they line up.
    for _, alike in itertools.groupby(tables, lambda table: table.headings[1:]):
        rows = [([*map(safe, texts)], style) for table in alike for texts, style in _rows(table)]
        paragraphs += (list(_laid_out(part, console.width)) for part in _parts(rows[1:], console.width))
    paragraphs.append([line for note in notes for line in wrapped(f"Note: {note}")])
    for number, lines in enumerate(filter(None, paragraphs)):
        for text, style in [("", "")] * bool(number) + lines:
            console.print(Text(text, style), soft_wrap=True)


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, max(width, 1), break_long_words=False, break_on_hyphens=False) or [""]


def _rows(table: Table) -> Iterator[StyledRow]:
    yield [""] * len(table.headings), ""
    yield list(table.headings), "bold"
    for number, (name, *cells) in enumerate(table.rows):
        texts = (f"{cell.value} ({cell.detail})" if cell.detail else cell.value for cell in cells)
        yield [name.value, *texts], "bold green" if number == table.marked else ""


def _widths(rows: Sequence[StyledRow]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*(texts for texts, _ in rows), strict=True)]


def _longest_word(rows: Sequence[StyledRow]) -> int:
    return max((cell_len(word) for texts, _ in rows for word in texts[0].split()), default=0)


def _parts(rows: list[StyledRow], width: int) -> Iterator[list[StyledRow]]:
    """A table that is too wide comes in parts, each with the rows' names."""
    widths, columns = _widths(rows), list[int]()
    room = width - max(min(widths[0], width // 4), _longest_word(rows))
    for column in range(1, len(widths) + 1):
        if column == len(widths) or (columns and sum(widths[kept] + GAP for kept in (*columns, column)) > room):
            yield [([texts[kept] for kept in (0, *columns)], style) for texts, style in rows]
            columns = []
        columns.append(column)


def _laid_out(rows: list[StyledRow], width: int) -> Iterator[Line]:
    longest, *widths = _widths(rows)
    names = max(min(longest, width - sum(widths) - GAP * len(widths)), _longest_word(rows))
    for (name, *texts), style in rows:
        first, *rest = [name] if cell_len(name) <= names else _wrap(name, names)
        figures = (" " * (GAP + room - cell_len(text)) + text for text, room in zip(texts, widths, strict=True))
        yield (first + " " * (names - cell_len(first)) + "".join(figures)).rstrip(), style
        yield from ((f" {line}", style) for line in rest)


# Progress on standard error: a bar in a terminal or notebook, and an occasional line in a log.

LINE_EVERY = 20.0  # seconds


@contextmanager
def progress_bar(done: int, total: int, unit: str = "trials", *, show: bool = True) -> Iterator[Callable[[], None]]:
    if not show:
        yield lambda: None
        return
    console = Console(stderr=True, force_jupyter=False)
    if not console.is_terminal:
        yield _lines(console, done, total, unit)
        return
    columns = (BarColumn(), MofNCompleteColumn(), f"{unit},", TimeRemainingColumn(), "left")
    with Progress(*columns, console=console, transient=True, speed_estimate_period=120, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda: bar.advance(task)


@contextmanager
def calls_progress(calls: Calls, *, show: bool) -> Iterator[Callable[[str], None]]:
    """For a run that cannot know its length: each batch of calls has a bar. Yields a function that names the work."""
    console, doing, said, made = Console(stderr=True, force_jupyter=False), "", time.monotonic(), 0
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    bar = Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not (show and console.is_terminal)
    )
    task = bar.add_task("", total=None)

    def name(work: str) -> None:
        nonlocal doing
        doing = plain(work)

    def advance() -> None:
        nonlocal said, made
        made += 1
        bar.advance(task)
        if show and bar.disable and time.monotonic() - said >= LINE_EVERY:
            console.print(f"{made:,} calls made; now {doing}", highlight=False, markup=False)
            said = time.monotonic()

    before = calls.on_expect, calls.on_add
    calls.on_expect, calls.on_add = lambda count: bar.reset(task, total=count, description=doing), advance
    try:
        with bar if not bar.disable else nullcontext():
            yield name
    finally:
        calls.on_expect, calls.on_add = before


def _lines(console: Console, done: int, total: int, unit: str) -> Callable[[], None]:
    start = said = time.monotonic()
    made = 0

    def advance() -> None:
        nonlocal said, made
        made += 1
        if (now := time.monotonic()) - said >= LINE_EVERY:
            left = datetime.timedelta(seconds=round((now - start) / made * (total - done - made)))
            console.print(f"{done + made:,} of {total:,} {unit}, {left} left", highlight=False)
            said = now

    return advance
