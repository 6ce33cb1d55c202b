"""Anthropic's messages, with the start that neighbouring prompts share marked for its cache."""

import itertools
import os
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

from primacy.errors import InputError
from primacy.models.hosted.endpoint import EndpointModel
from primacy.models.hosted.service import Reply, Service, ServiceRequest, count
from primacy.tasks.prompt import Prompt

CACHEABLE = 2048  # characters. The least that is cached depends on the model, and a mark on less is just ignored.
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
    package = "anthropic"
    default_url = "https://api.anthropic.com"
    route = "/v1/messages"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    default_temperature = None

    def client(self, package: ModuleType, variable: str, key: str, **settings: Any) -> Any:
        return package.Anthropic(**{variable.removeprefix("ANTHROPIC_").lower(): key}, **settings)

    def requests(self, prompts: Iterable[Prompt]) -> Iterator[ServiceRequest]:
        """The cache is hit only where prompts are marked at the same place, so a mark is kept while it fits."""
        repeats = (list(group) for _, group in itertools.groupby(prompts, key=lambda prompt: prompt.text))
        start = ""
        for group, following in itertools.pairwise(itertools.chain(repeats, [[]])):
            text = group[0].text
            if not text.rstrip().startswith(start) or not text[len(start) :].strip():
                start = ""
            shared = _shared_lines(text, following[0].text) if following else ""
            if shared.strip() and len(shared) + (0 if start else len(self.system or "")) >= len(start) + CACHEABLE:
                start = shared
            yield from (ServiceRequest(prompt, len(start)) for prompt in group)

    def body(self, request: ServiceRequest, max_tokens: int | None) -> dict[str, Any]:
        text, cached = request.prompt.text, request.cached
        marked = {"type": "text", "text": text[:cached], "cache_control": {"type": "ephemeral"}}
        messages = [{"role": "user", "content": [marked, {"type": "text", "text": text[cached:]}] if cached else text}]
        system = {"system": self.system} if self.system else {}
        return {"model": self.name, "messages": messages, "max_tokens": max_tokens, **system, **self.parameters}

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
            broken_off="" if stop in (*_FINISHED, *_TRUNCATED) else str(stop),
            prompt_tokens=sum(count(usage, name) for name in inputs),
            reply_tokens=count(usage, "output_tokens"),
            model=str(response.get("model") or ""),
        )


def _shared_lines(text: str, other: str) -> str:
    """Whole lines only, since neighbours often share an item's first words too. Some text is always left over."""
    shared = os.path.commonprefix([text.rstrip(), other.rstrip()])  # noqa: RUF071 (these are not paths)
    return shared[: shared.rfind("\n") + 1]
