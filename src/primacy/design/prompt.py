"""What a model is asked in one trial."""

from dataclasses import dataclass
from typing import Literal

AnswerKind = Literal["text", "letter", "number"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    text: str
    options: tuple[str, ...]  # by option, not slot: each one's text as shown
    answers: tuple[str, ...]  # by option: the reply that picks it here, which is its text, letter or number
    kind: AnswerKind = "text"
    tie: str | None = None  # the reply that calls a tie, where one is offered: for a judge, the next letter or number
