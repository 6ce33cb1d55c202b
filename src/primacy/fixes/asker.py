"""Run a fix on many items at once: gather their asks, make each call once, and count what each decision cost."""

import hashlib
import itertools
import json
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from primacy.data.items import Gold, Item
from primacy.design.prompt import Prompt
from primacy.errors import InputError, ModelError, NotApplicableError
from primacy.fixes.base import Ask, Case, Decision, Fix, Steps
from primacy.fixes.prompts import Prompts
from primacy.models.base import Answer, Mode, Model, Tokenising, estimated_tokens
from primacy.runs.calls import Call, Calls
from primacy.runs.config import RunConfig

log = logging.getLogger("primacy")

PROBES = 4  # calls that tell whether a model gives scores, before the rest are paid for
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


class Asker:
    """Unless `strict`, a prompt that a local model cannot take is one failed call, and not the end of the fix."""

    def __init__(
        self, models: Callable[[Mode], Model], prompts: Prompts, calls: Calls, config: RunConfig, *, strict: bool
    ) -> None:
        self._models, self._prompts, self.calls = models, prompts, calls
        self._config, self._strict, self._has_scores = config, strict, False
        plain = models(Mode())
        self._deterministic = isinstance(plain, Tokenising)
        self._local = self._deterministic and not plain.identity()["generate"]

    def case(self, item: Item, draw: int, gold: Gold = None) -> Case:
        return Case(
            item,
            content=self._prompts.content(item),
            seed=self._config.seed,
            draw=draw,
            shared=self._config.labels is not None,
            local=self._local,
            ties=self._config.ties_offered,
            gold=gold,
        )

    def works(self, item: Item) -> bool:
        """Whether a plain call, made afresh, gets an answer."""
        prompt = self._prompts(item, Ask(self.case(item, 0).order))
        try:
            return all(answer.status != "error" for _, answer in self._models(Mode()).answer([prompt]))
        except ModelError:
            return False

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
        keys, wanted = [], dict[str, _Wanted]()
        for case, ask in asks:
            prompt = self._prompts(case._item, ask)
            parts: list[object] = [case._item.id, prompt.text, prompt.lead, prompt.answers, sorted(ask.order)]
            parts.append(_mode(ask) if ask.edits else _mode(ask)[:-1])  # as stored calls were keyed
            if not self._deterministic:  # given the first draw's replies, the second would hide the model's noise
                parts.append(case.draw)
            keys.append(hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24])
            if not self.calls.has(keys[-1]):
                wanted[keys[-1]] = _Wanted(case._item, ask, prompt)
        # Prompts that start alike go together.
        ranked = sorted(wanted, key=lambda key: (repr(_mode(wanted[key].ask)), wanted[key].prompt.text))
        for mode, group in itertools.groupby(ranked, key=lambda key: _mode(wanted[key].ask)):
            batch = list(group)
            probes = batch[:PROBES] if mode.scores and not self._has_scores and not self._local else []
            self._make(self._models(mode), {key: wanted[key] for key in probes})
            self._check_scores(probes)
            self._make(self._models(mode), {key: wanted[key] for key in batch[len(probes) :]})
        self._check_scores([key for key, (_, ask) in zip(keys, asks, strict=True) if ask.scores])
        return [self.calls.get(key) for key in keys]

    def _check_scores(self, keys: list[str]) -> None:
        """A model that has ever given scores gives them; a reply that then lacks them is just no answer."""
        answers = [answer for key in keys if (answer := self.calls.get(key).answer).status in ("ok", "tie")]
        self._has_scores |= any(answer.logprobs for answer in answers)
        if len(answers) >= PROBES and not self._has_scores:
            raise NotApplicableError("it needs every option's log-probability, which this model does not give")

    def _make(self, model: Model, wanted: dict[str, _Wanted]) -> None:
        if wanted and isinstance(model, Tokenising):
            for key, one in list(wanted.items()):
                if reason := model.unfit(one.prompt):
                    if self._strict:
                        raise NotApplicableError(f"on item {one.item.id}, {reason}")
                    log.warning(f"Item {one.item.id} was not asked: {reason}.")
                    self.calls.add(key, Call(one.item.id, one.ask.order, Answer(status="error", error=reason), 0, 0))
                    del wanted[key]
            model.load()
        if not (keys := list(wanted)):
            return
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
    return Mode(scores=ask.scores, write=ask.write, attention=ask.attention, unlisted=not ask.listed, edits=ask.edits)


def _by_item(answer: Answer, one: _Wanted) -> Answer:
    """The answer with the item's own numbers for the options."""
    options, logprobs = sorted(one.ask.order), None
    if answer.logprobs is not None:
        logprobs = tuple(map(dict(zip(options, answer.logprobs, strict=True)).get, range(len(one.item.options))))
    return replace(answer, choice=None if answer.choice is None else options[answer.choice], logprobs=logprobs)


def _tokens(model: Model, one: _Wanted, answer: Answer) -> int:
    """Those computed once the lists are cached, for a local model; else those billed."""
    if isinstance(model, Tokenising):
        return model.uncached(one.prompt) + answer.searched
    return answer.tokens or estimated_tokens(one.prompt.text + (answer.reply or ""))
