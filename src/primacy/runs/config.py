"""A run's `config.json`: all that determines its result."""

import importlib.metadata
from typing import Any

from pydantic import BaseModel, ConfigDict, JsonValue, model_validator

from primacy.models.backends import backend_of, stored_backend
from primacy.models.base import Model
from primacy.models.redaction import server_of
from primacy.tasks.orders import Design
from primacy.tasks.prompt import AnswerKind

FORMAT = 1  # of a run's other files
CONFIG_FORMAT = 2


class RunConfig(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())

    format: int = CONFIG_FORMAT
    command: str = "audit"
    data_hash: str
    labels: tuple[str, ...] | None = None  # the options, where every item has the same
    judge: bool = False
    candidates: tuple[str, ...] | None = None  # for a judge: the name of each option's source
    ties_offered: bool = False
    model: dict[str, JsonValue] = {}  # the model's identity; "name" is what to call it. Empty for an analysed log.
    template: str | None = None
    lead: str = ""  # the start of the reply, which a built-in prompt writes for a chat model
    unlisted: tuple[str, str] | None = None  # for a contest: the template and lead that show no list
    spaced_labels: bool = False  # the built-in prompt showed the labels with spaces for underscores
    answer: AnswerKind | None = None
    design: Design | None = None  # None for a log made elsewhere, whose orders we did not draw
    orders: int | None = None
    repeats: int = 1
    shipped: bool = False
    seed: int = 0
    settings: dict[str, JsonValue] = {}  # what else determines the result, for a command other than audit

    # The rest describes the run. It may differ when the run is resumed.
    data: str  # the data's name
    limit: int | None = None
    planned: int | None = None  # the trials in the plan, which an unfinished run falls short of
    looks: tuple[int, ...] = ()  # the numbers of items at which it may stop
    noise_sample: bool = False  # some items are asked twice, to tell noise from flips
    credit: str | None = None
    columns: dict[str, str] = {}
    skipped: dict[str, int] = {}  # reason -> number of items left out
    notes: tuple[str, ...] = ()
    example_prompt: str | None = None  # the first trial's prompt, exactly as the model got it
    observed: dict[str, JsonValue] = {}
    versions: dict[str, str] = {}
    inputs: tuple[str, ...] = ()  # a hash of the path of each file that it read, which no output may replace
    started: str | None = None
    ended: str | None = None  # when it first reached its end

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """It held a server's whole URL, whose path may be a secret."""
        if not isinstance(stored, dict) or stored.get("format") != 1:
            return stored
        model = stored.get("model", {})
        server = server_of(str(model["base_url"])) if "base_url" in model else {}
        return stored | {"format": CONFIG_FORMAT, "model": model | server}

    @property
    def may_change(self) -> bool:
        """Whether the same configuration could give other answers tomorrow. A local model's weights are part of it."""
        reader = self.model.get("reader")
        own_reader = isinstance(reader, dict) and reader.get("rule") == "function"
        pinned = not self.model or (stored_backend(self.model).deterministic and self.model.get("pinned", True))
        return self.command != "analyze" and (own_reader or not pinned)

    def determining(self) -> dict[str, Any]:
        """What two runs must share to be the same run. Folders are named by its hash, whatever their format."""
        settings = self.model_dump(exclude={"model", "settings", *DESCRIPTIVE}) | self.settings | {"format": 1}
        model = {name: value for name, value in self.model.items() if name != "pinned"}
        return settings | {"model" if name == "name" else f"model {name}": value for name, value in model.items()}


_FIELDS = list(RunConfig.model_fields)
DESCRIPTIVE = frozenset(_FIELDS[_FIELDS.index("data") :])


def versions_for(model: Model, *libraries: str) -> dict[str, str]:
    return versions(*backend_of(model).libraries, *libraries)


def versions(*libraries: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in ("primacy", "numpy", *libraries):
        for distribution in importlib.metadata.distributions(name=name):
            found.setdefault(name, distribution.version)
    return found
