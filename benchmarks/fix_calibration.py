"""How often does the contest recommend a fix where none can help?

    python benchmarks/fix_calibration.py [--contests 100]

It runs whole contests, with every fix that applies to a function, on simulated models whose truth is known.
"""

import argparse
import random
import re
import tempfile

from scipy import stats

import primacy

TEMPLATE = "Pick: {{ options | join('|') }}\nText: {{ text }}\nAnswer:"
ITEMS, OPTIONS = 120, 4


def labels(count):
    return [f"L{number:02}" for number in range(count)]


def rows(count, options):
    return [{"text": f"message {number}", "label": labels(options)[number % options]} for number in range(count)]


def read(prompt):
    """The options as shown, and the item's number."""
    return re.search("Pick: (.*)", prompt)[1].split("|"), int(re.search(r"Text: message (\d+)", prompt)[1])


def merit(label, item, options, seed=0):
    """What an option scores apart from its slot. The gold is ahead on average."""
    return random.Random(f"{seed} {item} {label}").gauss(3 * (int(label[1:]) == item % options), 1)


def additive(options, bonus, seed=0):
    """Adds to each option's merit a bonus for its place, which runs from 0 for the first slot to 1 for the last."""

    def model(prompt):
        shown, item = read(prompt)
        places = (slot / (len(shown) - 1) for slot in range(len(shown)))
        return {one: merit(one, item, options, seed) + bonus(place) for one, place in zip(shown, places, strict=True)}

    return model


def ignores_order(options, seed):
    return additive(options, lambda place: 0, seed)


def guesses(options, seed):
    """Knows half the items. On the rest it guesses anew for each prompt, so it flips and yet no fix can help."""

    def model(prompt):
        shown, item = read(prompt)
        knows, noise = random.Random(f"{seed} {item}").random() < 0.5, random.Random(f"{seed} {prompt}")
        return {one: noise.gauss(20 * (knows and int(one[1:]) == item % options), 1) for one in shown}

    return model


def recommendation(fair, seed, **settings):
    with tempfile.TemporaryDirectory() as folder:
        settings |= {"template": TEMPLATE, "seed": seed, "concurrency": 1, "out": folder, "progress": False}
        return primacy.fix(rows(ITEMS, OPTIONS), fair(OPTIONS, seed), **settings).recommended


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--contests", type=int, default=100)
    contests = parser.parse_args().contests
    for fair in (ignores_order, guesses):
        kept = sum(recommendation(fair, seed) == "none" for seed in range(contests))
        low, high = stats.binomtest(kept, contests).proportion_ci()
        print(f"{fair.__name__}: none in {kept} of {contests} contests ({low:.1%} to {high:.1%})", flush=True)


if __name__ == "__main__":
    main()
