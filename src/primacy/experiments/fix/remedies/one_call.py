"""Fixes that change the prompt or the model's attention, and keep the list whole."""

import hashlib
from collections.abc import Sequence
from typing import Literal, Self

from primacy.errors import NotApplicableError
from primacy.experiments.fix.remedies.base import Ask, AskAll, Case, Fix, Steps, taken
from primacy.tasks.orders import Order

LONGEST_REPLY = 4096  # tokens: many services allow no more


class NoFix(Fix):
    """The baseline."""

    name: str = "none"
    about = "one plain call"
    rewrites = True

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [Ask(case.order)]
        return taken(answer)


class Shuffled(Fix):
    name: str = "shuffled"
    about = "one plain call in a shuffled order"
    rewrites = True

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [Ask(case.shuffles(1, case.draw)[0])]
        return taken(answer)


class Reversed(Fix):
    name: str = "reversed"
    about = "one plain call with the list turned round"
    rewrites = True

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [Ask(case.order[::-1])]
        return taken(answer)


class Directive(Fix):
    """Tell the model where to look (Guo and Vosoughi 2025)."""

    words: str
    about = "a sentence after the list that directs the model's attention"
    rewrites = True

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [Ask(case.order, after_list=self.words)]
        return taken(answer)


class QuestionFirst(Fix):
    """The model then reads each option knowing what it is looking for."""

    name: str = "question-first"
    words: str = "You will be asked about this:"
    about = "the item is also stated at the start"
    rewrites = True

    def decide(self, case: Case) -> Steps:
        if not case.text:
            raise NotApplicableError("it needs the items' text: name its column with --text")
        (answer,) = yield [Ask(case.order, first=f"{self.words} {case.text}")]
        return taken(answer)


class ChainOfThought(Fix):
    name: str = "chain-of-thought"
    words: str = "Before you choose, go through every option in turn and say briefly whether it fits."
    local_tokens: int = 64
    about = "the model goes through the options before it answers"

    def decide(self, case: Case) -> Steps:
        if not case.local:
            words = f'{self.words} Then give your answer on a last line that starts with "Answer:".'
            (answer,) = yield [Ask(case.order, last=words, write=min(512 + 32 * len(case.options), LONGEST_REPLY))]
            return taken(answer)
        # A small model seldom finishes or keeps to a format, so its notes are cut short and the options then scored.
        (notes,) = yield [self.ask_for_notes(case.order)]
        (answer,) = yield [with_notes(case.order, notes.reply or "")]
        return taken(answer)

    def ask_for_notes(self, order: Order) -> Ask:
        return Ask(order, last=self.words, write=self.local_tokens)


def with_notes(order: Order, notes: str) -> Ask:
    return Ask(order, last=f"Notes on the options: {notes.strip()}")


# Change the model's attention so that the order given cannot matter.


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


# One plain call to a model whose attention is edited. These edits moved accuracy or bias in our own runs.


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
