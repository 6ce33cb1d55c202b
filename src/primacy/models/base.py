"""What every model offers: a stream of prompts in, a stream of answers out."""

import math
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from pydantic import JsonValue

from primacy.design.prompt import ListAttention, Prompt, Style

Status = Literal["ok", "tie", "unparsed", "refused", "cut_off", "error"]
# How a written reply gave its answer: alone or in a field, after a cue, or only by what it says.
Read = Literal["exact", "stated", "inferred"]

TIE_TOLERANCE = 1e-4  # nats: above float32's rounding in most models, and far below any real preference
BYTES_A_TOKEN = 4  # a rule of thumb for English, where the tokenizer is not ours to run


def estimated_tokens(text: str) -> int:
    return round(len(text.encode(errors="replace")) / BYTES_A_TOKEN)


class Mode(NamedTuple):
    """How a fix wants a model to answer, where that differs from a plain call."""

    scores: bool = False  # give every option's log-probability
    write: int | None = None  # write a reply of up to so many tokens
    attention: ListAttention | None = None
    unlisted: bool = False  # the prompt does not show the options
    edits: tuple[str, ...] = ()  # further edits to its attention, as --edit takes them


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    status: Status
    choice: int | None = None  # by option; None unless the status is ok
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
    searched: int = 0  # tokens that a local model computed after the prompt; it varies with what shared the pass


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


class Model(Protocol):
    def identity(self) -> dict[str, JsonValue]:
        """All about the model that determines its answers, known before the first call. Never a key."""

    def answer(self, prompts: Iterable[Prompt]) -> Generator[tuple[int, Answer], None, None]:
        """Yield each prompt's index and answer as they become ready, in any order.

        Prompts are drawn lazily and started in the order given, which keeps those that begin alike together.
        Closing the generator stops the work. A failure that would spoil every trial raises `ModelError`.
        """

    def observed(self) -> dict[str, JsonValue]:
        """What answering revealed, such as the parameters that a service accepted. Recorded, never compared."""


@runtime_checkable
class Tokenising(Model, Protocol):
    """A model whose tokenizer we hold, so that its prompts can be checked before any is answered."""

    style: Style

    def shown(self, prompt: Prompt) -> str:
        """The text that the model reads, with its chat template."""

    def length(self, prompt: Prompt) -> int:
        """The prompt's tokens."""

    def uncached(self, prompt: Prompt) -> int:
        """Those of them that must be computed when its common start is in a cache."""

    def load(self) -> None:
        """Load the weights now, if that is still to do."""

    def variant(self, mode: Mode) -> "Tokenising":
        """The same weights answering in another way, with many prefixes kept between calls."""

    def unfit(self, prompt: Prompt) -> str | None:
        """Why the model cannot answer this prompt fairly, if so."""

    def cautions(self) -> list[str]:
        """What the user should know about the model, and about the prompts checked by `unfit`."""

    def sharing_advice(self, prompts: Iterable[Prompt]) -> str | None:
        """What it costs that these prompts, the first of a run, share so little; None if they share much."""
