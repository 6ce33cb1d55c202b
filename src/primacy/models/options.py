"""What a user can set of a model. A command takes the groups that apply to it."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from pydantic import InstanceOf, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from primacy.attention.edits import functions_in
from primacy.models.redaction import Address, server_of
from primacy.options import Flag, Options

AnyModel = Annotated[Any, Flag("MODEL", "A Hub id, a folder, openai:NAME or anthropic:NAME.", reads=True)]
LocalSource = Annotated[Any, Flag("MODEL", "A Hub id or a folder.", reads=True)]
Revision = Annotated[str | None, Flag("NAME", "A branch, tag or commit on the Hub.")]
Dtype = Annotated[str | None, Flag("NAME", "The precision. Default: float32 on a CPU, else as saved.")]
Device = Annotated[str | None, Flag("NAME", "cpu, cuda:0 and so on. Default: every GPU, else the CPU.")]
RemoteCode = Annotated[bool, Flag("", "Run the code in the model's repository.")]
Rule = str | InstanceOf[re.Pattern[str]] | Callable[[str], str | None] | None
Trust = Annotated[
    str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None,
    Flag(
        "NAME",
        "A host, a file of code or a model with code, which the file may use.",
        repeated=True,
        recorded=lambda name: _host(name) if "://" in name else name,
    ),
]


def _host(url: str) -> str:
    """Any more of a URL than the usual path may be a secret."""
    host = server_of(Address.parse(url).url)["base_url"]
    return url if url.rstrip("/") in (host, f"{host}/v1") else f"{host}/<the rest>"


class LoadingOptions(Options):
    heading = "Local model"
    revision: Revision = None
    dtype: Dtype = None
    device: Device = None
    token_budget: Annotated[PositiveInt, Flag("N", "Tokens held at once, which bounds memory.")] = 4096
    edit: Annotated[
        str | Sequence[str] | None,
        Flag("NAME:KEY=VALUE,...", "Edit the attention, as in window:size=64.", repeated=True),
    ] = None
    trust_remote_code: RemoteCode = False
    tokenizer: Any = None  # of a loaded model

    def inputs(self) -> list[object]:
        return [*super().inputs(), *(name.rpartition(":")[0] for name in functions_in(self.edit))]


class LocalOptions(LoadingOptions):
    heading = "Local model"
    chat: Annotated[bool, Flag("", "Use the model's chat template. Default: if it has one.")] = True
    plain: Annotated[bool, Flag("", "Take the reference path: one stock pass an option. Very slow.")] = False


class EndpointOptions(Options):
    heading = "Hosted model"
    base_url: Annotated[str | None, Flag("URL", "The server, such as http://localhost:11434/v1.", recorded=_host)] = (
        None
    )
    concurrency: Annotated[PositiveInt | None, Flag("N", "Calls at once. Default: 16.")] = None
    temperature: Annotated[NonNegativeFloat | None, Flag("X", "Default: 0, where the service takes one.")] = None
    timeout: Annotated[PositiveFloat | None, Flag("SECONDS", "The wait for one call. Default: 300.")] = None
    retries: Annotated[NonNegativeInt | None, Flag("N", "Further tries of a failed call. Default: 6.")] = None


class ReplyOptions(Options):
    heading = "Prompt and answer"
    system: Annotated[str | None, Flag("TEXT", "A system message.")] = None
    max_tokens: Annotated[PositiveInt | None, Flag("N", "The longest reply. Default: enough for an answer.")] = None


Generate = Annotated[bool, Flag("", "Have a local model write a reply, instead of scoring the options.")]
Scores = Annotated[Literal["choice", "all"], Flag("choice|all", "Find the winner only, or every log-probability.")]


class ChoiceOptions(ReplyOptions):
    heading = "Prompt and answer"
    generate: Generate = False
    normalise: Annotated[
        Literal["token", "character", "byte"] | None,
        Flag("token|character|byte", "Have a local model rank by log-probability a unit, not by its sum."),
    ] = None
    reader: Annotated[
        Rule, Flag("REGEX", "Takes the answer out of a reply: its last match, or that match's group.", name="--pattern")
    ] = None


class WriterOptions(ReplyOptions, LocalOptions, EndpointOptions):
    """For any model that writes free text."""


class ChooserOptions(ChoiceOptions, LocalOptions, EndpointOptions):
    """For any model that picks an option."""


class ModelOptions(ChooserOptions):
    """All that `open_model` takes."""

    heading = "Prompt and answer"
    scores: Scores = "choice"
