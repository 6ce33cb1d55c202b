"""Does it matter where in a long prompt the passage with the answer lies, and which layout helps?"""

import itertools
import logging
import os
import random
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack, overload

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt, with_config

from primacy.data.config_files import comma_list, number_list
from primacy.data.items import Item, sample_key
from primacy.data.questions import Question, Questions, pair, pair_question, read_questions
from primacy.errors import InputError
from primacy.experiments.depth import tactics
from primacy.experiments.depth.result import DepthResult, conclude_depth
from primacy.experiments.depth.tactics import TACTICS, DepthPrompter, Tactic
from primacy.experiments.setup import libraries_of, read_by, read_template, style_of, validated
from primacy.models.backends import ModelSettings
from primacy.models.base import Tokenising
from primacy.runs.calls import Calls, open_writer, writer_settings
from primacy.runs.config import RunConfig
from primacy.runs.dry_run import DryRun, prompt_tokens, shown
from primacy.runs.folder import RunFolder
from primacy.runs.lifecycle import folder_for, open_run
from primacy.runs.progress import contest_progress
from primacy.runs.trials import refuse_all_failed
from primacy.tasks.templates import Prompter

log = logging.getLogger("primacy")

# Questions that are made up on the spot, so that no model can know an answer beforehand.

KINDS = ("key-value", "facts")
_SYLLABLES = [first + vowel for first in "bdfgklmnprstvz" for vowel in "aeiou"]
_TRADES = ("wool", "salt", "timber", "copper", "cheese", "glass", "paper", "cider", "rope", "tiles")
_SITES = ("on a hill", "by a lake", "in a valley", "on the coast", "near a forest", "at a ford")


def generated(kind: str, count: int, length: int, seed: int) -> Questions:
    """A question and its first passages depend on the seed and its number alone."""
    made = _pairs if kind == "key-value" else _facts
    questions = []
    for number in range(count):
        stream = made(random.Random(f"{kind} {seed} {number}"))
        (text, answer, gold), *others = itertools.islice(stream, length)
        rest = tuple(passage for _, _, passage in others)
        questions.append(Question(id=str(number), text=text, answers=(answer,), gold=gold, others=rest))
    return Questions(name=kind, questions=questions, pairs=kind == "key-value")


def _distinct(draw: Callable[[], str]) -> Iterator[str]:
    """All have as many characters, so none lies within another."""
    seen = set()
    while True:
        if (word := draw()) not in seen:
            seen.add(word)
            yield word


def _pairs(rng: random.Random) -> Iterator[tuple[str, str, str]]:
    words = _distinct(lambda: f"{int(rng.random() * 16**8):08x}")
    for key, value in zip(words, words, strict=False):
        yield pair_question(key), value, pair(key, value)


def _facts(rng: random.Random) -> Iterator[tuple[str, str, str]]:
    def pick(among: tuple[str, ...] | list[str]) -> str:
        return among[int(rng.random() * len(among))]

    names = _distinct(lambda: "".join(pick(_SYLLABLES) for _ in range(3)).capitalize())
    for town, founder in zip(names, names, strict=False):
        passage = (
            f"{town} is a town {pick(_SITES)}. {town} was founded by {founder}. It is known for its {pick(_TRADES)}."
        )
        yield f"Who founded {town}?", founder, passage


# Which questions `depth` asks at each length, and in which folder.

Sample = dict[int, list[Question]]  # by length


def sample(
    source: Questions, lengths: Sequence[int], limit: int | None, seed: int | None, skipped: Counter[str]
) -> Sample:
    """Each length takes the questions that have enough passages for it: in a seeded order, if there is a seed."""
    ordered = source.questions if seed is None else sorted(source.questions, key=lambda q: sample_key(q.id, seed))
    if (most := 1 + max(len(question.others) for question in ordered)) < max(lengths):
        raise InputError(
            f"{source.name} has at most {most:,} usable passages a question, and {max(lengths):,} are needed. Give "
            "more of them, or lower --lengths as far as 3."
        )
    distinct: dict[tuple[str, str], Question] = {}
    for question in ordered:
        key = " ".join(question.text.casefold().split()), question.gold
        if key not in distinct or len(distinct[key].others) < min(len(question.others), max(lengths) - 1):
            distinct[key] = question
    skipped["it repeats another, with the same gold"] += len(ordered) - len(distinct)
    chosen = {}
    for length in lengths:
        kept = [question for question in distinct.values() if len(question.others) >= length - 1]
        short = len(distinct) - len(kept)
        skipped[f"it has under {length:,} usable passages, and so is not asked at that length"] += short
        chosen[length] = kept[:limit]
    return chosen


def asked_once(chosen: Sample) -> list[Question]:
    return [*{question.id: question for question in itertools.chain(*chosen.values())}.values()]


def fitting(
    placing: DepthPrompter, chosen: Sample, tactics: Sequence[Tactic], name: str, skip: bool, skipped: Counter[str]
) -> Sample:
    if not isinstance(model := placing.model, Tokenising):
        return chosen
    kept: Sample = {}
    fits = set[str]()  # at a greater length
    for length in sorted(chosen, reverse=True):
        unfit = {}
        for question in (question for question in chosen[length] if question.id not in fits):
            prompts = (prompt for tactic in tactics for prompt in placing.prompts(question, tactic, length))
            if reason := next(filter(None, map(model.unfit, prompts)), None):
                unfit[question.id] = reason
        kept[length] = [question for question in chosen[length] if question.id not in unfit]
        if unfit and not (skip and kept[length]):
            item, reason = next(iter(unfit.items()))
            more = f", or add --skip-unfit to leave out and count such questions ({len(unfit):,} here)"
            raise InputError(
                f"{name}, item {item}, with {length:,} passages: {reason}. Lower --lengths{more * bool(kept[length])}."
            )
        fits |= {question.id for question in kept[length]}
        skipped[f"it is too long for the model with {length:,} passages"] += len(unfit)
    return dict(sorted(kept.items()))


def depth_folder(config: RunConfig, out: Path | None) -> RunFolder:
    """Format 1 hashed the data after choosing its passages by other rules, so its runs go by the data's name.

    That can mix no answers up: each is stored under its prompt, and every trial is graded anew.
    """
    for folder in [RunFolder(out)] if out else map(RunFolder, sorted(Path("runs").glob("*-depth-*"))):
        if folder.holds_a_run() and not (stored := folder.config()).started and stored.data == config.data:
            renewed = stored.model_copy(update={"data_hash": config.data_hash})
            if renewed != stored and renewed.determining() == config.determining():
                with folder.locked():
                    folder.write_config(renewed)
    return folder_for(config, out)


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
    opened = open_writer(model, writer_settings(model, given, REPLY_TOKENS + min(longest, 40)))
    prompter = Prompter(template, name=name, specials=style_of(opened).specials)
    chosen = [tactic for tactic in TACTICS if tactic in ("plain", *wanted.tactics)]
    placing = DepthPrompter(model=opened, prompter=prompter, depths=wanted.depths, chunk=wanted.chunk, seed=wanted.seed)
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
    return isinstance(data, str) and data in KINDS and not os.path.isfile(data)  # noqa: PTH113


def _read(data: Any, given: Mapping[str, Any], wanted: _Plan) -> tuple[Questions, list[int]]:
    """By default, the lengths go as far as most questions' passages."""
    lengths = sorted(set(wanted.lengths or LENGTHS))
    if _is_generated(data):
        if idle := [name for name in _COLUMNS if given.get(name)]:
            raise InputError(f"--{idle[0].replace('_', '-')} is for a file, and {data} is made up. Leave it out.")
        if (count := wanted.limit or QUESTIONS) * lengths[-1] > MAX_PASSAGES:
            raise InputError(f"That is over {MAX_PASSAGES:,} passages. Lower --limit or --lengths.")
        return generated(data, count, lengths[-1], wanted.seed), lengths
    source = read_questions(data, length=lengths[-1], **{name: given.get(name) for name in _COLUMNS})
    log.info(f"{source.name}: " + "; ".join(f"{role}: {column}" for role, column in source.columns.items()))
    usual = 1 + statistics.median_low(len(question.others) for question in source.questions)
    return source, lengths if wanted.lengths else sorted({max(min(length, usual), 3) for length in lengths})
