"""Which questions `depth` asks: made-up ones, which no model can know beforehand, and a sample at each length."""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from primacy.data.items import sample_key
from primacy.data.questions import Question, Questions, pair, pair_question
from primacy.errors import InputError
from primacy.experiments.depth.tactics import DepthPrompter, Tactic
from primacy.models.backends import backend_of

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
    if not backend_of(model := placing.model).counts_tokens:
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
