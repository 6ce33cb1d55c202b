"""How often the phi_sink of `primacy twins` covers a planted share, and is withheld from a twin that guesses.

    python benchmarks/pair_calibration.py [--runs 200]

A simulated twin takes the first slot with some chance, and else is right half the time. That chance varies from seed to
seed, independently in the two twins. The second's is set so that its mean SPEM is a known part of the first's.
"""

import argparse

import numpy as np
from phi_calibration import spem
from scipy import optimize, stats

from primacy.data.items import Item
from primacy.experiments.twins.figures import Size, TwinMeasures
from primacy.experiments.twins.summary import MeasuredTwin, audit_figures, size_figures
from primacy.runs.config import RunConfig
from primacy.runs.records import Record, Run
from primacy.tasks.orders import showings

OPTIONS, ITEMS, LEAN, SKILL = 12, 300, 0.2, 0.5
LABELS = tuple(f"label {number}" for number in range(OPTIONS))
BY_ID = {str(n): Item(id=str(n), text=str(n), options=LABELS, gold=n % OPTIONS) for n in range(ITEMS)}
SHARES = (0, 0.5, 1)
SETTINGS = {
    "a published pair": ("paper", 1, [1]),
    "three seeds": ("balanced", 3, [0.8, 1, 1.2]),
}  # the last scale a lean


def lean_for(share, scales):
    def mean_spem(lean):
        return np.mean([spem(lean * scale, OPTIONS) for scale in scales])

    return optimize.brentq(lambda lean: mean_spem(lean) - (1 - share) * mean_spem(LEAN), 0, 0.5) if share < 1 else 0


def twin(lean, skill, sink, design, seed, rng):
    """Twins of one seed see the same orders, and find the same items hard."""
    hands, records = showings(OPTIONS, 2, design=design, seed=seed, shared=True), []
    for item, ease in zip(BY_ID.values(), np.random.default_rng(seed).random(ITEMS), strict=True):
        own = item.gold if ease < skill else int(rng.integers(OPTIONS))
        for showing in next(hands):
            choice = showing.order[0] if rng.random() < lean else own
            shown = {"order": showing.order, "square": showing.square}
            records.append(Record(item=item.id, choice=choice, gold=item.gold, status="ok", **shown))
    config = RunConfig(data="", data_hash="", design=design, labels=LABELS, seed=seed, planned=len(records))
    inside = TwinMeasures(revision="", parameters=1, losses=[1, 1], first=[sink] * 2, anywhere=[sink] * 2, recall={})
    return MeasuredTwin(inside, None, {"set": audit_figures(Run(config=config, records=records, items=BY_ID))})


def outcomes(design, seeds, scales, run):
    """Whether each share is covered, or None where it is withheld; and whether the guessing twin is withheld."""
    rng, size = (
        np.random.default_rng([1, run]),
        Size(name="pair", twins=["softmax", "other"], seeds=seeds, sets=["set"]),
    )

    def models(lean, skill, sink):
        return [twin(lean * rng.choice(scales), skill, sink, design, run * seeds + n, rng) for n in range(seeds)]

    softmax = models(LEAN, SKILL, 0.5)
    others = [*(models(lean_for(share, scales), SKILL, 0) for share in SHARES), models(0, 0, 0)]
    *phis, guessing = (size_figures(size, {"softmax": softmax, "other": other}).phis[0] for other in others)
    covered = [
        phi.phi_sink and phi.phi_sink.low <= at <= phi.phi_sink.high for phi, at in zip(phis, SHARES, strict=True)
    ]
    return [*covered, "no_skill" in guessing.obstacles]


def rate(hits):
    """Of those that are not None."""
    given = [hit for hit in hits if hit is not None]
    low, high = stats.binomtest(sum(given), len(given)).proportion_ci()
    return f"{100 * np.mean(given):.1f} ({100 * low:.1f} to {100 * high:.1f}) of {len(given)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    print("| twins | covers 0 | covers 0.5 | covers 1 | guessing is withheld |\n" + "| --- " * 5 + "|")
    for name, setting in SETTINGS.items():
        found = zip(*(outcomes(*setting, run) for run in range(runs)), strict=True)
        print(f"| {name} | {' | '.join(map(rate, found))} |", flush=True)


if __name__ == "__main__":
    main()
