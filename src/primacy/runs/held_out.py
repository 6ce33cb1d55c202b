"""Which held-out items can compare a fix with the plain call, and what a gain on them must survive."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from primacy.runs.standings import Decided
from primacy.stats.paired import item_mean
from primacy.stats.trials import Floats

Pairs = dict[str, tuple[Decided, Decided]]
"""For each held-out item, a fix's decisions under its two draws."""


def pairs_of(decided: Sequence[Decided], fix: str) -> Pairs:
    own = {(made.item, made.draw): made for made in decided if made.fix == fix and made.part == "held_out"}
    return {item: (own[item, 0], own[item, 1]) for item, draw in own if draw == 0 and (item, 1) in own}


def comparable(own: Pairs, none: Pairs, repeats: Collection[str]) -> Pairs:
    """A failed call says nothing of either side, and a fix would beat a plain call with no answer just by asking again.

    A fix whose own reply gives no answer is wrong, so that none can gain by keeping silent on the hard items.
    """
    fresh = {item: pair for item, pair in own.items() if item not in repeats}
    return _without(_without(fresh, none, lambda plain: plain.answer is None), own, lambda made: made.failed)


def right(pairs: Pairs, *, sorts: bool = False) -> Floats:
    """The second run of a fix that sorts is in another order than the one that ships."""
    return np.array([(first.right + (first if sorts else second).right) / 2 for first, second in pairs.values()])


def doubt(own: Pairs, none: Pairs, repeats: Collection[str], *, sorts: bool) -> str | None:
    """What else than the fix could explain its gain.

    The plain call may fail just where it would have been right, so the gain must hold with each such call counted as
    right. Only an item that got no answer at all, from either side, is left out of that.
    """

    def gains(pairs: Pairs) -> bool:
        best = [np.mean([plain.right or plain.answer is None for plain in none[item]]) for item in pairs]
        return bool(pairs) and item_mean(right(pairs, sorts=sorts) - np.array(best), (-1, 1)).low > 0

    answered = (item for item in own if any(made.answer is not None for made in own[item] + none[item]))
    if not gains({item: own[item] for item in answered if item not in repeats}):
        return "calls that gave no answer could explain it. Mend those, or raise --limit"
    stated = comparable(own, none, repeats)
    for side in (own, none):
        stated = _without(stated, side, lambda made: made.inferred)
    if not gains(stated):
        return "it does not show without the replies that state no answer. Ask for the answer alone"
    return None


def _without(pairs: Pairs, side: Pairs, spoils: Callable[[Decided], bool]) -> Pairs:
    return {item: pair for item, pair in pairs.items() if not any(map(spoils, side[item]))}
