"""The built-in fixes, and the choice among them and the user's own."""

from collections.abc import Sequence
from typing import NamedTuple

from primacy.errors import InputError
from primacy.experiments.fix.remedies.base import Fix
from primacy.experiments.fix.remedies.learned import EmbeddingAlone, EmbeddingShortlist, EmbeddingStudent, Head, Student
from primacy.experiments.fix.remedies.lists import Borda, Kemeny, MeanScore, OptionVote
from primacy.experiments.fix.remedies.one_call import (
    ChainOfThought,
    Directive,
    FillerBefore,
    NoFix,
    QuestionFirst,
    Reversed,
    RotorAttention,
    ScaledSink,
    SetAttention,
    Shuffled,
)
from primacy.experiments.fix.remedies.orders import (
    Average,
    BestOrder,
    EarlyAverage,
    EarlyVote,
    SlotPrior,
    SmoothSlotPrior,
    Vote,
)
from primacy.experiments.fix.remedies.passages import LENGTHS, PARTS, Arrangement, arrangements
from primacy.experiments.fix.remedies.shortlists import (
    MatchAlone,
    MatchUnlisted,
    MatchVote,
    Runoff,
    ScoredShortlist,
    Unlisted,
    UnlistedPrior,
)
from primacy.experiments.fix.remedies.spreads import POOL
from primacy.models.embedding import DEFAULT_ENCODER
from primacy.tasks.templates import DIRECTIVES

# By task: the fixes that take any number of orders, as `vote-7` does.
NUMBERED: dict[str, dict[str, type[Vote] | type[Average]]] = {
    "choose": {"vote": Vote, "average": Average},
    "examples": {"vote": Vote},
    "select": {"vote": OptionVote},
    "rank": {"borda": Borda, "kemeny": Kemeny},
    "score": {"vote": Vote, "mean": MeanScore, "average": Average},
    "answer": {},
}


class Entry(NamedTuple):
    """What decides which fixes a contest can have."""

    options: int  # in the longest list
    task: str = "choose"  # one of `NUMBERED`
    shipped: bool = True  # off, it is a contest of format 1, and goes on with the fixes that it had
    encoder: str = DEFAULT_ENCODER
    lengths: Sequence[int] = LENGTHS  # of a list of passages


def built_in(entry: Entry) -> list[Fix]:
    """The field. On a short list, votes and averages also use all rotations."""
    if entry.task == "answer":
        return [NoFix(), Shuffled(), *arrangements([top for top in entry.lengths if top < entry.options])]
    every = {entry.options} if entry.options <= POOL else set()
    counts = {kind: sorted(({3} if kind == "average" else {3, 5}) | every) for kind in NUMBERED[entry.task]}
    numbered = {
        kind: [_numbered(f"{kind}-{count}", entry) for count in counts[kind] if count <= entry.options]
        for kind in counts
    }
    start = [NoFix(), *[Shuffled(), Reversed()] * entry.shipped]
    if entry.task != "choose":
        early = [EarlyVote()] * (entry.task in ("examples", "score"))
        return [*start, BestOrder(), *(fix for fixes in numbered.values() for fix in fixes), *early]
    embedded = (kind(encoder=entry.encoder) for kind in (EmbeddingShortlist, EmbeddingAlone, EmbeddingStudent))
    return [
        *start,
        *(Directive(name=name, words=words) for name, words in DIRECTIVES.items()),
        ChainOfThought(),
        QuestionFirst(),
        BestOrder(),
        SlotPrior(),
        SmoothSlotPrior(),
        *numbered["vote"],
        EarlyVote(),
        *numbered["average"],
        EarlyAverage(orders=max({3} | every)),
        Runoff(),
        ScoredShortlist(),
        SetAttention(),
        RotorAttention(),
        ScaledSink(),
        FillerBefore(),
        Unlisted(),
        UnlistedPrior(),
        MatchVote(),
        MatchUnlisted(),
        MatchAlone(),
        *[Head(), Student(), *embedded] * entry.shipped,
    ]


class Field(NamedTuple):
    fixes: list[Fix]  # `none` first
    named: set[str]  # those to measure on the held-out items however they fare
    is_open: bool  # to the leader's follow-ups


def chosen(wanted: Sequence[str | Fix] | None, entry: Entry) -> Field:
    """A name may be `all`, or one such as `vote-N` for any N. A learned fix brings its control."""
    usual = {fix.name: fix for fix in built_in(entry)}
    field: dict[str, Fix] = {name: usual[name] for name in ("none", "shuffled") if name in usual}
    named = set(field)
    for one in ["all"] if wanted is None else wanted:
        if isinstance(one, Fix):
            if one.name in usual or one.name in field:
                raise InputError(f"There is already a fix named {one.name!r}. Give yours another name.")
            field[one.name] = one
        elif one == "all":
            field |= usual
            named |= {name for name, fix in usual.items() if _is_one_step(fix)}
        elif one in usual or _is_numbered(one, entry):
            field[one] = usual.get(one) or _numbered(one, entry)
        elif entry.task == "answer":
            if not (arrangement := Arrangement.named(str(one))):
                raise InputError(f"There is no fix named {one!r} for this task. Join with +, in this order: {PARTS}.")
            field[one] = arrangement
        else:
            known = ", ".join([*usual, *(f"{kind}-N" for kind in NUMBERED[entry.task])])
            newer = "" if entry.shipped else " For the newer ones, start a contest in a new --out folder."
            raise InputError(f"There is no fix named {one!r} for this task. There are: {known}.{newer}")
        named.add(one.name if isinstance(one, Fix) else one)
    field |= {fix.controlled_by: usual[fix.controlled_by] for fix in field.values() if fix.controlled_by in usual}
    return Field(sorted(field.values(), key=lambda fix: fix.control), named, "all" in named)


def _is_one_step(fix: Fix) -> bool:
    """Those rows show what a length or an order does alone, which the user needs whoever wins."""
    return isinstance(fix, Arrangement) and "+" not in fix.name and not fix.is_elaborate


def kinds() -> dict[str, type[Fix]]:
    """The classes that a saved fix may name."""
    return {type(fix).__name__: type(fix) for task in NUMBERED for fix in built_in(Entry(POOL, task))}


def _is_numbered(name: object, entry: Entry) -> bool:
    kind, _, count = str(name).partition("-")
    return kind in NUMBERED[entry.task] and count.isascii() and count.isdecimal() and len(count) < 9 and int(count) > 1


def _numbered(name: str, entry: Entry) -> Fix:
    kind, _, count = name.partition("-")
    return NUMBERED[entry.task][kind](name=name, orders=min(int(count), entry.options))
