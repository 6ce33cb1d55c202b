"""Check the test and the intervals on simulated audits, and print a Markdown table.

    python benchmarks/calibration.py [--audits 500] [--out runs/calibration.jsonl] [--by-chooser]
    python benchmarks/calibration.py --audits 2000 --recheck paper 5 20 uniform

Each finished cell is appended to the file, so the same command resumes. Delete the file after changing the statistics.
"""

import argparse
import itertools
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any, get_args

import numpy as np
from calibration_choosers import CHOOSERS, FAIR, Decided, Plan, plan

from primacy.stats.agreement import accuracy, flip_rate
from primacy.stats.bias import divergence, measure_bias, verdict
from primacy.stats.slots import Picks, third_weights
from primacy.tasks.orders import Design

OPTIONS, ITEMS = (2, 5, 77), (20, 150, 3000)
RECHECK_SEED = 1_000_000
THIRDS = ("first", "middle", "last")
COVERED = {"thirds": THIRDS, "SPEM": ("spem",), "flips": ("flips",), "accuracy": ("accuracy",)}

Rates = dict[str, dict[str, float]]
"""For each chooser, the share of audits with each verdict and in which each interval held the truth."""


def audit(planned: Plan, outcome: Decided, seed: int) -> dict[str, bool]:
    """One audit's verdict, and whether each interval that it gives holds the truth."""
    trials, shared = planned.trials(outcome.choice), planned.sharing is not None
    picks = Picks(trials, planned.sharing)
    thirds, bias = picks.thirds(), measure_bias(picks, seed)
    intervals = [*thirds, bias.spem, flip_rate(trials, shared).interval, accuracy(trials, shared)]
    true_thirds = third_weights(planned.options) @ outcome.shares
    truths = [*true_thirds, divergence(outcome.shares), outcome.flip_rate, outcome.accuracy]
    found = verdict(bias.p_value, thirds)
    return {"biased": found == "biased", "no_bias_found": found == "no_bias_found"} | {
        name: bool(interval.low - 1e-9 <= truth <= interval.high + 1e-9)
        for name, interval, truth in zip((*THIRDS, "spem", "flips", "accuracy"), intervals, truths, strict=True)
        if interval is not None
    }


def simulate(options: int, items: int, design: Design, audits: int, only: str | None = None) -> Rates:
    """Audit every chooser, or `only` one of them on seeds that the table does not use."""
    names, first = ([only], RECHECK_SEED) if only else (list(CHOOSERS), 0)
    hits: dict[str, Counter[str]] = {name: Counter() for name in names}
    given: dict[str, Counter[str]] = {name: Counter() for name in names}
    for seed in range(first, first + audits):
        rng = np.random.default_rng([seed, options, items, design == "paper", 1])
        planned = plan(options, items, design, seed, rng)
        for name in names:
            result = audit(planned, CHOOSERS[name](planned, rng), seed)
            hits[name].update({key: int(hit) for key, hit in result.items()})
            given[name].update(result.keys())
    return {name: {key: hits[name][key] / count for key, count in given[name].items()} for name in names}


def table(cells: list[dict[str, Any]]) -> str:
    """A row a cell, with the worst chooser's false alarms and the worst chooser's coverage of each figure."""
    head = ["design", "options", "items", "false alarms, mean", "worst", *COVERED, "finds 45%", "clears"]
    rows = []
    for cell in cells:
        rates = cell["rates"]
        alarms = [rates[name]["biased"] for name in FAIR]
        coverage = [min(each[key] for each in rates.values() for key in keys) for keys in COVERED.values()]
        found = [rates["45% first third"]["biased"], rates["ignores order"]["no_bias_found"]]
        shares = [sum(alarms) / len(alarms), max(alarms), *coverage, *found]
        rows.append([cell["design"], str(cell["options"]), f"{cell['items']:,}", *(f"{100 * s:.1f}" for s in shares)])
    return _markdown(head, rows)


def table_by_chooser(cells: list[dict[str, Any]]) -> str:
    keys = ["biased", "no_bias_found", *itertools.chain(*COVERED.values())]
    rows = [
        [cell["design"], str(cell["options"]), f"{cell['items']:,}", name, *(f"{100 * rates[k]:.1f}" for k in keys)]
        for cell in cells
        for name, rates in cell["rates"].items()
    ]
    return _markdown(["design", "options", "items", "chooser", *keys], rows)


def _markdown(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description="Check the test and the intervals on simulated audits.")
    parser.add_argument("--audits", type=int, default=500, help="audits for each cell and chooser")
    parser.add_argument("--out", type=Path, default=Path("runs/calibration.jsonl"), help="where finished cells go")
    parser.add_argument("--by-chooser", action="store_true", help="print a row for each chooser")
    parser.add_argument(
        "--recheck", nargs=4, metavar=("DESIGN", "OPTIONS", "ITEMS", "CHOOSER"), help="one chooser, on fresh seeds"
    )
    args = parser.parse_args()
    if args.recheck:
        design, options, items, name = args.recheck
        print(json.dumps(simulate(int(options), int(items), design, args.audits, name)))
        return
    args.out.parent.mkdir(parents=True, exist_ok=True)
    done = [json.loads(line) for line in args.out.read_text().splitlines()] if args.out.exists() else []
    cells = []
    for design, options, items in itertools.product(get_args(Design), OPTIONS, ITEMS):
        key = {"design": design, "options": options, "items": items, "audits": args.audits}
        cell = next((cell for cell in done if key.items() <= cell.items()), None)
        if cell is None:
            print(f"{design}, {options} options, {items} items", file=sys.stderr)
            cell = key | {"rates": simulate(options, items, design, args.audits)}
            with args.out.open("a") as file:
                file.write(json.dumps(cell) + "\n")
        cells.append(cell)
    print(table_by_chooser(cells) if args.by_chooser else table(cells))


if __name__ == "__main__":
    main()
