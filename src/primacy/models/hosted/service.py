"""What differs from one service to the next: how a request is written and a reply is read."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

from primacy.errors import InputError
from primacy.models.hosted.failures import Failure
from primacy.tasks.prompt import Answer, Prompt


class ServiceRequest(NamedTuple):
    prompt: Prompt
    cached: int = 0  # characters at the prompt's start to mark for the service's cache


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str
    refused: bool = False
    truncated: bool = False
    reasoned: bool = False
    broken_off: str = ""  # the service's name for an ending after which the text is not the answer
    prompt_tokens: int = 0  # cached ones included; 0 where the service gave no count
    reply_tokens: int = 0
    scores: list[Any] = field(default_factory=list)  # the service's log-probabilities, an entry a token
    model: str = ""  # the name that the service gives, often a dated version

    def fault(self) -> str | None:
        """Why this is no answer of the model's. A gateway's failure often looks like an empty reply."""
        if self.broken_off:
            return f"The reply was broken off: {self.broken_off}"
        return None if self.text.strip() or self.refused or self.truncated or self.reasoned else "The reply was empty"


def count(usage: object, name: str) -> int:
    """A number of tokens from a service's usage, which may hold anything."""
    value = usage.get(name) if isinstance(usage, dict) else None
    return value if isinstance(value, int) and value > 0 else 0


class Service(ABC):
    package: ClassVar[str]  # the official client's, which also names our extra and starts its environment variables
    default_url: ClassVar[str]
    route: ClassVar[str]
    key_variables: ClassVar[tuple[str, ...]]
    default_temperature: ClassVar[float | None]

    def __init__(self, name: str, *, system: str | None, temperature: float | None) -> None:
        self.name, self.system = name, system
        if temperature in (None, self.default_temperature):
            temperature = self.default_temperature
        # Replaced whole when the service refuses one, so that a thread never sees half a change.
        self.parameters: dict[str, Any] = {} if temperature is None else {"temperature": temperature}

    @abstractmethod
    def client(self, package: ModuleType, variable: str, key: str, **settings: Any) -> Any:
        """The official client, given a key and the environment variable that it came from."""

    @abstractmethod
    def body(self, request: ServiceRequest, max_tokens: int | None) -> dict[str, Any]: ...

    @abstractmethod
    def shorter(self, max_tokens: int) -> list[int | None]:
        """The limits to try in turn when the server has no room for a reply of `max_tokens`."""

    @abstractmethod
    def reply(self, response: Any) -> Reply:
        """A response that is misshapen raises LookupError, TypeError or AttributeError."""

    def requests(self, prompts: Iterable[Prompt]) -> Iterator[ServiceRequest]:
        return map(ServiceRequest, prompts)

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
