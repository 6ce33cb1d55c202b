"""Progress on standard error: a bar in a terminal or notebook, and an occasional line in a log."""

import datetime
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from primacy.render.text import plain
from primacy.runs.calls import Calls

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
