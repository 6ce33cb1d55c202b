"""Try each limit of docs/reference/limits.md at its edge and past it, in a process with capped memory and time.

python benchmarks/limits.py [CASE ...] [--only edge|past] [--size N]

At the edge a case must end with status 0. Past it, it must end in seconds with status 2, and name its cause.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import typer
from limit_cases import CASES

from primacy.cli.commands import expected_failures

MOST_BYTES = 10**9
CAP_BYTES = 2 * MOST_BYTES  # higher, to show by how much a case misses
EDGE_SECONDS, REFUSAL_SECONDS = 3600, 30  # of processor time, with starting up and writing the input
UNFORESEEN = ("did not expect", "memory ran out")  # these have status 2 as well


class Decided(NamedTuple):
    status: int
    peak: int  # bytes, with any processes that it started
    seconds: float
    message: str


def attempt(name: str, size: int, seconds: int) -> Decided:
    """The cap is on resident memory, since PyTorch and the charts' engine reserve far more than they use."""

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    command = [sys.executable, str(Path(__file__).resolve()), name, "--size", str(size), "--here"]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+", errors="replace") as errors:
        child = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors, preexec_fn=cap)
        peak, deadline = 0, time.monotonic() + 10 * seconds  # for one that sleeps
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error):
                family = [child, *child.children(recursive=True)]
                # A child that has not yet started its own program shows its parent's memory.
                peak = max(peak, sum({tuple(p.cmdline()): p.memory_info().rss for p in family}.values()))
                for process in family if peak > CAP_BYTES or time.monotonic() > deadline else ():
                    process.kill()
            time.sleep(0.1)
        _, status, usage = ended
        errors.seek(0)
        message = "".join(errors.read().rpartition("Error: ")[1:]) if status else ""
    peak = max(peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    return Decided(os.waitstatus_to_exitcode(status), peak, usage.ru_utime + usage.ru_stime, " ".join(message.split()))


def holds(outcome: Decided, *, past: bool) -> bool:
    explained = not any(words in outcome.message for words in UNFORESEEN)
    return outcome.status == (2 if past else 0) and explained and outcome.peak <= MOST_BYTES


def run_here(name: str, size: int) -> int:
    try:
        with expected_failures():
            CASES[name].run(size)
    except typer.Exit as ended:
        return ended.exit_code
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--only", choices=["edge", "past"])
    parser.add_argument("--size", type=int, help="try this size instead")
    parser.add_argument("--here", action="store_true", help="in this process and folder, with no cap")
    given, missed = parser.parse_args(), 0
    if unknown := set(given.cases) - CASES.keys():
        parser.error(f"there is no case {min(unknown)}")
    if given.here:
        return run_here(given.cases[0], given.size)
    print(f"{'case':<20}{'size':>16}  status  peak MB  CPU s")
    for name in given.cases or CASES:
        edge = CASES[name].edge
        for size in [given.size] if given.size else [edge] * (edge > 0) + CASES[name].past:
            if given.only == ("edge" if (past := size > edge) else "past"):
                continue
            outcome = attempt(name, size, REFUSAL_SECONDS if past else EDGE_SECONDS)
            missed += not (held := holds(outcome, past=past))
            figures = f"{size:>16,}{outcome.status:>8}{outcome.peak / 1e6:>9.0f}{outcome.seconds:>7.0f}"
            print(f"{name:<20}{figures}  {'ok    ' if held else 'MISSED'}  {outcome.message[:200]}", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
