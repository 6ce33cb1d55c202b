"""Which remedy works for this model and data, and what does it cost?"""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack, overload

import numpy as np
from pydantic import BaseModel, InstanceOf, NonNegativeInt, PositiveFloat, PositiveInt

from primacy.data.items import Item
from primacy.data.loader import sample
from primacy.errors import InputError
from primacy.experiments.fix.asker import Asker
from primacy.experiments.fix.contest import Contest, Split, split, with_reference
from primacy.experiments.fix.dispatch import Dispatcher, Rehearsal
from primacy.experiments.fix.figures import Decided
from primacy.experiments.fix.predictor import KEPT, Confidence, SavedFix, asker_for, read_fix, rehearsed
from primacy.experiments.fix.remedies import chosen
from primacy.experiments.fix.remedies.base import Fix
from primacy.experiments.fix.result import FixResult, report_contest
from primacy.experiments.fix.summary import repeats_among, summarise_contest
from primacy.experiments.setup import Settings, Setup, read_by, set_up, style_of, validated
from primacy.models.backends import variants
from primacy.runs.calls import Calls
from primacy.runs.config import RunConfig
from primacy.runs.dry_run import DryRun, check, prompt_tokens, shown
from primacy.runs.files import read_lines
from primacy.runs.folder import CONTEST, FIX, SERVED, TRIALS, RunFolder
from primacy.runs.lifecycle import folder_for, open_run
from primacy.runs.progress import contest_progress
from primacy.runs.unread import unreadable
from primacy.stats.paired import fit_confidence
from primacy.tasks.orders import Trial
from primacy.tasks.templates import unlisted_template

log = logging.getLogger("primacy")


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


@overload
def fix(data: Any, model: Any, *, dry_run: Literal[False] = False, **settings: Unpack[FixSettings]) -> FixResult: ...
@overload
def fix(data: Any, model: Any, *, dry_run: Literal[True], **settings: Unpack[FixSettings]) -> DryRun: ...
def fix(data: Any, model: Any, *, dry_run: bool = False, **settings: Unpack[FixSettings]) -> FixResult | DryRun:
    """Try the remedies for position bias, rank them on held-out items, and save the best for `load_fix`.

    `data`, `model` and the keywords for data, prompt and model are those of `audit`. Besides them:

    - `fixes`: names, `"all"` and instances of your own `Fix` classes; by default all
    - `budget`: the most that a fix may cost, as a multiple of one plain call; `max_calls`: the most for the contest
    - `limit`, `seed`: the sample; `held_out`: how many of its items are kept for the report, by default half
    - `skip_unfit`, `out`, `progress`

    With `dry_run`, nothing is asked or written, and the calls are counted as if no fix were dropped or stopped early.
    """
    wanted = validated(_Plan, settings)
    given: Mapping[str, Any] = {name: value for name, value in settings.items() if name not in _Plan.model_fields}
    if given.get("scores") == "all":
        raise InputError("Each fix asks for the scores that it needs. Leave out --scores.")
    setup = set_up(data, model, given)
    names = [name.strip() for name in wanted.fixes.split(",")] if isinstance(wanted.fixes, str) else wanted.fixes
    fixes = chosen(names, max(len(item.options) for item in setup.dataset.items))
    config, calls = _config(setup, wanted, own_template=given.get("template") is not None), Calls(wanted.max_calls)
    models = variants(setup.model, model, given)
    asker = asker_for(config, models, Dispatcher(calls, strict=True))
    items, config = _items(setup, asker, wanted, config)
    folder = contest_folder(config, wanted.out, split(items, wanted.held_out))
    if dry_run:
        rehearsal = Rehearsal(partial(prompt_tokens, setup.model), strict=True)
        _contest(asker_for(config, models, rehearsal), fixes, items, wanted, lambda work: None).exhaust()
        return rehearsed(rehearsal, setup.model, items)

    with open_run(folder, config, [data, model, *read_by(given)]):
        log.info(f"{len(fixes)} fixes on {len(items):,} items in {folder.path}")
        earlier = saved_name(folder)
        with contest_progress(calls, show=wanted.progress) as announce:
            proceedings, decided, fitted = calls.completed(
                folder, lambda: _contest(asker, fixes, items, wanted, announce).run()
            )
        if earlier not in fitted and wanted.budget is None:  # a budget asks for a cheaper one
            proceedings = proceedings.model_copy(update={"untried": earlier})
        folder.observe(setup.model.observed())
        if answered := any(made.answer is not None for made in decided if made.fix == "none"):
            summary = summarise_contest(folder.config(), proceedings, decided, repeats_among(items, config))
            folder.write_items(items, config)
            folder.write(TRIALS, (made.model_dump_json() + "\n" for made in decided))
            if not (proceedings.untried and summary.recommended == "none"):
                saved = _saved(fitted[summary.recommended], decided, folder.config(), model, given)
                folder.write(FIX, [saved.model_dump_json(indent=2), "\n"])
            folder.write(CONTEST, [proceedings.model_dump_json(indent=2), "\n"])
    if not answered:
        unread = [call.answer for call in calls.used.values() if call.answer.status not in ("ok", "tie", "error")]
        raise unreadable(unread, f"All the plain calls' replies in {folder.path}")
    return report_contest(folder, summary)


def _contest(
    asker: Asker, fixes: list[Fix], items: list[Item], wanted: _Plan, announce: Callable[[str], None]
) -> Contest:
    if graded := items[0].gold is not None:
        parts = split(items, wanted.held_out)
    else:
        announce("the many-order answer")
        parts = split(with_reference(asker, items), wanted.held_out)
    return Contest(asker, fixes, parts, has_gold=graded, budget=wanted.budget, announce=announce)


def _config(setup: Setup, wanted: _Plan, *, own_template: bool) -> RunConfig:
    """A user's template serves the unlisted fixes too, with an empty list."""
    unlisted = (setup.config.template, "") if own_template else unlisted_template(setup.dataset, style_of(setup.model))
    changes = {"command": "fix", "seed": wanted.seed, "limit": wanted.limit, "unlisted": unlisted}
    return setup.config.model_copy(update=changes)


def _items(setup: Setup, asker: Asker, wanted: _Plan, config: RunConfig) -> tuple[list[Item], RunConfig]:
    """The sample, less repeats, what the model cannot take and, where some items have a gold, those that have none."""
    items = sample(setup.dataset, wanted.limit, wanted.seed)
    graded = [item for item in items if item.gold is not None] or items
    repeats = repeats_among(graded, config)
    if repeats and split_with_repeats(folder_for(config, wanted.out), config):
        repeats = set()
    distinct = (item for item in graded if item.id not in repeats)
    trials = [Trial(item, asker.case(item, draw).order, draw) for item in distinct for draw in (0, 1)]
    checked = check(setup, trials, skip_unfit=wanted.skip_unfit)
    left_out = {"no gold": len(items) - len(graded), REPEATED: len(repeats)}
    described = {
        "skipped": config.skipped | checked.skipped | {reason: count for reason, count in left_out.items() if count},
        "notes": (*config.notes, *checked.cautions),
        "example_prompt": shown(setup.model, setup.prompt_of(checked.trials[0])),
    }
    return [trial.item for trial in checked.trials if trial.showing == 0], config.model_copy(update=described)


def _saved(fitted: Fix, decided: list[Decided], config: RunConfig, model: object, given: Mapping[str, Any]) -> SavedFix:
    shipped = (made for made in decided if made.fix == fitted.name and made.draw == 0)
    own = [made for made in shipped if made.answer is not None and not made.failed]
    support, right = np.array([made.support or 0.0 for made in own]), np.array([float(made.right) for made in own])
    intercept, slope = fit_confidence(support, right)
    source = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    if source and config.model["kind"] == "local" and Path(source).expanduser().is_dir():
        source = str(Path(source).expanduser().resolve())
    settings = {name: given[name] for name in KEPT if given.get(name) is not None}
    if not isinstance(settings.get("reader", ""), str):
        del settings["reader"]
    served = {name: value for name, value in config.observed.items() if name == SERVED}
    return SavedFix(
        kind=type(fitted).__name__,
        fields=fitted.model_dump(mode="json"),
        confidence=Confidence(intercept=intercept, slope=slope),
        model=source,
        settings=settings,
        config=config.model_copy(update={"example_prompt": None, "notes": (), "observed": served}),  # no item
    )


# A contest's folder, and the earlier contest that it may hold.

REPEATED = "the same as another item"


def contest_folder(config: RunConfig, out: Path | None, parts: Split) -> RunFolder:
    """One whose saved fix, if any, rests on no more items than this contest has."""
    folder = folder_for(config, out)
    if out is None and _outweighs(folder, config, parts):
        folder = folder_for(config, None, may_change=True)
    if sizes := _outweighs(folder, config, parts):
        raise InputError(
            f"{folder.path / FIX} was chosen on {sizes[0]:,} items and tested on {sizes[1]:,}, and this contest has "
            f"{len(parts.selection):,} and {len(parts.held_out):,}. Choose another folder with --out, or delete that "
            "file to replace it."
        )
    return folder


def saved_name(folder: RunFolder) -> str | None:
    """That of the folder's saved fix, unless it is `none`."""
    with suppress(InputError):
        if (name := read_fix(folder.path).fields.get("name")) != "none":
            return str(name)
    return None


def split_with_repeats(folder: RunFolder, config: RunConfig) -> bool:
    """Whether this same contest was begun with its repeated items in it. Leaving them out would move its split."""
    if not (_holds(folder, config) and folder.has_answers()):
        return False
    stored = folder.config()
    return stored.limit == config.limit and REPEATED not in stored.skipped


def _outweighs(folder: RunFolder, config: RunConfig, parts: Split) -> tuple[int, int] | None:
    """The sizes of the earlier contest's parts, if it is the better founded. One with no fix may be split anew."""
    if not (_holds(folder, config) and (folder.path / FIX).exists() and (folder.path / TRIALS).exists()):
        return None
    items = {(made.part, made.item) for made in read_lines(folder.path / TRIALS, Decided.model_validate)}
    selection = sum(part == "selection" for part, _ in items)
    held_out = len(items) - selection
    shrinks = len(parts.selection) < selection or len(parts.held_out) < held_out
    smaller = sum(map(len, parts)) < len(folder.items(folder.config()) or ())
    return (selection, held_out) if smaller or (shrinks and saved_name(folder)) else None


def _holds(folder: RunFolder, config: RunConfig) -> bool:
    return folder.holds_a_run() and folder.config().determining() == config.determining()
