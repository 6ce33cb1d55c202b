"""A hosted model: its settings, key and identity, and the run of calls that answers its prompts."""

import itertools
import math
import os
import threading
from abc import abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from pydantic import JsonValue

from primacy.data.chats import at
from primacy.errors import InputError, ModelError, require
from primacy.models.base import Mode, Model, checked_concurrency, slide
from primacy.models.hosted.calls import Caller, CallHistory
from primacy.models.hosted.failures import http_client
from primacy.models.hosted.service import Service, ServiceRequest
from primacy.models.redaction import Address, Redactor, keys_in_environment, server_of
from primacy.tasks.prompt import Answer, Prompt
from primacy.tasks.replies import Reader

DEFAULT_TIMEOUT = 300.0  # seconds: a model that reasons, or a busy local server, is slow
CONNECT_TIMEOUT = 10.0
DEFAULT_RETRIES = 6
SERVICE_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


class _Connection(NamedTuple):
    package: ModuleType
    client: Any
    redactor: Redactor


class EndpointModel(Model):
    """Making one, and asking for its identity, needs no key, no client library and no call.

    Without `max_tokens`, the limit on a reply is at least `least_tokens`, and rises for a model that reasons.
    """

    def __init__(
        self,
        name: str,
        *,
        reader: Reader,
        base_url: str | None = None,
        concurrency: int | None = None,
        max_tokens: int | None = None,
        least_tokens: int = 0,
        temperature: float | None = None,
        timeout: float | None = None,
        retries: int | None = None,
        logprobs: bool = False,
        system: str | None = None,
        param: Mapping[str, JsonValue] | None = None,
    ) -> None:
        service = self._service = self._make_service(name, system=system, temperature=temperature, logprobs=logprobs)
        if not name.strip():
            raise InputError(f"The model has no name. Give it as {service.prefix}:NAME.")
        service.chosen |= param or {}
        _check_ranges(max_tokens=max_tokens, temperature=temperature, timeout=timeout, retries=retries)
        from_environment = os.environ.get(f"{service.package.upper()}_BASE_URL") or service.default_url
        self._address = Address.parse(from_environment if base_url is None else base_url)
        self._concurrency, self._timeout = checked_concurrency(concurrency), timeout or DEFAULT_TIMEOUT
        self._retries = DEFAULT_RETRIES if retries is None else retries
        self._reader, self._max_tokens, self._least_tokens = reader, max_tokens, least_tokens
        self._history = CallHistory()
        self._lasting: dict[int, _Connection] | None = None  # by process, since a fork must not share a socket
        self._connecting: dict[int, threading.Lock] = {}
        server: dict[str, Any] = {
            "base_url": base_url,
            "concurrency": concurrency,
            "timeout": timeout,
            "retries": retries,
        }
        self._reopen = partial(
            type(self), name, reader=reader, temperature=temperature, system=system, param=param, **server
        )
        keys = (os.environ.get(variable, "") for variable in SERVICE_KEYS)  # in the path, a new one is the same run
        self._identity: dict[str, JsonValue] = {
            "name": f"{service.prefix}:{name}",
            "kind": service.prefix,
            **server_of(Redactor(key for key in keys if len(key) >= 16).text(self._address.url)),
            "query_hash": self._address.query_hash(),
            "max_tokens": max_tokens,
            "temperature": service.parameters.get("temperature"),
            "logprobs": logprobs,
            "system": system,
            "reader": reader.identity(),
            **({"param": dict(param)} if param else {}),
        }

    @abstractmethod
    def _make_service(self, name: str, *, system: str | None, temperature: float | None, logprobs: bool) -> Service: ...

    def identity(self) -> dict[str, JsonValue]:
        return dict(self._identity)

    def observed(self) -> dict[str, JsonValue]:
        sent = self._history.observed.get("sent", self._service.parameters)
        return {"deterministic": at(sent, ("temperature",)) == 0} | self._history.observed

    def variant(self, mode: Mode) -> Model:
        if (same := super().variant(mode)) and mode == Mode():
            return same
        least = mode.write or 0
        limit = self._max_tokens and max(self._max_tokens, least)
        variant = self._reopen(logprobs=mode.scores, least_tokens=least, max_tokens=limit)
        variant._lasting, variant._connecting = self._lasting, self._connecting
        return variant

    def stay_connected(self) -> None:
        self._lasting = {}

    def answer(self, prompts: Iterable[Prompt]) -> Generator[tuple[int, Answer], None, None]:
        requests: Iterator[tuple[int, ServiceRequest]] = enumerate(self._service.requests(prompts))
        if (first := next(requests, None)) is None:
            return
        requests, caller = itertools.chain([first], requests), self._caller()
        with closing(caller):
            # Alone until the service answers: a wrong key or a refused parameter then costs one call, not many.
            while not (caller.answered and caller.lasting) and (job := next(requests, None)):
                yield job[0], caller.ask(job[1])
                if caller.answered:
                    break
            yield from slide(caller.ask, requests, self._concurrency)

    def _caller(self) -> Caller:
        connections, process = {} if self._lasting is None else self._lasting, os.getpid()
        with self._connecting.setdefault(process, threading.Lock()):
            if process not in connections:
                connections[process] = self._connect()
        return Caller(
            service=self._service,
            **connections[process]._asdict(),
            reader=self._reader,
            title=f"{self._identity['name']} at {self._identity['base_url']}",
            max_tokens=self._max_tokens,
            least_tokens=self._least_tokens,
            concurrency=self._concurrency,
            retries=self._retries,
            history=self._history,
            lasting=self._lasting is not None,
        )

    def _connect(self) -> _Connection:
        service, address = self._service, self._address
        variable, key = find_key(service, address)
        package = require(service.package, extra=service.package, purpose=f"The model {self._identity['name']}")
        # A path may name the model, as Azure's does, and the served model's name must stay whole.
        redactor = Redactor([*keys_in_environment(), *(part for part in address.secrets if part not in service.name)])
        redactor.guard_logs()
        settings: dict[str, Any] = {
            "base_url": address.url,
            "default_query": address.query,
            "default_headers": address.headers,
            "timeout": package.Timeout(self._timeout, connect=min(self._timeout, CONNECT_TIMEOUT)),
            "max_retries": 0,  # its own waits are silent, and may last for hours
            "http_client": http_client(package, self._timeout),
        }
        return _Connection(package, service.client(package, variable, key, **settings), redactor)


def find_key(service: Service, address: Address) -> tuple[str, str]:
    """The variable that holds the key, and the key. Other servers may need none, but the clients insist on one."""
    for variable in service.key_variables:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise ModelError(f"{variable} holds a character that no key has. Copy the key again.")
            return variable, key
    if address.url == service.default_url:
        raise ModelError(f"There is no key. Set {service.key_variables[0]}, or give --base-url for your own server.")
    return service.key_variables[0], "no-key"


def _check_ranges(**settings: float | None) -> None:
    least = {"max_tokens": 1, "temperature": 0, "timeout": 0.001, "retries": 0}
    for name, value in settings.items():
        if value is not None and not (math.isfinite(value) and value >= least[name]):
            raise InputError(f"--{name.replace('_', '-')} must be a number of at least {least[name]}, not {value}.")
