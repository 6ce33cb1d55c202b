"""Score the options without showing them. With no list there is no order."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from primacy.errors import NotApplicableError
from primacy.fixes.base import Ask, AskAll, Case, Decision, Fix, Steps
from primacy.fixes.combine import best, log_shares, mean_shares, taken
from primacy.models.base import Answer


def _everything(case: Case) -> tuple[int, ...]:
    return tuple(range(len(case.options)))


class Unlisted(Fix):
    name: str = "unlisted"
    about = "the options are scored, but not shown"

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [Ask(_everything(case), listed=False)]
        return taken(answer)


class UnlistedPrior(Fix):
    """Unlisted, a short or common label wins whatever the item says, so each is held against its usual score.

    That pushes the answers towards equal shares, which harms data in which a few labels are most of the items.
    """

    name: str = "unlisted-prior"
    usual: dict[str, float] = Field(default_factory=dict)  # each label's mean log share over the fitting items
    about = "the options are scored unlisted, each against its usual score"

    def fit(self, cases: Sequence[Case], ask: AskAll) -> Self:
        first = cases[0]
        if not first.shared:
            raise NotApplicableError("it needs one list of labels for all items")
        answers = ask([(case, Ask(_everything(case), listed=False, scores=True)) for case in cases])
        if (usual := mean_shares(answers, _everything(first))) is None:
            raise NotApplicableError("no fitting item was answered")
        return self.model_copy(update={"usual": dict(zip(first.options, usual.tolist(), strict=True))})

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [Ask(_everything(case), listed=False, scores=True)]
        return self.against_usual(case, answer, _everything(case))

    def against_usual(
        self, case: Case, answer: Answer, options: Sequence[int], bonus: Sequence[float] = (0,)
    ) -> Decision:
        scores, unknown = log_shares(answer, options), float(np.median(list(self.usual.values())))
        usual = np.array([self.usual.get(case.options[option], unknown) for option in options])
        return best(None if scores is None else scores - usual + np.asarray(bonus), options)
