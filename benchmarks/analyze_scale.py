"""Time `primacy analyze` on logs of a million trials, from the file to the report, and take its peak memory.

python benchmarks/analyze_scale.py [--trials N] [--read-only]
"""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

MOST_SECONDS, MOST_MEGABYTES = 30, 1000
READ_ONLY = "import sys; from primacy.experiments.analyze import read_log; read_log(sys.argv[1])"


def shared_orders(names: list[str], rng: random.Random) -> list[list[str]]:
    """Every order of a short list, or the rotations of two shuffles of a long one."""
    if len(names) <= 5:
        return [list(order) for order in itertools.permutations(names)]
    shuffles = [rng.sample(names, len(names)) for _ in range(2)]
    return [order[cut:] + order[:cut] for order in shuffles for cut in range(len(names))]


def lines(options: int, trials: int, suffix: str) -> Iterator[str]:
    """Each item in two orders, from a chooser that takes the first slot one time in five and else the gold."""
    rng = random.Random(0)
    names = [f"label_{number}" for number in range(options)]
    spell = "|".join if suffix == "csv" else json.dumps
    orders = [(order[0], spell(order)) for order in shared_orders(names, rng)]
    if suffix == "csv":
        yield "item,order,choice,gold\n"
    for item in range(trials // 2):
        gold = rng.choice(names)
        for first, order in rng.sample(orders, 2):
            choice = first if rng.random() < 0.2 else gold
            if suffix == "csv":
                yield f"{item},{order},{choice},{gold}\n"
            else:
                yield f'{{"item": {item}, "order": {order}, "choice": "{choice}", "gold": "{gold}"}}\n'


def measure(command: list[str]) -> tuple[float, float, float]:
    """The command's wall time and CPU time in seconds, and its peak memory in megabytes."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1_000_000)
    parser.add_argument("--read-only", action="store_true", help="only read the log: no summary, folder or report")
    arguments = parser.parse_args()
    print("| options | format | file, MB | wall, s | CPU, s | peak, MB |\n| --- | --- | --- | --- | --- | --- |")
    within = True
    for options, suffix in itertools.product((4, 77), ("csv", "jsonl")):
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, f"log.{suffix}")
            with log.open("w", encoding="utf-8") as file:
                file.writelines(lines(options, arguments.trials, suffix))
            analyze = ["-m", "primacy", "analyze", str(log), "--out", str(Path(folder, "run")), "--json"]
            wall, cpu, peak = measure(
                [sys.executable, *(["-c", READ_ONLY, str(log)] if arguments.read_only else analyze)]
            )
            size = log.stat().st_size / 1e6
        print(f"| {options} | {suffix} | {size:.0f} | {wall:.1f} | {cpu:.1f} | {peak:.0f} |", flush=True)
        within &= wall < MOST_SECONDS and peak < MOST_MEGABYTES
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
