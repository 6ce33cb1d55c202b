"""Turn what the user gave as the model, and the settings that go with it, into a `Model`."""

import os
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from pydantic import ConfigDict, InstanceOf, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, with_config
from typing_extensions import TypedDict

from primacy.attention.edits import parse_edits
from primacy.errors import InputError, NotApplicableError, require
from primacy.models.base import Mode, Model, Tokenising
from primacy.tasks.replies import Reader

if TYPE_CHECKING:
    from primacy.models.local.inspection import Inspector
    from primacy.models.local.model import LocalModel


@with_config(ConfigDict(extra="forbid"))
class ModelSettings(TypedDict, total=False):
    scores: Literal["choice", "all"] | None
    system: str | None
    max_tokens: PositiveInt | None
    reader: str | InstanceOf[re.Pattern[str]] | Callable[[str], str | None] | None
    # Local models
    tokenizer: Any
    chat: bool | None
    normalise: Literal["token", "character", "byte"] | None
    generate: bool | None
    revision: str | None
    dtype: str | None
    device: str | None
    token_budget: PositiveInt | None
    plain: bool | None
    trust_remote_code: bool | None
    edit: str | Sequence[str] | None
    # Endpoints, and for `concurrency` functions too
    base_url: str | None
    concurrency: PositiveInt | None
    temperature: NonNegativeFloat | None
    timeout: PositiveFloat | None
    retries: NonNegativeInt | None


_ENDPOINT = ("base_url", "concurrency", "max_tokens", "temperature", "timeout", "retries", "system")
_LOCAL = ("chat", "system", "scores", "normalise", "max_tokens", "token_budget", "plain")
_LOADING = ("revision", "dtype", "device", "trust_remote_code")
_DEFAULTS = {
    "scores": "choice",
    "chat": True,
    "generate": False,
    "plain": False,
    "trust_remote_code": False,
    "edit": [],
}


def kind_of(model: object) -> Literal["openai", "anthropic", "local", "function"]:
    if isinstance(model, str) and model.startswith(("openai:", "anthropic:")):
        return "openai" if model.startswith("openai:") else "anthropic"
    paired = isinstance(model, tuple | list) and len(model) == 2
    return "local" if paired or isinstance(model, str | os.PathLike) or hasattr(model, "state_dict") else "function"


def settings_for(model: object) -> tuple[str, ...]:
    """The settings that this kind of model can take."""
    if (kind := kind_of(model)) == "local":
        return _local_settings(isinstance(model, str | os.PathLike))
    return ("reader", "chat", "generate", *(("concurrency",) if kind == "function" else (*_ENDPOINT, "scores")))


def open_model(model: object, settings: Mapping[str, Any]) -> Model:
    """Load no weights and make no call. A setting that this kind of model would ignore is refused."""
    given = _given(settings)
    if kind_of(model) in ("openai", "anthropic"):
        return _endpoint(str(model), given)
    if kind_of(model) == "local":
        if isinstance(model, tuple | list):
            model, given["tokenizer"] = model
        return _local(model, given)
    if not callable(model):
        raise InputError(
            "The model must be a Hub id, a folder, openai:NAME, anthropic:NAME, a function from a prompt to a reply, "
            f"or a loaded (model, tokenizer), not {type(model).__name__}."
        )
    from primacy.models.function import FunctionModel

    _allow(given, "a function", *settings_for(model))
    return FunctionModel(model, reader=Reader(given.get("reader")), concurrency=given.get("concurrency"))


def variants(opened: Model, model: object, settings: Mapping[str, Any]) -> Callable[[Mode], Model]:
    """The opened model in each way that a fix may ask it. One that it lacks raises `NotApplicableError`."""

    @cache
    def variant(mode: Mode) -> Model:
        if isinstance(opened, Tokenising):
            return opened.variant(mode)
        if mode.attention or mode.unlisted or mode.edits:
            raise NotApplicableError("it needs a local model")
        kind = opened.identity()["kind"]
        if mode.scores and kind == "anthropic":
            raise NotApplicableError("it needs log-probabilities, which Anthropic does not give")
        if kind == "function" or mode == Mode():
            return opened
        given, least = _given({**settings, "scores": "all" if mode.scores else None}), mode.write or 0
        if "max_tokens" in given:
            given["max_tokens"] = max(given["max_tokens"], least)
        return _endpoint(str(model), given, least_tokens=least)

    return variant


def _given(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: settings[name]
        for name in ModelSettings.__annotations__
        if settings.get(name) is not None and settings[name] != _DEFAULTS.get(name)
    }


def _endpoint(model: str, given: dict[str, Any], least_tokens: int = 0) -> Model:
    from primacy.models.hosted.anthropic import AnthropicModel
    from primacy.models.hosted.openai import OpenAIModel

    _allow(given, "an endpoint", *settings_for(model))
    service, _, name = model.partition(":")
    return (OpenAIModel if service == "openai" else AnthropicModel)(
        name,
        reader=Reader(given.get("reader")),
        logprobs="scores" in given,
        least_tokens=least_tokens,
        **_pick(given, _ENDPOINT),
    )


def _local(model: Any, given: dict[str, Any]) -> Model:
    named = isinstance(model, str | os.PathLike)
    if named and ("base_url" in given or re.fullmatch(r"\w{2,}:[^\\/].*", os.fspath(model))):
        raise InputError(f"For a model on a server, give --model openai:NAME or anthropic:NAME, not {model}.")
    _allow(given, "a local model" if named else "a loaded model", *_local_settings(named))
    edits = parse_edits(given.get("edit"))
    if "generate" in given:
        _allow(given, "--generate", *(set(given) - {"scores", "normalise"}))
    else:
        _allow(given, "a local model without --generate", *(set(given) - {"reader", "max_tokens"}))
    for package in ("torch", "transformers"):
        require(package, extra="local", purpose="A local model")
    from primacy.models.local.loading import adopt, find
    from primacy.models.local.model import LocalModel, LocalSettings

    reader = Reader(given.get("reader")) if "generate" in given else None
    if named:
        where = {name: given.get(name) for name in ("revision", "dtype", "device")}
        finding = partial(find, os.fspath(model), remote_code="trust_remote_code" in given, **where)
        checkpoint = kept((*finding.args, *finding.keywords.values()), finding)
    else:
        checkpoint = adopt(model, given.get("tokenizer"))
    return LocalModel(checkpoint, LocalSettings(reader=reader, edits=edits, **_pick(given, _LOCAL)))


def _local_settings(named: bool) -> tuple[str, ...]:
    return (*_LOCAL, *(_LOADING if named else ("tokenizer",)), "generate", "reader", "edit")


def _pick(given: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: given[name] for name in names if name in given}


def _allow(given: dict[str, Any], kind: str, *names: str) -> None:
    if extra := sorted(set(given) - set(names)):
        flag = {"reader": "--pattern", "tokenizer": "A tokenizer"}.get(extra[0], "--" + extra[0].replace("_", "-"))
        raise InputError(f"{flag} does not apply to {kind}. Leave it out.")


# Keep the last local model that was found, so that the runs of a study load its weights once.

T = TypeVar("T")

_CURRENT: ContextVar["Kept | None"] = ContextVar("kept", default=None)


class Kept:
    def __init__(self) -> None:
        self.last: dict[Hashable, Any] = {}

    @contextmanager
    def keeping(self) -> Iterator[None]:
        before = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(before)


def kept(key: Hashable, find: Callable[[], T]) -> T:
    """Outside `keeping` nothing is kept, since a model's files may change between two calls."""
    if (current := _CURRENT.get()) is None:
        return find()
    if key not in current.last:
        current.last = {key: find()}
    found: T = current.last[key]
    return found


def require_local(model: object) -> None:
    if kind_of(model) != "local":
        raise InputError("Attention can be seen only in a local model. Give a Hub id, a folder or a loaded model.")


def as_local(opened: Model) -> "LocalModel":
    local = cast("LocalModel", opened)
    _ = local.anatomy  # refuses another family by name, before any weights are loaded
    return local


def open_local(model: object, settings: Mapping[str, Any]) -> "LocalModel":
    require_local(model)
    return as_local(open_model(model, settings))


def inside_of(local: "LocalModel") -> "Inspector":
    from primacy.models.local.inspection import Inspector

    return Inspector(
        local.checkpoint.weights(), local.edits.editor, local.edits.insertions, local.settings.token_budget
    )
