"""The edits that put tokens into a prompt."""

import itertools
from collections.abc import Sequence
from typing import Any

from primacy.design.edits import FILLER, NO_LIST, Edit, Filler, Insertion, Marks
from primacy.errors import NotApplicableError


class Insertions:
    """Their places count the prompt's own tokens. Those at one place go in the order given."""

    def __init__(self, edits: Sequence[Edit] = (), tokenizer: Any = None) -> None:
        self._each = [(edit.at, _tokens(edit, tokenizer)) for edit in edits if isinstance(edit, Insertion)]
        self.count = sum(len(tokens) for _, tokens in self._each)

    def spliced(
        self, row: Sequence[int], marks: Marks = NO_LIST, *, fill: int | None = None, padding: int = 0
    ) -> list[int]:
        """The row, which may begin with padding, with the tokens put in; or with `fill` for each of them."""
        result = list(row)
        for at, tokens in reversed(sorted(self._each, key=lambda one: marks.at(one[0]))):  # noqa: C413 (stable)
            index = padding + marks.at(at)
            result[index:index] = tokens if fill is None else [fill] * len(tokens)
        return result

    def moved(self, position: int, marks: Marks) -> int:
        """Where one of the prompt's own tokens ends up."""
        return position + sum(len(tokens) for at, tokens in self._each if marks.at(at) <= position)

    def marks(self, marks: Marks) -> Marks:
        """Tokens put at either edge of the list stay outside it."""
        return Marks(self.moved(marks.start, marks), self.moved(marks.end - 1, marks) + 1)

    def check(self, length: int, marks: Marks = NO_LIST) -> None:
        """The last token stays last, since its output is the answer."""
        if (place := max((marks.at(at) for at, _ in self._each), default=-1)) >= length:
            raise NotApplicableError(
                f"An edit puts tokens at position {place:,}, and the prompt has only {length:,}. Give an earlier place."
            )


def _tokens(edit: Insertion, tokenizer: Any) -> list[int]:
    if tokenizer is None:
        raise NotApplicableError(f"The edit {edit.name} needs the model's tokenizer.")

    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False, verbose=False))

    edge = encode("\n") if isinstance(edit, Filler) else []  # filler stands on lines of its own
    if isinstance(edit, Filler):
        unit = encode(" " + (edit.text or FILLER))
    else:
        own = (token for token in (tokenizer.bos_token_id, tokenizer.eos_token_id) if token is not None)
        unit = encode(edit.text) if edit.text else list(itertools.islice(own, 1))
    if not unit:
        raise NotApplicableError(f"The edit {edit.name} has no token to insert. Give it a text.")
    run = itertools.cycle(unit)
    if edit.at == "after-list":
        return list(itertools.islice(itertools.chain(edge, run), edit.count))
    return [*itertools.islice(run, max(edit.count - len(edge), 0)), *edge][: edit.count]
