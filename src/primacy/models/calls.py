"""One trial's calls to a service: retrying, adapting, and telling a failed trial from a failed run."""

import json
import math
import threading
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from pydantic import JsonValue

from primacy.design.prompt import Prompt
from primacy.errors import ModelError
from primacy.models.base import Answer
from primacy.models.cutting import CutDetector
from primacy.models.failures import REMEDIES, Failure, from_connection, from_garbled, from_status
from primacy.models.redaction import Redactor
from primacy.models.replies import Reader
from primacy.models.service import Reply, Request, Service
from primacy.models.window import Streak

LABEL_TOKENS, JUDGE_TOKENS, REASONING_TOKENS = 256, 1024, 8192
FIRST_ATTEMPTS = 5  # a service that fails this many before its first reply is down


@dataclass(kw_only=True)
class Caller:
    """Shared by the threads of one stream of prompts.

    The client's exceptions hold the request, and so the key. They become `Failure` values at once, and every
    `ModelError` is raised outside their handlers, so that none is chained to it.
    """

    service: Service
    package: ModuleType
    client: Any
    reader: Reader
    redactor: Redactor
    title: str
    max_tokens: int | None
    concurrency: int
    observed: dict[str, JsonValue]  # the model's, updated in place

    def __post_init__(self) -> None:
        self.answered = "sent" in self.observed  # an earlier stream's reply counts
        self._retries: int = self.client.max_retries
        self._first_trials = math.ceil(FIRST_ATTEMPTS / (self._retries + 1))
        self._reasons = False
        self._streak, self._cuts = Streak(self.concurrency), CutDetector(self._count_tokens)
        self._lock, self._closed = threading.Lock(), threading.Event()

    def close(self) -> None:
        self._closed.set()
        self.client.close()  # which also ends the retries of calls still in flight

    def ask(self, request: Request) -> Answer:
        limit = self._limit(request.prompt)
        reply = self._send(request, limit)
        if isinstance(reply, Failure):
            return self._failed(reply)
        self.answered = True
        self._cuts.check(request.prompt.text, reply.prompt_tokens)
        answer = self._read(reply, request.prompt)
        if answer.status == "cut_off" and reply.reasoned and self.max_tokens is None and limit < REASONING_TOKENS:
            self._reasons = True
            return self.ask(request)
        return self._streak.check(answer)

    def _limit(self, prompt: Prompt) -> int:
        if self.max_tokens is not None:
            return self.max_tokens
        if self._reasons:
            return REASONING_TOKENS
        if not prompt.answers:
            return JUDGE_TOKENS
        longest = max(len(answer.encode(errors="replace")) for answer in prompt.answers)  # at worst, a token a byte
        return max(LABEL_TOKENS if prompt.tie is None else JUDGE_TOKENS, longest + 16)

    def _read(self, reply: Reply, prompt: Prompt) -> Answer:
        if reply.refused:
            answer = Answer(status="refused")
        else:
            answer = self.reader.read(reply.text, prompt, truncated=reply.truncated)
            answer = self.service.rescore(answer, reply, prompt)
        tokens = reply.prompt_tokens + reply.reply_tokens
        error = answer.error and self.redactor.message(answer.error)
        served = self.redactor.message(reply.model) or None
        stored = self.redactor.text(reply.text)
        return replace(answer, reply=stored, error=error, tokens=tokens or None, served_model=served)

    def _failed(self, failure: Failure) -> Answer:
        message = self.redactor.message(failure.message)
        # These two are the prompt's doing. They come again on every resume, so they must not stop the other trials.
        if failure.kind == "filtered":
            return Answer(status="refused", reply=message)
        if failure.kind == "too_long":
            return Answer(status="error", error=f"The prompt is too long for the model's context window. {message}")
        fatal = failure.kind in ("denied", "quota")
        if not self.answered:
            self._first_trials -= 1
            fatal = self._first_trials <= 0 or failure.kind not in ("transient", "garbled")
        if fatal:
            remedy = REMEDIES[failure.kind].format(key=self.service.key_variables[0])
            raise ModelError(f"{self.title} failed. {message}\n{remedy}")
        return self._streak.check(Answer(status="error", error=message))

    def _send(self, request: Request, limit: int) -> Reply | Failure:
        while True:
            body = self.service.body(request, limit)
            outcome = self._retry(body)
            with self._lock:
                if isinstance(outcome, Reply):
                    self._observe(body, outcome)
                    return outcome
                if not self.service.adapt(body, outcome):
                    return outcome

    def _observe(self, body: dict[str, Any], reply: Reply) -> None:
        self.observed["sent"] = {name: body[name] for name in body if name not in ("model", "messages", "system")}
        if reply.model:
            self.observed["served_model"] = self.redactor.message(reply.model)

    def _retry(self, body: dict[str, Any]) -> Reply | Failure:
        """The client retries 429, 5xx and time-outs. We add garbled replies, and a first look without its retries."""
        impatient = not self.answered
        for attempt in range(self._retries + 1):
            outcome = self._post(body, 0 if impatient else self._retries - attempt)
            if isinstance(outcome, Reply):
                break
            again = outcome.kind == "garbled" or (impatient and outcome.kind == "transient")
            if not again or attempt == self._retries or self._closed.wait(outcome.wait or min(0.25 * 2**attempt, 8)):
                break
        return outcome

    def _post(self, body: dict[str, Any], retries: int) -> Reply | Failure:
        try:
            # As plain JSON: the typed methods cost more time a call, and take on trust what a server sends.
            response = self.client.post(self.service.route, body=body, cast_to=bytes, options={"max_retries": retries})
        except self.package.APIStatusError as error:
            return from_status(error.status_code, error.response.text, error.response.headers.get("retry-after", ""))
        except UnicodeEncodeError:
            return Failure(kind="rejected", message="The prompt holds a character that is not valid Unicode")
        except Exception as error:
            return from_connection(error)
        try:
            return self.service.reply(json.loads(response))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return from_garbled(response)

    def _count_tokens(self, text: str) -> int:
        outcome = self._retry(self.service.body(Request(Prompt(text=text, options=(), answers=())), 16))
        return outcome.prompt_tokens if isinstance(outcome, Reply) else 0
