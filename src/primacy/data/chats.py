"""A chat request's body, in the three APIs that applications use: OpenAI's two, and Anthropic's."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

Api = Literal["chat", "responses", "messages"]
API_NAMES: dict[Api, str] = {"chat": "chat completions", "responses": "Responses", "messages": "Anthropic's messages"}
Body = dict[str, Any]
Place = tuple[str | int, ...]
"""The keys that lead to a value in a body."""


class Chat(NamedTuple):
    body: Body
    api: Api = "chat"
    logged: bool = False  # by an application, and so to be sent as it is. Else we made it, and any API may carry it


class Tool(NamedTuple):
    name: str
    description: str
    schema: Body

    @classmethod
    def read(cls, written: Mapping[str, Any]) -> "Tool":
        """From any of the three APIs, or from MCP."""
        fields = written.get("function") or written.get("custom") or written
        schema = next((fields[key] for key in SCHEMA_KEYS if fields.get(key)), {"type": "object", "properties": {}})
        return cls(str(fields.get("name") or ""), str(fields.get("description") or ""), schema)

    def written(self, api: Api) -> Body:
        fields: Body = {"name": self.name, "description": self.description}
        if api == "messages":
            return fields | {"input_schema": self.schema}
        fields["parameters"] = self.schema
        # Unless told otherwise, Responses holds a model to the schema, and refuses one that is not written for that.
        return {"type": "function", **({"function": fields} if api == "chat" else fields | {"strict": False})}


SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_FORMATS: tuple[Place, ...] = (
    ("response_format", "json_schema", "schema"),
    ("text", "format", "schema"),
    ("output_config", "format", "schema"),
    ("output_format", "schema"),
)


def at(value: Any, place: Place) -> Any:
    """None where there is nothing there."""
    try:
        for key in place:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def with_value(whole: Any, place: Place, value: Any) -> Any:
    """A copy, which shares all but the way to that place."""
    if not place:
        return value
    copy = whole.copy()
    copy[place[0]] = with_value(whole[place[0]], place[1:], value)
    return copy


def turns_key(body: Body) -> str:
    return "messages" if "messages" in body else "input"


def format_place(body: Body) -> Place | None:
    """Where the JSON schema of the reply lies, if there is one."""
    return next((place for place in _FORMATS if isinstance(at(body, place), dict)), None)


def texts(body: Body) -> Iterator[tuple[Place, str, str]]:
    """Each text of the system message and the turns, with its place and its role."""

    def parts(place: Place, role: str) -> Iterator[tuple[Place, str, str]]:
        content = at(body, place)
        if isinstance(content, str):
            yield place, role, content
        for number, part in enumerate(content if isinstance(content, list) else ()):
            if isinstance(text := at(part, ("text",)), str):
                yield (*place, number, "text"), role, text

    for key in ("system", "instructions"):
        yield from parts((key,), "system")
    if isinstance(turns := body.get(key := turns_key(body)), str):
        yield (key,), "user", turns
    for number, turn in enumerate(turns if isinstance(turns, list) else ()):
        role = str(turn.get("role"))
        yield from parts((key, number, "content"), "system" if role == "developer" else role)


def plain_messages(body: Body) -> list[dict[str, str]]:
    """The texts, as a chat template takes them."""
    messages: dict[Place, dict[str, str]] = {}
    for place, role, text in texts(body):
        turn = place[:2] if place[0] == turns_key(body) else place[:1]
        message = messages.setdefault(turn, {"role": role, "content": ""})
        message["content"] += "\n" * bool(message["content"]) + text
    return list(messages.values())


def is_all_text(body: Body) -> bool:
    """Whether `plain_messages` leaves nothing out, such as a picture or a tool's call and result."""
    turns = body[turns_key(body)]
    return isinstance(turns, str) or all(
        turn.get("role") in ("system", "developer", "user", "assistant")
        and not turn.get("tool_calls")
        and (isinstance(content := turn.get("content"), str) or all(at(part, ("text",)) for part in content or [0]))
        for turn in turns
    )


def tools_of(body: Body) -> list[Tool]:
    return [Tool.read(written) for written in body.get("tools") or ()]


def spelt_out(body: Body, *, tools: bool = True) -> str:
    """The tools and the reply's schema as text, for a model that has no other way to see them."""
    parts = []
    if tools and body.get("tools"):
        listed = (json.dumps(tool.written("chat")["function"], ensure_ascii=False) for tool in tools_of(body))
        parts.append("\n".join(["You can call these tools:", *listed]))
        parts.append('To call one, reply with {"name": ..., "arguments": ...} alone.')
    if place := format_place(body):
        parts.append(f"Reply with JSON that fits this schema: {json.dumps(at(body, place), ensure_ascii=False)}")
    return "\n\n".join(parts)


def as_text(body: Body) -> str:
    """The whole request as one text, in the order in which a model reads it."""
    turns = (f"{message['role'].capitalize()}: {message['content']}" for message in plain_messages(body))
    return "\n\n".join([*filter(None, [spelt_out(body)]), *turns, "Assistant:"])


class ToolCall(NamedTuple):
    name: str
    arguments: str  # as JSON


def tool_calls(response: Any) -> tuple[ToolCall, ...]:
    """The tools that a response calls, in any of the three APIs."""
    calls = at(response, ("choices", 0, "message", "tool_calls")) or at(response, ("tool_calls",)) or ()
    blocks = at(response, ("output",)) or at(response, ("content",))
    kinds = ("function_call", "custom_tool_call", "tool_use")
    written = [call.get("function") or call.get("custom") or call for call in calls] or [
        block for block in (blocks if isinstance(blocks, list) else ()) if at(block, ("type",)) in kinds
    ]
    return tuple(_call(call["name"], call.get("arguments", call.get("args", call.get("input")))) for call in written)


def _call(name: object, arguments: object) -> ToolCall:
    return ToolCall(str(name), arguments if isinstance(arguments, str) else json.dumps(arguments))
