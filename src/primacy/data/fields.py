"""The values in a row: tidying them, reaching into nested ones, and writing a conversation as text."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from primacy.data.rows import MAX_DEPTH, cell_text, find_column
from primacy.errors import InputError

_TOKEN = re.compile(
    r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|dtype=[^,)]{1,40}|[\w.]++\(|[\w.+-]++|[^\s,:]""",
    re.DOTALL,
)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?")
_CONSTANTS = {"True": True, "False": False, "None": None, "nan": None}
_CLOSING = {"[": "]", "{": "}", "(": ")"}

MAX_LIST_TEXT = 5_000_000  # characters of a list written in one cell
_SURROGATE = re.compile("[\ud800-\udfff]")

_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant):")
_ROLES = {"human": "user", "gpt": "assistant"}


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


def look_up(value: Any, path: str) -> Any:
    """The value at a path such as question.choices[].text, or None. A step into a list applies to each member."""
    if isinstance(value, dict) and path in value:
        return value[path]
    value = unpack(value)
    step, _, rest = re.sub(r"\[(\d+)\]", r".\1", path.replace("[]", "")).partition(".")
    if isinstance(value, list):
        if not step.isdecimal():
            members = [look_up(member, path) for member in value]
            return members if any(member is not None for member in members) else None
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


def unpack(value: Any) -> Any:
    """The list or object that a cell spells out in JSON, or as Python or NumPy prints it; any other value as it is."""
    if not isinstance(value, str) or value[:1] + value[-1:] not in ("[]", "{}", "()") or len(value) > MAX_LIST_TEXT:
        return value
    try:
        return tidy(json.loads(value, parse_float=str))  # 1.50 stays as written
    except (ValueError, RecursionError):
        pass
    try:
        parsed = _read_literal(value)
    except ValueError:
        return value
    return value if value[0] == "(" and len(parsed) < 2 else tidy(parsed)


def _read_literal(text: str) -> Any:
    """A list or a dict as Python and NumPy print it, which is how a data frame writes one to CSV.

    Raises ValueError for any other text. NumPy writes no commas, so none is needed: [11 15 17], ['a' 'b'].
    """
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


# Write a conversation as text, and part candidates that are whole conversations into a request and its responses.


class Message(NamedTuple):
    role: str
    text: str


def messages_in(value: Any, what: str) -> list[Message] | None:
    """The messages of a list of {role, content} or {from, value}; None for any other value."""
    value = unpack(value)
    if not (isinstance(value, list) and value and all(isinstance(member, dict) for member in value)):
        return None
    for role, content in (("role", "content"), ("from", "value")):
        if all(role in member and content in member for member in value):
            return [_message(member[role], member[content], what) for member in value]
    return None


def _message(role: Any, content: Any, what: str) -> Message:
    parts = content if isinstance(content, list) else [content]
    # A part that is a picture has no text, and `text_of` refuses it.
    texts = (text_of((part.get("text") or part) if isinstance(part, dict) else part, what) for part in parts)
    role = cell_text(role).lower()
    return Message(_ROLES.get(role, role), "\n".join(texts))


def transcript(messages: Sequence[Message]) -> str:
    if len(messages) == 1:
        return messages[0].text
    return "\n\n".join(f"{role.capitalize()}: {text}" for role, text in messages)


def split_conversations(
    values: Mapping[str, Any], columns: Sequence[str], question: str, at: str
) -> tuple[str, list[str]] | None:
    """The request and each response, where every candidate is a conversation that opens with the request."""
    conversations = [_conversation(values, column, question, f"{at}: the column {column!r}") for column in columns]
    if len(columns) < 2 or not all(conversations):
        return None
    if (turn := cell_text(look_up(values, "turn"))).isdecimal() and int(turn):
        conversations = [_first_turns(messages, int(turn)) for messages in conversations]
    earlier = zip(*(messages[:-1] for messages in conversations), strict=False)
    shared = sum(1 for _ in takewhile(lambda same: len(set(same)) == 1, earlier))
    opening = transcript(conversations[0][:shared])
    is_repeated = question in opening or messages_in(question, at) or unpack(question) != question
    request = opening if opening and is_repeated else f"{question}\n\n{opening}".strip()
    return request, [transcript(messages[shared:]) for messages in conversations]


def _conversation(values: Mapping[str, Any], column: str, question: str, what: str) -> list[Message]:
    value = look_up(values, column)
    if messages := messages_in(value, what):
        return messages
    if not question and isinstance(value, str) and value.startswith("Human:"):  # as in Anthropic's HH-RLHF
        pieces = _SPEAKER.split(value)
        return [_message(role, text, what) for role, text in zip(pieces[1::2], pieces[2::2], strict=True)]
    asked, replies = unpack(question), unpack(value)
    if find_column(values, "winner_model_a") and isinstance(asked, list) and isinstance(replies, list):
        turns = zip(asked, replies, strict=False)  # Chatbot Arena lists each side's turns apart
        return [_message(*said, what) for turn in turns for said in zip(("user", "assistant"), turn, strict=True)]
    return []


def _first_turns(messages: list[Message], count: int) -> list[Message]:
    """MT-Bench gives both turns of a conversation, also in a row whose verdict is on the first."""
    replies = [at for at, message in enumerate(messages) if message.role == "assistant"]
    return messages[: replies[count - 1] + 1] if count <= len(replies) else messages
