"""Run a fix on many items at once: gather their asks, make each call once, and count what each decision cost."""

import hashlib
import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from primacy.data.items import Gold, Item
from primacy.errors import InputError, ModelError, NotApplicableError
from primacy.experiments.fix.dispatch import Dispatcher, Wanted, by_item, is_refusal
from primacy.experiments.fix.remedies.base import Ask, Case, Decision, Fix, Steps, taken
from primacy.models.backends import backend_of
from primacy.models.base import Mode, Model
from primacy.runs.calls import Call
from primacy.runs.config import RunConfig
from primacy.tasks.prompt import Answer, Prompt
from primacy.tasks.replies import Reader
from primacy.tasks.templates import Prompter


class Prompts:
    def __init__(self, listed: Prompter, unlisted: Prompter, *, shared: bool) -> None:
        self.listed, self._unlisted, self._shared = listed, unlisted, shared

    def __call__(self, item: Item, ask: Ask) -> Prompt:
        """The prompt's options are those asked about, in ascending number."""
        options = sorted(ask.order)
        if len(options) < 2 or len(set(options)) < len(options) or not set(options) <= set(range(len(item.options))):
            raise NotApplicableError(f"it asked for the order {ask.order!r:.80}, not two or more of the item's options")
        part = replace(item, options=tuple(item.options[option] for option in options))
        order = tuple(map({option: place for place, option in enumerate(options)}.__getitem__, ask.order))
        whole = ask.listed and len(options) == len(item.options)
        try:
            prompt = self.listed(part, order) if ask.listed else self._unlisted(part, ())
        except InputError as error:
            if whole:
                raise
            raise NotApplicableError("it shows fewer options, and the template needs them all") from error
        if ask.listed:
            prompt = replace(prompt, spans=self.listed.spans(part, order))
        elif prompt.kind != "text":
            raise NotApplicableError("a letter or number means nothing without the list: it needs --answer text")
        if ask.last:
            cue = prompt.text.rstrip().rfind("\n")  # a last line such as "Answer:" stays last
            at = cue if cue > 0 and prompt.text.rstrip().endswith(":") else len(prompt.text)
            prompt = prompt.inserted(at, f"\n{ask.last}")
        if ask.after_list and prompt.spans:
            line_end = prompt.text.find("\n", prompt.spans[-1][1])
            prompt = prompt.inserted(len(prompt.text) if line_end < 0 else line_end, f"\n\n{ask.after_list}")
        elif ask.after_list:  # the template reworks the options, so the list's end is not known
            prompt = prompt.inserted(0, f"{ask.after_list}\n\n")
        if ask.first:
            prompt = prompt.inserted(0, f"{ask.first}\n\n")
        common = _common_start(prompt, item, whole and self._shared)
        return replace(prompt, lead="" if ask.write else prompt.lead, common=common)

    def content(self, item: Item) -> str:
        """What tells this item from others: its text, or where the template reads other columns, its whole prompt."""
        return self.listed(item, tuple(range(len(item.options)))).text if self.listed.columns(item) else item.text


def _common_start(prompt: Prompt, item: Item, whole_list: bool) -> int:
    own = prompt.text.find(item.text) if item.text else -1
    if not prompt.spans:
        return max(own, 0)
    own = prompt.spans[-1][1] if own < 0 else own
    return own if whole_list else min(own, prompt.spans[0][0])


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
        backing = [answer for answer in self.answers if taken(answer).choice == self.decision.choice]
        return bool(backing) and all(answer.read == "inferred" or answer.contested for answer in backing)

    @property
    def status(self) -> Literal["ok", "tie", "unparsed", "error"]:
        if self.decision.choice is None:
            return "error" if self.errors else "unparsed"
        return "tie" if self.decision.choice == "tie" else "ok"


class Asker:
    def __init__(
        self, models: Callable[[Mode], Model], prompts: Prompts, dispatcher: Dispatcher, config: RunConfig
    ) -> None:
        self._models, self._prompts, self._dispatcher, self.calls = models, prompts, dispatcher, dispatcher.calls
        self._config, self._has_scores = config, False
        plain = models(Mode())
        self._deterministic = backend_of(plain).deterministic
        self._local = plain.scoring
        self._reader = Reader() if config.model.get("reader") == Reader().identity() else None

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
        errors: list[str] = []

        def ask(asks: Sequence[tuple[Case, Ask]]) -> list[Answer]:
            answers = [call.answer for call in self._call(asks, watched=False)]
            errors.extend(_errors(answers))
            return answers

        try:
            return fix.fit([self.case(item, draw, item.gold) for item in items], ask)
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

    def _decide(self, fix: Fix, cases: list[Case], watched: bool) -> list[Ruling]:
        outcomes = [Ruling(Decision(None)) for _ in cases]
        steps = [fix.decide(case) for case in cases]
        replies: dict[int, list[Answer] | None] = dict.fromkeys(range(len(cases)))
        while replies:
            asked = {at: _advance(steps[at], answers, outcomes[at]) for at, answers in replies.items()}
            waiting = {at: asks for at, asks in asked.items() if asks is not None}
            calls = iter(self._call([(cases[at], ask) for at, asks in waiting.items() for ask in asks], watched))
            replies = {at: [_charge(outcomes[at], next(calls)) for _ in asks] for at, asks in waiting.items()}
        for case, outcome in zip(cases, outcomes, strict=True):
            if outcome.decision.choice not in (None, "tie", *range(len(case.options))):
                raise InputError(f"The fix {fix.name} chose {outcome.decision.choice!r}, which is no option's number.")
        return outcomes

    def _call(self, asks: Sequence[tuple[Case, Ask]], watched: bool) -> list[Call]:
        keys, wanted = [], dict[str, Wanted]()
        for case, ask in asks:
            prompt = self._prompts(case._item, ask)
            parts: list[object] = [case._item.id, prompt.text, prompt.lead, prompt.answers, sorted(ask.order)]
            parts.append(_mode(ask) if ask.edits else _mode(ask)[:-1])  # as stored calls were keyed
            if not self._deterministic:  # given the first draw's replies, the second would hide the model's noise
                parts.append(case.draw)
            keys.append(hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24])
            wanted[keys[-1]] = Wanted(case._item, ask, prompt)
        new = (key for key in wanted if key not in self.calls.done)
        # Prompts that start alike go together.
        ranked = sorted(new, key=lambda key: (repr(_mode(wanted[key].ask)), wanted[key].prompt.text))
        for mode, group in itertools.groupby(ranked, key=lambda key: _mode(wanted[key].ask)):
            batch = list(group)
            if mode.scores and not (self._has_scores or self._local):
                probes, batch = batch[:PROBES], batch[PROBES:]
                self._dispatcher.make(self._models(mode), {key: wanted[key] for key in probes}, watched=watched)
                self._check_scores(probes)
            self._dispatcher.make(self._models(mode), {key: wanted[key] for key in batch}, watched=watched)
        self._check_scores([key for key, (_, ask) in zip(keys, asks, strict=True) if ask.scores])
        return [self._with_reading(self.calls.get(key), wanted[key]) for key in keys]

    def _check_scores(self, keys: list[str]) -> None:
        """A model that has ever given scores gives them; a reply that then lacks them is just no answer."""
        answers = [answer for key in keys if (answer := self.calls.get(key).answer).status in ("ok", "tie")]
        self._has_scores |= any(answer.logprobs for answer in answers)
        if len(answers) >= PROBES and not self._has_scores:
            raise NotApplicableError("it needs every option's log-probability, which this model does not give")

    def _with_reading(self, call: Call, wanted: Wanted) -> Call:
        """A call of format 1 does not say how its reply was read, so the reply must bear its answer out."""
        answer = call.answer
        if answer.read or answer.logprobs or not (self._reader and answer.reply and answer.status in ("ok", "tie")):
            return call
        again = by_item(self._reader.read(answer.reply, wanted.prompt), wanted)
        return call._replace(answer=replace(answer, read=again.read if taken(again) == taken(answer) else "inferred"))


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
    return Mode(scores=ask.scores, write=ask.write, attention=ask.attention, unlisted=not ask.listed, edits=ask.edits)
