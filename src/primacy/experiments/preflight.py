"""Check every planned prompt before the first is answered, and say what a run would cost."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from primacy.design.plan import Trial
from primacy.errors import InputError
from primacy.experiments.setup import Setup
from primacy.models.base import Tokenising, estimated_tokens
from primacy.models.logprobs import check_scorable
from primacy.runs.summary import Frozen
from primacy.stats.power import detectable_first_third

log = logging.getLogger("primacy")


class DryRun(Frozen):
    """What an audit would do."""

    prompt: str  # the first
    items: int
    calls: int
    prompt_tokens: int  # over all calls, before any cache
    tokens_exact: bool  # else estimated from the prompts' length
    options: int  # the commonest number
    detectable_share: (
        float | None
    )  # the least share for the first third (of two options, the first) found 80% of the time


@dataclass(frozen=True, kw_only=True)
class Checked:
    trials: list[Trial]
    skipped: dict[str, int]
    cautions: list[str]


def check(setup: Setup, trials: Sequence[Trial], *, skip_unfit: bool) -> Checked:
    """An item that is unfit in one order is left out of all: keeping the rest would favour some slots."""
    unfit: dict[str, str] = {}
    model = setup.model if isinstance(setup.model, Tokenising) else None
    for trial in trials:
        if trial.repeat == 0 and trial.item.id not in unfit:
            prompt = setup.prompt(trial.item, trial.order)
            if setup.config.model.get("logprobs"):
                check_scorable(prompt)
            if model and (reason := model.unfit(prompt)):
                unfit[trial.item.id] = reason
    kept = [trial for trial in trials if trial.item.id not in unfit]
    if unfit and not (skip_unfit and kept):
        item, reason = next(iter(unfit.items()))
        remedy = "Every item is unfit: change the options or the prompt, or use another model."
        if kept:
            remedy = f"Change that, or add --skip-unfit to leave out and count such items ({len(unfit):,} here)."
        raise InputError(f"{setup.dataset.name}, item {item}: {reason}. {remedy}")
    cautions = model.cautions() if model else []
    for caution in cautions:
        log.warning(caution)
    skipped = {"too long for the model, or with options that it cannot tell apart": len(unfit)} if unfit else {}
    return Checked(trials=kept, skipped=skipped, cautions=cautions)


def shown(setup: Setup, trial: Trial) -> str:
    prompt = setup.prompt(trial.item, trial.order)
    return setup.model.shown(prompt) if isinstance(setup.model, Tokenising) else prompt.text


def estimate(setup: Setup, trials: Sequence[Trial], orders: int) -> DryRun:
    model = setup.model if isinstance(setup.model, Tokenising) else None
    prompts = (setup.prompt(trial.item, trial.order) for trial in trials)
    if model:
        tokens = sum(map(model.length, prompts))
    else:
        system = str(setup.config.model.get("system") or "")
        tokens = sum(estimated_tokens(system + prompt.text) for prompt in prompts)
    sizes = list({trial.item.id: len(trial.order) for trial in trials}.values())
    options = max(sorted(set(sizes)), key=sizes.count)
    return DryRun(
        prompt=shown(setup, trials[0]),
        items=len(sizes),
        calls=len(trials),
        prompt_tokens=tokens,
        tokens_exact=model is not None,
        options=options,
        detectable_share=detectable_first_third(options, len(sizes), orders),
    )
