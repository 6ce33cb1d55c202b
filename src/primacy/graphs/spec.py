"""Graphs as they are written: `KIND:KEY=VALUE,...`. Kinds joined by `+` take the layers in turn."""

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from primacy.errors import InputError
from primacy.graphs.patterns import (
    Band,
    Expander,
    Fan,
    Fans,
    Function,
    Pattern,
    Random,
    Strided,
    file_hash,
    load_function,
    names_function,
    tabulated,
)

MAX_SCHEDULE, MAX_FANS = 256, 8
# What `primacy graph search --max-mixing 0.25 --candidates 1600` finds.
FS = (
    "0.2/259.97/0.79/0.16/3.26/1/recursive+3.16/218.42/0.89/0/0.65/1/recursive"
    "+0.65/255.06/0.92/0.97/2.72/1/blocks+0.49/255.4/0.58/0.17/1.23/1"
)
FIRST_FS = "1.35/7.22/0.67/0/1.12/1+3.32/45/0.83/0/1.38/1"  # what `fs` means in anything stored by release 8bf1187

Count = Annotated[int, Field(ge=1, lt=2**31)]
Whole = Annotated[int, Field(ge=0, lt=2**31)]

# Each kind's settings with their defaults, and its layers.
_KINDS: dict[str, tuple[dict[str, Any], Callable[..., list[Pattern]]]] = {
    "full": ({}, lambda: [Band()]),
    "line": ({}, lambda: [Band(2)]),
    "window": ({"size": 32, "keep": 0}, lambda size, keep: [Band(size, keep)]),
    "window-sinks": ({"size": 32, "keep": 4}, lambda size, keep: [Band(size, keep)]),
    "strided": ({"stride": 16}, lambda stride: [Strided(stride)]),
    "random": ({"degree": 8, "seed": 0}, lambda degree, seed: [Random(degree, seed)]),
    "expander": ({"degree": 8, "seed": 0}, lambda degree, seed: [Expander(degree, seed)]),
    "fs": ({"fans": FS}, lambda fans: [Fans(read_fans(fans))]),
    "gemma1": ({}, lambda: [Band()]),
    "gemma2": ({"size": 4096}, lambda size: [Band(size), Band()]),
    "gemma3": ({"size": 1024}, lambda size: [*[Band(size)] * 5, Band()]),
}
KINDS = tuple(_KINDS)
FAN_RANGES = {"density": (0, 64), "reach": (0, 2**16), "growth": (0, 2), "start": (0, 1), "bend": (0.1, 10)}


class GraphSpec(BaseModel):
    """Making one fills in every default, so that nothing stored depends on one. It runs no code of the user's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: str
    size: Count | None = None
    keep: Whole | None = None
    stride: Count | None = None
    degree: Annotated[int, Field(ge=1, le=1024)] | None = None
    seed: Whole | None = None
    fans: str | None = None
    hash: str | None = None  # of the files that hold the user's functions

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, written: dict[str, Any]) -> dict[str, Any]:
        if "kind" not in written:
            return written
        parts = [part.strip() for part in str(written["kind"]).split("+")]
        kinds = [part if names_function(part) else part.lower().replace("_", "-") for part in parts]
        if unknown := [kind for kind in kinds if kind not in _KINDS and not names_function(kind)]:
            raise ValueError(f"there is no graph {unknown[0]!r:.60}. Give FILE.py:FUNCTION, or {', '.join(KINDS)}")
        if len(kinds) > MAX_SCHEDULE:
            raise ValueError(f"a schedule has {MAX_SCHEDULE} kinds at most")
        every = [pair for kind in kinds if kind in _KINDS for pair in _KINDS[kind][0].items()]
        defaults = dict(every)
        if unclear := [key for key, value in every if value != defaults[key] and key not in written]:
            raise ValueError(f"its kinds share one {unclear[0]}, and their defaults differ. Give {unclear[0]}=")
        if files := [file_hash(kind) for kind in kinds if names_function(kind)] if "hash" not in written else [""]:
            defaults["hash"] = _digest(files)
        if idle := [key for key in written if key in GraphSpec.model_fields and key not in ("kind", *defaults)]:
            raise ValueError(f"this graph has no {idle[0]}. It takes {', '.join(defaults) or 'no settings'}")
        read_fans(str(written.get("fans", FS)))
        return defaults | written | {"kind": "+".join(kinds)}

    @property
    def functions(self) -> list[str]:
        return [kind for kind in self.kind.split("+") if names_function(kind)]

    @property
    def written(self) -> str:
        settings = self.model_dump(include=set(GraphSpec.model_fields) - {"kind"}, exclude_none=True)
        return self.kind + ":" * bool(settings) + ",".join(f"{key}={value}" for key, value in settings.items())

    def patterns(self, tables: Mapping[str, Pattern] | None = None) -> list[Pattern]:
        """One round of the layers. The user's functions are run, unless `tables` stand in for them."""
        if tables is None and self.functions and self.hash != _digest(list(map(file_hash, self.functions))):
            raise InputError(f"The file of {self.functions[0]} has changed. Leave out hash= to use it as it now is.")
        patterns: list[Pattern] = []
        for kind in self.kind.split("+"):
            if names_function(kind):
                patterns.append(load_function(kind) if tables is None else tables[kind])
            else:
                settings, layers = _KINDS[kind]
                patterns += layers(**{key: getattr(self, key) for key in settings})
        return patterns

    def tables(self, nodes: int) -> dict[str, str]:
        """What each of the user's functions answers for so many positions, as text to store."""
        functions = (pattern for pattern in self.patterns() if isinstance(pattern, Function))
        return {pattern.name: tabulated(pattern, nodes) for pattern in functions}


def parse_graph(written: str) -> GraphSpec:
    kind, _, rest = written.rpartition(":") if "=" in written else (written, "", "")
    pairs = [[part.strip() for part in pair.partition("=")] for pair in rest.split(",") if pair.strip()]
    settings = {key: value for key, _, value in pairs}
    try:
        if not kind or len(settings) < len(pairs) or "kind" in settings:
            raise ValueError("write KIND:KEY=VALUE,... with each key once")
        return GraphSpec.model_validate({"kind": kind, **settings})
    except ValueError as error:
        cause = str(error)
        if isinstance(error, ValidationError):
            problem = error.errors()[0]
            cause = "".join(f"for {key!s:.40}, " for key in problem["loc"]) + problem["msg"]
        cause = cause.replace("Value error, ", "").replace("Extra inputs are not permitted", "there is no such key")
        raise InputError(f"The graph {written!r:.120} cannot be read: {cause.rstrip('.')}.") from None


def with_fans(written: str, fans: str) -> str:
    """A graph, or a graph's edit, in which a bare `fs` is given these."""
    if "fans=" in written.replace(" ", "") or not re.search(r"(^|[:=+])\s*fs\s*($|[:,+])", written, re.IGNORECASE):
        return written
    return f"{written}{',' if '=' in written else ':'}fans={fans}"


def read_fans(written: str) -> tuple[Fan, ...]:
    try:
        fans = TypeAdapter(tuple[Fan, ...]).validate_python([part.split("/") for part in written.split("+")])
    except ValidationError:
        fans = ()
    inside = all(low <= getattr(fan, name) <= high for fan in fans for name, (low, high) in FAN_RANGES.items())
    if not (0 < len(fans) <= MAX_FANS and inside and all(0 < fan.period < 2**31 for fan in fans)):
        raise ValueError(f"fans are up to {MAX_FANS} of {'/'.join(Fan._fields)} joined by +, as a search prints them")
    return fans


def write_fans(fans: tuple[Fan, ...]) -> str:
    written = ([f"{value + 0:.10g}" for value in fan[:-1]] + [fan.layout] * (fan.layout != "plain") for fan in fans)
    return "+".join(map("/".join, written))


def _digest(hashes: list[str]) -> str:
    return hashlib.sha256("".join(hashes).encode()).hexdigest()[:12]
