"""What differs from one service to the next: how a request is written and a reply is read."""

import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

from primacy.data.chats import Api, ToolCall, tools_of
from primacy.errors import InputError
from primacy.models.hosted.failures import Failure
from primacy.tasks.prompt import Answer, Prompt

CACHEABLE = 2048  # characters. The least that is cached depends on the model, and a mark on less is just ignored.


class ServiceRequest(NamedTuple):
    prompt: Prompt
    cached: int = 0  # characters at the prompt's start to mark for the service's cache


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str
    refused: bool = False
    truncated: bool = False
    reasoned: bool = False
    calls: tuple[ToolCall, ...] = ()
    broken_off: str = ""  # the service's name for an ending after which the text is not the answer
    prompt_tokens: int = 0  # cached ones included; 0 where the service gave no count
    reply_tokens: int = 0
    scores: list[Any] = field(default_factory=list)  # the service's log-probabilities, an entry a token
    model: str = ""  # the name that the service gives, often a dated version

    def fault(self) -> str | None:
        """Why this is no answer of the model's. A gateway's failure often looks like an empty reply."""
        if self.broken_off:
            return f"The reply was broken off: {self.broken_off}"
        return (
            None
            if self.text.strip() or self.calls or self.refused or self.truncated or self.reasoned
            else "The reply was empty"
        )


def count(usage: object, name: str) -> int:
    """A number of tokens from a service's usage, which may hold anything."""
    value = usage.get(name) if isinstance(usage, dict) else None
    return value if isinstance(value, int) and value > 0 else 0


class Service(ABC):
    package: ClassVar[str]  # the official client's, which also names our extra and starts its environment variables
    prefix: ClassVar[str]  # of its models' names
    api: ClassVar[Api]
    limit_names: ClassVar[tuple[str, ...]]  # of the longest reply, the usual one first
    default_url: ClassVar[str]
    route: ClassVar[str]
    key_variables: ClassVar[tuple[str, ...]]
    default_temperature: ClassVar[float | None]
    unstored: ClassVar[dict[str, bool]] = {}  # what keeps the provider from storing a call

    def __init__(self, name: str, *, system: str | None, temperature: float | None) -> None:
        self.name, self.system, self.limit_name = name, system, self.limit_names[0]
        self.chosen: dict[str, Any] = {} if temperature is None else {"temperature": temperature}  # by the user
        if temperature in (None, self.default_temperature):
            temperature = self.default_temperature
        # Replaced whole when the service refuses one, so that a thread never sees half a change.
        self.parameters: dict[str, Any] = {} if temperature is None else {"temperature": temperature}

    @abstractmethod
    def client(self, package: ModuleType, variable: str, key: str, **settings: Any) -> Any:
        """The official client, given a key and the environment variable that it came from."""

    def body(self, request: ServiceRequest, max_tokens: int | None) -> dict[str, Any]:
        """A logged request gets only what the user chose, and a limit only where it is given."""
        chat = request.prompt.chat
        if not (chat and chat.logged):
            limit = {} if max_tokens is None else {self.limit_name: max_tokens}
            return {
                "model": self.name,
                **self.asking(request),
                **limit,
                **self.parameters,
                **self.unstored,
                **self.chosen_params,
            }
        name = next((name for name in self.limit_names if name in chat.body), self.limit_name)
        limit = {} if max_tokens is None else {name: max_tokens}
        unstored = {"store": False} if "store" in chat.body else self.unstored
        return {**chat.body, "model": self.name, **limit, **unstored, **self.chosen}

    @property
    def chosen_params(self) -> dict[str, Any]:
        """Less the temperature, which is among the parameters that can be dropped."""
        return {name: value for name, value in self.chosen.items() if name != "temperature"}

    @abstractmethod
    def asking(self, request: ServiceRequest) -> dict[str, Any]:
        """The messages and any tools, as this API takes them."""

    @property
    def cache_mark(self) -> dict[str, Any]:
        """What ends the part of a prompt to be cached. Nothing, where the service finds shared starts by itself."""
        return {}

    def messages(self, request: ServiceRequest) -> tuple[Any, list[dict[str, Any]]]:
        """The system message's content, and the other messages, with what prompts share marked for the cache."""
        prompt, cached, mark = request.prompt, request.cached, self.cache_mark
        if not prompt.chat:
            start, rest = (self.part(text) for text in (prompt.text[:cached], prompt.text[cached:]))
            return self.system, [{"role": "user", "content": [start | mark, rest] if cached else prompt.text}]
        first, *others = messages = prompt.chat.body["messages"]
        system, messages = (first["content"], others) if first["role"] == "system" else (self.system, messages)
        is_long = len(prompt.text) - sum(len(message["content"]) for message in messages) >= CACHEABLE
        return [self.part(system) | mark] if mark and system and is_long else system, messages

    def part(self, text: str) -> dict[str, Any]:
        return {"type": "input_text" if self.api == "responses" else "text", "text": text}

    def tools(self, prompt: Prompt) -> dict[str, Any]:
        tools = tools_of(prompt.chat.body) if prompt.chat else []
        return {"tools": [tool.written(self.api) for tool in tools]} if tools else {}

    @abstractmethod
    def shorter(self, max_tokens: int) -> list[int | None]:
        """The limits to try in turn when the server has no room for a reply of `max_tokens`."""

    @abstractmethod
    def reply(self, response: Any) -> Reply:
        """A response that is misshapen raises LookupError, TypeError or AttributeError."""

    def requests(self, prompts: Iterable[Prompt]) -> Iterator[ServiceRequest]:
        """The cache is hit only where prompts are marked at the same place, so a mark is kept while it fits."""
        if not self.cache_mark:
            yield from map(ServiceRequest, prompts)
            return
        repeats = (list(group) for _, group in itertools.groupby(prompts, key=lambda prompt: prompt.text))
        start = ""
        for group, following in itertools.pairwise(itertools.chain(repeats, [[]])):
            text = group[0].text
            if not text.rstrip().startswith(start) or not text[len(start) :].strip():
                start = ""
            shared = _shared_lines(text, following[0].text) if following else ""
            if shared.strip() and len(shared) + (0 if start else len(self.system or "")) >= len(start) + CACHEABLE:
                start = shared
            yield from (ServiceRequest(prompt, len(start)) for prompt in group)

    def rescore(self, answer: Answer, reply: Reply, prompt: Prompt) -> Answer:
        return answer

    def adapt(self, sent: dict[str, Any], failure: Failure) -> bool:
        """Stop sending what the service refused, and say whether to ask again.

        It goes by what this call sent, since another call may have made the same change already.
        """
        if "temperature" in sent and failure.refuses("temperature"):
            if sent["temperature"] != self.default_temperature:
                # The run's configuration would name a temperature at which no answer was made.
                raise InputError(f"{self.name} refuses --temperature {sent['temperature']:g}. Leave it out.")
            self.drop("temperature")
            return True
        return False

    def drop(self, *names: str) -> None:
        self.parameters = {name: value for name, value in self.parameters.items() if name not in names}


def _shared_lines(text: str, other: str) -> str:
    """Whole lines only, since neighbours often share an item's first words too. Some text is always left over."""
    shared = os.path.commonprefix([text.rstrip(), other.rstrip()])  # noqa: RUF071 (these are not paths)
    return shared[: shared.rfind("\n") + 1]
