"""Which questions `depth` asks at each length, and in which folder."""

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from primacy.data.retrieved import Question, Questions
from primacy.data.sampling import sample_key
from primacy.design.tactics import Tactic
from primacy.errors import InputError
from primacy.experiments.depth_asking import Placing
from primacy.models.base import Tokenising
from primacy.runs.config import RunConfig
from primacy.runs.folder import RunFolder
from primacy.runs.lifecycle import folder_for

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
    placing: Placing, chosen: Sample, tactics: Sequence[Tactic], name: str, skip: bool, skipped: Counter[str]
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
