"""The baseline."""

from primacy.fixes.base import Ask, Case, Fix, Steps
from primacy.fixes.combine import taken


class NoFix(Fix):
    name: str = "none"
    about = "one plain call in a shuffled order"

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [Ask(case.order)]
        return taken(answer)
