"""Read a list or a dict as Python and NumPy print it, which is how a data frame writes one to CSV."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import Any

from primacy.data.limits import MAX_DEPTH

_TOKEN = re.compile(
    r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|dtype=[^,)]{1,40}|[\w.]++\(|[\w.+-]++|[^\s,:]""",
    re.DOTALL,
)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?")
_CONSTANTS = {"True": True, "False": False, "None": None, "nan": None}
_CLOSING = {"[": "]", "{": "}", "(": ")"}


def read_literal(text: str) -> Any:
    """Raises ValueError for any other text. NumPy writes no commas, so none is needed: [11 15 17], ['a' 'b']."""
    tokens = (match[0] for match in _TOKEN.finditer(text) if not match[0].startswith("dtype="))
    value = _value(next(tokens), tokens, 0)
    if next(tokens, None):
        raise ValueError("more follows the value")
    return value


def _value(token: str, tokens: Iterator[str], depth: int) -> Any:
    if token[-1] not in _CLOSING:
        return _scalar(token)
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply")
    members = []
    while (inner := next(tokens, "?")) != _CLOSING[token[-1]]:
        members.append(_value(inner, tokens, depth + 1))
    if token == "{":
        return dict(zip(map(str, members[::2]), members[1::2], strict=True))
    if token in _CLOSING:
        return members
    if len(members) == 1 and token.startswith(("array(", "list(", "np.")):
        return members[0]
    raise ValueError("a call")


def _scalar(token: str) -> Any:
    if len(token) > 1 and token[0] in "'\"":
        return _unescaped(token) if "\\" in token else token[1:-1]
    if token in _CONSTANTS:
        return _CONSTANTS[token]
    if not _NUMBER.fullmatch(token):
        raise ValueError("neither a text nor a number")
    return int(token) if re.fullmatch(r"-?(0|[1-9]\d*)", token) else token if token.isdecimal() else float(token)


def _unescaped(token: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # about backslashes in the user's text
            return ast.literal_eval(token)
    except SyntaxError as error:
        raise ValueError("a broken escape") from error
