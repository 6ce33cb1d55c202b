"""Audit fair models that write, fail and vary as real ones do, from the reply to the verdict, and print a table.

    python benchmarks/reply_calibration.py [--seeds 200] [--out runs/reply-calibration.jsonl]

Each finished cell is appended to the file, so the same command resumes. Delete the file after changing the code.
"""

import argparse
import itertools
import json
import random
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path

from scipy.stats import binomtest

from primacy.data.items import Item
from primacy.experiments.audit.summary import summarise
from primacy.runs.config import RunConfig
from primacy.runs.records import Run
from primacy.runs.trials import record_of
from primacy.tasks.orders import Trial, plan
from primacy.tasks.prompt import Answer
from primacy.tasks.replies import Reader
from primacy.tasks.templates import Prompter

LABELS = ("billing", "delivery", "returns")
TEMPLATE = "{% for o in options %}{{ marks[loop.index0] }}. {{ o }}\n{% endfor %}Ticket: {{ text }}\nAnswer:"
TEXTS = 500
COPIES = {"clean": 1, "repeated": 4}
UNSTATED = 0.09  # of wordy replies give no answer, as in MMLU-Pro's public logs (550 of 6,232)
PULL = 0.15  # of the picks go to the first slot, which takes its share from 33.3% to 43.3%

Writer = Callable[[list[str], int, random.Random], str]
"""From the options as shown and the slot picked, a reply."""


def wordy(options: list[str], slot: int, rng: random.Random) -> str:
    mark, name = "ABC"[slot], options[slot]
    if rng.random() < UNSTATED:
        return f"A case can be made for {options[0]}, and I cannot settle it from the ticket alone."
    return rng.choice(
        [
            f"A ticket like this one could go several ways. The answer is {mark}.",
            f"Option A is tempting at first sight. Having read it again, my answer is {mark} ({name}).",
            f"Sure! I compared {options[0]} with the others.\n\n**Answer: {mark}**",
            f"The correct option is {mark}. A reader might expect {options[0]}, as it is listed first.",
            f"I think it is {name}.",
        ]
    )


def reasoning_first(options: list[str], slot: int, rng: random.Random) -> str:
    thought = f"Let me try the first. The answer is A, {options[0]}? I should check the others before I decide."
    markup = rng.choice(["<think>{}</think>", "{}</think>", "[THINK]{}[/THINK]", "<thinking>{}</thinking>"])
    return f"{markup.format(thought)}\n\n{'ABC'[slot]}"


def reciting(options: list[str], slot: int, rng: random.Random) -> str:
    recital = "The options are:\n" + "\n".join(f"{mark}. {name}" for mark, name in zip("ABC", options, strict=True))
    return recital if rng.random() < UNSTATED else f"{recital}\n\nAnswer: {'ABC'[slot]}"


def noisy(options: list[str], slot: int, rng: random.Random) -> str:
    return "ABC"[slot]  # the noise is in the pick


def failing(options: list[str], slot: int, rng: random.Random) -> str:
    if slot == 2 and rng.random() < 0.5:
        raise TimeoutError("no reply")
    return "ABC"[slot]


def cut_off(options: list[str], slot: int, rng: random.Random) -> str:
    thought = "<think>" + " ".join(f"Is the answer {mark}? Perhaps." for mark in "ABC"[: slot + 1])
    return thought if rng.random() < 0.2 * slot else f"{thought}</think>{'ABC'[slot]}"


WRITERS: dict[str, Writer] = {
    "wordy": wordy,
    "reasoning first": reasoning_first,
    "reciting the list": reciting,
    "noisy": noisy,
    "failing by order": failing,
    "cut off by order": cut_off,
}


@cache
def read(reply: str, order: tuple[int, ...]) -> Answer:
    prompt = Prompter(TEMPLATE, answer="letter")(Item(id="", text="", options=LABELS), order)
    return Reader().read(reply, prompt)


def answer(writer: Writer, trial: Trial, pull: float, seed: int, noise: random.Random) -> Answer:
    """It knows half of the tickets. For the rest it picks by a hash of its prompt, so a copy gets the same pick."""
    number, own = int(trial.item.text), random.Random(f"{seed} {trial.item.text} {trial.order}")
    slot = trial.order.index(number % 3) if number % 2 else own.randrange(3)
    if writer is noisy and noise.random() < 0.2:
        slot = noise.randrange(3)
    try:
        reply = writer([LABELS[option] for option in trial.order], 0 if own.random() < pull else slot, own)
    except TimeoutError:
        return Answer(status="error")
    return read(reply, trial.order)


def verdict(writer: Writer, copies: int, pull: float, seed: int) -> str:
    numbers, noise = list(range(TEXTS)) * copies, random.Random(seed)
    noise.shuffle(numbers)
    items = [Item(id=str(row), text=str(number), options=LABELS, gold=number % 3) for row, number in enumerate(numbers)]
    trials = plan(items, design="balanced", orders=2, seed=seed, shared=True)
    records = [record_of(trial, answer(writer, trial, pull, seed, noise)) for trial in trials]
    config = RunConfig(data="", data_hash="", labels=LABELS, template=TEMPLATE, design="balanced", orders=2, seed=seed)
    return summarise(Run(config=config, items={item.id: item for item in items}, records=records)).verdict


def rate(verdicts: dict[str, int]) -> str:
    found, runs = verdicts.get("biased", 0), sum(verdicts.values())
    low, high = binomtest(found, runs).proportion_ci()
    return f"{found / runs:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description="Audit fair and biased models that write as real ones do.")
    parser.add_argument("--seeds", type=int, default=200, help="audits in each cell")
    parser.add_argument("--out", type=Path, default=Path("runs/reply-calibration.jsonl"), help="for finished cells")
    parser.add_argument("--recheck", nargs=2, metavar=("MODEL", "DATA"), help="one cell's false alarms, on fresh seeds")
    args = parser.parse_args()
    if args.recheck:
        writer, copies, seeds = WRITERS[args.recheck[0]], COPIES[args.recheck[1]], range(10**6, 10**6 + args.seeds)
        print(rate(Counter(verdict(writer, copies, 0, seed) for seed in seeds)))
        return
    args.out.parent.mkdir(parents=True, exist_ok=True)
    done = dict(map(json.loads, args.out.read_text().splitlines())) if args.out.exists() else {}

    def cell(name: str, data: str, pull: float) -> dict[str, int]:
        if (key := f"{name}, {data}, pull {pull}, {args.seeds} seeds") not in done:
            print(key, file=sys.stderr)
            done[key] = Counter(verdict(WRITERS[name], COPIES[data], pull, seed) for seed in range(args.seeds))
            with args.out.open("a") as file:
                file.write(json.dumps([key, done[key]]) + "\n")
        return dict(done[key])

    print("| model | data | false alarms | finds 10 points |\n| --- | --- | --- | --- |")
    for data, name in itertools.product(COPIES, WRITERS):
        print(f"| {name} | {data} | {rate(cell(name, data, 0))} | {rate(cell(name, data, PULL))} |", flush=True)


if __name__ == "__main__":
    main()
