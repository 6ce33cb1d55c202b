"""Chain of thought: have the model go through the options before it answers."""

from primacy.design.orders import Order
from primacy.fixes.base import Ask, Case, Fix, Steps
from primacy.fixes.combine import taken

LONGEST_REPLY = 4096  # tokens: many services allow no more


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
