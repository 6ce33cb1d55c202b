"""What a user can set, declared once.

A field of an `Options` class is a keyword in Python. With a `Flag`, it is also a flag of the command, a line of its
help, and a row of the manual's reference.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationError
from pydantic.fields import FieldInfo

from primacy.errors import InputError


@dataclass(frozen=True)
class Flag:
    metavar: str  # what to call its value; empty for a switch
    help: str
    _: KW_ONLY
    name: str | None = None  # where it differs from the keyword
    positional: bool = False
    repeated: bool = False
    reads: bool = False  # it may name a file that the run reads, which no output may replace
    recorded: Callable[[str], str] = str  # what a run's folder may keep of its value


class Declared(NamedTuple):
    """One flag, with what its field adds."""

    keyword: str
    flag: Flag
    field: FieldInfo
    heading: str

    @property
    def spelling(self) -> str:
        return self.flag.metavar if self.flag.positional else self.flag.name or "--" + self.keyword.replace("_", "-")

    @property
    def spellings(self) -> str:
        """A switch that can be on by default can also be turned off."""
        negatable = not self.flag.metavar and self.field.default is not False
        return self.spelling + f"/--no-{self.spelling[2:]}" * negatable

    @property
    def help(self) -> str:
        default = self.field.default
        shown = "" if self.field.is_required() or isinstance(default, bool | None) else _typed(default)
        return self.flag.help + " May be repeated." * self.flag.repeated + f" Default: {shown}." * bool(shown)


class Options(BaseModel):
    """A subclass's docstring is its command's description."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True)

    heading: ClassVar[str] = "Options"  # under which the flags that this very class declares are listed
    arguments: ClassVar[tuple[str, ...]] = ()  # the keywords that Python takes by place; `*name` takes any number
    _given: dict[str, Any] = PrivateAttr(default_factory=dict)

    @classmethod
    def parse(cls, given: Mapping[str, Any], *, as_flags: bool = True) -> Self:
        """None stands for the default. A fault raises InputError."""
        if unknown := [keyword for keyword in given if keyword not in cls.model_fields]:
            raise InputError(f"There is no setting {unknown[0]!r}. There are: {', '.join(sorted(cls.model_fields))}.")
        values = {keyword: value for keyword, value in given.items() if value is not None}
        try:
            options = cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            keyword = str(problem["loc"][0])
            name = cls.spelling(keyword) if as_flags else keyword
            if problem["type"] == "missing":
                raise InputError(f"{name} is missing. Give it.") from None
            if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
                raise cause from None
            raise InputError(f"{name} is {problem['input']!r:.80}. {problem['msg']}.") from None
        options._given = values
        return options

    @classmethod
    def flags(cls) -> list[Declared]:
        """A class's own come first, then those of its bases."""
        found: dict[str, Declared] = {}
        for owner in cls.__mro__:
            for keyword in vars(owner).get("__annotations__", {}):
                field = cls.model_fields.get(keyword)
                for flag in (note for note in (field.metadata if field else ()) if isinstance(note, Flag)):
                    assert field
                    found.setdefault(keyword, Declared(keyword, flag, field, vars(owner).get("heading", "Options")))
        return list(found.values())

    @classmethod
    def spelling(cls, keyword: str) -> str:
        return next((flag.spelling for flag in cls.flags() if flag.keyword == keyword), keyword)

    def inputs(self) -> list[object]:
        """The values that may name a file that the run reads."""
        return [getattr(self, declared.keyword) for declared in self.flags() if declared.flag.reads]

    def with_fans(self, fans: str) -> Self:
        """With these for any graph that is named as a bare `fs`."""
        return self

    def command_line(self, command: str) -> list[str]:
        """The words of the command that asks for the same. What it cannot hold is named in angle brackets."""
        given = [flag for flag in self.flags() if flag.keyword in self._given and flag.keyword != "out"]
        given.sort(key=lambda declared: not declared.flag.positional)
        words = [word for declared in given for word in _words(declared, self._given[declared.keyword])]
        return ["primacy", *command.split(), *words]


class RunOptions(Options):
    """What every experiment takes."""

    heading = "Output"
    out: Annotated[Path | None, Flag("DIR", "The run's folder. Default: a new one under runs/.")] = None
    progress: bool = True

    @property
    def silent(self) -> bool:
        """Whether this process is one of several, and leaves the printing to another."""
        return False


class CallingOptions(RunOptions):
    """What every experiment that calls a model takes."""

    heading = "Output"
    dry_run: Annotated[bool, Flag("", "Check the input and show the cost; ask and write nothing.")] = False


def pairs(given: object, usage: str) -> object:
    """Words such as `name=value` as a dict; anything else as it is."""
    if not (isinstance(given, list) and all(isinstance(word, str) for word in given)):
        return given
    if malformed := [word for word in given if "=" not in word]:
        raise InputError(f"{usage}, not {malformed[0]!r:.80}.")
    return dict(word.split("=", 1) for word in given)


def _words(declared: Declared, value: object) -> Iterator[str]:
    flag = declared.flag
    if not flag.metavar:
        yield from declared.spellings.split("/")[not value :][:1]
        return
    values = [value]
    if flag.repeated and isinstance(value, Mapping):
        values = [f"{name}={_typed(part) if isinstance(part, str) else _json(part)}" for name, part in value.items()]
    elif isinstance(value, list | tuple):
        is_data = flag.reads and not (flag.repeated and all(isinstance(part, str | os.PathLike) for part in value))
        values = [f"<{type(value).__name__}>"] if is_data else list(value) if flag.repeated else values
    for each in values:
        yield from [declared.spelling] * (not flag.positional)
        yield flag.recorded(_typed(each))


def _json(value: object) -> str:
    return json.dumps(value, default=_typed)


def _typed(value: Any) -> str:
    if isinstance(value, re.Pattern):
        return str(value.pattern)
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.dtype.kind in "iuf"):
        value = value.tolist()
    if isinstance(value, str | int | float | os.PathLike):
        return str(value)
    if isinstance(value, Sequence):
        return ",".join(map(_typed, value))
    return f"<{getattr(value, '__name__', type(value).__name__).strip('<>')}>"
