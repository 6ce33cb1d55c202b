"""Run a fix on many items at once: gather their asks, make each call once, and count what each decision cost."""

import hashlib
import itertools
import json
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from primacy.data.items import Gold, Item
from primacy.design.prompt import Prompt
from primacy.errors import InputError, NotApplicableError
from primacy.fixes.base import Ask, Case, Decision, Fix, Steps
from primacy.fixes.combine import NO_SCORES
from primacy.fixes.prompts import Prompts
from primacy.models.base import Answer, Mode, Model, Tokenising, estimated_tokens
from primacy.runs.calls import Call, Calls

BATCH = 2000  # items decided together, which bounds the prompts held at once


@dataclass(slots=True)
class Outcome:
    decision: Decision
    calls: int = 0
    tokens: int = 0
    seconds: float = 0.0
    errors: int = 0  # calls that failed, and would be made again on resuming

    @property
    def status(self) -> Literal["ok", "tie", "unparsed", "error"]:
        if self.decision.choice is None:
            return "error" if self.errors else "unparsed"
        return "tie" if self.decision.choice == "tie" else "ok"


class _Wanted(NamedTuple):
    item: Item
    ask: Ask
    prompt: Prompt
    common: int  # characters at the start that other items' prompts have too


class Asker:
    def __init__(
        self, models: Callable[[Mode], Model], prompts: Prompts, calls: Calls, *, seed: int, shared: bool, ties: bool
    ) -> None:
        self._models, self._prompts, self.calls = models, prompts, calls
        self._seed, self._shared, self._ties = seed, shared, ties
        self._lacks_scores = False
        plain = models(Mode())
        self._local = isinstance(plain, Tokenising) and not plain.identity()["generate"]

    def case(self, item: Item, draw: int, gold: Gold = None) -> Case:
        hidden = replace(item, gold=None)
        return Case(
            hidden, seed=self._seed, draw=draw, shared=self._shared, local=self._local, ties=self._ties, gold=gold
        )

    def fit(self, fix: Fix, items: Sequence[Item], draw: int) -> Fix:
        cases = [self.case(item, draw, item.gold) for item in items]
        return fix.fit(cases, lambda asks: [call.answer for call in self._call(asks)])

    def decide(self, fix: Fix, items: Sequence[Item], draw: int = 0) -> list[Outcome]:
        batches = (items[start : start + BATCH] for start in range(0, len(items), BATCH))
        return [outcome for batch in batches for outcome in self._decide(fix, [self.case(one, draw) for one in batch])]

    def _decide(self, fix: Fix, cases: list[Case]) -> list[Outcome]:
        outcomes = [Outcome(Decision(None)) for _ in cases]
        steps = [fix.decide(case) for case in cases]
        replies: dict[int, list[Answer] | None] = dict.fromkeys(range(len(cases)))
        while replies:
            asked = {at: _advance(steps[at], answers, outcomes[at]) for at, answers in replies.items()}
            waiting = {at: asks for at, asks in asked.items() if asks is not None}
            calls = iter(self._call([(cases[at], ask) for at, asks in waiting.items() for ask in asks]))
            replies = {at: [_charge(outcomes[at], next(calls)) for _ in asks] for at, asks in waiting.items()}
        for case, outcome in zip(cases, outcomes, strict=True):
            if outcome.decision.choice not in (None, "tie", *range(len(case.options))):
                raise InputError(f"The fix {fix.name} chose {outcome.decision.choice!r}, which is no option's number.")
        return outcomes

    def _call(self, asks: Sequence[tuple[Case, Ask]]) -> list[Call]:
        if self._lacks_scores and any(ask.scores for _, ask in asks):
            raise NotApplicableError(NO_SCORES)
        keys, wanted = [], dict[str, _Wanted]()
        for case, ask in asks:
            prompt, common = self._prompts(case._item, ask)
            parts = [case._item.id, prompt.text, prompt.lead, prompt.answers, sorted(ask.order), _mode(ask)]
            keys.append(hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24])
            if not self.calls.has(keys[-1]):
                wanted[keys[-1]] = _Wanted(case._item, ask, prompt, common)
        # Prompts that start alike go together.
        ranked = sorted(wanted, key=lambda key: (repr(_mode(wanted[key].ask)), wanted[key].prompt.text))
        for mode, group in itertools.groupby(ranked, key=lambda key: _mode(wanted[key].ask)):
            first, *rest = group
            if mode.scores and not self._local:  # learn from one call whether it gives scores, not from them all
                self._make(self._models(mode), {first: wanted[first]})
                self._check_scores(self.calls.get(first).answer)
            else:
                rest.insert(0, first)
            self._make(self._models(mode), {key: wanted[key] for key in rest})
        return [self.calls.get(key) for key in keys]

    def _check_scores(self, answer: Answer) -> None:
        if answer.status in ("ok", "tie") and answer.logprobs is None:
            self._lacks_scores = True
            raise NotApplicableError(NO_SCORES)

    def _make(self, model: Model, wanted: dict[str, _Wanted]) -> None:
        keys = list(wanted)
        if isinstance(model, Tokenising):
            for one in wanted.values():
                if reason := model.unfit(one.prompt):
                    raise NotApplicableError(f"on item {one.item.id}, {reason}")
            model.load()
        self.calls.expect(len(keys))
        before = time.perf_counter()
        with closing(model.answer(one.prompt for one in wanted.values())) as answers:
            for index, answer in answers:
                one, now = wanted[keys[index]], time.perf_counter()
                # Calls overlap, so each is charged the wait since the last answer: together, the time that they took.
                call = Call(
                    one.item.id, one.ask.order, _by_item(answer, one), _tokens(model, one, answer), now - before
                )
                self.calls.add(keys[index], call)
                before = now


def _advance(steps: Steps, answers: list[Answer] | None, outcome: Outcome) -> list[Ask] | None:
    try:
        return next(steps) if answers is None else steps.send(answers)
    except StopIteration as finished:
        outcome.decision = finished.value
        return None


def _charge(outcome: Outcome, call: Call) -> Answer:
    """A shared call is charged in full to each fix that uses it, since in production it would be that fix's alone."""
    outcome.calls += 1
    outcome.tokens += call.tokens
    outcome.seconds += call.seconds
    outcome.errors += call.answer.status == "error"
    return call.answer


def _mode(ask: Ask) -> Mode:
    return Mode(scores=ask.scores, write=ask.write, attention=ask.attention, unlisted=not ask.listed)


def _by_item(answer: Answer, one: _Wanted) -> Answer:
    """The answer with the item's own numbers for the options."""
    options, logprobs = sorted(one.ask.order), None
    if answer.logprobs is not None:
        logprobs = tuple(map(dict(zip(options, answer.logprobs, strict=True)).get, range(len(one.item.options))))
    return replace(answer, choice=None if answer.choice is None else options[answer.choice], logprobs=logprobs)


def _tokens(model: Model, one: _Wanted, answer: Answer) -> int:
    """Those computed once the lists are cached, for a local model; else those billed."""
    if isinstance(model, Tokenising):
        return model.uncached(one.prompt, one.common) + answer.searched
    return answer.tokens or estimated_tokens(one.prompt.text + (answer.reply or ""))
