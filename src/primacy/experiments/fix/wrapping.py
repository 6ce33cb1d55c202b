"""Apply a fix through the user's own client: a request goes in, and a request or that client's response comes out."""

import asyncio
import contextvars
import copy
import functools
import inspect
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from primacy.data.chats import Body
from primacy.data.items import Item
from primacy.errors import InputError
from primacy.experiments.fix.asker import Asker
from primacy.experiments.fix.dispatch import Wanted, by_item
from primacy.experiments.fix.remedies.base import Ask, Case, Fix, taken
from primacy.models.function import read_response
from primacy.tasks.answering import Answering
from primacy.tasks.prompt import Answer
from primacy.tasks.replies import Reader

_INSTEAD = "Call the fix itself, which gives its decision."
Rounds = Generator[list[Body], list[Any], Any]
"""It yields requests, is sent their responses, and returns the one to pass on."""


class Exchange(NamedTuple):
    """One request under a fix."""

    fix: Fix
    asker: Asker
    item: Item
    reader: Reader

    def wanted(self, case: Case, ask: Ask) -> Wanted:
        """The application reads the response, so that must mean the same whatever the order."""
        wanted = self.asker.wanted(case, ask)
        if ask.scores or ask.depth or ask.attention or ask.edits or not ask.listed:
            raise InputError(f"The fix {self.fix.name} needs more of a model than its reply. {_INSTEAD}")
        moved = ask.order != tuple(range(len(ask.order)))
        if moved and wanted.prompt.kind != "text" and wanted.prompt.form != "level":
            raise InputError(f"A reply's letter or number would name another option than in your order. {_INSTEAD}")
        return wanted


def rewritten(exchange: Exchange | Body) -> Body:
    """A body in place of an exchange is a request with nothing to reorder."""
    if isinstance(exchange, dict):
        return exchange
    if not exchange.fix.rewrites:
        raise InputError(f"The fix {exchange.fix.name} is more than one new request. Call it, or use its `wrap`.")
    case = exchange.asker.case(exchange.item, 0)
    (ask,) = next(exchange.fix.decide(case))
    return _body(exchange.wanted(case, ask))


def _body(wanted: Wanted) -> Body:
    """A copy of its messages and tools, which a client may change. Other values need not be data at all."""
    assert wanted.prompt.chat
    body = wanted.prompt.chat.body
    return {name: copy.deepcopy(value) if isinstance(value, list) else value for name, value in body.items()}


def _rounds(exchange: Exchange | Body) -> Rounds:
    if isinstance(exchange, dict) or exchange.fix.rewrites:
        (response,) = yield [rewritten(exchange)]
        return response
    case, seen = exchange.asker.case(exchange.item, 0), list[tuple[Answer, Any]]()
    steps = exchange.fix.decide(case)
    try:
        asks = next(steps)
        while True:
            calls = [exchange.wanted(case, ask) for ask in asks]
            if any(call.prompt.form in ("options", "ranking") or _body(call).get("stream") for call in calls):
                raise InputError(f"No one stream or list is what {exchange.fix.name} decides. {_INSTEAD}")
            responses = yield list(map(_body, calls))
            pairs = zip(responses, calls, strict=True)
            read = ((read_response(response, call.prompt, exchange.reader), call) for response, call in pairs)
            answers = [
                call.task.labelled(call.item, answer) if isinstance(call.task, Answering) else by_item(answer, call)
                for answer, call in read
            ]
            seen += zip(answers, responses, strict=True)
            asks = steps.send(answers)
    except StopIteration as finished:
        backing = [response for answer, response in seen if taken(answer).answer == finished.value.answer]
    if not backing:
        raise InputError(f"No one response gives what {exchange.fix.name} decided. {_INSTEAD}")
    return backing[0]


def wrapped(create: Callable[..., Any], exchange: Callable[[Body], Exchange | Body]) -> Callable[..., Any]:
    """The client's own errors pass through, and a round's calls are made side by side."""

    def call(**request: Any) -> Any:
        rounds, responses = _rounds(exchange(request)), None
        while isinstance(bodies := _advance(rounds, responses), list):
            with ThreadPoolExecutor(len(bodies) or 1) as threads:
                sends = (functools.partial(contextvars.copy_context().run, create, **body) for body in bodies[1:])
                others = [threads.submit(send) for send in sends]
                responses = [create(**body) for body in bodies[:1]] + [other.result() for other in others]
        return bodies.value

    async def acall(**request: Any) -> Any:
        rounds, responses = _rounds(exchange(request)), None
        while isinstance(bodies := _advance(rounds, responses), list):
            responses = await asyncio.gather(*(create(**body) for body in bodies))
        return bodies.value

    # OpenAI's and Anthropic's async methods lie behind a plain decorator.
    return functools.wraps(create)(acall if inspect.iscoroutinefunction(inspect.unwrap(create)) else call)


def _advance(rounds: Rounds, responses: list[Any] | None) -> list[Body] | StopIteration:
    try:
        return next(rounds) if responses is None else rounds.send(responses)
    except StopIteration as finished:
        return finished
