"""Which remedy works for this model and data, and what does it cost?"""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from pydantic import BaseModel, InstanceOf, NonNegativeInt, PositiveFloat, PositiveInt

from primacy.data.items import Item
from primacy.data.load import sample
from primacy.design.builtin import unlisted_template
from primacy.design.plan import Trial
from primacy.errors import InputError
from primacy.experiments.fix_result import FixResult, conclude_contest
from primacy.experiments.predict import asker_for
from primacy.experiments.preflight import check, shown
from primacy.experiments.setup import Settings, Setup, read_by, set_up, style_of, validated
from primacy.fixes.asker import Asker
from primacy.fixes.base import Fix
from primacy.fixes.catalogue import chosen
from primacy.fixes.contest import Contest, split
from primacy.fixes.reference import with_reference
from primacy.fixes.saved import Confidence, SavedFix
from primacy.report.progress import contest_progress
from primacy.runs.calls import Calls
from primacy.runs.config import RunConfig
from primacy.runs.folder import CONTEST, FIX, TRIALS
from primacy.runs.lifecycle import folder_for, open_run
from primacy.runs.standings import Decided, Proceedings, Spent
from primacy.stats.paired import fit_confidence

log = logging.getLogger("primacy")

# What a saved fix keeps of the model's settings: those that can change an answer. Trust is never stored.
_KEPT = ("system", "max_tokens", "chat", "normalise", "generate", "revision", "dtype", "temperature", "edit")


class FixSettings(Settings, total=False):
    fixes: str | Sequence[str | Fix] | None
    budget: float | None
    max_calls: int | None
    limit: int | None
    held_out: int | None
    seed: int
    skip_unfit: bool
    out: str | os.PathLike[str] | None
    progress: bool


class _Plan(BaseModel):
    fixes: str | list[str | InstanceOf[Fix]] | None = None
    budget: PositiveFloat | None = None
    max_calls: PositiveInt | None = None
    limit: PositiveInt | None = None
    held_out: PositiveInt | None = None
    seed: NonNegativeInt = 0
    skip_unfit: bool = False
    out: Path | None = None
    progress: bool = True


def fix(data: Any, model: Any, **settings: Unpack[FixSettings]) -> FixResult:
    """Try the remedies for position bias, rank them on held-out items, and save the best for `load_fix`.

    `data`, `model` and the keywords for data, prompt and model are those of `audit`. Besides them:

    - `fixes`: names, `"all"` and instances of your own `Fix` classes; by default all
    - `budget`: the most that a fix may cost, as a multiple of one plain call; `max_calls`: the most for the contest
    - `limit`, `seed`: the sample; `held_out`: how many of its items are kept for the report, by default half
    - `skip_unfit`, `out`, `progress`
    """
    wanted = validated(_Plan, settings)
    given: Mapping[str, Any] = {name: value for name, value in settings.items() if name not in _Plan.model_fields}
    if given.get("scores") == "all":
        raise InputError("Each fix asks for the scores that it needs. Leave out --scores.")
    setup = set_up(data, model, given)
    names = [name.strip() for name in wanted.fixes.split(",")] if isinstance(wanted.fixes, str) else wanted.fixes
    fixes = chosen(names, max(len(item.options) for item in setup.dataset.items))
    config, calls = _config(setup, wanted, own_template=given.get("template") is not None), Calls(wanted.max_calls)
    asker = asker_for(config, setup.model, model, given, calls, strict=True)
    items, config = _items(setup, asker, wanted, config)
    split(items, wanted.held_out)  # refuse too few items before any call

    folder = folder_for(config, wanted.out)
    with open_run(folder, config, [data, model, *read_by(given)]):
        log.info(f"{len(fixes)} fixes on {len(items):,} items in {folder.path}")
        with calls.stored_in(folder), contest_progress(calls, show=wanted.progress) as announce:
            has_gold = items[0].gold is not None
            announce("the many-order answer")
            parts = split(items if has_gold else with_reference(asker, items), wanted.held_out)
            contest = Contest(asker, fixes, parts, budget=wanted.budget, announce=announce)
            nominee, reason = contest.select()
            decided = contest.measure()
        fitted = {entrant.name: one for entrant, one in contest.entrants()}
        if nominee not in fitted:
            nominee, reason = "none", f"{nominee} led the selection, but could not be applied to the held-out items"
        proceedings = Proceedings(
            entrants=[entrant for entrant, _ in contest.entrants()],
            not_applicable=contest.unused,
            nominee=nominee,
            reason=reason,
            graded_against="gold" if has_gold else "many_orders",
            fitting_items=len(parts.fitting),
            budget=wanted.budget,
            spent=_spent(calls),
        )
        folder.observe(setup.model.observed())
        folder.write_items(items, config)
        folder.write(TRIALS, (one.model_dump_json() + "\n" for one in decided))
        folder.write(CONTEST, [proceedings.model_dump_json(indent=2), "\n"])
        result = conclude_contest(folder)
        saved = _saved(fitted[result.summary.recommended], decided, config, model, given)
        folder.write(FIX, [saved.model_dump_json(indent=2), "\n"])
    return result


def _config(setup: Setup, wanted: _Plan, *, own_template: bool) -> RunConfig:
    """A user's template serves the unlisted fixes too, with an empty list."""
    unlisted = (setup.config.template, "") if own_template else unlisted_template(setup.dataset, style_of(setup.model))
    changes = {"command": "fix", "seed": wanted.seed, "limit": wanted.limit, "unlisted": unlisted}
    return setup.config.model_copy(update=changes)


def _items(setup: Setup, asker: Asker, wanted: _Plan, config: RunConfig) -> tuple[list[Item], RunConfig]:
    """The sample, less what the model cannot take and, where some items have a gold, those that have none."""
    items = sample(setup.dataset, wanted.limit, wanted.seed)
    graded = [item for item in items if item.gold is not None] or items
    trials = [Trial(item, asker.case(item, draw).order, draw) for item in graded for draw in (0, 1)]
    checked = check(setup, trials, skip_unfit=wanted.skip_unfit)
    ungraded = {"no gold": len(items) - len(graded)} if len(graded) < len(items) else {}
    described = {
        "skipped": config.skipped | checked.skipped | ungraded,
        "notes": (*config.notes, *checked.cautions),
        "example_prompt": shown(setup.model, setup.prompt_of(checked.trials[0])),
    }
    return [trial.item for trial in checked.trials if trial.showing == 0], config.model_copy(update=described)


def _spent(calls: Calls) -> Spent:
    used = calls.used.values()
    return Spent(
        calls=len(used),
        tokens=sum(call.tokens for call in used),
        seconds=sum(call.seconds for call in used),
        errors=sum(call.answer.status == "error" for call in used),
    )


def _saved(fitted: Fix, decided: list[Decided], config: RunConfig, model: object, given: Mapping[str, Any]) -> SavedFix:
    own = [one for one in decided if one.fix == fitted.name and one.draw == 0 and one.answer is not None]
    support, right = np.array([one.support or 0.0 for one in own]), np.array([one.right for one in own], dtype=float)
    intercept, slope = fit_confidence(support, right)
    source = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    if source and config.model["kind"] == "local" and Path(source).expanduser().is_dir():
        source = str(Path(source).expanduser().resolve())
    settings = {name: given[name] for name in _KEPT if given.get(name) is not None}
    if isinstance(given.get("reader"), str):
        settings["reader"] = given["reader"]
    return SavedFix(
        kind=type(fitted).__name__,
        fields=fitted.model_dump(mode="json"),
        confidence=Confidence(intercept=intercept, slope=slope),
        model=source,
        settings=settings,
        config=config.model_copy(update={"example_prompt": None, "notes": ()}),  # they may quote an item
    )
