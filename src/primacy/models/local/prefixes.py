"""The prefixes whose keys and values a decoder keeps."""

from primacy.attention.forest import Trunk
from primacy.models.local.packing import Tokens, common_length


class Prefixes:
    """The last one used, and as many before it as fit in `room` tokens."""

    def __init__(self) -> None:
        self.room = 0
        self._kept: list[tuple[object, Trunk]] = []  # each with the attention that made it; the last used is last

    def longest(self, prefix: Tokens, attention: object) -> Trunk:
        """As much of the prefix as is known."""
        known = [
            (common_length(trunk.tokens, prefix), at) for at, (how, trunk) in enumerate(self._kept) if how == attention
        ]
        length, at = max(known, default=(0, 0))
        if not length:
            return Trunk()
        self._kept.append(self._kept.pop(at))
        return self._kept[-1][1].cut(length)

    def keep(self, trunk: Trunk, attention: object) -> None:
        """A prefix that is mostly the same as a kept one takes its place: it is the same list with another ending."""
        self._kept = [
            (how, kept)
            for how, kept in self._kept
            if how != attention or 4 * common_length(kept.tokens, trunk.tokens) < 3 * len(kept.tokens)
        ] + [(attention, trunk)]
        while len(self._kept) > 1 and sum(len(kept.tokens) for _, kept in self._kept) > self.room:
            del self._kept[0]
