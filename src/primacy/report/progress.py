"""Progress on standard error: a bar in a terminal or notebook, and an occasional line in a log."""

import datetime
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

LINE_EVERY = 20.0  # seconds


@contextmanager
def progress_bar(done: int, total: int) -> Iterator[Callable[[], None]]:
    console = Console(stderr=True, force_jupyter=False)
    if not console.is_terminal:
        yield _lines(console, done, total)
        return
    columns = (BarColumn(), MofNCompleteColumn(), "trials,", TimeRemainingColumn(), "left")
    with Progress(*columns, console=console, transient=True, speed_estimate_period=120, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda: bar.advance(task)


@contextmanager
def no_progress(done: int, total: int) -> Iterator[Callable[[], None]]:
    yield lambda: None


def _lines(console: Console, done: int, total: int) -> Callable[[], None]:
    start = said = time.monotonic()
    made = 0

    def advance() -> None:
        nonlocal said, made
        made += 1
        if (now := time.monotonic()) - said >= LINE_EVERY:
            left = datetime.timedelta(seconds=round((now - start) / made * (total - done - made)))
            console.print(f"{done + made:,} of {total:,} trials, {left} left", highlight=False)
            said = now

    return advance
