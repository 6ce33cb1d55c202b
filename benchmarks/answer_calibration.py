"""Does `fix --task answer` find the best length and order, and does rewording pass for a flip or a bias?

    python benchmarks/answer_calibration.py [CASE ...] [--seeds 200]

The retriever misses, and the model finds a passage with a known chance, so each arrangement's accuracy is known.
"""

import argparse
import random
import re
import tempfile

import numpy as np
from scipy import stats

import primacy

QUESTIONS, PASSAGES, NEAR = 1000, 20, 0.02
RECALL = {1: 0.22, 3: 0.39, 5: 0.52, 10: 0.70, 20: 0.77}  # the chance that the top so many hold the answer
RANKS = np.diff(np.interp(range(PASSAGES + 1), [0, *RECALL], [0, *RECALL.values()]))
WORDINGS = (
    "{}", "{}.", "The answer is {}.", "It was {}, I believe.", "Based on the passages, it is {}.", "**{}**",
    "According to passage {slot}, the founder was {}.", '{{"answer": "{}"}}', "{} founded it [{slot}].",
    "Probably {}. Hope that helps!", "Town {town} was founded by {}.", "Answer: {}",
)  # fmt: skip


def founder(question, rank):
    return f"Name{question}x{rank}"


def questions(count, seed, passages=PASSAGES):
    """The passage with the answer is about the town asked for. A rank past the last is a miss."""
    ranks = np.random.default_rng(seed).choice(PASSAGES + 1, count, p=[*RANKS, 1 - RANKS.sum()]).tolist()
    return [
        {
            "question": f"Who founded town T{number}?",
            "answers": [founder(number, gold)],
            "ctxs": [
                f"Town {'T' if rank == gold else 'U'}{number} was founded by {founder(number, rank)}."
                for rank in range(passages)
            ],
        }
        for number, gold in enumerate(ranks)
    ]


def dips(length, slot):
    """In the retriever's order, 3, 5, 10 and 20 passages give 34%, 43%, 52% and 47%."""
    place = slot / max(length - 1, 1)
    return 0.92 - 0.01 * length - 0.04 * place - 0.24 * min(length / 20 + 0.1, 1) * 4 * place * (1 - place)


def is_level(length, slot):
    return 0.75


def pipeline(finds, seed, *, anew=False):
    """A question is as hard in every prompt, unless the model tries its luck `anew` in each."""

    def model(text, options):
        town = text.split()[-1].rstrip("?")
        slot = next((at for at, passage in enumerate(options) if f" {town} " in passage), None)
        luck = random.Random(f"{seed} {text} {options * anew}").random()
        if slot is not None and luck < finds(len(options), slot):
            return options[slot].split()[-1].rstrip(".")
        return "I don't know."

    return model


def accuracy(name, finds):
    """In closed form, for its length and its order."""
    top = int(match[1]) if (match := re.match(r"top-(\d+)", name)) else PASSAGES
    order = list(range(top))
    order = order[::-1] if "reversed" in name else order[::2] + order[1::2][::-1] if "edges" in name else order
    if name == "shuffled":
        return RANKS.sum() * np.mean([finds(top, slot) for slot in order])
    return sum(RANKS[rank] * finds(top, slot) for slot, rank in enumerate(order))


def best(finds):
    return max(accuracy(f"top-{top}+{way}", finds) for top in (3, 5, 10, 20) for way in ("", "reversed", "edges"))


def recommended(finds, seed, *, anew, count=QUESTIONS):
    with tempfile.TemporaryDirectory() as folder:
        settings = {"task": "answer", "seed": seed, "concurrency": 1, "out": folder, "progress": False}
        settings |= {"template": "{{ options }} {{ text }}", "budget": 1.5}  # a vote would beat every order by luck
        return primacy.fix(questions(count, seed), pipeline(finds, seed, anew=anew), **settings).recommended


def rewording(seed):
    """It picks a passage by the question alone, and its words by the whole prompt."""

    def model(text, options):
        passage = random.Random(f"{seed} {text}").choice(sorted(options))
        wording = random.Random(f"{seed} {options}").choice(WORDINGS)
        name, town = passage.split()[-1].rstrip("."), text.split()[-1].rstrip("?")
        return wording.format(name, slot=options.index(passage) + 1, town=town)

    return model


def reworded(seed, *, count=100):
    """Every other seed has no gold."""
    data = [
        row if seed % 2 else {"question": row["question"], "ctxs": row["ctxs"]} for row in questions(count, seed, 6)
    ]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"task": "answer", "seed": seed, "concurrency": 1, "repeats": 1, "out": folder, "progress": False}
        return primacy.audit(data, rewording(seed), **settings)


def is_near_best(seed, *, anew):
    return accuracy(recommended(dips, seed, anew=anew), dips) >= best(dips) - NEAR


CASES = {
    "dip": ("within 2 points of the best", lambda seed: is_near_best(seed, anew=False)),
    "dip, anew": ("within 2 points of the best", lambda seed: is_near_best(seed, anew=True)),
    "level, anew": ("told to keep its order", lambda seed: recommended(is_level, seed, anew=True) == "none"),
    "rewording": (
        "called biased, or flipping",
        lambda seed: (r := reworded(seed)).verdict == "biased" or r.flip_rate.value > 0,
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=200)
    options = parser.parse_args()
    print("| model | counted | runs, % |\n| --- | --- | --- |")
    for case in options.cases:
        counted, happens = CASES[case]
        test = stats.binomtest(sum(bool(happens(seed)) for seed in range(options.seeds)), options.seeds)
        share = "{:.1f} ({:.1f} to {:.1f})".format(*(100 * x for x in (test.statistic, *test.proportion_ci())))
        print(f"| {case} | {counted} | {share} |", flush=True)


if __name__ == "__main__":
    main()
