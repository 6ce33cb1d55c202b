"""What a user can set of a model. A command takes the groups that apply to it."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    InstanceOf,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from primacy.attention.edits import edits_with_fans, functions_in
from primacy.errors import InputError
from primacy.models.redaction import Address, Redactor, keys_in_environment, server_of
from primacy.options import Flag, Options, pairs

AnyModel = Annotated[
    Any, Flag("MODEL", "A Hub id, a folder, a .gguf file, openai:NAME, responses:NAME or anthropic:NAME.", reads=True)
]
LocalSource = Annotated[Any, Flag("MODEL", "A Hub id or a folder.", reads=True)]
Revision = Annotated[str | None, Flag("NAME", "A branch, tag or commit on the Hub.")]
Dtype = Annotated[
    str | None, Flag("NAME", "The precision, such as bfloat16 or int8. Default: float32 on a CPU, else as saved.")
]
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
_SECRET_NAME = re.compile(r'(?i)"[\w-]*(?:api[_-]?key|secret|password|authorization|(?:access|auth)[_-]token)":')
_HAVE_FLAGS = {
    "model": "--model",
    "temperature": "--temperature",
    **dict.fromkeys(["max_tokens", "max_completion_tokens", "max_output_tokens"], "--max-tokens"),
    **dict.fromkeys(["system", "instructions"], "--system"),
    **dict.fromkeys(["messages", "input", "tools", "stream"], "a log of requests, which are sent unstreamed"),
}


def _host(url: str) -> str:
    """Any more of a URL than the usual path may be a secret."""
    host = server_of(Address.parse(url).url)["base_url"]
    return url if url.rstrip("/") in (host, f"{host}/v1") else f"{host}/<the rest>"


def _parameters(given: object) -> object:
    """A bare word need not be quoted. Parameters are stored with the run, so none may be a key."""
    if (typed := pairs(given, "--param takes KEY=JSON")) is not given and isinstance(typed, dict):
        given = {name: _json_value(name, text) for name, text in typed.items()}
    for name, value in given.items() if isinstance(given, Mapping) else ():
        if flag := _HAVE_FLAGS.get(name):
            raise InputError(f"--param cannot set {name}. Use {flag}.")
        written = json.dumps({str(name): value}, default=str)
        if (
            _SECRET_NAME.search(written)
            or Redactor(key for key in keys_in_environment() if len(key) >= 16).text(written) != written
        ):
            raise InputError(
                f"--param {name!s:.40} seems to hold a key, and parameters are stored. Set it in the environment."
            )
    return given


def _json_value(name: str, text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        if re.fullmatch(r"[\w.:/-]+", text):
            return text
        raise InputError(
            f"--param {name:.40} is not JSON. Quote it for the shell, as in '{name:.40}={{\"a\": 1}}'."
        ) from None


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

    def with_fans(self, fans: str) -> Self:
        return self.model_copy(update={"edit": edits_with_fans(self.edit, fans)})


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
    param: Annotated[
        dict[str, JsonValue] | None,
        BeforeValidator(_parameters),
        Flag("KEY=JSON", "A further field of each request, such as reasoning_effort=low.", repeated=True),
    ] = None


class ReplyOptions(Options):
    heading = "Prompt and answer"
    system: Annotated[str | None, Flag("TEXT", "A system message. In an audit it may be a template too.")] = None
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
