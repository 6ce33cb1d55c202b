"""Check every planned prompt before the first is answered, and say what a run would cost."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from primacy.errors import InputError
from primacy.experiments.setup import Setup
from primacy.models.base import Model, Tokenising, estimated_tokens
from primacy.models.hosted.openai import check_scorable
from primacy.runs.executors import Prompting
from primacy.stats.bias import detectable_first_third
from primacy.stats.estimates import Frozen
from primacy.tasks.orders import Trial
from primacy.tasks.prompt import Prompt

log = logging.getLogger("primacy")


class DryRun(Frozen):
    """What a run would do."""

    prompt: str  # the first
    items: int
    calls: int
    further_calls: int = 0  # that are made only if the answers vary between repeats
    prompt_tokens: int  # over all calls, before any cache
    tokens_exact: bool  # else estimated from the prompts' length
    options: int = 0  # the commonest number
    # The least share for the first third (of two options, the first) found 80% of the time. `depth` has none.
    detectable_share: float | None = None


def added(runs: Sequence[DryRun]) -> DryRun:
    """The first run, with the cost of them all."""
    totals = {name: sum(getattr(run, name) for run in runs) for name in ("calls", "prompt_tokens")}
    return runs[0].model_copy(update=totals | {"tokens_exact": all(run.tokens_exact for run in runs)})


@dataclass(frozen=True, kw_only=True)
class CheckedTrials:
    trials: list[Trial]
    skipped: dict[str, int]
    cautions: list[str]


def check(setup: Setup, trials: Sequence[Trial], *, skip_unfit: bool) -> CheckedTrials:
    if setup.config.model.get("logprobs"):
        for trial in trials:
            check_scorable(setup.prompt_of(trial))
    remedy = "Change the options or the prompt, or use another model"
    return fitting(setup.model, trials, [setup.prompt_of], setup.dataset.name, remedy, skip=skip_unfit)


def fitting(
    model: Model, trials: Sequence[Trial], prompts: Sequence[Prompting], data: str, remedy: str, *, skip: bool
) -> CheckedTrials:
    """An item that is unfit in one order is left out of all: keeping the rest would favour some slots."""
    if not isinstance(model, Tokenising):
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


def shown(model: Model, prompt: Prompt) -> str:
    return model.shown(prompt) if isinstance(model, Tokenising) else prompt.text


def prompt_tokens(model: Model, prompt: Prompt) -> int:
    if isinstance(model, Tokenising):
        return model.length(prompt)
    return estimated_tokens(str(model.identity().get("system") or "") + prompt.text)


def estimate(model: Model, trials: Sequence[Trial], prompts: Sequence[Prompting], orders: int) -> DryRun:
    tokens = sum(prompt_tokens(model, prompt(trial)) for prompt in prompts for trial in trials)
    sizes = list({trial.item.id: len(trial.order) for trial in trials}.values())
    options = max(sorted(set(sizes)), key=sizes.count)
    return DryRun(
        prompt=shown(model, prompts[0](trials[0])),
        items=len(sizes),
        calls=len(trials) * len(prompts),
        prompt_tokens=tokens,
        tokens_exact=isinstance(model, Tokenising),
        options=options,
        detectable_share=detectable_first_third(options, len(sizes), orders),
    )
