"""Requests as applications log them, in the three APIs, with each kind of list."""

import json
from pathlib import Path

NAMES = ("billing", "delivery", "returns", "account", "privacy", "sales")
APIS = ("chat", "responses", "messages")
KINDS = ("tools", "enum", "examples", "bulleted", "numbered", "tagged")
MODELS = {"chat": "openai:m", "responses": "responses:m", "messages": "anthropic:m"}
SHOWN = {
    "bulleted": lambda slot, name: f"- {name}: all about {name}",
    "numbered": lambda slot, name: f"{slot + 1}. {name}",
    "tagged": lambda slot, name: f"<team>{name}</team>",
}


def request(api, kind, text, names=NAMES):
    """Written afresh for each order, so that it is an oracle for the reordered one."""
    system, turns, body = "Route the ticket.", [{"role": "user", "content": text}], {}
    if kind == "tools":
        body["tools"] = [tool(api, name) for name in names]
    elif kind == "enum":
        schema = {"type": "object", "properties": {"why": {"type": "string"}, "team": {"enum": list(names)}}}
        named = {"name": "route", "schema": schema, "strict": True}
        body = {
            "chat": {"response_format": {"type": "json_schema", "json_schema": named}},
            "responses": {"text": {"format": {"type": "json_schema", **named}}},
            "messages": {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
        }[api]
    elif kind == "examples":
        pairs = ((f"A ticket on {name}", name) for name in names)
        turns[:0] = [
            {"role": r, "content": c} for pair in pairs for r, c in zip(("user", "assistant"), pair, strict=True)
        ]
    else:
        system += "\n" + "\n".join(SHOWN[kind](*each) for each in enumerate(names)) + "\n\nBe brief."
    own = {
        "chat": {"messages": [{"role": "system", "content": system}, *turns], "seed": 7, "temperature": 0.3},
        "responses": {"instructions": system, "input": turns, "reasoning": {"effort": "low"}},
        "messages": {"system": system, "messages": turns, "max_tokens": 77, "metadata": {"user_id": "u1"}},
    }
    return {"model": "the-logged-one", **own[api], **body}


def tool(api, name):
    schema, fields = {"type": "object", "properties": {}}, {"name": name, "description": f"Does {name}."}
    if api == "messages":
        return fields | {"input_schema": schema}
    fields["parameters"] = schema
    return {"type": "function", **({"function": fields} if api == "chat" else fields)}


def shown_in(body):
    """The names in the order in which a request holds them."""
    written = json.dumps(body)
    return sorted((name for name in NAMES if name in written), key=written.index)


def write_log(rows, name="requests.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name
