"""Which remedy works for this model and data, and what does it cost?"""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from primacy.data.items import Item, sample
from primacy.errors import InputError
from primacy.experiments.audit.setup import Setup, check, set_up
from primacy.experiments.fix.asker import Asker
from primacy.experiments.fix.contest import Contest, Split, split, with_reference
from primacy.experiments.fix.dispatch import Dispatcher, Rehearsal
from primacy.experiments.fix.options import FixOptions
from primacy.experiments.fix.predictor import KEPT, Confidence, SavedFix, asker_for, read_fix, rehearsed
from primacy.experiments.fix.remedies import chosen
from primacy.experiments.fix.remedies.base import Fix
from primacy.experiments.fix.summary import Decided, repeats_among, summarise_contest
from primacy.experiments.kernel import Runner
from primacy.models.backends import anchored, given_settings, variants
from primacy.render.terminal import calls_progress
from primacy.runs.calls import Calls
from primacy.runs.config import RunConfig
from primacy.runs.dry_run import DryRun
from primacy.runs.files import read_lines
from primacy.runs.folder import CONTEST, FIX, SERVED, TRIALS, RunFolder
from primacy.runs.lifecycle import end_run, folder_for
from primacy.runs.trials import unreadable
from primacy.stats.paired import fit_confidence
from primacy.tasks.builtin import unlisted_template
from primacy.tasks.orders import Trial

log = logging.getLogger("primacy")


def run_fix(options: FixOptions, runner: Runner) -> DryRun | None:
    setup = set_up(options)
    fixes = chosen(options.fixes, max(len(item.options) for item in setup.dataset.items))
    config, calls, models = _config(setup, options), Calls(options.max_calls), variants(setup.model)
    asker = asker_for(config, models, Dispatcher(calls, strict=True))
    items, config = _items(setup, asker, options, config)
    folder = contest_folder(config, options.out, split(items, options.held_out))
    if options.dry_run:
        rehearsal = Rehearsal(setup.model.length, strict=True)
        _contest(asker_for(config, models, rehearsal), fixes, items, options, lambda work: None).exhaust()
        return rehearsed(rehearsal, setup.model, items)

    with runner.open(config, folder):
        log.info(f"{len(fixes)} fixes on {len(items):,} items in {folder.path}")
        earlier = saved_name(folder)
        with calls_progress(calls, show=options.progress) as announce:
            proceedings, decided, fitted = calls.completed(
                folder, lambda: _contest(asker, fixes, items, options, announce).run()
            )
        if earlier not in fitted and options.budget is None:  # a budget asks for a cheaper one
            proceedings = proceedings.model_copy(update={"untried": earlier})
        folder.observe(setup.model.observed())
        if all(made.answer is None for made in decided if made.fix == "none"):
            end_run(folder)
            unread = [call.answer for call in calls.used.values() if call.answer.status not in ("ok", "tie", "error")]
            raise unreadable(unread, f"All the plain calls' replies in {folder.path}")
        summary = summarise_contest(folder.config(), proceedings, decided, repeats_among(items, config))
        folder.write_items(items, config)
        folder.write(TRIALS, (made.model_dump_json() + "\n" for made in decided))
        if not (proceedings.untried and summary.recommended == "none"):
            saved = _saved(fitted[summary.recommended], decided, folder.config(), options)
            folder.write(FIX, [saved.model_dump_json(indent=2), "\n"])
        folder.write(CONTEST, [proceedings.model_dump_json(indent=2), "\n"])
    return None


def _contest(
    asker: Asker, fixes: list[Fix], items: list[Item], options: FixOptions, announce: Callable[[str], None]
) -> Contest:
    if graded := items[0].gold is not None:
        parts = split(items, options.held_out)
    else:
        announce("the many-order answer")
        parts = split(with_reference(asker, items), options.held_out)
    return Contest(asker, fixes, parts, has_gold=graded, budget=options.budget, announce=announce)


def _config(setup: Setup, options: FixOptions) -> RunConfig:
    """A user's template serves the unlisted fixes too, with an empty list."""
    unlisted = (setup.config.template, "") if options.template else unlisted_template(setup.dataset, setup.model.style)
    changes = {"command": "fix", "seed": options.seed, "limit": options.limit, "unlisted": unlisted}
    return setup.config.model_copy(update=changes)


def _items(setup: Setup, asker: Asker, options: FixOptions, config: RunConfig) -> tuple[list[Item], RunConfig]:
    """The sample, less repeats, what the model cannot take and, where some items have a gold, those that have none."""
    items = sample(setup.dataset, options.limit, options.seed)
    graded = [item for item in items if item.gold is not None] or items
    repeats = repeats_among(graded, config)
    if repeats and split_with_repeats(folder_for(config, options.out), config):
        repeats = set()
    distinct = (item for item in graded if item.id not in repeats)
    trials = [Trial(item, asker.case(item, draw).order, draw) for item in distinct for draw in (0, 1)]
    checked = check(setup, trials, skip_unfit=options.skip_unfit)
    left_out = {"no gold": len(items) - len(graded), REPEATED: len(repeats)}
    described = {
        "skipped": config.skipped | checked.skipped | {reason: count for reason, count in left_out.items() if count},
        "notes": (*config.notes, *checked.cautions),
        "example_prompt": setup.model.shown(setup.prompt_of(checked.trials[0])),
    }
    return [trial.item for trial in checked.trials if trial.showing == 0], config.model_copy(update=described)


def _saved(fitted: Fix, decided: list[Decided], config: RunConfig, options: FixOptions) -> SavedFix:
    model, given = options.model, given_settings(dict(options))
    shipped = (made for made in decided if made.fix == fitted.name and made.draw == 0)
    own = [made for made in shipped if made.answer is not None and not made.failed]
    support, right = np.array([made.support or 0.0 for made in own]), np.array([float(made.right) for made in own])
    intercept, slope = fit_confidence(support, right)
    source = os.fspath(anchored(model)) if isinstance(model, str | os.PathLike) else None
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
