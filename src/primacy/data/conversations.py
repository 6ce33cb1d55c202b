"""Write a conversation as text, and part candidates that are whole conversations into a request and its responses."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from primacy.data.fields import look_up, text_of, unpack
from primacy.data.rows import cell_text, find_column

_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant):")
_ROLES = {"human": "user", "gpt": "assistant"}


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


def written(messages: Sequence[Message]) -> str:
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
    opening = written(conversations[0][:shared])
    is_repeated = question in opening or messages_in(question, at) or unpack(question) != question
    request = opening if opening and is_repeated else f"{question}\n\n{opening}".strip()
    return request, [written(messages[shared:]) for messages in conversations]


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
