"""The built-in fixes, and the choice among them and the user's own."""

from collections.abc import Sequence

from primacy.errors import InputError
from primacy.experiments.fix.remedies.base import POOL, Fix
from primacy.experiments.fix.remedies.one_call import (
    ChainOfThought,
    Directive,
    FillerBefore,
    NoFix,
    QuestionFirst,
    RotorAttention,
    ScaledSink,
    SetAttention,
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
from primacy.experiments.fix.remedies.shortlists import (
    MatchAlone,
    MatchUnlisted,
    MatchVote,
    Runoff,
    ScoredShortlist,
    Unlisted,
    UnlistedPrior,
)
from primacy.tasks.templates import DIRECTIVES


def built_in(options: int) -> list[Fix]:
    """The field for lists of up to so many options. On a short one, votes and averages also use all rotations."""
    every = {options} if options <= POOL else set()
    return [
        NoFix(),
        *(Directive(name=name, words=words) for name, words in DIRECTIVES.items()),
        ChainOfThought(),
        QuestionFirst(),
        BestOrder(),
        SlotPrior(),
        SmoothSlotPrior(),
        *(_numbered(f"vote-{count}", options) for count in sorted({3, 5} | every) if count <= options),
        EarlyVote(),
        *(_numbered(f"average-{count}", options) for count in sorted({3} | every) if count <= options),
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
    ]


def chosen(wanted: Sequence[str | Fix] | None, options: int) -> list[Fix]:
    """The fixes for a contest, `none` first. A name may be `all`, or `vote-N` or `average-N` for any N."""
    usual = {fix.name: fix for fix in built_in(options)}
    field = {"none": usual["none"]}
    for entry in ["all"] if wanted is None else wanted:
        if isinstance(entry, Fix):
            if entry.name in usual or entry.name in field:
                raise InputError(f"There is already a fix named {entry.name!r}. Give yours another name.")
            field[entry.name] = entry
        elif entry == "all":
            field |= usual
        elif entry in usual or _is_numbered(entry):
            field[entry] = usual.get(entry) or _numbered(entry, options)
        else:
            raise InputError(f"There is no fix named {entry!r}. There are: {', '.join(usual)}, vote-N, average-N.")
    return list(field.values())


def kinds() -> dict[str, type[Fix]]:
    """The classes that a saved fix may name."""
    return {type(fix).__name__: type(fix) for fix in built_in(POOL)}


def _is_numbered(name: object) -> bool:
    kind, _, count = str(name).partition("-")
    return kind in ("vote", "average") and count.isascii() and count.isdecimal() and len(count) < 9 and int(count) > 1


def _numbered(name: str, options: int) -> Fix:
    kind, _, count = name.partition("-")
    return (Vote if kind == "vote" else Average)(name=name, orders=min(int(count), options))
