"""Check `--until` on simulated audits of 3,000 items, and print a Markdown table.

    python benchmarks/until_calibration.py [--audits 500] [--out runs/until-calibration.jsonl]

Each finished cell is appended to the file, so the same command resumes. Delete the file after changing the statistics.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from calibration import COVERED, audit
from calibration_choosers import CHOOSERS, FAIR, Decided, Plan, plan

from primacy.stats.intervals import at_error_rate
from primacy.stats.looks import error_rate_at, look_sizes
from primacy.stats.slots import Picks
from primacy.tasks.orders import block_of

OPTIONS, ITEMS, WIDTH = (2, 12, 77), 3000, 0.1
GOALS = ("decided", str(WIDTH))


def first(planned: Plan, items: int) -> Plan:
    kept = planned.item < items
    order = planned.order[kept]
    sharing = planned.sharing and tuple(square for square in planned.sharing if np.isin(square.orders, order).all())
    return replace(planned, item=planned.item[kept], order=order, gold=planned.gold[kept], sharing=sharing)


def stops(stages: dict[int, Plan], outcome: Decided, seed: int) -> Iterator[tuple[str, dict[str, int]]]:
    """For each goal, the audit at the look where it is met, or at the last."""
    waiting = set(GOALS)
    for items, stage in stages.items():
        seen = outcome._replace(choice=outcome.choice[: len(stage.item)])
        with at_error_rate(error_rate_at(list(stages), items)):
            found, thirds = audit(stage, seen, seed), Picks(stage.trials(seen.choice), stage.sharing).thirds()
        narrow = all(max(third.high - third.value, third.value - third.low) <= WIDTH for third in thirds)
        for goal, met in zip(GOALS, (found["biased"] or found["no_bias_found"], narrow), strict=True):
            if goal in waiting and (met or items == ITEMS):
                waiting.remove(goal)
                yield goal, {name: int(hit) for name, hit in found.items()} | {"items": items}
        if not waiting:
            return


def simulate(options: int, audits: int) -> dict[str, dict[str, Counter[str]]]:
    looks = look_sizes(ITEMS, options, block_of(options, 2, design="balanced", shared=True))
    totals: dict[str, dict[str, Counter[str]]] = {goal: defaultdict(Counter) for goal in GOALS}
    for seed in range(audits):
        rng = np.random.default_rng([seed, options, 2])
        planned = plan(options, ITEMS, "balanced", seed, rng)
        stages = {items: first(planned, items) for items in looks}
        for name, chooser in CHOOSERS.items():
            for goal, found in stops(stages, chooser(planned, rng), seed):
                totals[goal][name].update(found)
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--audits", type=int, default=500, help="audits for each cell and chooser")
    parser.add_argument("--out", type=Path, default=Path("runs/until-calibration.jsonl"), help="for finished cells")
    args = parser.parse_args()
    args.out.parent.mkdir(parents=True, exist_ok=True)
    done = dict(map(json.loads, args.out.read_text().splitlines())) if args.out.exists() else {}
    head = ["until", "options", "false alarms, mean", "worst", *COVERED, "finds 45%", "after items", "fair: items"]
    print(f"| {' | '.join(head)} |\n{'| --- ' * len(head)}|")
    for options in OPTIONS:
        if (key := f"{options} options, {args.audits} audits") not in done:
            done[key] = simulate(options, args.audits)
            with args.out.open("a") as file:
                file.write(json.dumps([key, done[key]]) + "\n")
        for goal, totals in done[key].items():
            alarms, planted = [totals[name]["biased"] for name in FAIR], totals["45% first third"]
            covered = [min(each[key] for each in totals.values() for key in keys) for keys in COVERED.values()]
            counts = [sum(alarms) / len(alarms), max(alarms), *covered, planted["biased"]]
            cells = [f"{100 * count / args.audits:.1f}" for count in counts]
            cells += [f"{each['items'] / args.audits:,.0f}" for each in (planted, totals["ignores order"])]
            print(f"| {goal} | {options} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
