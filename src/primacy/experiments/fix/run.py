"""Which remedy works for this model and data, and what does it cost?"""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from primacy.data.items import Item, sample, shuffled
from primacy.errors import InputError
from primacy.experiments.audit.setup import Setup, check, set_up_any
from primacy.experiments.fix.asker import Asker
from primacy.experiments.fix.contest import Contest, Split, split
from primacy.experiments.fix.dispatch import Dispatcher, Rehearsal
from primacy.experiments.fix.options import FixOptions
from primacy.experiments.fix.prompts import kind_of
from primacy.experiments.fix.records import NO_OWN_ORDER, Decided, baseline_of, repeats_among
from primacy.experiments.fix.reference import with_reference
from primacy.experiments.fix.remedies import Entry, Field, chosen
from primacy.experiments.fix.remedies.passages import LENGTHS
from primacy.experiments.fix.saved import read_fix, save_fix
from primacy.experiments.fix.summary import summarise_contest
from primacy.experiments.kernel import Runner
from primacy.models.backends import variants
from primacy.render.terminal import calls_progress
from primacy.runs.calls import Calls
from primacy.runs.config import RunConfig
from primacy.runs.dry_run import DryRun
from primacy.runs.files import read_lines
from primacy.runs.folder import CONTEST, FIX, TRIALS, RunFolder
from primacy.runs.lifecycle import end_run, folder_for
from primacy.runs.trials import unreadable
from primacy.tasks.builtin import unlisted_template
from primacy.tasks.orders import Trial

log = logging.getLogger("primacy")


CHANGED_SHARE = 0.2  # of the items, that a dry run takes a fix to put right or wrong
DETECTION = 1.96 + 0.84  # standard errors: a 95% interval clears zero 80% of the time


def run_fix(options: FixOptions, runner: Runner) -> DryRun | None:
    if options.lengths and options.task != "answer":
        raise InputError("--lengths is the number of passages to keep, for --task answer. Leave it out.")
    setup = set_up_any(options, templated_system=False)
    config, calls = _config(setup, options), Calls(options.max_calls)
    if baseline_of(config) == "shipped" and setup.dataset.is_sorted_by_gold and config.labels is None:
        items = [shuffled(item, options.seed) for item in setup.dataset.items]
        setup = replace(setup, dataset=replace(setup.dataset, items=items))
        config = config.model_copy(update={"notes": (*config.notes, NO_OWN_ORDER)})
    longest = max(len(item.options) for item in setup.dataset.items)
    if options.lengths and min(options.lengths) > longest:
        raise InputError(f"No question has over {longest:,} passages. Lower --lengths, or retrieve more.")
    lengths, shipped = sorted(set(options.lengths or LENGTHS)), baseline_of(config) == "shipped"
    field = chosen(options.fixes, Entry(longest, kind_of(config), shipped, options.encoder, lengths))
    asker = Asker(variants(setup.model), setup.task, Dispatcher(calls, strict=True), config)
    items, config = _items(setup, asker, options, config)
    folder = contest_folder(config, options.out, parts := split(items, options.held_out))
    if options.dry_run:
        rehearsal = Rehearsal(setup.model.length, strict=True)
        _contest(asker.through(rehearsal), field, items, options, config, lambda work: None).exhaust()
        return _with_power(rehearsal.planned(setup.model, len(items), items), len(parts.held_out))

    with runner.open(config, folder):
        log.info(f"{len(field.fixes)} fixes on {len(items):,} items in {folder.path}")
        earlier = saved_name(folder)
        with calls_progress(calls, show=options.progress) as announce:
            proceedings, decided, fitted = calls.completed(
                folder, lambda: _contest(asker, field, items, options, config, announce).run()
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
            save_fix(folder, fitted[summary.recommended], summary, decided, setup, options.vary)
        folder.write(CONTEST, [proceedings.model_dump_json(indent=2), "\n"])
    return None


def _contest(
    asker: Asker,
    field: Field,
    items: list[Item],
    options: FixOptions,
    config: RunConfig,
    announce: Callable[[str], None],
) -> Contest:
    if not (has_gold := _has_gold(items[0])):
        announce("the many-order answer")
        items = with_reference(asker, items, kind_of(config))
    parts, limits = split(items, options.held_out), {"budget": options.budget, "max_error": options.max_error}
    return Contest(asker, field, parts, has_gold=has_gold, announce=announce, **limits)


def _has_gold(item: Item) -> bool:
    return item.gold is not None or item.target is not None


def _with_power(planned: DryRun, held_out: int) -> DryRun:
    """A gain is at most the share of items that a fix changes."""
    gain = min(max(DETECTION * math.sqrt(CHANGED_SHARE / held_out), DETECTION**2 / held_out), 1)
    return planned.model_copy(update={"detectable_gain": gain}).remarking(
        f"{planned.remark}\nSmallest detectable gain: {100 * gain:.1f} points, found 80% of the time on {held_out:,} "
        f"held-out items, for a fix that puts {max(CHANGED_SHARE, gain):.0%} of them right or wrong"
    )


def _config(setup: Setup, options: FixOptions) -> RunConfig:
    """A user's template serves the unlisted fixes too, with an empty list. A stored contest keeps its baseline."""
    unlisted = (setup.config.template, "") if options.template else unlisted_template(setup.dataset, setup.model.style)
    changes = {"command": "fix", "seed": options.seed, "limit": options.limit, "unlisted": unlisted}
    config = setup.config.model_copy(update=changes)
    if _holds(stored := folder_for(config, options.out), config) and stored.has_answers():
        return config
    return config.model_copy(update={"settings": config.settings | {"baseline": "shipped"}})


def _items(setup: Setup, asker: Asker, options: FixOptions, config: RunConfig) -> tuple[list[Item], RunConfig]:
    """The sample, less repeats, what the model cannot take and, where some items have a gold, those that have none."""
    items = sample(setup.dataset, options.limit, options.seed)
    graded = [item for item in items if _has_gold(item)] or items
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
