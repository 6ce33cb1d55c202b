"""One trial's calls to a service: adapting them, and telling a failed trial from a failed run."""

import json
import math
import threading
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from types import ModuleType
from typing import Any

from pydantic import JsonValue

from primacy.design.prompt import Prompt
from primacy.errors import InputError, ModelError
from primacy.models.base import Answer
from primacy.models.cutting import ContextWindow, CutDetector
from primacy.models.failures import REMEDIES, Failure, from_connection, from_garbled, from_status
from primacy.models.redaction import Redactor, one_line
from primacy.models.replies import Reader
from primacy.models.retrying import Retrier
from primacy.models.service import Reply, Request, Service
from primacy.models.transport import MAX_RESPONSE
from primacy.models.window import Streak

LABEL_TOKENS, JUDGE_TOKENS, REASONING_TOKENS = 256, 1024, 8192
PROBE_TOKENS = 16  # the least that every service allows
FIRST_ATTEMPTS = 5  # a service that fails this many before its first reply is down


@dataclass
class Learned:
    """What a model's calls have shown. It outlives a stream of prompts, so that nothing is paid for twice."""

    observed: dict[str, JsonValue] = field(default_factory=dict)
    reasons: bool = False
    crowded: dict[int | None, int] = field(default_factory=dict)  # by limit: a prompt length with no room for it
    window: ContextWindow = field(default_factory=ContextWindow)


@dataclass(kw_only=True)
class Caller:
    """Shared by the threads of one stream of prompts.

    The client's exceptions hold the request, and so the key. They become `Failure` values at once, and every
    error of ours is raised outside their handlers, so that none is chained to it.
    """

    service: Service
    package: ModuleType
    client: Any
    reader: Reader
    redactor: Redactor
    title: str
    max_tokens: int | None
    least_tokens: int  # where `max_tokens` is left to us
    concurrency: int
    retries: int
    learned: Learned  # the model's, updated in place

    def __post_init__(self) -> None:
        self.answered = "sent" in self.learned.observed  # an earlier stream's reply counts
        self._first_trials = math.ceil(FIRST_ATTEMPTS / (self.retries + 1))
        self._retrier, self._streak = Retrier(self.retries, self.title), Streak(self.concurrency)
        self._cuts = CutDetector(self._count_tokens, self.learned.window, self.service.system)
        self._lock = threading.Lock()

    def close(self) -> None:
        self._retrier.close()
        self.client.close()

    def ask(self, request: Request) -> Answer:
        limit = self._limit(request.prompt)
        reply = self._fit(request, limit)
        if isinstance(reply, Failure):
            return self._failed(reply)
        self.answered = True
        self._cuts.check(request.prompt.text, reply.prompt_tokens)
        answer = self._read(reply, request.prompt)
        if answer.status == "cut_off" and reply.reasoned and self.max_tokens is None and limit < REASONING_TOKENS:
            self.learned.reasons = True
            return self.ask(request)
        return self._streak.check(answer)

    def _limit(self, prompt: Prompt) -> int:
        if self.max_tokens is not None:
            return self.max_tokens
        if self.learned.reasons:
            return max(REASONING_TOKENS, self.least_tokens)
        # At worst, a token a byte.
        longest = max((len(answer.encode(errors="replace")) for answer in prompt.answers), default=0)
        return max(
            LABEL_TOKENS if prompt.answers and prompt.tie is None else JUDGE_TOKENS, longest + 16, self.least_tokens
        )

    def _read(self, reply: Reply, prompt: Prompt) -> Answer:
        if reply.refused:
            answer = Answer(status="refused")
        else:
            answer = self.reader.read(reply.text, prompt, truncated=reply.truncated)
            answer = self.service.rescore(answer, reply, prompt)
        return replace(
            answer,
            reply=self.redactor.reply(reply.text, prompt.text),
            error=answer.error and self.redactor.message(answer.error),
            tokens=reply.prompt_tokens + reply.reply_tokens or None,
            served_model=self._served(reply),
        )

    def _served(self, reply: Reply) -> str | None:
        return one_line(self.redactor.reply(reply.model)) or None

    def _failed(self, failure: Failure) -> Answer:
        if failure.kind == "huge":
            raise InputError(
                f"{self.title} sent a response of over {MAX_RESPONSE // 10**6} MB, which is the limit. "
                "Check --base-url, or lower --max-tokens."
            )
        message = self.redactor.message(failure.message)
        # These two are the prompt's doing. They come again on every resume, so they must not stop the other trials.
        if failure.kind == "filtered":
            return Answer(status="refused", reply=message)
        if failure.kind == "too_long":
            return Answer(status="error", error=f"The prompt is too long for the model's context window. {message}")
        self.answered |= failure.kind == "unanswered"  # the key, the address and the model are right
        fatal = failure.kind in ("denied", "quota", "later", "moved")
        if not (self.answered or fatal):
            self._first_trials -= 1
            fatal = self._first_trials <= 0 or failure.kind not in ("transient", "limited", "garbled")
        if fatal:
            until = (datetime.now() + timedelta(seconds=failure.wait + 59)).astimezone()  # to the next minute
            remedy = REMEDIES[failure.kind].format(
                key=self.service.key_variables[0], until=f"{until:%Y-%m-%d %H:%M %Z}"
            )
            raise ModelError(f"{self.title} failed. {message}\n{remedy}")
        return self._streak.check(Answer(status="error", error=message))

    def _fit(self, request: Request, limit: int) -> Reply | Failure:
        """Ask with the limit, or for a shorter reply if the server has no room for that."""
        length, crowded = len(request.prompt.text), self.learned.crowded
        *higher, lowest = limit, *self.service.shorter(limit)
        limits = [*(high for high in higher if length < crowded.get(high, math.inf)), lowest]
        for refused, tried in enumerate(limits):
            outcome = self._send(request, tried)
            if isinstance(outcome, Reply):
                crowded.update(dict.fromkeys(limits[:refused], length))
            if isinstance(outcome, Reply) or outcome.kind != "too_long":
                break
        return outcome

    def _send(self, request: Request, limit: int | None) -> Reply | Failure:
        while True:
            body = self.service.body(request, limit)
            outcome = self._retrier.call(partial(self._attempt, body, request.prompt.text))
            if isinstance(outcome, Failure) and outcome.kind == "out_of_tokens":
                outcome = Reply(text="", truncated=True, reasoned=True)
            with self._lock:
                if isinstance(outcome, Reply):
                    self._observe(body, outcome)
                    return outcome
                if not self.service.adapt(body, outcome):
                    return outcome

    def _observe(self, body: dict[str, Any], reply: Reply) -> None:
        observed = self.learned.observed
        observed["sent"] = {name: body[name] for name in body if name not in ("model", "messages", "system")}
        if served := self._served(reply):
            observed["served_model"] = served

    def _attempt(self, body: dict[str, Any], text: str) -> Reply | Failure:
        outcome = self._post(body, text)
        if isinstance(outcome, Reply):
            return Failure(kind="unanswered", message=fault) if (fault := outcome.fault()) else outcome
        # An address that has answered is right, so its server may just be restarting.
        return replace(outcome, kind="transient") if outcome.kind == "unreachable" and self.answered else outcome

    def _post(self, body: dict[str, Any], text: str) -> Reply | Failure:
        try:
            # As plain JSON: the typed methods cost more time a call, and take on trust what a server sends.
            response = self.client.post(self.service.route, body=body, cast_to=bytes)
        except self.package.APIStatusError as error:
            return from_status(error.status_code, error.response.text, error.response.headers, text)
        except UnicodeEncodeError:
            return Failure(kind="rejected", message="The prompt holds a character that is not valid Unicode")
        except Exception as error:
            return from_connection(error)
        try:
            return self.service.reply(json.loads(response))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return from_garbled(response, text)

    def _count_tokens(self, text: str) -> int:
        body = self.service.body(Request(Prompt(text=text, options=(), answers=())), PROBE_TOKENS)
        outcome = self._retrier.call(partial(self._post, body, text))
        return outcome.prompt_tokens if isinstance(outcome, Reply) else 0
