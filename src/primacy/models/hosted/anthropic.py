"""Anthropic's messages, with the start that neighbouring prompts share marked for its cache."""

from types import ModuleType
from typing import Any

from primacy.data.chats import tool_calls
from primacy.errors import InputError
from primacy.models.hosted.endpoint import EndpointModel
from primacy.models.hosted.service import Reply, Service, ServiceRequest, count

SHORTEST_LIMIT = 256  # tokens

# Stop reasons. After any other, such as `pause_turn` or `schema_enforcement_failed`, the text is not the answer.
_FINISHED = ("end_turn", "stop_sequence", "tool_use", "refusal", "stop", None)  # the last two from other servers
_TRUNCATED = ("max_tokens", "model_context_window_exceeded")


class AnthropicModel(EndpointModel):
    """`anthropic:NAME`. Newer models take no temperature, so one is sent only when the user gives it."""

    def _make_service(self, name: str, *, system: str | None, temperature: float | None, logprobs: bool) -> Service:
        if logprobs:
            raise InputError("Anthropic gives no log-probabilities, which --scores all needs. Use --scores choice.")
        return Messages(name, system=system, temperature=temperature)


class Messages(Service):
    package = prefix = "anthropic"
    api = "messages"
    limit_names = ("max_tokens",)
    default_url = "https://api.anthropic.com"
    route = "/v1/messages"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    default_temperature = None

    def client(self, package: ModuleType, variable: str, key: str, **settings: Any) -> Any:
        return package.Anthropic(**{variable.removeprefix("ANTHROPIC_").lower(): key}, **settings)

    @property
    def cache_mark(self) -> dict[str, Any]:
        return {"cache_control": {"type": "ephemeral"}}

    def asking(self, request: ServiceRequest) -> dict[str, Any]:
        """The tools come first in a prompt, so the mark on the last of them keeps their order's whole list."""
        (system, messages), tools = self.messages(request), self.tools(request.prompt)
        if tools:
            tools["tools"][-1] |= self.cache_mark
        return {"messages": messages, **({"system": system} if system else {}), **tools}

    def shorter(self, max_tokens: int) -> list[int | None]:
        """The limit cannot be left out, so it is halved."""
        return [max_tokens >> times for times in range(1, (max_tokens // SHORTEST_LIMIT).bit_length())]

    def reply(self, response: Any) -> Reply:
        blocks, stop, usage = response["content"], response.get("stop_reason"), response.get("usage")
        inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
        return Reply(
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            refused=stop == "refusal",
            truncated=stop in _TRUNCATED,
            reasoned=any("thinking" in block["type"] for block in blocks),
            calls=tool_calls(response),
            broken_off="" if stop in (*_FINISHED, *_TRUNCATED) else str(stop),
            prompt_tokens=sum(count(usage, name) for name in inputs),
            reply_tokens=count(usage, "output_tokens"),
            model=str(response.get("model") or ""),
        )
