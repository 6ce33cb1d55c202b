"""Run a fix on many items at once: gather their asks, make each call once, and count what each decision cost."""

import copy
import hashlib
import itertools
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from primacy.data.items import Item
from primacy.errors import InputError, ModelError, NotApplicableError
from primacy.experiments.fix.dispatch import Dispatcher, Wanted, by_item, is_refusal
from primacy.experiments.fix.prompts import Prompts
from primacy.experiments.fix.records import baseline_of
from primacy.experiments.fix.remedies.base import Ask, Case, Decision, Fix, Setting, Steps, taken
from primacy.models.backends import backend_of
from primacy.models.base import Mode, Model
from primacy.runs.calls import Call
from primacy.runs.config import RunConfig
from primacy.tasks.answering import Answering
from primacy.tasks.prompt import Answer
from primacy.tasks.replies import Reader
from primacy.tasks.task import Task

PROBES = 4  # calls that tell whether a model gives scores, before the rest are paid for
BATCH = 2000  # items decided together, which bounds the prompts held at once


@dataclass(slots=True)
class Ruling:
    decision: Decision
    answers: list[Answer] = field(default_factory=list)
    tokens: int = 0
    seconds: float = 0.0

    @property
    def calls(self) -> int:
        return len(self.answers)

    @property
    def errors(self) -> list[str]:
        """Why calls failed. They are made again on resuming."""
        return _errors(self.answers)

    @property
    def inferred(self) -> bool:
        """Whether the only replies that give the choice do not state it."""
        backing = [answer for answer in self.answers if taken(answer).answer == self.decision.answer]
        return bool(backing) and all(answer.read == "inferred" or answer.contested for answer in backing)

    @property
    def status(self) -> Literal["ok", "tie", "unparsed", "error"]:
        if self.decision.answer is None:
            return "error" if self.errors else "unparsed"
        return "tie" if self.decision.choice == "tie" else "ok"


class Asker:
    def __init__(self, models: Callable[[Mode], Model], task: Task, dispatcher: Dispatcher, config: RunConfig) -> None:
        self._models, self._config, self._dispatcher, self.calls = models, config, dispatcher, dispatcher.calls
        self._has_scores, plain = threading.Event(), models(Mode())
        backend = backend_of(plain)
        self.deterministic, self._local = backend.deterministic, plain.scoring
        self._prompts_for = partial(Prompts, config=config, style=plain.style, cached=backend.counts_tokens)
        self.prompts = self._prompts_for(task)
        self._reader = Reader() if config.model.get("reader") == Reader().identity() else None
        self.setting = Setting(
            seed=config.seed,
            shipped=baseline_of(config) == "shipped",
            shared=config.labels is not None,
            local=self._local,
            ties=config.ties_offered,
        )

    def through(self, dispatcher: Dispatcher, task: Task | None = None) -> "Asker":
        """The same with calls of its own, and so fit for another thread; and for other requests, with their task."""
        other = copy.copy(self)
        other._dispatcher, other.calls = dispatcher, dispatcher.calls
        other.prompts = self._prompts_for(task) if task else self.prompts
        return other

    def case(self, item: Item, draw: int, *, with_gold: bool = False) -> Case:
        content, descriptions = self.prompts.content(item), self.prompts.descriptions(item)
        return Case(item, self.setting, content=content, descriptions=descriptions, draw=draw, graded=with_gold)

    def wanted(self, case: Case, ask: Ask) -> Wanted:
        return Wanted(case._item, ask, self.prompts(case._item, ask), self.prompts.task)

    def works(self, item: Item) -> bool:
        """Whether a plain call, made afresh, gets an answer."""
        prompt = self.prompts(item, Ask(self.case(item, 0).order))
        try:
            return all(answer.status != "error" for _, answer in self._models(Mode()).answer([prompt]))
        except ModelError:
            return False

    def fit(self, fix: Fix, items: Sequence[Item], draw: int) -> Fix:
        errors: list[str] = []

        def ask(asks: Sequence[tuple[Case, Ask]]) -> list[Answer]:
            answers = [call.answer for call in self._call(asks, watched=False)]
            errors.extend(_errors(answers))
            return answers

        try:
            return fix.fit([self.case(item, draw, with_gold=True) for item in items], ask)
        except NotApplicableError as error:
            if errors:  # it may have given up for want of those answers
                raise failure(errors, f"{fix.name} could not be fitted, as {len(errors):,} calls") from error
            raise

    def decide(self, fix: Fix, items: Sequence[Item], draw: int = 0, *, watched: bool = False) -> list[Ruling]:
        """If `watched`, replies that cannot be read stop the work."""
        outcomes = []
        for start in range(0, len(items), BATCH):
            outcomes += self._decide(fix, [self.case(item, draw) for item in items[start : start + BATCH]], watched)
        return outcomes

    def _steps(self, fix: Fix, case: Case) -> Steps:
        task = self.prompts.task
        return _blindly(fix, case, task) if isinstance(task, Answering) and not fix.rewrites else fix.decide(case)

    def _decide(self, fix: Fix, cases: list[Case], watched: bool) -> list[Ruling]:
        outcomes = [Ruling(Decision(None)) for _ in cases]
        steps = [self._steps(fix, case) for case in cases]
        replies: dict[int, list[Answer] | None] = dict.fromkeys(range(len(cases)))
        while replies:
            asked = {at: _advance(steps[at], answers, outcomes[at]) for at, answers in replies.items()}
            waiting = {at: asks for at, asks in asked.items() if asks is not None}
            calls = iter(self._call([(cases[at], ask) for at, asks in waiting.items() for ask in asks], watched))
            replies = {at: [_charge(outcomes[at], next(calls)) for _ in asks] for at, asks in waiting.items()}
        for case, outcome in zip(cases, outcomes, strict=True):
            decision = outcome.decision
            for choice in (decision.choice, *(decision.choices or ())):
                if choice not in (None, "tie") and choice not in range(len(case.options)):
                    raise InputError(f"The fix {fix.name} chose {choice!r}, which is no option's number.")
        return outcomes

    def _call(self, asks: Sequence[tuple[Case, Ask]], watched: bool) -> list[Call]:
        keys, wanted = [], dict[str, Wanted]()
        for case, ask in asks:
            prompt, mode = (call := self.wanted(case, ask)).prompt, _mode(ask)
            parts: list[object] = [case._item.id, prompt.text, prompt.lead, prompt.answers, sorted(ask.order)]
            parts.append(mode[: 6 if ask.depth else 5 if ask.edits else 4])  # as stored calls were keyed
            if not self.deterministic:  # given the first draw's replies, the second would hide the model's noise
                parts.append(case.draw)
            keys.append(hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24])
            wanted[keys[-1]] = call
        new = (key for key in wanted if key not in self.calls.done)
        # Prompts that start alike go together.
        ranked = sorted(new, key=lambda key: (repr(_mode(wanted[key].ask)), wanted[key].prompt.text))
        for mode, group in itertools.groupby(ranked, key=lambda key: _mode(wanted[key].ask)):
            batch = list(group)
            if mode.scores and not (self._has_scores.is_set() or self._local):
                probes, batch = batch[:PROBES], batch[PROBES:]
                self._dispatcher.make(self._models(mode), {key: wanted[key] for key in probes}, watched=watched)
                self._check_scores(probes)
            self._dispatcher.make(self._models(mode), {key: wanted[key] for key in batch}, watched=watched)
        self._check_scores([key for key, (_, ask) in zip(keys, asks, strict=True) if ask.scores])
        return [self._with_reading(self.calls.get(key), wanted[key]) for key in keys]

    def _check_scores(self, keys: list[str]) -> None:
        """A model that has ever given scores gives them; a reply that then lacks them is just no answer."""
        answers = [answer for key in keys if (answer := self.calls.get(key).answer).status in ("ok", "tie")]
        if any(answer.logprobs for answer in answers):
            self._has_scores.set()
        if len(answers) >= PROBES and not self._has_scores.is_set():
            raise NotApplicableError("it needs every option's log-probability, which this model does not give")

    def _with_reading(self, call: Call, wanted: Wanted) -> Call:
        """A call of format 1 does not say how its reply was read, so the reply must bear its answer out."""
        answer = call.answer
        if isinstance(wanted.task, Answering):
            return call._replace(answer=wanted.task.labelled(wanted.item, answer))
        if answer.read or answer.logprobs or not (self._reader and answer.reply and answer.status in ("ok", "tie")):
            return call
        again = by_item(self._reader.read(answer.reply, wanted.prompt), wanted)
        return call._replace(
            answer=replace(answer, read=again.read if taken(again).answer == taken(answer).answer else "inferred")
        )


def _blindly(fix: Fix, case: Case, task: Answering) -> Steps:
    """The fix compares free replies as it would in production, and only the one that it picks is graded."""
    steps, blind, labels = fix.decide(case), task.blind(), dict[str | None, str | None]()
    try:
        asks = next(steps)
        while True:
            graded = yield asks
            answers = [blind.labelled(case._item, answer) for answer in graded]
            for seen, answer in zip(answers, graded, strict=True):
                labels.setdefault(seen.label, answer.label)
            asks = steps.send(answers)
    except StopIteration as finished:
        decision: Decision = finished.value
    return replace(decision, label=decision.label and labels.get(decision.label, decision.label))


def failure(errors: Sequence[str], which: str) -> ModelError:
    """It quotes a refusal only if all were refusals."""
    return ModelError(f"{which} failed: {min(errors, key=is_refusal)}\nRun the same command again to resume.")


def _errors(answers: Sequence[Answer]) -> list[str]:
    return [answer.error or "" for answer in answers if answer.status == "error"]


def _advance(steps: Steps, answers: list[Answer] | None, outcome: Ruling) -> list[Ask] | None:
    try:
        return next(steps) if answers is None else steps.send(answers)
    except StopIteration as finished:
        outcome.decision = finished.value
        return None


def _charge(outcome: Ruling, call: Call) -> Answer:
    """A shared call is charged in full to each fix that uses it, since in production it would be that fix's alone."""
    outcome.answers.append(call.answer)
    outcome.tokens += call.tokens
    outcome.seconds += call.seconds
    return call.answer


def _mode(ask: Ask) -> Mode:
    return Mode(ask.scores, ask.write, ask.attention, not ask.listed, ask.edits, ask.depth)
