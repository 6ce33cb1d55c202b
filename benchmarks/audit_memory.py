"""The peak memory of an audit of Banking77 on a local model, at ten times the usual 3,000 items.

    python benchmarks/audit_memory.py DATA_DIR [--model NAME] [--items 30000] [--every 1]

Banking77 has 13,083 items, so they are taken in turn more than once. It takes about an hour on two cores. With
`--every 10` the model computes only every tenth pack, and those between get that one's scores. Every trial is still
tokenised, packed, stored and analysed, and a pack holds as many trials at any size.
"""

import argparse
import csv
import itertools
import sys
import tempfile
from pathlib import Path

from analyze_scale import measure
from speed import SMOL

from primacy.data.public_sets import read_banking77

THINNED = """
import itertools, runpy, sys
from primacy.models.local.engine import Engine

score, turns, last = Engine.score, itertools.cycle(range(int(sys.argv.pop(1)))), []

def thinned(engine, pack, **how):
    if not next(turns):
        last[:] = score(engine, pack, **how)
    return list(itertools.islice(itertools.cycle(last), len(pack)))

Engine.score = thinned
runpy.run_module("primacy", run_name="__main__")
"""


def write_items(folder, count, path):
    rows = [row.values for split in ("test", "train") for row in read_banking77(folder, split).rows]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(itertools.islice(itertools.cycle(rows), count))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--model", default=SMOL)
    parser.add_argument("--items", type=int, default=30_000)
    parser.add_argument("--every", type=int, default=1, help="the packs to each one that is computed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_items(options.data_dir, options.items, data := Path(folder, "banking77.csv"))
        audit = ["audit", str(data), "--model", options.model, "--limit", str(options.items), "--out", f"{folder}/run"]
        *_, megabytes = measure([sys.executable, "-c", THINNED, str(options.every), *audit])
    print(f"{options.items:,} items: {megabytes / 1000:.2f} GB")


if __name__ == "__main__":
    main()
