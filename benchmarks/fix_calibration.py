"""How often does the contest recommend a fix where none can help?

    python benchmarks/fix_calibration.py [--contests 100]

It runs whole contests, with every fix that applies to a function, on simulated models whose truth is known, and
again with a fifth of the calls failing. A contest that an outage stops is resumed, as its user would.
"""

import argparse
import itertools
import random
import re
import tempfile

from scipy import stats

import primacy

TEMPLATE = "Pick: {{ options | join('|') }}\nText: {{ text }}\nAnswer:"
ITEMS, OPTIONS = 120, 4
FAILING, BURST = 0.2, 40  # a share of the calls, and the mean number in a row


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


def leans(options, seed):
    """A control: its bias is one that a fix removes, so failing calls must not hide the gain."""
    return additive(options, lambda place: 10 * (1 - place), seed)


def never(seed):
    return lambda prompt: False


def at_random(seed):
    rng = random.Random(seed)
    return lambda prompt: rng.random() < FAILING


def in_bursts(seed):
    """Outages and the stretches between them last for random numbers of calls."""
    rng = random.Random(seed)
    means = itertools.cycle([(False, BURST * (1 - FAILING) / FAILING), (True, BURST)])
    calls = (down for down, mean in means for _ in range(round(rng.expovariate(1 / mean))))
    return lambda prompt: next(calls)


def by_prompt(seed):
    """The same prompts fail each time, so that asking again mends nothing."""
    return lambda prompt: random.Random(f"fails {seed} {prompt}").random() < FAILING


class Failing:
    def __init__(self, model, fails):
        self.model, self.fails = model, fails

    def __call__(self, prompt):
        if self.fails(prompt):
            raise ConnectionError("the server is down")
        return self.model(prompt)


def recommendation(simulated, seed, failures=never, **settings):
    """The fix recommended, or None if ten runs all stopped, and the number that stopped."""
    model = Failing(simulated(OPTIONS, seed), failures(seed))
    with tempfile.TemporaryDirectory() as folder:
        settings |= {"template": TEMPLATE, "seed": seed, "concurrency": 1, "out": folder, "progress": False}
        for stops in range(10):
            try:
                return primacy.fix(rows(ITEMS, OPTIONS), model, **settings).recommended, stops
            except primacy.ModelError:
                continue
    return None, 10


def report(simulated, failures, contests):
    found = [recommendation(simulated, seed, failures) for seed in range(contests)]
    kept = sum(name == "none" for name, _ in found)
    low, high = stats.binomtest(kept, contests).proportion_ci()
    print(
        f"{simulated.__name__}, failing {failures.__name__}: none in {kept} of {contests} contests "
        f"({low:.1%} to {high:.1%}); {sum(stops > 0 for _, stops in found)} resumed, "
        f"{sum(name is None for name, _ in found)} unfinished",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--contests", type=int, default=100, help="the control has a fifth as many")
    contests = parser.parse_args().contests
    for failures in (never, at_random, in_bursts, by_prompt):
        report(guesses, failures, contests)
    for failures in (never, at_random, in_bursts, by_prompt):
        report(leans, failures, max(1, contests // 5))


if __name__ == "__main__":
    main()
