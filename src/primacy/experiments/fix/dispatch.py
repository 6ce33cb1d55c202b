"""Make the calls that fixes want, or for a dry run only count them."""

import logging
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from primacy.data.items import Item
from primacy.errors import ModelChangedError, ModelError, NotApplicableError
from primacy.experiments.fix.remedies.base import Ask
from primacy.models.backends import backend_of
from primacy.models.base import Model
from primacy.models.hosted.openai import check_scorable
from primacy.runs.calls import Call, Calls
from primacy.runs.dry_run import DryRun
from primacy.runs.trials import Watch
from primacy.tasks.prompt import Answer, Prompt, packed_state
from primacy.tasks.task import Task

log = logging.getLogger("primacy")


TRIES = 3  # of one call, each with the endpoint's own retries
LONGEST_OUTAGE = 64  # failed calls in a row
_REFUSALS = ("400", "403", "404", "413", "422")


class Wanted(NamedTuple):
    item: Item
    ask: Ask
    prompt: Prompt
    task: Task


class Dispatcher:
    """Unless `strict`, a prompt that a local model cannot take is one failed call, and not the end of the fix."""

    def __init__(self, calls: Calls, *, strict: bool) -> None:
        self.calls, self._strict = calls, strict
        self._watch = Watch()

    def make(self, model: Model, wanted: dict[str, Wanted], *, watched: bool) -> None:
        """Leave a call under each key. If `watched`, stop once the first replies show that few can be read."""
        if not (wanted := self._fitting(model, wanted)):
            return
        with closing(self._answers(model, wanted)) as answers:
            for key, answer, seconds in answers:
                item, ask, prompt, task = wanted[key]
                self.calls.add(
                    Call(key, item.id, ask.order, by_item(answer, wanted[key]), model.cost(prompt, answer), seconds)
                )
                # What a fix has the model write may be notes, with no answer in them.
                if watched and task.watched and not ask.write:
                    self._watch.see(answer)
        for key in (key for key in wanted if key not in self.calls.done):
            self.calls.add(self.calls.failed[key])

    def _fitting(self, model: Model, wanted: dict[str, Wanted]) -> dict[str, Wanted]:
        for key, (item, ask, prompt, _) in wanted.items():
            if reason := model.unfit(prompt):
                if self._strict:
                    raise NotApplicableError(f"on item {item.id}, {reason}")
                log.warning(f"Item {item.id} was not asked: {reason}.")
                self.calls.add(Call(key, item.id, ask.order, Answer(status="error", error=reason), 0, 0))
        return {key: call for key, call in wanted.items() if key not in self.calls.done}

    def _answers(self, model: Model, wanted: dict[str, Wanted]) -> Generator[tuple[str, Answer, float], None, None]:
        """Calls that have failed go last, so that those which always fail never hold up the rest."""
        tries = 1 if backend_of(model).deterministic else TRIES
        left, failures, in_a_row = dict.fromkeys(wanted), Counter[str](), 0
        while keys := sorted(left, key=lambda key: (failures[key], key in self.calls.failed)):
            before = failures.total()
            try:
                with closing(self._stream(model, {key: wanted[key] for key in keys})) as answers:
                    for key, answer, seconds in answers:
                        failed = answer.status == "error"
                        failures[key], in_a_row = failures[key] + failed, in_a_row + 1 if failed else 0
                        if not failed or failures[key] == tries or is_refusal(answer.error):
                            del left[key]
                        yield key, answer, seconds
            except ModelChangedError:
                raise
            except ModelError:
                # A model gives up after some failed calls, which may be a short outage, or at once, as for a wrong key.
                if failures.total() > before and in_a_row < LONGEST_OUTAGE and left:
                    continue
                if self.calls.any_answered() and all(failures[key] or key in self.calls.failed for key in left):
                    return
                raise

    def _stream(self, model: Model, wanted: dict[str, Wanted]) -> Generator[tuple[str, Answer, float], None, None]:
        self.calls.expect(len(keys := list(wanted)))
        model.load()
        before = time.perf_counter()
        with closing(model.answer(call.prompt for call in wanted.values())) as answers:
            for index, answer in answers:
                # Calls overlap, so each is charged the wait since the last answer: together, the time that they took.
                now = time.perf_counter()
                yield keys[index], answer, now - before
                before = now


def is_refusal(error: str | None) -> bool:
    """Whether the service's status blames the request itself, so that asking again cannot help."""
    status = re.search(r"\bHTTP (\d{3}): ", error or "")
    return status is not None and status[1] in _REFUSALS


def by_item(answer: Answer, wanted: Wanted) -> Answer:
    """The answer with the item's own numbers for the options. Free text is stored as it is."""
    if wanted.ask.depth or not wanted.prompt.answers:
        return answer
    if (outcome := wanted.task.outcome(wanted.item, answer)).label is not None:
        return replace(answer, status="ok", choice=None, logprobs=None, label=outcome.label, read=outcome.read)
    options, logprobs = sorted(wanted.ask.order), None
    if len(options) == len(wanted.item.options):
        return answer
    if answer.logprobs is not None:
        logprobs = tuple(map(dict(zip(options, answer.logprobs, strict=True)).get, range(len(wanted.item.options))))
    choices = answer.choices and tuple(options[option] for option in answer.choices)
    choice = None if answer.choice is None else options[answer.choice]
    return replace(answer, choice=choice, choices=choices, logprobs=logprobs)


class Rehearsal(Dispatcher):
    """It answers in the model's place, always narrowly for the first slot, so that no fix stops early."""

    def __init__(self, length: Callable[[Prompt], int], *, strict: bool) -> None:
        super().__init__(Calls(), strict=strict)
        self._length = length
        self.first: Prompt | None = None
        self.count = self.tokens = 0

    def planned(self, model: Model, items: int, some: Sequence[Item]) -> DryRun:
        return DryRun(
            prompt=model.shown(self.first) if self.first else "",
            items=items,
            calls=self.count,
            prompt_tokens=self.tokens,
            tokens_exact=backend_of(model).counts_tokens,
            options=statistics.mode(len(item.options) for item in some),
        ).remarking("That is about the most that it can take: it counts on no fix being dropped or stopping early.")

    def _stream(self, model: Model, wanted: dict[str, Wanted]) -> Generator[tuple[str, Answer, float], None, None]:
        needs_marks = model.identity().get("logprobs")
        for key, (_, ask, prompt, _) in wanted.items():
            if needs_marks:
                check_scorable(prompt)
            self.first = self.first or prompt
            self.count, self.tokens = self.count + 1, self.tokens + self._length(prompt)
            yield key, self._answer(ask, prompt), 0.0

    def _answer(self, ask: Ask, prompt: Prompt) -> Answer:
        if ask.depth:
            return Answer(status="ok", state=packed_state(np.array([self.count % 7, 1.0])))
        if not prompt.answers:
            return Answer(status="ok", reply=str(ask.order[0]))
        shown = [place % len(prompt.answers) for place in np.argsort(np.argsort(ask.order)).tolist()]
        scores = tuple(-1.0 if option == shown[0] else -1.01 for option in range(len(prompt.answers)))
        return Answer(
            status="ok",
            choice=None if prompt.form == "options" else shown[0],
            choices={"options": (shown[0],), "ranking": tuple(shown)}.get(prompt.form),
            logprobs=scores if ask.scores else None,
            reply=prompt.answers[shown[0]],
            read="exact",
        )
