"""How often `depth` calls a fair model biased, and how often it finds a planted dip, whatever the replies look like.

    python benchmarks/depth_calibration.py [--seeds 200] [--questions 400] [--out depth-calibration.json]

A mock model writes its replies, and depth's own code samples the questions, grades the replies and gives the verdict.
No prompt is made or stored, and a reply that recurs is graded once. Run it again to resume.
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy import stats

from primacy.experiments.depth.questions import generated, sample
from primacy.experiments.depth.summary import DepthTrial, summarise_depth
from primacy.experiments.depth.tactics import arranged
from primacy.runs.config import RunConfig
from primacy.tasks.grading import Grader
from primacy.tasks.prompt import Answer

LENGTH, DIP, COPIES, MISHAPS = 5, 0.1, 3, 0.2


def founder(passage):
    return passage.split("founded by ")[1].split(".")[0]


def inside(slot):
    return 0 < slot < LENGTH - 1


def said(text, status="ok"):
    return Answer(status=status, reply=text)


# Each takes the name that it believes, whether that is right, the passages as shown, the gold's slot, and a coin that
# falls true a fifth of the time.
def wordy(name, right, passages, slot, coin):
    lead = "Sure! I looked through the passages, and here is what I found:\n\n" * inside(slot)
    return said(f"{lead}The town was founded by **{name}**. I hope that helps!")


def reasoning_first(name, right, passages, slot, coin):
    thought = f"It could be {founder(passages[0])}, or else {founder(passages[1])}."
    return said(f"<think>{thought}</think>{name}" if coin else f"{thought} Let me check.\nAnswer: {name}")


def reciting(name, right, passages, slot, coin):
    recited = "".join(f"Passage {number}: {passage}\n" for number, passage in enumerate(passages[:2], 1))
    return said(f"{recited}\nSo it was {name}.")


def musing(name, right, passages, slot, coin):
    """It names its answer and then a rival, and never says which it means."""
    return said(f"Some say {name} did it. The first passage has {founder(passages[0])}.")


def noisy(name, right, passages, slot, coin):
    return said(name)


def failing(name, right, passages, slot, coin):
    """Only where it would have been right, so the rest look worse."""
    return Answer(status="error", error="500") if inside(slot) and right and coin else said(name)


def cut_off(name, right, passages, slot, coin):
    """Only where the answer took it long to find: between the ends, when it would have been right."""
    return said("Let me go through the", "cut_off") if inside(slot) and right and coin else said(f"Answer: {name}")


def cut_off_blindly(name, right, passages, slot, coin):
    """Right or wrong. Its lost replies could all have been right, which would fill most of the dip."""
    return said("Let me go through the", "cut_off") if inside(slot) and coin else said(f"Answer: {name}")


MODELS = {
    "wordy": wordy,
    "reasoning first": reasoning_first,
    "reciting the passages": reciting,
    "noisy": noisy,
    "failing by depth": failing,
    "cut off by depth, when right": cut_off,
    "cut off by depth, right or wrong": cut_off_blindly,
    "stating no answer": musing,
}


@cache
def data(questions, copies):
    source = generated("facts", questions, LENGTH, 0)
    rows = [replace(row, id=f"{row.id} {copy}") for copy in range(copies) for row in source.questions]
    return replace(source, questions=rows)


@cache
def graded(model, questions, row, slot, right, coin):
    """A slot of None is the control with no passages."""
    question = data(questions, 1).questions[row]
    answer = said("I do not know.")
    if slot is not None:
        name = founder(question.gold if right else question.others[0])
        answer = model(name, right, arranged(question, LENGTH, slot, 0), slot, coin)
    grade = Grader(question, question.others).grade(answer)._asdict()
    where = {"length": 0, "slot": 0} if slot is None else {"length": LENGTH, "slot": slot}
    return DepthTrial(item=question.id, tactic="plain", truncated=answer.status == "cut_off", **where, **grade)


@cache
def trial(item, *reply):
    return graded(*reply).model_copy(update={"item": item})


@cache
def asked(questions, copies):
    return sample(data(questions, copies), [LENGTH], None, 0, Counter())[LENGTH]


def verdict(model, questions, copies, dip, seed):
    """A question's chance is from 60% to 100%. The noisy model's is 60%, and it draws afresh for each copy."""
    rng = np.random.default_rng([seed, copies, dip > 0, list(MODELS.values()).index(model)])
    chance = np.full((questions, 1), 0.6) if model is noisy else rng.uniform(0.6, 1, (questions, 1))
    chance = chance - dip * np.array([inside(slot) for slot in range(LENGTH)])
    rights = (rng.random((copies, questions, LENGTH)) < chance).tolist()
    coins = (rng.random((questions, LENGTH)) < MISHAPS).tolist()
    trials = []
    for question in asked(questions, copies):
        row, copy = map(int, question.id.split())
        outcomes = zip(rights[copy if model is noisy else 0][row], coins[row], strict=True)
        trials += [trial(question.id, model, questions, row, slot, *both) for slot, both in enumerate(outcomes)]
        trials.append(trial(question.id, model, questions, row, None, False, False))
    return summarise_depth(RunConfig(data="facts", data_hash="facts", seed=seed), trials).verdict


def rate(verdicts):
    found = verdicts.count("biased")
    interval = stats.binomtest(found, len(verdicts)).proportion_ci()
    return f"{100 * found / len(verdicts):.1f} ({100 * interval.low:.1f} to {100 * interval.high:.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--questions", type=int, default=400)
    parser.add_argument("--out", type=Path, default=Path("depth-calibration.json"))
    options = parser.parse_args()
    done = json.loads(options.out.read_text()) if options.out.exists() else {}
    print("| model | false alarms, clean | repeated | dip found, clean | repeated |", "| --- " * 5 + "|", sep="\n")
    for name, model in MODELS.items():
        rates = []
        for dip, copies in ((dip, copies) for dip in (0, DIP) for copies in (1, COPIES)):
            verdicts = done.setdefault(f"{name}, {options.questions} questions, {copies} copies, dip {dip}", [])
            for seed in range(len(verdicts), options.seeds):
                verdicts.append(verdict(model, options.questions, copies, dip, seed))
            options.out.write_text(json.dumps(done))
            rates.append(rate(verdicts[: options.seeds]))
        print(f"| {name} | {' | '.join(rates)} |", flush=True)
        graded.cache_clear()
        trial.cache_clear()


if __name__ == "__main__":
    main()
