"""A hash of a user's function that changes when the function does, and is the same in a new process.

It covers the code, and the data and the user's own code that the function reaches. It leaves out what the code
updates as it runs, such as a counter, and of a library's object it takes only the settings that name a model.
"""

import dis
import functools
import hashlib
import re
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

MAX_DEPTH = 30

_PLAIN = (str, bytes, int, float, complex, type(None), range, PurePath, Enum)
_UPDATES = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popleft", "remove", "setdefault"}
    | {"popitem", "subtract", "update"}
)
_SETTINGS = ("model", "model_name", "model_id", "name_or_path", "_base_url", "temperature", "template", "steps")
_SECRET = r"(?i)api_?key|secret|password|(?:access|auth|hf)_token"  # a new key gives the same answers


def name_of(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def fingerprint(function: object) -> str:
    # A walk learns which methods are called and which names are updated, and that changes what the next one covers.
    used, updated = {"__call__"}, set[str]()
    while True:
        known = len(used), len(updated)
        digest = _Walk(function, used, updated).digest(function)
        if known == (len(used), len(updated)):
            return digest[:16]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _updated_names(code: CodeType) -> Iterator[str]:
    """The variables and attributes that the code assigns to, or changes in place."""
    last_loaded: dict[object, str] = {}  # by where an expression starts: `self.seen[key]` gives `seen`
    for step in dis.get_instructions(code):
        start = (step.positions.lineno, step.positions.col_offset) if step.positions else None
        is_attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        is_argument = step.opname.startswith("LOAD_FAST") and step.argval in code.co_varnames[: code.co_argcount]
        if step.opname in ("STORE_GLOBAL", "STORE_ATTR") or (
            step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        ):
            yield step.argval
        elif step.opname in ("STORE_SUBSCR", "DELETE_SUBSCR") or (is_attribute and step.argval in _UPDATES):
            yield last_loaded.get(start, "")
        elif is_attribute or is_argument or step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            last_loaded[start] = step.argval


def _attributes(value: object) -> dict[str, Any]:
    slots = [name for owner in type(value).__mro__ for name in vars(owner).get("__slots__", ()) if name[:2] != "__"]
    return {name: getattr(value, name, None) for name in slots} | dict(getattr(value, "__dict__", {}))


class _Walk:
    def __init__(self, root: Any, used: set[str], updated: set[str]) -> None:
        while isinstance(root, functools.partial):
            root = root.func
        # A function from an installed package is still the one under test, so its package counts as the user's.
        self._package = str(getattr(root, "__module__", "")).partition(".")[0] if type(root) is FunctionType else None
        self._libraries = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
        self._used, self._updated = used, updated
        self._seen: dict[int, tuple[object, str]] = {}  # holds each object, so that its id is not used again

    def digest(self, value: object, depth: int = 0) -> str:
        if isinstance(value, _PLAIN):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, "cycle")
            parts = [self.digest(part, depth + 1) for part in self._parts(value)] if depth < MAX_DEPTH else []
            if isinstance(value, set | frozenset):
                parts.sort()
            described = ascii([type(value).__name__, parts])
            self._seen[id(value)] = (value, hashlib.sha256(described.encode()).hexdigest())
        return self._seen[id(value)][1]

    def _is_own(self, module: str | None) -> bool:
        package = str(module).partition(".")[0]
        if package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(str(module)), "__file__", None)
        installed = file is not None and any(Path(file).is_relative_to(folder) for folder in self._libraries)
        return package in (self._package, "__main__") or not installed

    def _named(self, values: Mapping[str, Any]) -> list[object]:
        kept = (name for name in sorted(values) if name not in self._updated and not re.search(_SECRET, name))
        return [(name, values[name]) for name in kept]

    def _parts(self, value: Any) -> list[object]:
        match value:
            case dict():
                return [pair for pair in list(value.items()) if not re.search(_SECRET, str(pair[0]))]
            case list() | tuple() | set() | frozenset() | deque():
                return list(value)
            case CodeType():
                return [value.co_code, value.co_consts, value.co_names]
            case FunctionType():
                return self._function_parts(value)
            case MethodType():
                return [value.__func__, value.__self__]
            case functools.partial():
                return [value.func, value.args, *self._named(value.keywords)]
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget]
            case re.Pattern():
                return [value.pattern, value.flags]
            case ModuleType():
                return [value.__name__]
            case type():
                return self._class_parts(value)
        return self._object_parts(value)

    def _function_parts(self, function: FunctionType) -> list[object]:
        code = function.__code__
        if not self._is_own(function.__globals__.get("__name__")):
            return [function.__qualname__, getattr(function, "__wrapped__", None)]
        names = {name for inner in _codes(code) for name in inner.co_names}
        self._used.update(names)
        self._updated.update(name for inner in _codes(code) for name in _updated_names(inner))
        steps = (step for inner in _codes(code) for step in dis.get_instructions(inner))
        loaded = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        reached = {name: value for name, value in function.__globals__.items() if name in loaded}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                reached[name] = cell.cell_contents
        for module in [value for value in reached.values() if isinstance(value, ModuleType)]:
            if self._is_own(module.__name__):
                reached |= {f"{module.__name__}.{name}": vars(module)[name] for name in names & vars(module).keys()}
        arguments = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(arguments, reversed(function.__defaults__ or ()), strict=False))
        return [code, *self._named(reached), *self._named(defaults | (function.__kwdefaults__ or {}))]

    def _class_parts(self, owner: type) -> list[object]:
        if not self._is_own(owner.__module__):
            return [owner.__qualname__]
        members = {name: member for name, member in vars(owner).items() if name in self._used and name != "__init__"}
        return [*owner.__bases__, *self._named(members)]

    def _object_parts(self, value: Any) -> list[object]:
        attributes = _attributes(value)
        if self._is_own(type(value).__module__) or isinstance(value, SimpleNamespace):
            return [type(value), *self._named(attributes)]
        if type(value).__name__ == "ndarray":
            return [value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest(), value.shape]
        if type(value).__name__ in ("URL", "Decimal", "Fraction"):
            return [str(value)]
        if type(value).__name__ == "builtin_function_or_method":
            return [value.__qualname__, value.__self__]
        return [type(value), *(attributes.get(name) for name in (*_SETTINGS, "__wrapped__"))]
