"""Does it matter where in a long prompt the passage with the answer lies, and which layout helps?"""

import logging
import os
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack, overload

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt, with_config

from primacy.data import generated
from primacy.data.config_files import comma_list, number_list
from primacy.data.items import Item
from primacy.data.retrieved import Question, Questions, read_questions
from primacy.data.sampling import sample_key
from primacy.design import tactics
from primacy.design.tactics import TACTICS, Tactic
from primacy.design.templates import Prompter
from primacy.errors import InputError
from primacy.experiments.carrying import refuse_all_failed
from primacy.experiments.depth_asking import Placing
from primacy.experiments.depth_result import DepthResult, conclude_depth
from primacy.experiments.preflight import DryRun, prompt_tokens, shown
from primacy.experiments.setup import libraries_of, read_by, read_template, style_of, validated
from primacy.experiments.writing import open_writer, writing
from primacy.models.base import Tokenising
from primacy.models.opening import ModelSettings
from primacy.report.progress import contest_progress
from primacy.runs.calls import Calls
from primacy.runs.config import RunConfig
from primacy.runs.lifecycle import folder_for, open_run

log = logging.getLogger("primacy")

LENGTHS, QUESTIONS = (5, 10, 20), 100
MAX_LENGTH, MAX_PASSAGES = 10_000, 10**7  # in a prompt, and in all the questions that are made up
REPLY_TOKENS = 24  # for a local model, beside a token for each character of the answer
_COLUMNS = ("text", "gold", "passages", "gold_passage", "id", "split")


@with_config(ConfigDict(extra="forbid"))
class DepthSettings(ModelSettings, total=False):
    text: str | None
    gold: str | None
    passages: str | Sequence[str] | None
    gold_passage: str | None
    id: str | None
    split: str | None
    template: str | Path | None
    lengths: int | str | Sequence[int] | None
    depths: int
    tactics: str | Sequence[str] | None
    chunk: int
    limit: int | None
    seed: int
    skip_unfit: bool
    out: str | os.PathLike[str] | None
    progress: bool


def _tactics(given: object) -> object:
    listed = comma_list(given)
    return TACTICS if listed in (None, ["all"]) else listed


class _Plan(BaseModel):
    lengths: Annotated[list[Annotated[int, Field(ge=3, le=MAX_LENGTH)]] | None, BeforeValidator(number_list)] = None
    depths: Annotated[int, Field(ge=3, le=101)] = 5
    tactics: Annotated[tuple[Tactic, ...], BeforeValidator(_tactics)] = TACTICS
    chunk: PositiveInt = 5
    limit: PositiveInt | None = None
    seed: NonNegativeInt = 0
    skip_unfit: bool = False
    out: Path | None = None
    progress: bool = True


@overload
def depth(
    data: Any, model: Any, *, dry_run: Literal[False] = False, **settings: Unpack[DepthSettings]
) -> DepthResult: ...
@overload
def depth(data: Any, model: Any, *, dry_run: Literal[True], **settings: Unpack[DepthSettings]) -> DryRun: ...
def depth(data: Any, model: Any, *, dry_run: bool = False, **settings: Unpack[DepthSettings]) -> DepthResult | DryRun:
    """Move the passage that holds the answer through a long prompt, and measure accuracy at each depth.

    `data` is `key-value` or `facts`, which are made up, or any table of questions, answers and retrieved passages.
    `model` is as in `audit`. The keywords are the flags of `primacy depth`:

    - columns: `text`, the question; `gold`, its answers; `passages`, `gold_passage`, `id`; and `split`
    - `lengths`, in passages; `depths`; `tactics`; `chunk`, the passages in a running summary's step; `template`
    - `limit`, `seed`, `skip_unfit`, `out`, `progress`, and the settings of a model

    With `dry_run`, nothing is asked or written.
    """
    given: Mapping[str, Any] = validated(DepthSettings, settings)
    wanted, (name, template) = validated(_Plan, given), read_template(given.get("template"))
    source, lengths = _read(data, given, wanted)
    template = template or (tactics.PAIRS if source.pairs else tactics.PASSAGES)
    questions, skipped = _sample(source, max(lengths), wanted, made_up=_is_generated(data))
    first = questions[0]
    item = Item(id=first.id, text=first.text, options=(first.gold, *first.others), row=first.row)
    Prompter(template, name=name).check(item, has_text=True)
    longest = max(min(map(len, one.answers)) for one in source.questions)
    opened = open_writer(model, writing(model, given, REPLY_TOKENS + min(longest, 40)))
    prompter = Prompter(template, name=name, specials=style_of(opened).specials)
    depths, chosen = min(wanted.depths, *lengths), [one for one in TACTICS if one in ("plain", *wanted.tactics)]
    placing = Placing(model=opened, prompter=prompter, depths=depths, chunk=wanted.chunk, seed=wanted.seed)
    questions = _fitting(placing, questions, chosen, max(lengths), skipped, source.name, wanted.skip_unfit)
    example = placing.prompts(questions[0], "plain", lengths[0])[0]
    if dry_run:
        sizes = [prompt_tokens(opened, one) for q in questions for one in placing.planned(q, chosen, lengths)]
        return DryRun(
            prompt=shown(opened, example),
            items=len(questions),
            calls=len(sizes),
            prompt_tokens=sum(sizes),
            tokens_exact=isinstance(opened, Tokenising) and "running-summary" not in chosen,
            options=lengths[-1],
            detectable_share=None,
        )
    config = RunConfig(
        command="depth",
        data=source.name,
        data_hash=source.name if _is_generated(data) else source.fingerprint(prompter.columns(item)),
        model=opened.identity(),
        template=template,
        settings={"lengths": [*lengths], "depths": depths, "chunk": wanted.chunk},
        seed=wanted.seed,
        limit=wanted.limit,
        planned=len(questions) * (2 + len(chosen) * len(lengths) * depths),
        columns=dict(source.columns),
        skipped=skipped,
        notes=(
            *source.notes,
            *_notes(questions, chosen, lengths, wanted.depths),
            *(opened.cautions() if isinstance(opened, Tokenising) else ()),
        ),
        example_prompt=shown(opened, example),
        observed={"ranking": "scores" if all(one.scores for one in questions) else "words"},
        versions=libraries_of(opened),
    )
    folder, calls = folder_for(config, wanted.out), Calls()
    with open_run(folder, config, [data, model, *read_by(given)]):
        log.info(f"{len(questions):,} questions from {source.name}, {config.planned:,} trials in {folder.path}")
        with calls.stored_in(folder), contest_progress(calls, show=wanted.progress) as doing:
            doing("the controls")
            trials = placing.controls(questions, calls)
            for tactic, length in ((tactic, length) for tactic in chosen for length in lengths):
                doing(f"{tactic}, {length:,} passages")
                folder.write_measures(trials := trials + placing.trials(questions, tactic, length, calls))
        folder.observe(opened.observed())
        result = conclude_depth(folder)
    refuse_all_failed(trials, folder)
    return result


def _notes(questions: list[Question], chosen: Sequence[Tactic], lengths: list[int], depths: int) -> Iterator[str]:
    if depths > lengths[0]:
        yield f"There are {lengths[0]} depths, not {depths}, as the shortest list has no more places."
    if {"echo", "edges"} & set(chosen):
        lists = ((one, [one.gold, *one.others[: lengths[-1] - 1]]) for one in questions)
        best = sum(tactics.ranked(passages, one.text, one.scores)[0] == one.gold for one, passages in lists)
        yield (
            f"Ranking alone puts the gold first of {lengths[-1]:,} for {best:,} of {len(questions):,} questions. Any "
            "gain from echo or edges rests on that, and not on the model."
        )


def _is_generated(data: object) -> bool:
    return isinstance(data, str) and data in generated.KINDS and not os.path.isfile(data)  # noqa: PTH113


def _read(data: Any, given: Mapping[str, Any], wanted: _Plan) -> tuple[Questions, list[int]]:
    """By default, the lengths go as far as most questions' passages."""
    lengths = sorted(set(wanted.lengths or LENGTHS))
    if _is_generated(data):
        if idle := [name for name in _COLUMNS if given.get(name)]:
            raise InputError(f"--{idle[0].replace('_', '-')} is for a file, and {data} is made up. Leave it out.")
        if (count := wanted.limit or QUESTIONS) * lengths[-1] > MAX_PASSAGES:
            raise InputError(f"That is over {MAX_PASSAGES:,} passages. Lower --limit or --lengths.")
        return generated.generated(data, count, lengths[-1], wanted.seed), lengths
    source = read_questions(data, **{name: given.get(name) for name in _COLUMNS})
    log.info(f"{source.name}: " + "; ".join(f"{role}: {column}" for role, column in source.columns.items()))
    usual = 1 + statistics.median_low(len(one.others) for one in source.questions)
    return source, lengths if wanted.lengths else sorted({max(min(length, usual), 3) for length in lengths})


def _sample(source: Questions, longest: int, wanted: _Plan, *, made_up: bool) -> tuple[list[Question], dict[str, int]]:
    """Every length has the same questions."""
    kept = [one for one in source.questions if len(one.others) >= longest - 1]
    if not kept:
        most = 1 + max(len(one.others) for one in source.questions)
        raise InputError(
            f"{source.name} has at most {most:,} usable passages a question, and {longest:,} are needed. Give more of "
            "them, or lower --lengths as far as 3."
        )
    short = Counter({f"it has under {longest:,} usable passages": len(source.questions) - len(kept)})
    if not made_up:
        kept.sort(key=lambda one: sample_key(one.id, wanted.seed))
    return kept[: wanted.limit], dict(Counter(source.skipped) + short)


def _fitting(
    placing: Placing,
    questions: list[Question],
    chosen: Sequence[Tactic],
    length: int,
    skipped: dict[str, int],
    name: str,
    skip: bool,
) -> list[Question]:
    if not isinstance(model := placing.model, Tokenising):
        return questions
    unfit = {}
    for question in questions:
        prompts = (one for tactic in chosen for one in placing.prompts(question, tactic, length))
        if reason := next(filter(None, map(model.unfit, prompts)), None):
            unfit[question.id] = reason
    kept = [one for one in questions if one.id not in unfit]
    if unfit and not (skip and kept):
        item, reason = next(iter(unfit.items()))
        more = f", or add --skip-unfit to leave out and count such questions ({len(unfit):,} here)" * bool(kept)
        raise InputError(f"{name}, item {item}, with {length:,} passages: {reason}. Lower --lengths{more}.")
    skipped |= {"too long for the model": len(unfit)} if unfit else {}
    return kept
