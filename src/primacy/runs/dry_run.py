"""Check every planned prompt before the first is answered, and say what a run would cost."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from primacy.errors import InputError
from primacy.models.backends import backend_of
from primacy.models.base import Model
from primacy.runs.trials import Prompting
from primacy.stats.bias import detectable_first_third
from primacy.stats.intervals import Frozen
from primacy.tasks.orders import Trial

log = logging.getLogger("primacy")


class DryRun(Frozen):
    """What a run would do."""

    prompt: str  # the first
    items: int
    calls: int
    further_calls: int = 0  # that are made only if the answers vary between repeats
    early_stops: list[int] = []  # the calls after which it may stop
    prompt_tokens: int  # over all calls, before any cache
    tokens_exact: bool  # else estimated from the prompts' length
    options: int = 0  # the commonest number
    # The least share for the first third (of two options, the first) found 80% of the time. `depth` has none.
    detectable_share: float | None = None
    detectable_gain: float | None = None  # for a contest: the least gain that it confirms 80% of the time
    _remark: str = ""

    def remarking(self, remark: str) -> Self:
        self._remark = remark
        return self

    @property
    def remark(self) -> str:
        return self._remark

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def __str__(self) -> str:
        tokens = "about " * (not self.tokens_exact) + f"{self.prompt_tokens:,}"
        further = f"; {self.further_calls:,} more if answers vary between repeats" * bool(self.further_calls)
        stops = " or ".join(f"{calls:,}" for calls in self.early_stops)
        further += f"; it may stop after {stops}" * bool(stops)
        lines = [
            f"The first prompt:\n\n{self.prompt}\n",
            f"Calls: {self.calls:,}, for {self.items:,} items{further}",
            f"Prompt tokens: {tokens}, before any cache; replies come on top",
        ]
        return "\n".join([*lines, *filter(None, [self._remark])])


def added(runs: Sequence[DryRun]) -> DryRun:
    """The first run, with the cost of them all."""
    totals = {name: sum(getattr(run, name) for run in runs) for name in ("calls", "prompt_tokens")}
    return runs[0].model_copy(update=totals | {"tokens_exact": all(run.tokens_exact for run in runs)})


@dataclass(frozen=True, kw_only=True)
class CheckedTrials:
    trials: list[Trial]
    skipped: dict[str, int]
    cautions: list[str]


def fitting(
    model: Model, trials: Sequence[Trial], prompts: Sequence[Prompting], data: str, remedy: str, *, skip: bool
) -> CheckedTrials:
    """An item that is unfit in one order is left out of all: keeping the rest would favour some slots."""
    if not backend_of(model).counts_tokens:
        return CheckedTrials(trials=list(trials), skipped={}, cautions=[])
    unfit: dict[str, str] = {}
    for trial, prompt in itertools.product(trials, prompts):
        if trial.repeat == 0 and trial.item.id not in unfit and (reason := model.unfit(prompt(trial))):
            unfit[trial.item.id] = reason
    kept = [trial for trial in trials if trial.item.id not in unfit]
    if unfit and not (skip and kept):
        item, reason = next(iter(unfit.items()))
        more = f"Or add --skip-unfit to leave out and count such items ({len(unfit):,} here)"
        raise InputError(f"{data}, item {item}: {reason}. {remedy}. {more if kept else 'Every item is unfit'}.")
    for caution in (cautions := model.cautions()):
        log.warning(caution)
    skipped = {"too long for the model, or with options that it cannot tell apart": len(unfit)} if unfit else {}
    return CheckedTrials(trials=kept, skipped=skipped, cautions=cautions)


def estimate(model: Model, trials: Sequence[Trial], prompts: Sequence[Prompting], orders: int) -> DryRun:
    tokens = sum(model.length(prompt(trial)) for prompt in prompts for trial in trials)
    sizes = list({trial.item.id: len(trial.order) for trial in trials}.values())
    options = max(sorted(set(sizes)), key=sizes.count)
    share = detectable_first_third(options, len(sizes), orders)
    planned = DryRun(
        prompt=model.shown(prompts[0](trials[0])),
        items=len(sizes),
        calls=len(trials) * len(prompts),
        prompt_tokens=tokens,
        tokens_exact=backend_of(model).counts_tokens,
        options=options,
        detectable_share=share,
    )
    where, fair = ("slot", "50%") if options == 2 else ("third", "33%")
    effect = "none: there are too few items"
    if share is not None:
        effect = f"{share:.1%} of choices in the first {where} (fair is {fair}), found 80% of the time"
    return planned.remarking(f"Smallest detectable effect: {effect}")
