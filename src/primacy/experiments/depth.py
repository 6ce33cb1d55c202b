"""Does it matter where in a long prompt the passage with the answer lies, and which layout helps?"""

import itertools
import logging
import os
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack, overload

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt, with_config

from primacy.data import generated
from primacy.data.config_files import comma_list, number_list
from primacy.data.items import Item
from primacy.data.retrieved import Questions, read_questions
from primacy.design import tactics
from primacy.design.tactics import TACTICS, Tactic
from primacy.design.templates import Prompter
from primacy.errors import InputError
from primacy.experiments.carrying import refuse_all_failed
from primacy.experiments.depth_asking import Placing
from primacy.experiments.depth_plan import Sample, asked_once, depth_folder, fitting, sample
from primacy.experiments.depth_result import DepthResult, conclude_depth
from primacy.experiments.preflight import DryRun, prompt_tokens, shown
from primacy.experiments.setup import libraries_of, read_by, read_template, style_of, validated
from primacy.experiments.writing import open_writer, writing
from primacy.models.base import Tokenising
from primacy.models.opening import ModelSettings
from primacy.report.progress import contest_progress
from primacy.runs.calls import Calls
from primacy.runs.config import RunConfig
from primacy.runs.lifecycle import open_run

log = logging.getLogger("primacy")

LENGTHS, QUESTIONS = (5, 10, 20), 100
MAX_LENGTH, MAX_PASSAGES = 10_000, 500_000  # in a prompt, and in all the questions that are made up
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
    skipped, made_up = Counter(source.skipped), _is_generated(data)
    asked = sample(source, lengths, wanted.limit, None if made_up else wanted.seed, skipped)
    first = asked[lengths[-1]][0]
    item = Item(id=first.id, text=first.text, options=(first.gold, *first.others), row=first.row)
    among = [replace(item, text=question.text, row=question.row) for question in asked[lengths[-1]]]
    Prompter(template, name=name).check(item, has_text=True, among=among)
    longest = max(min(map(len, question.answers)) for question in source.questions)
    opened = open_writer(model, writing(model, given, REPLY_TOKENS + min(longest, 40)))
    prompter = Prompter(template, name=name, specials=style_of(opened).specials)
    chosen = [tactic for tactic in TACTICS if tactic in ("plain", *wanted.tactics)]
    placing = Placing(model=opened, prompter=prompter, depths=wanted.depths, chunk=wanted.chunk, seed=wanted.seed)
    asked = fitting(placing, asked, chosen, source.name, wanted.skip_unfit, skipped)
    questions, example = asked_once(asked), placing.prompts(asked[lengths[0]][0], "plain", lengths[0])[0]
    if dry_run:
        sizes = [prompt_tokens(opened, prompt) for prompt in placing.planned(asked, chosen)]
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
        data_hash=source.name if made_up else source.fingerprint(prompter.columns(item)),
        model=opened.identity(),
        template=template,
        # Like the limit, depths beyond the shortest list's only add prompts to a run.
        settings={"lengths": [*lengths], "depths": min(wanted.depths, *lengths), "chunk": wanted.chunk},
        seed=wanted.seed,
        limit=wanted.limit,
        planned=2 * len(questions) + len(chosen) * sum(len(own) * min(wanted.depths, n) for n, own in asked.items()),
        columns=dict(source.columns),
        skipped=+skipped,
        notes=(*source.notes, *(opened.cautions() if isinstance(opened, Tokenising) else ())),
        example_prompt=shown(opened, example),
        observed={"ranking": source.ranking},
        versions=libraries_of(opened),
    )
    folder, calls = depth_folder(config, wanted.out), Calls()
    if source.ranking == "order" and folder.holds_a_run() and folder.config().observed.get("ranking") == "words":
        # A run goes on with the ranking that it began with, since its prompts were paid for.
        asked = {length: [replace(question, ranking=()) for question in own] for length, own in asked.items()}
        config = config.model_copy(update={"observed": {"ranking": "words"}})
    config = config.model_copy(update={"notes": (*config.notes, *_ranking_note(asked, chosen))})
    with open_run(folder, config, [data, model, *read_by(given)]):
        log.info(f"{len(questions):,} questions from {source.name}, {config.planned:,} trials in {folder.path}")
        with calls.stored_in(folder), contest_progress(calls, show=wanted.progress) as doing:
            doing("the controls")
            trials = placing.controls(questions, calls)
            for tactic, length in itertools.product(chosen, lengths):
                doing(f"{tactic}, {length:,} passages")
                folder.write_measures(trials := trials + placing.trials(asked[length], tactic, length, calls))
        folder.observe(opened.observed())
        result = conclude_depth(folder)
    refuse_all_failed(trials, folder)
    return result


def _ranking_note(asked: Sample, chosen: Sequence[Tactic]) -> Iterator[str]:
    if {"echo", "edges"} & set(chosen):
        length, questions = max(asked), asked[max(asked)]
        best = sum(tactics.ranked([q.gold, *q.others[: length - 1]], q)[0] == q.gold for q in questions)
        yield (
            f"Ranking alone puts the gold first of {length:,} for {best:,} of {len(questions):,} questions. Any "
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
    source = read_questions(data, length=lengths[-1], **{name: given.get(name) for name in _COLUMNS})
    log.info(f"{source.name}: " + "; ".join(f"{role}: {column}" for role, column in source.columns.items()))
    usual = 1 + statistics.median_low(len(question.others) for question in source.questions)
    return source, lengths if wanted.lengths else sorted({max(min(length, usual), 3) for length in lengths})
