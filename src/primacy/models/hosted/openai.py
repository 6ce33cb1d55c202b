"""OpenAI's chat completions and Responses, and the servers that copy them: vLLM, Ollama, llama.cpp and others."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from types import ModuleType
from typing import Any, ClassVar

from primacy.data.chats import Api, at, tool_calls
from primacy.errors import InputError, NotApplicableError
from primacy.models.hosted.endpoint import EndpointModel
from primacy.models.hosted.failures import Failure
from primacy.models.hosted.service import Reply, Service, ServiceRequest, count
from primacy.tasks.prompt import Answer, Prompt
from primacy.tasks.replies import named_at

FEWER_TOP = 5  # what some servers allow

# Finish reasons, with those that gateways pass on from Gemini, Mistral, vLLM and DeepSeek.
_FILTERED = ("content_filter", "safety", "prohibited_content", "blocklist", "recitation", "spii")
_TRUNCATED = ("length", "max_tokens", "model_length")
_FAILED = ("error", "abort", "insufficient_system_resource")

MAX_TOP = 20
PLACEHOLDER = -9999.0  # stands for "very unlikely", and is no measurement

_AROUND = " \t\n\u0120\u2581*_`\"'()[]{}<>.:$"  # with the two marks that tokenizers write for a space


class OpenAIModel(EndpointModel):
    """`openai:NAME`."""

    def _make_service(self, name: str, *, system: str | None, temperature: float | None, logprobs: bool) -> Service:
        return ChatCompletions(name, system=system, temperature=temperature, logprobs=logprobs)


class ChatCompletions(Service):
    package = prefix = "openai"
    api: ClassVar[Api] = "chat"
    # The older name first, since some servers silently ignore the newer.
    limit_names: ClassVar[tuple[str, ...]] = ("max_tokens", "max_completion_tokens")
    default_url = "https://api.openai.com/v1"
    route = "/chat/completions"
    key_variables = ("OPENAI_API_KEY",)
    default_temperature = 0.0

    def __init__(self, name: str, *, system: str | None, temperature: float | None, logprobs: bool) -> None:
        super().__init__(name, system=system, temperature=temperature)
        self._scores = logprobs
        if logprobs:
            self.parameters |= {"logprobs": True, "top_logprobs": MAX_TOP}

    def client(self, package: ModuleType, variable: str, key: str, **settings: Any) -> Any:
        return package.OpenAI(api_key=key, **settings)

    def requests(self, prompts: Iterable[Prompt]) -> Iterator[ServiceRequest]:
        return super().requests(map(check_scorable, prompts) if self._scores else prompts)

    @property
    def cache_mark(self) -> dict[str, Any]:
        """From GPT-5.6, a shared start is cached only up to a mark."""
        version = re.match(r"(?:openai/)?gpt-(\d)(?:\.(\d+))?\b", self.name)
        marked = version and (int(version[1]), int(version[2] or 0)) >= (5, 6)
        return {"prompt_cache_breakpoint": {"mode": "explicit"}} if marked else {}

    def asking(self, request: ServiceRequest) -> dict[str, Any]:
        system, messages = self.messages(request)
        opening = [{"role": "system", "content": system}] if system else []
        return {"messages" if self.api == "chat" else "input": opening + messages, **self.tools(request.prompt)}

    def shorter(self, max_tokens: int) -> list[int | None]:
        """With no limit, a server gives the reply all the room that it has, which is less than was refused."""
        return [None]

    def adapt(self, sent: dict[str, Any], failure: Failure) -> bool:
        if "max_tokens" in sent and failure.refuses("max_tokens"):
            self.limit_name = "max_completion_tokens"
        elif "logprobs" in sent and (failure.refuses("logprobs") or failure.refuses("top_logprobs")):
            if not 0 < (top := _allowed_top(failure)) < sent["top_logprobs"]:
                self.drop("logprobs", "top_logprobs")
            elif top < self.parameters.get("top_logprobs", 0):
                self.parameters = self.parameters | {"top_logprobs": top}
        else:
            return super().adapt(sent, failure)
        return True

    def reply(self, response: Any) -> Reply:
        choice, usage = response["choices"][0], response.get("usage") or {}
        # Gemini leaves the message out when it filters one, and may add its cause after a colon.
        message, finish = choice.get("message") or {}, str(choice.get("finish_reason")).partition(":")[0].lower()
        text = _text(message.get("content"))
        prompt_tokens, cached = (
            count(usage, "prompt_tokens"),
            count(usage.get("prompt_tokens_details"), "cached_tokens"),
        )
        thought = message.get("reasoning") or message.get("reasoning_content") or "<think" in text
        unseen = count(usage.get("completion_tokens_details"), "reasoning_tokens") or not text.strip()
        return Reply(
            text=str(message.get("refusal") or text),
            refused=bool(message.get("refusal")) or finish in _FILTERED,
            truncated=finish in _TRUNCATED,
            reasoned=bool(thought or (unseen and finish in _TRUNCATED)),
            calls=tool_calls(response),
            broken_off=finish if finish in _FAILED else "",
            prompt_tokens=prompt_tokens + cached if cached > prompt_tokens else prompt_tokens,  # some count them apart
            reply_tokens=count(usage, "completion_tokens"),
            scores=(choice.get("logprobs") or {}).get("content") or [],
            model=str(response.get("model") or ""),
        )

    def rescore(self, answer: Answer, reply: Reply, prompt: Prompt) -> Answer:
        return rescored(answer, reply.scores, prompt) if self._scores else answer


class ResponsesModel(EndpointModel):
    """`responses:NAME`."""

    def _make_service(self, name: str, *, system: str | None, temperature: float | None, logprobs: bool) -> Service:
        if logprobs:
            raise InputError("--scores all is for chat completions. Give --model openai:NAME, or use --scores choice.")
        return Responses(name, system=system, temperature=temperature, logprobs=False)


class Responses(ChatCompletions):
    prefix, route = "responses", "/responses"
    api = "responses"
    limit_names = ("max_output_tokens",)
    unstored = {"store": False}

    def reply(self, response: Any) -> Reply:
        output, usage = response["output"], response.get("usage")
        parts = [part for item in output if item["type"] == "message" for part in item["content"]]
        refusal = "".join(part["refusal"] for part in parts if part["type"] == "refusal")
        text = "".join(part["text"] for part in parts if part["type"] == "output_text")
        ending = at(response, ("incomplete_details", "reason")) or response.get("status") or "completed"
        truncated = ending == "max_output_tokens"
        return Reply(
            text=refusal or text,
            refused=bool(refusal) or ending == "content_filter",
            truncated=truncated,
            reasoned=any(item["type"] == "reasoning" for item in output) or (truncated and not text.strip()),
            calls=tool_calls(response),
            broken_off="" if ending in ("completed", "max_output_tokens", "content_filter") else str(ending),
            prompt_tokens=count(usage, "input_tokens"),
            reply_tokens=count(usage, "output_tokens"),
            model=str(response.get("model") or ""),
        )


def _allowed_top(failure: Failure) -> int:
    """How many log-probabilities to ask for after a refusal. vLLM says how many it allows."""
    if allowed := re.search(r"max allowed: (\d{1,9})", failure.words):
        return int(allowed[1])
    return FEWER_TOP if failure.refuses("top_logprobs") else 0


def _text(content: Any) -> str:
    """Some servers send a list of parts, with the thinking among them."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] for part in content if part["type"] == "text")


# Each option's log-probability, from the few likeliest tokens that a service reports.


def check_scorable(prompt: Prompt) -> Prompt:
    if prompt.kind == "text" or len(prompt.options) > MAX_TOP:
        raise NotApplicableError(
            f"A service reports only the {MAX_TOP} likeliest tokens, so scores need --answer letter or number and "
            f"at most {MAX_TOP} options; this has {prompt.kind} answers and {len(prompt.options)} options.\n"
            "Use --scores choice."
        )
    return prompt


def rescored(answer: Answer, tokens: list[Any], prompt: Prompt) -> Answer:
    """The likeliest option at the token where the reply gave its answer. With no such token, the reply stands."""
    if answer.status not in ("ok", "tie"):
        return answer
    written = prompt.tie if answer.choice is None else prompt.answers[answer.choice]
    if written is None or (start := named_at(answer, prompt)) is None:
        return answer
    try:
        mass = _mass(_token_at(tokens, written, (answer.reply or "")[start:]))
    except (LookupError, TypeError, AttributeError):
        return answer
    names = prompt.answers_and_tie
    seen = {name: mass[name] for name in names if name in mass}
    # Where a tokenizer splits digits, the mass of "1" includes that of "10" and up.
    if not seen or (any(len(name) > 1 for name in names) and all(len(name) == 1 for name in seen)):
        return answer
    best = [name for name in seen if seen[name] == max(seen.values())]
    answer = replace(answer, logprobs=tuple(map(seen.get, prompt.answers)), tie_logprob=seen.get(prompt.tie or ""))
    if len(best) > 1 or best[0] == prompt.tie:
        return replace(answer, status="tie", choice=None)
    return replace(answer, status="ok", choice=prompt.answers.index(best[0]))


def _token_at(tokens: list[Any], written: str, rest: str) -> Any:
    """The token that begins `rest`, the end of the reply. Tokens may include reasoning, so count from the end."""
    name = re.compile(rf"(?<![A-Za-z0-9]){re.escape(written)}(?![A-Za-z0-9])")
    if not name.match(rest):
        raise LookupError("the answer was given by its text")
    texts = [token["token"] for token in tokens]
    start = list(name.finditer("".join(texts)))[-len(name.findall(rest))].start()
    token = tokens[bisect_right(list(accumulate(map(len, texts))), start)]
    if token["token"].strip(_AROUND) != written:
        raise LookupError("the answer is no token of its own")
    return token


def _mass(token: Any) -> dict[str, float]:
    """The log of each name's probability, summed over its spellings, such as `A` and ` A`."""
    mass: dict[str, float] = {}
    for candidate in token["top_logprobs"]:
        name, logprob = candidate["token"].strip(_AROUND), candidate["logprob"]
        if logprob is not None and PLACEHOLDER < logprob < math.inf:
            low, high = sorted((mass.get(name, -math.inf), logprob))
            mass[name] = high + math.log1p(math.exp(low - high))
    return mass
