"""What a model is asked in one trial, and what it answers."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from primacy.data.chats import Chat

AnswerKind = Literal["text", "letter", "number"]
ReplyForm = Literal["option", "level", "options", "ranking", "tool"]
ListAttention = Literal["set", "rotor"]
_COUNTING = ("AB", "ab", "01", "12")  # how a first bullet differs from a second

Status = Literal["ok", "tie", "unparsed", "refused", "cut_off", "error"]
# How a written reply gave its answer: alone or in a field, after a cue, or only by what it says.
Read = Literal["exact", "stated", "inferred"]

TIE_TOLERANCE = 1e-4  # nats: above float32's rounding in most models, and far below any real preference


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    text: str
    options: tuple[str, ...]  # by option, not slot: each one's text as shown
    answers: tuple[str, ...]  # by option: the reply that picks it here, which is its text, letter or number
    kind: AnswerKind = "text"
    tie: str | None = None  # the reply that calls a tie, where one is offered: for a judge, the next letter or number
    lead: str = ""  # words written for the model at the start of its reply; the answer follows in double quotes
    spans: tuple[tuple[int, int], ...] = ()  # by slot: where each option lies in the text, if that was asked for
    common: int = 0  # where known: how many of its first characters other items' prompts have too, for a cache to hold
    controls: tuple[int, ...] = ()  # where the template itself wrote a special token; any other is just text
    chat: Chat | None = None  # several messages, tools or a schema. The text is then all of that, written out
    form: ReplyForm = "option"  # what a reply is to give
    field: str | None = None  # the JSON field that holds it
    item: str = ""  # with `shown`, for a function that makes its own prompt
    shown: tuple[str, ...] = ()  # by slot

    @property
    def answers_and_tie(self) -> tuple[str, ...]:
        return (*self.answers, self.tie) if self.tie else self.answers

    def list_span(self) -> tuple[int, int]:
        """The list's characters, from the first option's bullet or letter to any stop after the last."""
        (start, first_end), (second, _), end = *self.spans[:2], self.spans[-1][1]
        bullet = self.text[first_end:second].lstrip(" \t\n,;|")  # the second option's, of which the first has the like
        before = self.text[max(start - len(bullet), 0) : start]
        if len(before) == len(bullet) and all(
            a == b or a + b in _COUNTING for a, b in zip(before, bullet, strict=True)
        ):
            start -= len(bullet)
        while end < len(self.text) and not (self.text[end].isalnum() or self.text[end].isspace()):
            end += 1
        return start, end

    def inserted(self, at: int, text: str) -> "Prompt":
        def moved(offset: int) -> int:
            return offset + len(text) * (offset >= at)

        return replace(
            self,
            text=self.text[:at] + text + self.text[at:],
            controls=tuple(map(moved, self.controls)),
            spans=tuple((moved(start), moved(start) + end - start) for start, end in self.spans),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Style:
    """What a model needs from a prompt's wording."""

    one_line: bool = False  # it cannot see line breaks, so punctuation must part the options
    spaced: bool = False  # built-in prompts write `card_arrival` as `card arrival`, which small models read better
    takes_lead: bool = False  # it is a chat model being scored, so the start of its reply can be written for it
    specials: tuple[str, ...] = ()  # its special tokens


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    status: Status
    choice: int | None = None  # by option; None unless the status is ok
    choices: tuple[int, ...] | None = None  # where several were asked for; in a ranking, the best first
    logprobs: tuple[float | None, ...] | None = None  # by option; None for one that a service did not report
    tie_logprob: float | None = None  # the same for a tie, where one was offered
    reply: str | None = None  # the raw reply, where the model wrote one
    error: str | None = None  # why the status is error
    tokens: int | None = None  # the prompt's and any reply's, where known
    scores: tuple[float, ...] | None = None  # for a summary, by option: each article's BERTScore
    truncated: bool | None = None  # whether a summary reached the limit on its length
    read: Read | None = None  # for a written reply that was read
    contested: bool | None = None  # the user's pattern matched several times, and named different options
    probability: float | None = None  # that a local model, left free, would write the option that scored best
    served_model: str | None = None  # the name that a service gave for the model that answered
    label: str | None = None  # for a fix that reorders few-shot examples: the answer, which is none of them
    state: str | None = None  # a hidden state that a fix asked for, packed
    searched: int = 0  # tokens that a local model computed after the prompt; it varies with what shared the pass


def packed_state(state: NDArray[np.floating]) -> str:
    """As text, so that it is stored with its call."""
    return base64.b64encode(state.astype("<f2").tobytes()).decode()


def unpacked_state(packed: str) -> NDArray[np.float64]:
    return np.frombuffer(base64.b64decode(packed), "<f2").astype(np.float64)


def ranked(scores: Sequence[float], options: int, *, kept: Sequence[float] | None) -> Answer:
    """The answer with the best score; one after the options' is an offered tie's. `kept` are recorded as logprobs."""
    top = max(scores)
    best, *level = (index for index, score in enumerate(scores) if score >= top - TIE_TOLERANCE)
    rounded = tuple(round(score, 6) if math.isfinite(score) else None for score in kept or ())
    choice = None if level or best == options else best
    return Answer(
        status="tie" if choice is None else "ok",
        choice=choice,
        logprobs=rounded[:options] or None,
        tie_logprob=rounded[options] if len(rounded) > options else None,
    )
