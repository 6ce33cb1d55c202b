"""Which held-out items can compare a fix with the plain call, and what a gain on them must survive."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from primacy.experiments.fix.records import Decided
from primacy.stats.paired import clearly_above_zero, item_mean
from primacy.stats.trials import Floats

Pairs = dict[str, tuple[Decided, Decided]]
"""For each held-out item, a fix's decisions under its two draws."""

# The held-out interval takes 2.5% of the risk of a false gain, and the second way to confirm one takes this.
POOLED_RISK = 0.02
BACKING_RISK = 0.1  # at which the held-out items alone must still bear that gain out
KEPT_SHARE = 0.8  # of the items, under which a fix's failed calls may not bring the table


def pairs_of(decided: Sequence[Decided], fix: str) -> Pairs:
    own = {(made.item, made.draw): made for made in decided if made.fix == fix and made.part == "held_out"}
    return {item: (own[item, 0], own[item, 1]) for item, draw in own if draw == 0 and (item, 1) in own}


def comparable(own: Pairs, none: Pairs, repeats: Collection[str]) -> Pairs:
    """A failed call says nothing of either side, and a fix would beat a plain call with no answer just by asking again.

    A fix whose own reply gives no answer is wrong, so that none can gain by keeping silent on the hard items.
    """
    fresh = {item: pair for item, pair in own.items() if item not in repeats}
    return _without(_without(fresh, none, lambda plain: plain.answer is None), own, lambda made: made.failed)


def on_common_items(compared: Mapping[str, Pairs], nominee: str) -> dict[str, Pairs]:
    """Every fix on the same items. One whose failed calls would cost the others too many gets none."""
    common = set(compared[nominee] or compared["none"])
    least = KEPT_SHARE * len(common)
    for own in sorted(compared.values(), key=len, reverse=True):
        common = shared if len(shared := common & own.keys()) >= least else common
    return {
        name: {item: pair for item, pair in own.items() if item in common} if common <= own.keys() else {}
        for name, own in compared.items()
    }


def merits(pairs: Pairs, draws: int) -> Floats:
    """By item, over the first so many draws: those that are like what ships."""
    return np.array([sum(made.merit for made in pair[:draws]) / draws for pair in pairs.values()])


def selection_lead(decided: Sequence[Decided], fix: str) -> Floats:
    raced = [made for made in decided if (made.part, made.draw) == ("selection", 0)]
    none = {made.item: made for made in raced if made.fix == "none"}
    fair = (made for made in raced if made.fix == fix and not made.failed and not made.inferred)
    return np.array([made.merit - none[made.item].merit for made in fair if none[made.item].answer is not None])


def is_gain(lead: Floats, earlier: Floats | None = None, tried: int = 1) -> bool:
    """Its interval is above zero; or it nearly is, and with the `earlier` items it is clear however many were tried."""
    if not len(lead):
        return False
    if item_mean(lead, (-1, 1)).low > 0:
        return True
    if earlier is None or not clearly_above_zero(lead, BACKING_RISK):
        return False
    return clearly_above_zero(np.append(earlier, lead), POOLED_RISK / tried)


def doubt(
    own: Pairs, none: Pairs, repeats: Collection[str], draws: tuple[int, int], gains: Callable[[Floats], bool]
) -> str | None:
    """What else than the fix could explain its gain. `draws` are those that count, of the fix and of `none`.

    The plain call may fail just where it would have been right, so the gain must hold with each such call counted as
    right. Only an item that got no answer at all, from either side, is left out of that.
    """

    def holds(pairs: Pairs) -> bool:
        best = [
            np.mean([1 if plain.answer is None else plain.merit for plain in none[item][: draws[1]]]) for item in pairs
        ]
        return gains(merits(pairs, draws[0]) - np.array(best))

    answered = (item for item in own if any(made.answer is not None for made in own[item] + none[item]))
    if not holds({item: own[item] for item in answered if item not in repeats}):
        return "calls that gave no answer could explain it. Mend those, or raise --limit"
    stated = comparable(own, none, repeats)
    for side in (own, none):
        stated = _without(stated, side, lambda made: made.inferred)
    if not holds(stated):
        return "it does not show without the replies that state no answer. Ask for the answer alone"
    return None


def _without(pairs: Pairs, side: Pairs, spoils: Callable[[Decided], bool]) -> Pairs:
    return {item: pair for item, pair in pairs.items() if not any(map(spoils, side[item]))}
