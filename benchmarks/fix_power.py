"""Does a contest of 1,000 items find a gain of 5 points, and keep quiet where there is none?

    python benchmarks/fix_power.py [CASE ...] [--contests 100]

Each contest has every fix that applies to a model that replies in text. The model knows some items, always gets some
wrong, and is unsure of the rest: there it answers anew for each prompt, so every fix differs from the plain call by
chance. The more it is unsure of, the harder a gain is to see.
"""

import argparse
import random
import tempfile

from fix_calibration import TEMPLATE, labels, read, rows
from scipy import stats

import primacy

ITEMS, OPTIONS, GAIN = 1000, 2, 0.05
HELPS = "attend-last"


def simulated(seed, unsure, favours):
    """With two options at even odds, no vote can help. A prompt that it `favours` is right 5 points more often."""

    def model(prompt):
        shown, item = read(prompt)
        kind = random.Random(f"{seed} {item}").random()
        chance = 0.5 + favours(prompt, shown) * GAIN / unsure if kind < unsure else kind < 0.8
        return labels(OPTIONS)[(item + (random.Random(f"{seed} {prompt}").random() >= chance)) % OPTIONS]

    return model


def directed(prompt, shown):
    return "last third" in prompt


CASES = {
    "gain, 20% unsure": (0.2, directed, HELPS),
    "gain, 40% unsure": (0.4, directed, HELPS),
    "no gain": (0.4, lambda prompt, shown: False, "none"),
    "own order best": (0.4, lambda prompt, shown: shown == labels(OPTIONS), "none"),
}


def recommendation(case, seed, **settings):
    with tempfile.TemporaryDirectory() as folder:
        settings |= {"template": TEMPLATE, "seed": seed, "concurrency": 1, "out": folder, "progress": False}
        return primacy.fix(rows(ITEMS, OPTIONS), simulated(seed, *CASES[case][:2]), **settings).recommended


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--contests", type=int, default=100)
    options = parser.parse_args()
    print("| model | the right advice | given, % | another fix advised, % |\n" + "| --- " * 4 + "|")
    for case in options.cases:
        right, found = CASES[case][2], [recommendation(case, seed) for seed in range(options.contests)]
        counts = found.count(right), sum(name not in (right, "none") for name in found)
        tests = (stats.binomtest(count, len(found)) for count in counts)
        shares = (
            "{:.0f} ({:.0f} to {:.0f})".format(*(100 * x for x in (t.statistic, *t.proportion_ci()))) for t in tests
        )
        print(f"| {case} | `{right}` | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
