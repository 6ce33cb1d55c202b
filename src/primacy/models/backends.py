"""The table of back ends: what each can do, and how it opens what the user gave as the model.

Code outside `models` asks a `Backend` for an ability, and never for its kind.
"""

import os
import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast
from unittest import mock

from pydantic import JsonValue

from primacy.attention.edits import parse_edits
from primacy.data.chats import API_NAMES, Api
from primacy.errors import InputError, ModelError, NotApplicableError, require
from primacy.models.base import Mode, Model
from primacy.models.function import FunctionModel
from primacy.models.hosted.anthropic import AnthropicModel, Messages
from primacy.models.hosted.endpoint import EndpointModel
from primacy.models.hosted.openai import ChatCompletions, OpenAIModel, Responses, ResponsesModel
from primacy.models.hosted.service import Service
from primacy.models.options import EndpointOptions, ModelOptions, ReplyOptions
from primacy.tasks.replies import Reader

if TYPE_CHECKING:
    from primacy.models.local.model import LocalModel, LocalSettings

Settings = Mapping[str, Any]
"""Keywords of `ModelOptions`, among any others."""
Identity = Mapping[str, JsonValue]


@dataclass(frozen=True, kw_only=True)
class Backend:
    kind: str  # as a run's configuration stores it
    title: str  # for messages
    takes: Callable[[Any], bool]  # whether it is the back end for this model
    open: Callable[[Any, dict[str, Any]], Model]  # it loads no weights and makes no call
    settings: Collection[str]  # those that apply to it
    libraries: tuple[str, ...] = ()  # whose versions a run records
    # What it can do
    scores: bool = True  # give each option's log-probability
    edits: bool = False  # have its attention edited and recorded
    counts_tokens: bool = False  # exactly, and before any call
    deterministic: bool = False  # the same identity and prompt always give the same answer, so none is asked twice
    service: type[Service] | None = None  # the server that gets the user's key and rows

    def stored(self, identity: Identity) -> bool:
        """Whether a stored model is of this back end."""
        return self.kind == identity.get("kind")

    @property
    def url_variable(self) -> str:
        return f"{self.service.package.upper() if self.service else ''}_BASE_URL"


def _is_named(model: object) -> bool:
    return isinstance(model, str | os.PathLike)


def _is_loaded(model: object) -> bool:
    is_pipeline = any(kind.__module__ == "transformers.pipelines.base" for kind in type(model).__mro__)
    return (isinstance(model, tuple | list) and len(model) == 2) or hasattr(model, "state_dict") or is_pipeline


def _is_gguf(model: Any) -> bool:
    return _is_named(model) and os.fspath(model).lower().endswith(".gguf") and not os.path.isdir(model)  # noqa: PTH112


def _local_settings(model: object, given: dict[str, Any]) -> "LocalSettings":
    if isinstance(model, str) and re.fullmatch(r"\w{2,}:[^\\/].*", model):
        raise _not_a_server(model)
    edits = parse_edits(given.get("edit"))
    if "generate" in given:
        _refuse(given.keys() & {"scores", "normalise"}, "--generate")
    else:
        _refuse(given.keys() & {"reader", "max_tokens"}, "a local model without --generate")
    for package in ("torch", "transformers"):
        require(package, extra="local", purpose="A local model")
    from primacy.models.local.model import LocalSettings

    own = {field.name: given[field.name] for field in fields(LocalSettings) if field.name in given}
    own |= {"reader": Reader(given.get("reader")) if "generate" in given else None, "edits": edits}
    return LocalSettings(**own)


def _open_local(model: Any, given: dict[str, Any]) -> Model:
    settings = _local_settings(model, given)
    from primacy.models.local.adapters import find_adapted, is_adapter
    from primacy.models.local.loading import adopt, find
    from primacy.models.local.model import LocalModel

    if _is_named(model):
        where = {name: given.get(name) for name in ("revision", "dtype", "device")}
        finder = find_adapted if is_adapter(model) else find
        finding = partial(finder, os.fspath(model), remote_code="trust_remote_code" in given, **where)
        checkpoint = kept((*finding.args, *finding.keywords.values()), finding)
    else:
        checkpoint = adopt(*model) if isinstance(model, tuple | list) else adopt(model, given.get("tokenizer"))
    return LocalModel(checkpoint, settings)


def _open_gguf(model: Any, given: dict[str, Any]) -> Model:
    require("llama_cpp", extra="gguf", purpose="A .gguf file")
    settings = _local_settings(model, given)
    from primacy.models.gguf.model import GgufModel, find_gguf

    return GgufModel(kept(os.fspath(model), partial(find_gguf, os.fspath(model))), settings)


def _open_function(model: Any, given: dict[str, Any]) -> Model:
    if not callable(model):
        raise InputError(
            "The model must be a Hub id, a folder, openai:NAME, anthropic:NAME, a function from a prompt to a reply, "
            f"or a loaded (model, tokenizer), not {type(model).__name__}."
        )
    return FunctionModel(model, reader=Reader(given.get("reader")), concurrency=given.get("concurrency"))


_ANY = {"reader", "chat", "generate"}  # the last two say what a model that is not local does anyway
_HOSTED = {*EndpointOptions.model_fields, *ReplyOptions.model_fields}
_LOCAL = ModelOptions.model_fields.keys() - EndpointOptions.model_fields.keys()
_FINDING = {"revision", "dtype", "device", "trust_remote_code"}


def _hosted(service: type[Service], opened: type[EndpointModel], *, scores: bool) -> Backend:
    def open_endpoint(model: str, given: dict[str, Any]) -> Model:
        own = {name: given[name] for name in _HOSTED & given.keys()}
        return opened(model.partition(":")[2], reader=Reader(given.get("reader")), logprobs="scores" in given, **own)

    return Backend(
        kind=service.prefix,
        title="an endpoint",
        takes=lambda model: isinstance(model, str) and model.startswith(f"{service.prefix}:"),
        open=open_endpoint,
        settings={*_ANY, *_HOSTED, "scores"},
        libraries=(service.package,),
        scores=scores,
        service=service,
    )


_local = partial(
    Backend,
    kind="local",
    open=_open_local,
    libraries=("torch", "transformers"),
    edits=True,
    counts_tokens=True,
    deterministic=True,
)
BACKENDS = (
    _hosted(ChatCompletions, OpenAIModel, scores=True),
    _hosted(Responses, ResponsesModel, scores=False),
    _hosted(Messages, AnthropicModel, scores=False),
    _local(
        kind="gguf",
        title="a .gguf file",
        takes=_is_gguf,
        open=_open_gguf,
        settings=_LOCAL - _FINDING - {"tokenizer", "edit", "plain"},
        libraries=("llama-cpp-python",),
        edits=False,
    ),
    _local(title="a local model", takes=_is_named, settings=_LOCAL - {"tokenizer"}),
    _local(title="a loaded model", takes=_is_loaded, settings=_LOCAL - _FINDING),
    Backend(
        kind="function", title="a function", takes=lambda _: True, open=_open_function, settings={*_ANY, "concurrency"}
    ),
)


def backend_of(model: object) -> Backend:
    """For what the user gave, or for the `Model` opened from it."""
    if isinstance(model, Model):
        return stored_backend(model.identity())
    return next(backend for backend in BACKENDS if backend.takes(model))


def stored_backend(identity: Identity) -> Backend:
    """A kind that this release lacks can do no more than a function."""
    return next((backend for backend in BACKENDS if backend.stored(identity)), BACKENDS[-1])


def open_model(model: object, settings: Settings) -> Model:
    """Load no weights and make no call. A setting that this back end would ignore is refused."""
    backend, given = backend_of(model), given_settings(settings)
    if "base_url" in given and _is_named(model) and not backend.service:
        raise _not_a_server(model)
    _refuse(given.keys() - set(backend.settings), backend.title)
    return backend.open(model, given)


def for_requests(model: object, api: Api | None) -> tuple[object, Api]:
    """The model that logged requests go to, and their API. A request is never rewritten for another provider."""
    service = backend_of(model).service
    if service is None or api == service.api or (api is None and service.api != "responses"):
        return model, api or (service.api if service else "chat")
    wanted = next(backend.service for backend in BACKENDS if backend.service and backend.service.api == (api or "chat"))
    if wanted.package != service.package:
        raise InputError(f"These requests are for {API_NAMES[wanted.api]}. Give --model {wanted.prefix}:NAME.")
    return f"{wanted.prefix}:{str(model).partition(':')[2]}", wanted.api


def given_settings(settings: Settings) -> dict[str, Any]:
    """Those of a model that depart from their default."""
    values = ((name, settings.get(name), field.default) for name, field in ModelOptions.model_fields.items())
    return {name: value for name, value, default in values if value is not None and value not in (default, [], {})}


def open_writer(model: object, settings: Settings) -> Model:
    check_writer(opened := open_model(model, settings))
    return opened


def check_writer(opened: Model) -> None:
    """For prompts that hold no list of options."""
    if opened.edits_by_list:
        raise InputError("An edit goes by the list of options, and there is none here. Give it a position instead.")


def writer_settings(model: object, settings: Settings, tokens: int) -> dict[str, Any]:
    """The settings under which a model writes. Unless told otherwise, one that could score gets so many tokens."""
    writing = {"generate": True, "max_tokens": settings.get("max_tokens") or tokens}
    return {**settings, **(writing if backend_of(model).counts_tokens else {})}


def require_editable(model: object) -> None:
    if not backend_of(model).edits:
        raise InputError("Attention can be seen only in a local model, given as a Hub id, a folder or a loaded model.")


def editable(opened: Model) -> "LocalModel":
    require_editable(opened)
    local = cast("LocalModel", opened)
    _ = local.anatomy  # refuses another family by name, before any weights are loaded
    return local


def variants(opened: Model) -> Callable[[Mode], Model]:
    """The opened model in each way that a fix may ask it. One that it lacks raises `NotApplicableError`."""

    @cache
    def variant(mode: Mode) -> Model:
        if mode.scores and not (mode.needs_weights or backend_of(opened).scores):
            raise NotApplicableError(
                f"it needs log-probabilities, which {backend_of(opened).kind.title()} does not give"
            )
        return opened.variant(mode)

    return variant


def anchored(model: Any) -> Any:
    """A model's folder or file by a path that holds from any directory. A file may be a link, and keeps its name."""
    if _is_gguf(model):
        return str(Path(model).expanduser().absolute())
    is_folder = "revision" in backend_of(model).settings and Path(model).expanduser().is_dir()
    return str(Path(model).expanduser().resolve()) if is_folder else model


def _refuse(idle: Collection[str], title: str) -> None:
    if idle:
        raise InputError(f"{ModelOptions.spelling(min(idle))} does not apply to {title}. Leave it out.")


def _not_a_server(model: object) -> InputError:
    return InputError(f"For a model on a server, give --model openai:NAME or anthropic:NAME, not {model}.")


class Portable(NamedTuple):
    """What another process needs to open the model that this one did."""

    model: Any
    settings: Settings
    identity: Identity
    environment: Mapping[str, str]  # to open it in, whatever that process's own says

    @classmethod
    def of(cls, opened: Model, model: Any, settings: Settings) -> "Portable":
        """It must not choose another server, dtype or revision than the run records, or look in another folder."""
        backend, identity, own, environment = backend_of(model), opened.identity(), given_settings(settings), {}
        if backend.service and "base_url" not in own:
            environment[backend.url_variable] = os.environ.get(backend.url_variable, "")
        if "revision" in backend.settings:
            folder = Path(model).expanduser()
            own |= {"dtype": identity["dtype"]} | ({} if folder.is_dir() else {"revision": identity["revision"]})
        return cls(anchored(model), own, identity, environment)

    @property
    def makes_calls(self) -> bool:
        """A call may be paid for, and may fail in an outage."""
        return not stored_backend(self.identity).deterministic

    def open(self) -> Model:
        with mock.patch.dict(os.environ, self.environment):
            model = open_model(self.model, self.settings)
        # A function is sent whole, and may hash differently once it has travelled.
        if not isinstance(model, FunctionModel) and model.identity() != self.identity:
            raise ModelError(
                f"A worker has another {self.identity['name']} than this machine. Give every node the same."
            )
        return model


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
