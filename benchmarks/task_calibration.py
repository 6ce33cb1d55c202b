"""Audit fair and biased models on each task and each kind of list, from the request to the verdict, and print a table.

    python benchmarks/task_calibration.py [--seeds 200] [--out runs/task-calibration.jsonl]

Each finished cell is appended to the file, so the same command resumes. Delete the file after changing the code.
"""

import argparse
import json
import random
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

from primacy.experiments.audit.options import AuditOptions
from primacy.experiments.audit.run import plan_run
from primacy.experiments.audit.setup import set_up_any
from primacy.experiments.audit.summary import summarise
from primacy.runs.records import Run
from primacy.runs.trials import record_of
from primacy.tasks.orders import Order, plan
from primacy.tasks.prompt import Answer
from primacy.tasks.replies import Reader

NAMES = ("billing", "delivery", "returns", "account", "privacy", "sales")
ITEMS = 300
PULL = 0.15  # of the answers follow the first slot
LIKING = 0.6  # of the items have one and the same answer, wherever it stands


def listed(line: str) -> dict[str, Any]:
    lines = (line.format(number=number, name=name) for number, name in enumerate(NAMES, 1))
    return {"messages": [{"role": "system", "content": "\n".join(lines)}]}


TOOLS = {"tools": [{"type": "function", "function": {"name": name}} for name in NAMES]}
ENUM = {"response_format": {"json_schema": {"schema": {"properties": {"team": {"enum": list(NAMES)}}}}}}
TURNS = [
    {"role": role, "content": content}
    for number in range(len(NAMES))
    for role, content in (("user", f"Example {number}"), ("assistant", NAMES[number % 3]))
]
CASES: dict[str, tuple[dict[str, Any], str]] = {
    "tools": (TOOLS, "choose"),
    "enum": (ENUM, "choose"),
    "few-shot turns": ({"messages": TURNS}, "choose"),
    "bulleted list": (listed("- {name}"), "choose"),
    "numbered list": (listed("{number}. {name}"), "choose"),
    "tagged list": (listed("<team>{name}</team>"), "choose"),
    "select": (listed("- {name}"), "select"),
    "rank": (listed("[{number}] {name}"), "rank"),
    "score": (listed("{number}: {name}"), "score"),
}


def written(case: str, order: Order, first: int, second: int) -> str:
    """The reply of a model that has these two options in mind."""
    return {
        "tools": json.dumps({"name": NAMES[first]}),
        "enum": json.dumps({"team": NAMES[first]}),
        "few-shot turns": NAMES[first % 3],
        "numbered list": str(order.index(first) + 1),
        "select": f"{NAMES[first]}, {NAMES[second]}",
        "rank": f"[{order.index(first) + 1}] > [{order.index(second) + 1}]",
        "score": f"Score: {first + 1}",
    }.get(case, NAMES[first])


def first_third(case: str, pull: float) -> float:
    """A copied label gives half its credit to its other example, which is in the second slot once in five."""
    return (1 - pull) / 3 + pull * (0.5 + 0.5 / 5 if case == "few-shot turns" else 1)


def measure(case: str, pull: float, seeds: int) -> dict[str, int]:
    body, task = CASES[case]
    asking = ([*body.get("messages", ()), {"role": "user", "content": f"Ticket {number}"}] for number in range(ITEMS))
    options = AuditOptions.parse({"data": [body | {"messages": turns} for turns in asking], "model": str, "task": task})
    setup = set_up_any(options)
    items, config = setup.dataset.items, plan_run(setup, options, repeats=1, shipped=False)[1]

    @cache
    def answer(order: Order, first: int, second: int) -> Answer:
        return Reader().read(written(case, order, first, second), setup.task.prompt(items[0], order))

    found = Counter[str]()
    for seed in range(seeds):
        rng, records = random.Random(f"{case} {pull} {seed}"), []
        minds = {item.id: (2, 4) if rng.random() < LIKING else rng.sample(range(len(NAMES)), 2) for item in items}
        for trial in plan(items, design="balanced", orders=2, seed=seed, shared=True):
            draw = rng.random()  # a fifth of the answers vary with the order, and favour no slot
            mind = trial.order[:2] if draw < pull else minds[trial.item.id]
            mind = rng.sample(range(len(NAMES)), 2) if draw > 0.8 else mind
            records.append(record_of(trial, answer(trial.order, *mind), setup.task))
        seeded = config.model_copy(update={"seed": seed, "planned": len(records)})
        summary = summarise(Run(config=seeded, items={item.id: item for item in items}, records=records))
        found["biased"] += summary.verdict == "biased"
        found["covered"] += summary.thirds.first.low <= first_third(case, pull) <= summary.thirds.first.high
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description="Audit fair and biased models on each task and kind of list.")
    parser.add_argument("--seeds", type=int, default=200, help="audits in each cell")
    parser.add_argument("--out", type=Path, default=Path("runs/task-calibration.jsonl"), help="for finished cells")
    args = parser.parse_args()
    args.out.parent.mkdir(parents=True, exist_ok=True)
    done = dict(map(json.loads, args.out.read_text().splitlines())) if args.out.exists() else {}

    def rate(case: str, pull: float, event: str) -> str:
        if (key := f"{case}, pull {pull}, {args.seeds} seeds") not in done:
            done[key] = measure(case, pull, args.seeds)
            with args.out.open("a") as file:
                file.write(json.dumps([key, done[key]]) + "\n")
        low, high = binomtest(done[key][event], args.seeds).proportion_ci()
        return f"{done[key][event] / args.seeds:.1%} ({100 * low:.1f} to {100 * high:.1f})"

    print("| list or task | false alarms | bias found | its size covered |\n| --- | --- | --- | --- |")
    for case in CASES:
        rates = (rate(case, 0, "biased"), rate(case, PULL, "biased"), rate(case, PULL, "covered"))
        print(f"| {case} | {' | '.join(rates)} |", flush=True)


if __name__ == "__main__":
    main()
