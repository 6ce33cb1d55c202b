"""Change the model's attention so that the order given cannot matter."""

import hashlib

from primacy.fixes.base import Ask, Case, Fix, Steps
from primacy.fixes.combine import taken


class SetAttention(Fix):
    name: str = "set-attention"
    about = "the options are hidden from each other and share their positions"

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [Ask(case.order, attention="set")]
        return taken(answer)


class RotorAttention(Fix):
    """It sorts the options, which alone would hide flips. So each draw sorts them by another key."""

    name: str = "rotor-attention"
    about = "each option sees all the others from the last place, in the style of RoToR"
    sorts = True

    def decide(self, case: Case) -> Steps:
        keys = [hashlib.sha256(ascii((case.draw, option)).encode()).digest() for option in case.options]
        (answer,) = yield [Ask(tuple(sorted(range(len(keys)), key=keys.__getitem__)), attention="rotor")]
        return taken(answer)
