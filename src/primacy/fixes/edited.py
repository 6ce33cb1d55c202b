"""One plain call to a model whose attention is edited. These edits moved accuracy or bias in our own runs."""

from collections.abc import Sequence
from typing import Literal, Self

from primacy.errors import NotApplicableError
from primacy.fixes.base import Ask, AskAll, Case, Fix, Steps
from primacy.fixes.combine import taken


class ScaledSink(Fix):
    name: str = "scaled-sink"
    weight: float = 0.2
    position: int | Literal["end"] = 0
    about = "the attention sink keeps a fifth of its weight, from the list onward"

    def fit(self, cases: Sequence[Case], ask: AskAll) -> Self:
        """An encoder's sink is its end token. A decoder has none, and refuses that."""
        at_end = self.model_copy(update={"position": "end"})
        try:
            ask([(cases[0], at_end._ask(cases[0]))])
        except NotApplicableError:
            return self
        return at_end

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [self._ask(case)]
        return taken(answer)

    def _ask(self, case: Case) -> Ask:
        return Ask(case.order, edits=(f"scale:position={self.position},weight={self.weight!r},from=list",))


class FillerBefore(Fix):
    name: str = "filler-before"
    count: int = 32
    about = "idle tokens move the list away from the prompt's start"

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [Ask(case.order, edits=(f"filler:at=list,count={self.count}",))]
        return taken(answer)
