"""OpenAI's chat completions, and the servers that copy them: vLLM, Ollama, llama.cpp and others."""

from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

from primacy.design.prompt import Prompt
from primacy.models.base import Answer
from primacy.models.endpoint import EndpointModel
from primacy.models.failures import Failure
from primacy.models.logprobs import MAX_TOP, check_scorable, rescored
from primacy.models.service import Reply, Request, Service, count

FEWER_TOP = 5  # what some servers allow


class OpenAIModel(EndpointModel):
    """`openai:NAME`."""

    def _make_service(self, name: str, *, system: str | None, temperature: float | None, logprobs: bool) -> Service:
        return ChatCompletions(name, system=system, temperature=temperature or 0.0, logprobs=logprobs)


class ChatCompletions(Service):
    package = "openai"
    default_url = "https://api.openai.com/v1"
    route = "/chat/completions"
    key_variables = ("OPENAI_API_KEY",)

    def __init__(self, name: str, *, system: str | None, temperature: float, logprobs: bool) -> None:
        super().__init__(name, system=system, temperature=temperature)
        self._scores = logprobs
        self._limit_name = "max_tokens"  # the older name first, since some servers silently ignore the newer
        if logprobs:
            self.parameters |= {"logprobs": True, "top_logprobs": MAX_TOP}

    def client(self, package: ModuleType, variable: str, key: str, **settings: Any) -> Any:
        return package.OpenAI(api_key=key, **settings)

    def requests(self, prompts: Iterable[Prompt]) -> Iterator[Request]:
        return super().requests(map(check_scorable, prompts) if self._scores else prompts)

    def body(self, request: Request, max_tokens: int) -> dict[str, Any]:
        system = [{"role": "system", "content": self.system}] if self.system else []
        messages = [*system, {"role": "user", "content": request.prompt.text}]
        return {"model": self.name, "messages": messages, self._limit_name: max_tokens, **self.parameters}

    def adapt(self, sent: dict[str, Any], failure: Failure) -> bool:
        if "max_tokens" in sent and failure.refuses("max_tokens") and "too large" not in failure.message:
            self._limit_name = "max_completion_tokens"
        elif sent.get("top_logprobs") == MAX_TOP and failure.refuses("top_logprobs"):
            if "top_logprobs" in self.parameters:
                self.parameters = self.parameters | {"top_logprobs": FEWER_TOP}
        elif "logprobs" in sent and (failure.refuses("logprobs") or failure.refuses("top_logprobs")):
            self.drop("logprobs", "top_logprobs")
        else:
            return super().adapt(sent, failure)
        return True

    def reply(self, response: Any) -> Reply:
        choice, usage = response["choices"][0], response.get("usage") or {}
        message, finish = choice["message"], choice.get("finish_reason")
        if finish == "error":
            raise LookupError("a gateway's way to say that the model failed")
        text = _text(message.get("content"))
        prompt_tokens, cached = (
            count(usage, "prompt_tokens"),
            count(usage.get("prompt_tokens_details"), "cached_tokens"),
        )
        thought = message.get("reasoning") or message.get("reasoning_content") or "<think" in text or not text.strip()
        return Reply(
            text=str(message.get("refusal") or text),
            refused=bool(message.get("refusal")) or finish == "content_filter",
            truncated=finish == "length",
            reasoned=bool(thought or count(usage.get("completion_tokens_details"), "reasoning_tokens")),
            prompt_tokens=prompt_tokens + cached if cached > prompt_tokens else prompt_tokens,  # some count them apart
            reply_tokens=count(usage, "completion_tokens"),
            scores=(choice.get("logprobs") or {}).get("content") or [],
            model=str(response.get("model") or ""),
        )

    def rescore(self, answer: Answer, reply: Reply, prompt: Prompt) -> Answer:
        return rescored(answer, reply.scores, prompt) if self._scores else answer


def _text(content: Any) -> str:
    """Some servers send a list of parts, with the thinking among them."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] for part in content if part["type"] == "text")
