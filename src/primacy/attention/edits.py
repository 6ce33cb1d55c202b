"""Edits to a model's attention, as they are written: `NAME:KEY=VALUE,KEY=VALUE`. `editor` carries them out."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from primacy.errors import InputError
from primacy.graphs.spec import Count, GraphSpec, Whole, with_fans

MAX_INSERTED = 100_000

Place = Whole | Literal["list", "after-list"]
Share = Annotated[float, Field(ge=0, le=1)]
TemperatureValue = Annotated[float, Field(ge=1e-3, le=1e3)]

_RANGE = r"[0-9]{1,6}(-[0-9]{1,6})?"
_HEAD = rf"([0-9]{{1,6}}\.)?{_RANGE}"
Layers = Annotated[str, Field(pattern=rf"^(all|sink|{_RANGE}(\+{_RANGE})*)$")]
Heads = Annotated[str, Field(pattern=rf"^(all|sink|no-sink|{_HEAD}(\+{_HEAD})*)$")]

_FORMS = {
    "layers": "Give all, sink, or numbers from 0 such as 0-3+7",
    "heads": "Give all, sink, no-sink, numbers from 0 such as 0-3+7, or LAYER.HEAD such as 2.0+5.1",
    "position": "Give a position from 0, list, after-list, or for an encoder end",
    **dict.fromkeys(("from", "until", "at"), "Give a position from 0, list or after-list"),
}

FILLER = "This sentence only takes up room, and it has nothing to do with anything else that is written here."


class Marks(NamedTuple):
    """Where a prompt's list lies, in tokens."""

    start: int = 0
    end: int = 0  # the first token after it

    def at(self, place: int | str) -> int:
        return place if isinstance(place, int) else self.start if place == "list" else self.end


NO_LIST = Marks()


class Edit(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: ClassVar[str]

    @property
    def needs_list(self) -> bool:
        return any(value in ("list", "after-list") for key, value in self if key != "text")

    def __str__(self) -> str:
        """Every setting is spelt out, so that a stored run does not depend on a default."""
        settings = sorted(self.model_dump(by_alias=True, exclude_none=True).items(), key=lambda pair: pair[0] == "text")
        return f"{self.name}:" + ",".join(f"{key}={value}" for key, value in settings)


class ScoreEdit(Edit):
    """An edit inside the attention function, for some layers, heads and queries."""

    layers: Layers = "all"
    heads: Heads = "all"
    start: Place = Field(0, alias="from")
    until: Place | None = None


class Scale(ScoreEdit):
    """Multiply some positions' weight. The row is normalised afterwards, so the rest share what those lose."""

    name = "scale"
    position: Place | Literal["end"] = 0
    count: Count = 1
    weight: Annotated[float, Field(ge=0)]


class Dropout(ScoreEdit):
    name = "dropout"
    layers: Layers = "sink"
    rate: Annotated[float, Field(ge=0, lt=1)]
    seed: Whole = 0


class AdaptiveTemperature(ScoreEdit):
    name = "adaptive-temperature"


class Temperature(ScoreEdit):
    """Divide the scores by `value`, which moves evenly to `last` over the layers or the first `span` positions."""

    name = "temperature"
    value: TemperatureValue = 1
    last: TemperatureValue | None = None
    by: Literal["layer", "position"] = "layer"
    span: Count = 512


class PartialRope(ScoreEdit):
    name = "p-rope"
    share: Share


class Window(ScoreEdit):
    name = "window"
    size: Count
    keep: Whole = 0  # the first tokens, which stay in view
    positions: Literal["text", "cache"] = "text"


class Graph(ScoreEdit, GraphSpec):
    """A query sees only its sources in a graph. A schedule counts the model's layers from the first."""

    name = "graph"


class Insertion(Edit):
    """Tokens put into the prompt."""

    at: Place
    count: Annotated[int, Field(ge=1, le=MAX_INSERTED)]
    text: Annotated[str, Field(min_length=1)] | None = None


class SinkTokens(Insertion):
    name = "sink-tokens"
    at: Place = 0


class Filler(Insertion):
    name = "filler"


_KINDS: dict[str, type[Edit]] = {
    kind.name: kind
    for kind in (Scale, Dropout, AdaptiveTemperature, Temperature, PartialRope, Window, Graph, SinkTokens, Filler)
}


def parse_edits(written: str | Sequence[str] | None) -> tuple[Edit, ...]:
    return tuple(map(_parse, [written] if isinstance(written, str) else written or ()))


def functions_in(written: Any) -> list[str]:
    """The user's functions that these edits would run."""
    return [name for edit in parse_edits(written) if isinstance(edit, Graph) for name in edit.functions]


def edits_with_fans(written: Any, fans: str) -> Any:
    """Edits as they were typed, but that a bare `fs` is given these."""
    if isinstance(written, str):
        return with_fans(written, fans) if written.strip().lower().startswith(Graph.name) else written
    return written and [edits_with_fans(edit, fans) for edit in written]


def _parse(written: object) -> Edit:
    name, _, rest = str(written).partition(":")
    if (kind := _KINDS.get(name.strip().lower().replace("_", "-"))) is None or not isinstance(written, str):
        raise InputError(f"There is no edit {name!r:.80}. Write NAME:KEY=VALUE,... with one of: {', '.join(_KINDS)}.")
    if kind is Graph:  # also as `primacy graph` takes it: graph:window:size=8
        rest = re.sub(r"^([^=,]+?)(?:[:,](?=\s*\w+\s*=)|$)", r"kind=\1,", rest)
    rest, has_text, text = rest.partition("text=")  # it comes last, so that it may hold commas
    pairs = [[part.strip() for part in pair.partition("=")] for pair in rest.split(",") if pair.strip()]
    settings = {key: value for key, _, value in pairs} | ({"text": text} if has_text else {})
    if len(settings) < len(pairs) + bool(has_text):
        raise InputError(f"The edit {written!r:.120} gives a key twice. Give each once.")
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        problem = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        if not problem["loc"]:
            cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
            raise InputError(f"The edit {written!r:.120} cannot be read: {cause}.") from None
        key, keys = str(problem["loc"][0]), ", ".join(field.alias or key for key, field in kind.model_fields.items())
        cause = {
            "missing": f"it needs {key}=",
            "extra_forbidden": f"it has no key {key!r:.40}. It takes {keys}; join a key's several numbers with +",
        }.get(problem["type"], f"{key} is {problem['input']!r:.40}. {_FORMS.get(key, problem['msg'])}")
        raise InputError(f"The edit {written!r:.120} cannot be read: {cause}.") from None
