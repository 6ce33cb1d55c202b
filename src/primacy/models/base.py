"""What every model offers: a stream of prompts in, a stream of answers out."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from pydantic import JsonValue

from primacy.design.prompt import Prompt, Style

Status = Literal["ok", "tie", "unparsed", "refused", "cut_off", "error"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    status: Status
    choice: int | None = None  # by option; None unless the status is ok
    logprobs: tuple[float | None, ...] | None = None  # by option; None for one that a service did not report
    reply: str | None = None  # the raw reply, where the model wrote one
    error: str | None = None  # why the status is error
    tokens: int | None = None  # tokens computed or billed for this trial, where known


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
class Tokenising(Protocol):
    """A model whose tokenizer we hold, so that its prompts can be checked before any is answered."""

    style: Style

    def shown(self, prompt: Prompt) -> str:
        """The text that the model reads, with its chat template."""

    def length(self, prompt: Prompt) -> int:
        """The prompt's tokens."""

    def unfit(self, prompt: Prompt) -> str | None:
        """Why the model cannot answer this prompt fairly, if so."""

    def cautions(self) -> list[str]:
        """What the user should know about the model, and about the prompts checked by `unfit`."""

    def sharing_advice(self, prompts: Iterable[Prompt]) -> str | None:
        """What it costs that these prompts, the first of a run, share so little; None if they share much."""
