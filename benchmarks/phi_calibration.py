"""How often the paired intervals of `primacy explain` cover the truth, for simulated choosers.

    python benchmarks/phi_calibration.py [--runs 300]

A chooser takes the first slot with a chance that depends on the item and on the order, and else picks the item's own
favourite label. The edit scales that chance, so the true shift and SPEM have closed forms.
"""

import argparse
import itertools

import numpy as np

from primacy.experiments.audit.arrays import to_arrays
from primacy.runs.config import RunConfig
from primacy.runs.records import Record
from primacy.stats.bias import divergence
from primacy.stats.paired import Pairing, figures
from primacy.tasks.orders import showings

LEAN = 0.4
CONFIG = RunConfig(data="", data_hash="", design="balanced")
NAMES = ("phi_sink", "signed", "change in shift", "change in SPEM")


def spem(lean, options):
    return float(divergence((1 - lean) / options + lean * (np.arange(options) == 0)))


def covered(options, items, kept, seed):
    """Whether each of NAMES covers its truth in one run; NaN where it would be withheld."""
    rng, hands = np.random.default_rng(seed), showings(options, 2, design="balanced", seed=seed, shared=True)
    pull, arms = {}, ([], [])
    for item in range(items):
        own, favourite = rng.uniform(0.3, 1.7), int(rng.binomial(options - 1, 0.3))
        for showing in next(hands):
            # All the orders of a short list are used, so they are no sample and their mean pull must be exact.
            chance = LEAN * own * (pull.setdefault(showing.order, rng.uniform(0.6, 1.4)) if options > 5 else 1)
            luck = rng.random()
            for records, scale in zip(arms, (1, kept), strict=True):
                luck = luck if rng.random() < 0.9 else rng.random()  # an edit also changes some answers at random
                choice = showing.order[0] if luck < chance * scale else favourite
                records.append(
                    Record(item=str(item), order=showing.order, choice=choice, status="ok", square=showing.square)
                )
    arrays = [to_arrays(records, CONFIG) for records in arms]
    before, after = (figures(one.drawn, one.sharing, one.shared, seed) for one in arrays)
    pairing = Pairing(arrays[0].drawn, arrays[0].sharing is not None)
    spems = [spem(LEAN * share, options) for share in (1, kept)]
    truths = (1 - spems[1] / spems[0], 1 - kept, LEAN * (kept - 1), spems[1] - spems[0])
    found = (
        pairing.removed(after.spem, before.spem),
        pairing.removed(after.shift, before.shift),
        pairing.change(after.shift, before.shift),
        pairing.change(after.spem, before.spem),
    )
    return [np.nan if one is None else one.low <= truth <= one.high for one, truth in zip(found, truths, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=300)
    runs = parser.parse_args().runs
    print("| options | items | bias kept | " + " | ".join(NAMES) + " |\n" + "| --- " * 7 + "|")
    for (options, items), kept in itertools.product(((4, 100), (20, 300)), (1, 0.5, 0)):
        rates = np.nanmean([covered(options, items, kept, seed) for seed in range(runs)], axis=0)
        print(f"| {options} | {items} | {kept} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |", flush=True)


if __name__ == "__main__":
    main()
