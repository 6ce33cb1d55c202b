"""Tidy a row's values, and reach into nested ones by dotted path."""

import json
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from primacy.data.limits import MAX_DEPTH
from primacy.data.literals import read_literal
from primacy.data.rows import cell_text, find_column
from primacy.errors import InputError

MAX_LIST_TEXT = 5_000_000  # characters of a list written in one cell
_SURROGATE = re.compile("[\ud800-\udfff]")


def tidy_text(text: str) -> str:
    """Remove the differences that cannot be seen: outer spaces, line ends, NULs, no-break spaces, split accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _SURROGATE.sub("\ufffd", text)).replace("\xa0", " ")
    return text.replace("\r\n", "\n").replace("\0", "").strip()


def tidy(value: Any, depth: int = 0) -> Any:
    """The value in plain Python types, with tidy text, and None for whatever marks a missing value."""
    if isinstance(value, str):
        return tidy_text(value)
    if depth > MAX_DEPTH:
        raise InputError(f"A value is nested more than {MAX_DEPTH} levels deep. Flatten the data.")
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        value = value.tolist()
    if isinstance(value, Mapping):
        return {tidy_text(str(key)): tidy(part, depth + 1) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [tidy(part, depth + 1) for part in value]
    if isinstance(value, bytes):
        return tidy_text(value.decode("utf-8", "replace"))
    if type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value):
        return None
    return value


def unpack(value: Any) -> Any:
    """The list or object that a cell spells out in JSON, or as Python or NumPy prints it; any other value as it is."""
    if not isinstance(value, str) or value[:1] + value[-1:] not in ("[]", "{}", "()") or len(value) > MAX_LIST_TEXT:
        return value
    try:
        return tidy(json.loads(value, parse_float=str))  # 1.50 stays as written
    except (ValueError, RecursionError):
        pass
    try:
        parsed = read_literal(value)
    except ValueError:
        return value
    return value if value[0] == "(" and len(parsed) < 2 else tidy(parsed)


def look_up(value: Any, path: str) -> Any:
    """The value at a path such as question.choices[].text, or None. A step into a list applies to each member."""
    if isinstance(value, dict) and path in value:
        return value[path]
    value = unpack(value)
    step, _, rest = re.sub(r"\[(\d+)\]", r".\1", path.replace("[]", "")).partition(".")
    if isinstance(value, list):
        if not step.isdecimal():
            found = [look_up(member, path) for member in value]
            return found if any(member is not None for member in found) else None
        inner = value[int(step)] if int(step) < len(value) else None
    elif isinstance(value, dict):
        if (whole := find_column(value, path)) is not None:
            return value[whole]
        key = find_column(value, step)
        inner = None if key is None else value[key]
    else:
        return None
    return look_up(inner, rest) if rest else inner


def text_of(value: Any, what: str) -> str:
    """A single value as text. `what` names it in the message."""
    if isinstance(value, dict):
        raise InputError(f"{what} holds fields ({', '.join(value):.80}), not a text. Name one by path: column.field.")
    if isinstance(value, list):
        raise InputError(f"{what} holds a list, not a text. Name one member by path: column[0].")
    return cell_text(value)
