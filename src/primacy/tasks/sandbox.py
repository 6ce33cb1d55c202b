"""Jinja's sandbox with a budget, so that a runaway template takes neither all the time nor all the memory.

A rendering pays, in characters, for every value that it makes or writes, and the clock is read as it pays. The few
operations that make much from little in a single step are priced before they run.
"""

import itertools
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sized
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any

from jinja2 import StrictUndefined, TemplateRuntimeError, TemplateSyntaxError, meta, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

MAX_PROMPT = 20_000_000  # characters, in a prompt and in any value on the way to it
BUDGET = 5 * MAX_PROMPT  # in all of them together
MAX_SECONDS = 5  # of the thread's own time, for one prompt
MAX_TOKENS = 20_000  # a template's names, numbers and signs; a stretch of plain text counts as one
ELEMENT = 16  # characters that a place in a list is worth

_PAY = "pay for"  # a filter that no template can name
_FIELD = re.compile(r"%(?:\([^()]*\))?[-+ #.*\d]*|\{[^}]*")  # in either kind of format, as far as its widths

# The filters and methods that can write an argument many times, and how often each may, given its subject.
_COPIES: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("center", "ljust", "rjust", "zfill", "to_bytes"), lambda *_: 1),
    **dict.fromkeys(("batch", "slice", "round"), lambda *_: 1000),
    **dict.fromkeys(("wordwrap", "urlize", "tojson"), lambda subject, *_: _size(subject) // ELEMENT + 1),
    **dict.fromkeys(("join", "list", "sort", "translate"), lambda subject, *_: len(subject)),
    "replace": lambda subject, old="", *_: str(subject).count(str(old)),
    "indent": lambda subject, *_: len(str(subject).splitlines()) + 1,
    "expandtabs": lambda subject, *_: subject.count("\t"),
}


class Sandboxed:
    """A compiled template. Making one raises `TemplateSyntaxError`."""

    def __init__(self, source: str) -> None:
        environment = _environment()
        try:
            tokens = (token for token in environment.lex(source) if token[1] != "whitespace")
            for line, _, _ in itertools.islice(tokens, MAX_TOKENS, None):
                raise TemplateSyntaxError(f"it has over {MAX_TOKENS:,} names and signs. Use a loop.", line)
            tree = environment.parse(source)
            self.plain_text = [data.data for data in tree.find_all(nodes.TemplateData)]
            tree = _Metering().visit(tree).set_environment(environment)
            self.names = meta.find_undeclared_variables(tree)
            self._compiled = environment.from_string(tree)
        except (SyntaxError, RecursionError, MemoryError) as error:  # Python's own bounds on what Jinja compiles to
            raise TemplateSyntaxError("its blocks or expressions are nested too deeply. Flatten them.", 0) from error
        except ValueError as error:
            raise TemplateSyntaxError("it holds a number with too many digits.", 0) from error

    def render(self, names: Mapping[str, Any]) -> str:
        before = _budget.set(_RenderBudget())
        try:
            text = self._compiled.render(names)
        finally:
            _budget.reset(before)
        _afford(len(text))
        return text


class _RenderBudget:
    def __init__(self) -> None:
        self.left, self.started, self.watch_from = BUDGET, time.thread_time(), time.monotonic() + MAX_SECONDS


_budget: ContextVar[_RenderBudget] = ContextVar("budget")


def _paid(value: Any) -> Any:
    budget, size = _budget.get(), len(value) if type(value) is str else _size(value)
    budget.left -= size
    if size > MAX_PROMPT or budget.left < 0:
        _afford(max(size, BUDGET - budget.left))
    # The wall's clock is the cheaper to read, but it runs on while other threads and programs have the processor.
    if time.monotonic() > budget.watch_from and time.thread_time() - budget.started > MAX_SECONDS:
        raise TemplateRuntimeError(f"it ran for over {MAX_SECONDS} seconds, as nested loops or macros can")
    return value


def _afford(size: int) -> None:
    if size > MAX_PROMPT:
        raise TemplateRuntimeError(f"it makes over {MAX_PROMPT:,} characters, or a list or a number as large")


def _size(value: object) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, int):
        return _size_of_number(value.bit_length())
    if isinstance(value, list | tuple):
        return ELEMENT * len(value) + sum(map(_size, value))
    return sum(map(_size, value.items())) if isinstance(value, dict) else 1


def _size_of_number(bits: int) -> int:
    """Squared, like the time that arithmetic on it takes."""
    return (bits // 8 + 1) ** 2


def _width(argument: object) -> int:
    """Padding is given as a number of characters, or as the characters."""
    if isinstance(argument, dict):
        return max(map(_size, argument.values()), default=0)
    return abs(argument) if isinstance(argument, int) else _size(argument)


def _price(name: str, subject: Any, arguments: list[Any]) -> int:
    """About what an operator, a filter or a method is going to make, if that can be far more than it is given."""
    if name == "**" and isinstance(subject, int) and isinstance(arguments[0], int):
        return _size_of_number(max(subject.bit_length() - 1, 0) * max(arguments[0], 0))
    if name == "*" and isinstance(subject, int) != isinstance(arguments[0], int):
        repeated, count = (arguments[0], subject) if isinstance(subject, int) else (subject, arguments[0])
        return _size(repeated) * int(count) if isinstance(repeated, Sized) else 0
    if name in ("%", "format", "format_map") and isinstance(subject, str):
        values = [
            value for argument in arguments for value in (argument if isinstance(argument, tuple) else [argument])
        ]
        longest, widest = (max(map(measure, values), default=0) for measure in (_size, _width))
        fields = [match.group() for match in itertools.islice(_FIELD.finditer(subject), MAX_TOKENS)]
        written = sum(int(digits[:20]) for field in fields for digits in re.findall(r"\d+", field))
        return written + sum(widest if "*" in field or "{" in field[1:] else longest for field in fields)
    if name in _COPIES:
        return _COPIES[name](subject, *arguments) * max([*map(_width, arguments), ELEMENT])
    return 0


def _metered(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    at = int(hasattr(function, "jinja_pass_arg"))  # Jinja then passes something of its own before the subject

    @wraps(function)
    def metered(*arguments: Any, **named: Any) -> Any:
        if name in _COPIES or name == "format":
            arguments = (*arguments[:at], _listed(arguments[at]), *arguments[at + 1 :])
            _afford(_price(name, arguments[at], [*arguments[at + 1 :], *named.values()]))
        return _paid(function(*arguments, **named))

    return metered


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        _afford(_price(operator, left, [right]))
        return _paid(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *positional: Any, **named: Any) -> Any:
        _paid(None)  # before it too, as a macro that calls itself may never return
        method = getattr(function, "__wrapped__", function)  # the sandbox wraps `format`
        if isinstance(subject := getattr(method, "__self__", None), str | bytes | int):
            positional = tuple(map(_listed, positional))
            arguments = [
                *positional,
                *(value for key, value in named.items() if key not in ("_loop_vars", "_block_vars")),
            ]
            if method.__name__ == "join" and positional:  # the filter's subject is the method's argument
                subject, arguments = positional[0], [subject]
            _afford(_price(method.__name__, subject, arguments))
        return _paid(super().call(context, function, *positional, **named))


@lru_cache(maxsize=1)
def _environment() -> _Environment:
    environment = _Environment(undefined=StrictUndefined, optimized=False)  # or it would compute as it compiles
    tables: list[dict[str, Any]] = [environment.filters, environment.tests]
    for table in tables:
        table.update({name: _metered(name, function) for name, function in table.items()})
    environment.filters[_PAY] = _paid
    del environment.globals["lipsum"]  # random text of any length
    return environment


class _Metering(NodeTransformer):
    """Has a template pay where the sandbox has no hook: for what it writes or joins, its lists, and a loop's turns."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.Output | nodes.Concat):
            node.nodes = list(map(_paying, node.nodes))
        elif isinstance(node, nodes.For):
            node.test = node.test and _paying(node.test)
            if not (node.body and isinstance(node.body[0], nodes.Output)):
                node.body.insert(0, nodes.ExprStmt(_paying(nodes.Const(None))))
        sliced = isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice)
        literal = isinstance(node, nodes.List | nodes.Dict | nodes.Tuple) and getattr(node, "ctx", "load") == "load"
        return _paying(node) if sliced or literal or isinstance(node, nodes.Concat) else node


def _paying(node: nodes.Node) -> nodes.Expr:
    return nodes.Filter(node, _PAY, [], [], None, None, lineno=node.lineno)
