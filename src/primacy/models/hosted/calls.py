"""One trial's calls to a service: adapting them, trying again, and telling a failed trial from a failed run."""

import json
import logging
import math
import random
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from time import monotonic
from types import ModuleType
from typing import Any

from pydantic import JsonValue

from primacy.data.chats import at
from primacy.errors import InputError, ModelError
from primacy.models.base import Streak
from primacy.models.hosted.failures import MAX_RESPONSE, REMEDIES, Failure, from_connection, from_garbled, from_status
from primacy.models.hosted.service import Reply, Service, ServiceRequest
from primacy.models.hosted.truncation import ContextWindow, TruncationDetector
from primacy.models.redaction import Redactor, one_line
from primacy.tasks.list_replies import said
from primacy.tasks.prompt import Answer, Prompt
from primacy.tasks.replies import Reader

log = logging.getLogger("primacy")

FIRST_WAIT, LONGEST_BACKOFF = 0.25, 30.0  # seconds; the wait doubles from one to the other
LONG_WAIT = 5.0  # seconds from which a wait is logged
MOST_WAITING = 600.0  # seconds that a service may ask one call to wait, in all

LABEL_TOKENS, JUDGE_TOKENS, REASONING_TOKENS = 256, 1024, 8192
PROBE_TOKENS = 16  # the least that every service allows
FIRST_ATTEMPTS = 5  # a service that fails this many before its first reply is down


@dataclass
class CallHistory:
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
    history: CallHistory  # the model's, updated in place
    lasting: bool  # its client outlives the stream, and nothing is asked but the prompts

    def __post_init__(self) -> None:
        self.answered = "sent" in self.history.observed  # an earlier stream's reply counts
        self._first_trials = math.ceil(FIRST_ATTEMPTS / (self.retries + 1))
        self._retrier, self._streak = Retrier(self.retries, self.title), Streak(self.concurrency)
        self._truncation = TruncationDetector(self._count_tokens, self.history.window, self.service.system)
        self._lock = threading.Lock()

    def close(self) -> None:
        self._retrier.close()
        if not self.lasting:
            self.client.close()

    def ask(self, request: ServiceRequest) -> Answer:
        limit, chat = self._limit(request.prompt), request.prompt.chat
        if logged := bool(chat and chat.logged):  # only Anthropic insists on a limit
            lacking = self.service.api == "messages" and chat and "max_tokens" not in chat.body
            reply = self._send(request, limit if lacking else self.max_tokens, adapting=False)
        else:
            reply = self._fit(request, limit)
        if isinstance(reply, Failure):
            return self._failed(reply)
        self.answered = True
        if not self.lasting:
            self._truncation.check(request.prompt.text, reply.prompt_tokens, as_sent=not chat)
        answer = self._read(reply, request.prompt)
        may_rise = self.max_tokens is None and limit < REASONING_TOKENS and not logged
        if answer.status == "cut_off" and reply.reasoned and may_rise:
            self.history.reasons = True
            return self.ask(request)
        return self._streak.check(answer)

    def _limit(self, prompt: Prompt) -> int:
        if self.max_tokens is not None:
            return self.max_tokens
        if self.history.reasons:
            return max(REASONING_TOKENS, self.least_tokens)
        # At worst, a token a byte.
        lengths = [len(answer.encode(errors="replace")) for answer in prompt.answers]
        longest = sum(lengths) + 4 * len(lengths) if prompt.form in ("options", "ranking") else max(lengths, default=0)
        explains = prompt.form in ("tool", "level")  # and so may write a good deal before its answer
        thinking = at(self.service.chosen, ("thinking", "budget_tokens"))  # which Anthropic counts within the limit
        longest += thinking + JUDGE_TOKENS if isinstance(thinking, int) else 0
        return max(
            LABEL_TOKENS if prompt.answers and prompt.tie is None and not explains else JUDGE_TOKENS,
            longest + 16,
            self.least_tokens,
        )

    def _read(self, reply: Reply, prompt: Prompt) -> Answer:
        text = said(reply.text, reply.calls, prompt)
        if reply.refused:
            answer = Answer(status="refused")
        elif prompt.form == "tool" and not reply.calls:  # whatever it wrote, the application would get no call
            answer = Answer(status="cut_off") if reply.truncated else Answer(status="tie", read="exact")
        else:
            answer = self.reader.read(text, prompt, truncated=reply.truncated)
            answer = self.service.rescore(answer, reply, prompt)
        return replace(
            answer,
            reply=self.redactor.reply(text, prompt.text),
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

    def _fit(self, request: ServiceRequest, limit: int) -> Reply | Failure:
        """Ask with the limit, or for a shorter reply if the server has no room for that."""
        length, crowded = len(request.prompt.text), self.history.crowded
        *higher, lowest = limit, *self.service.shorter(limit)
        limits = [*(high for high in higher if length < crowded.get(high, math.inf)), lowest]
        for refused, tried in enumerate(limits):
            outcome = self._send(request, tried)
            if isinstance(outcome, Reply):
                crowded.update(dict.fromkeys(limits[:refused], length))
            if isinstance(outcome, Reply) or outcome.kind != "too_long":
                break
        return outcome

    def _send(self, request: ServiceRequest, limit: int | None, *, adapting: bool = True) -> Reply | Failure:
        while True:
            body = self.service.body(request, limit)
            outcome = self._retrier.call(partial(self._attempt, body, request.prompt.text))
            if isinstance(outcome, Failure) and outcome.kind == "out_of_tokens":
                outcome = Reply(text="", truncated=True, reasoned=True)
            with self._lock:
                if isinstance(outcome, Reply):
                    self._observe(body, outcome)
                    return outcome
                if not (adapting and self.service.adapt(body, outcome)):
                    return outcome

    def _observe(self, body: dict[str, Any], reply: Reply) -> None:
        observed = self.history.observed
        observed["sent"] = {
            name: value for name, value in body.items() if isinstance(value, int | float) or name in self.service.chosen
        }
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
        body = self.service.body(ServiceRequest(Prompt(text=text, options=(), answers=())), PROBE_TOKENS)
        body.pop("thinking", None)  # its budget would not fit so short a reply
        outcome = self._retrier.call(partial(self._post, body, text))
        return outcome.prompt_tokens if isinstance(outcome, Reply) else 0


class Retrier:
    """How long to wait after a failure, when to say so, and when to give up. One stream's threads share it."""

    def __init__(self, retries: int, title: str) -> None:
        self._retries, self._title = retries, title
        self._replies = 0
        self._announced = 0.0  # when the last wait that was logged ends
        self._random = random.Random()
        self._lock, self._closed = threading.Lock(), threading.Event()

    def close(self) -> None:
        self._closed.set()

    def call(self, attempt: Callable[[], Reply | Failure]) -> Reply | Failure:
        """A rate limit gets twice the retries, which by default outlast three minutes.

        They start again whenever another call gets through, since the limit is then only holding this one's turn.
        """
        failed: Counter[bool] = Counter()  # by whether it was a rate limit
        asked, replies = 0.0, self._replies
        while isinstance(outcome := attempt(), Failure):
            limited = outcome.kind == "limited"
            if not limited and outcome.kind not in ("transient", "garbled", "unanswered"):
                return outcome
            if replies != self._replies:
                asked, replies, failed[True] = 0.0, self._replies, min(failed[True], self._retries)
            if (asked := asked + outcome.wait) > MOST_WAITING:
                return replace(outcome, kind="later")
            if failed[limited] >= self._retries * (2 if limited else 1):
                return outcome
            # Jitter, so that calls that failed together do not come back together.
            backoff = min(FIRST_WAIT * 2 ** min(failed[limited], 16), LONGEST_BACKOFF) * self._random.uniform(1, 1.5)
            # A limit may name a moment's wait and still last a minute.
            wait = max(outcome.wait, backoff) if limited else outcome.wait or backoff
            failed[limited] += 1
            self._announce(wait, "is limiting the rate of calls" if limited else "failed to answer")
            if self._sleep(wait):
                return outcome
        self._replies += 1
        return outcome

    def _announce(self, wait: float, cause: str) -> None:
        """Not if another thread has announced half of this wait already."""
        with self._lock:
            if wait < LONG_WAIT or self._announced > monotonic() + wait / 2:
                return
            self._announced = monotonic() + wait
        log.warning(f"{self._title} {cause}. Waiting {wait:.0f} seconds to ask again.")

    def _sleep(self, seconds: float) -> bool:
        """True if the stream was closed meanwhile."""
        return self._closed.wait(seconds)
