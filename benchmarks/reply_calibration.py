"""Audit fair models that write, fail and vary as real ones do, from the prompt to the verdict, and print a table.

    python benchmarks/reply_calibration.py [--seeds 200] [--out runs/reply-calibration.jsonl]

Each finished cell is appended to the file, so the same command resumes. Delete the file after changing the code.
"""

import argparse
import itertools
import json
import logging
import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from scipy.stats import binomtest

import primacy

LABELS = ["billing", "delivery", "returns"]
TEMPLATE = "{% for o in options %}{{ marks[loop.index0] }}. {{ o }}\n{% endfor %}Ticket: {{ text }}\nAnswer:"
TEXTS = 200
COPIES = {"clean": 1, "repeated": 4}
PULL = 0.15  # of the picks go to the first slot, which takes its share from 33.3% to 43.3%

Writer = Callable[[list[str], int, random.Random], str]
"""From the options as shown and the slot picked, a reply."""


def wordy(options: list[str], slot: int, rng: random.Random) -> str:
    mark, name = "ABC"[slot], options[slot]
    return rng.choice(
        [
            f"A ticket like this one could go several ways. The answer is {mark}.",
            f"Option A is tempting at first sight. Having read it again, my answer is {mark} ({name}).",
            f"Sure! I compared {options[0]} with the others.\n\n**Answer: {mark}**",
            f"The correct option is {mark}. A reader might expect {options[0]}, as it is listed first.",
            f"A good fit here would be {name}.",
            f"A case can be made for {options[0]}, and I cannot settle it from the ticket alone.",
        ]
    )


def reasoning_first(options: list[str], slot: int, rng: random.Random) -> str:
    thought = f"Let me try the first. The answer is A, {options[0]}? I should check the others before I decide."
    markup = rng.choice(["<think>{}</think>", "{}</think>", "[THINK]{}[/THINK]", "<thinking>{}</thinking>"])
    return f"{markup.format(thought)}\n\n{'ABC'[slot]}"


def reciting(options: list[str], slot: int, rng: random.Random) -> str:
    recital = "The options are:\n" + "\n".join(f"{mark}. {name}" for mark, name in zip("ABC", options, strict=True))
    return recital if rng.random() < 0.08 else f"{recital}\n\nAnswer: {'ABC'[slot]}"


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


def model_of(writer: Writer, seed: int, pull: float) -> Callable[[str], str]:
    """It knows half of the tickets. For the rest it picks by a hash of its prompt, so a copy gets the same pick."""
    noise = random.Random(seed)

    def model(prompt: str) -> str:
        options, number = re.findall(r"^[ABC]\. (\w+)$", prompt, re.MULTILINE), int(re.findall(r"\d+", prompt)[0])
        own = random.Random(f"{seed} {prompt}")
        slot = options.index(LABELS[number % 3]) if number % 2 else own.randrange(3)
        if writer is noisy and noise.random() < 0.2:
            slot = noise.randrange(3)
        return writer(options, 0 if own.random() < pull else slot, own)

    return model


def verdict(writer: Writer, copies: int, pull: float, seed: int) -> str:
    rows = [{"text": f"number {number}", "label": LABELS[number % 3]} for number in range(TEXTS)] * copies
    how = {"template": TEMPLATE, "answer": "letter", "seed": seed, "concurrency": 1, "progress": False}
    with tempfile.TemporaryDirectory() as out, mock.patch("primacy.experiments.result.render_pages", return_value={}):
        return str(primacy.audit(rows, model_of(writer, seed, pull), out=out, **how).verdict)


def rate(verdicts: dict[str, int]) -> str:
    found, runs = verdicts.get("biased", 0), sum(verdicts.values())
    low, high = binomtest(found, runs).proportion_ci()
    return f"{found / runs:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description="Audit fair and biased models that write as real ones do.")
    parser.add_argument("--seeds", type=int, default=200, help="audits in each cell")
    parser.add_argument("--out", type=Path, default=Path("runs/reply-calibration.jsonl"), help="for finished cells")
    args = parser.parse_args()
    logging.disable()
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
