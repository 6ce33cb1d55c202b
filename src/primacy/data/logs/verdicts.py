"""A verdict table: one row a pair, with a judge's verdict in the original order and in the swapped one."""

import functools
import itertools
import shlex
import sys
from collections.abc import Collection, Iterator

from primacy.data.items import Gold
from primacy.data.logs.candidates import TIES, Pair, Reading, candidates, reading_of
from primacy.data.logs.failures import Failures, failure_named
from primacy.data.logs.long import GOLD, ITEM, TEXT
from primacy.data.logs.pooling import Pooling
from primacy.data.logs.source import Source, Values
from primacy.data.logs.trial import Findings, Status, Trial, plain, quoted
from primacy.data.rows import cell_text
from primacy.errors import InputError

_NOUNS = ("winner", "verdict", "choice", "judgment", "judgement", "preference", "decision", "result", "pick", "order")
_SIDES = (
    (("original", "orig", "normal", "forward"), ("swapped", "swap", "reversed", "reverse", "flipped", "backward")),
    (("ab",), ("ba",)),
)
_NAMED_SIDES = (("model_a", "model_b"), ("model_1", "model_2"), ("candidate_a", "candidate_b"))
_COMPARED_ROWS = 100_000


def verdict_columns(source: Source) -> tuple[str, str] | None:
    """The columns of the original and the swapped verdict, if this is a verdict table."""
    for originals, swaps in _SIDES:
        for noun in (*_NOUNS, ""):
            swapped = source.column(*_spellings(noun, swaps))
            original = swapped and source.column(*_spellings(noun, originals), *([noun] if noun else []))
            if original and swapped:
                return original, swapped
    return None


def _spellings(noun: str, sides: tuple[str, ...]) -> list[str]:
    return [name.strip("_") for side in sides for name in (f"{noun}_{side}", f"{side}_{noun}")]


def read_verdicts(
    source: Source,
    findings: Findings,
    pooling: Pooling,
    *,
    reading: Reading | None,
    first: str | None,
    answered: Collection[str],
    prefix: str,
) -> Iterator[Trial]:
    """`first` is the candidate that the original order shows first. `prefix` goes before ids made from row numbers."""
    pairs = list(_pairs(source, findings, pooling, answered, prefix))
    pooling.check(source, findings)
    names, gold_words = candidates(source, pairs, first)
    words = tuple(map(plain, names))
    by_slot = (reading or reading_of(source, pairs, names, gold_words)) == "slot"
    won = "whichever candidate was then shown first" if by_slot else "the candidate that was then shown second"
    findings.note(
        f"Verdicts were read as naming the {'slot' if by_slot else 'candidate'}: {names[0]!r} in "
        f"{findings.columns['swapped']!r} is a win for {won}."
    )
    if findings.original not in (None, names):
        raise InputError(
            f"{source.name} compares {quoted(names)}, unlike the table before it. Analyse the tables one at a time."
        )
    findings.original, backwards = names, names[::-1]
    in_original, in_swapped = _slots(words), _slots(words if by_slot else words[::-1])
    gold_in_original, gold_in_swapped = _slots(gold_words), _slots(gold_words[::-1])
    word = functools.cache(plain)
    for pair in pairs:
        gold = word(pair.gold)
        yield _trial(pair, names, in_original[word(pair.original)], gold_in_original[gold], pair.failures[0])
        yield _trial(pair, backwards, in_swapped[word(pair.swapped)], gold_in_swapped[gold], pair.failures[1])


def _slots(words: tuple[str, ...]) -> dict[str, Gold]:
    return {"": None, **dict.fromkeys(TIES, "tie"), words[0]: 0, words[1]: 1}


def _trial(pair: Pair, shown: tuple[str, ...], verdict: Gold, gold: Gold, failure: Status | None) -> Trial:
    if isinstance(verdict, int):
        return Trial(pair.line, pair.item, shown, "ok", verdict, gold, pair.text)
    return Trial(pair.line, pair.item, shown, failure or verdict or "unparsed", None, gold, pair.text)


def _pairs(
    source: Source, findings: Findings, pooling: Pooling, answered: Collection[str], prefix: str
) -> Iterator[Pair]:
    original, swapped = verdict_columns(source) or ("", "")
    item, gold, text = source.column(*ITEM), source.column(*GOLD, "human"), source.column(*TEXT)
    found = {"item": item, "original": original, "swapped": swapped, "gold": gold, "text": text}
    findings.columns |= {role: column for role, column in found.items() if column}
    sides = next((named for names in _NAMED_SIDES if all(named := [source.column(name) or "" for name in names])), [])
    in_original, in_swapped = (
        Failures(findings, answered, [*words, *letters, number])
        for words, letters, number in zip(*_SIDES, "12", strict=True)
    )
    keys, seen = (original, swapped, gold or "gold"), set[str]()
    for number, (line, values) in enumerate(source.rows()):
        name = cell_text(values.get(item)) if item else f"{prefix}{number}"
        if not name:
            raise source.error(line, f"{item!r} is empty. Give each row an id, or remove the column.")
        if item and name in seen:
            raise source.error(line, f"item {name!r} comes again. {_tell_runs_apart(source, item, {*keys, text})}")
        seen.add(name)
        pooling.add(values)
        cells = [sys.intern(cell_text(values.get(key))) for key in keys]
        try:
            failed = (
                in_original.of(values, cells[0]) or failure_named(cells[0]),
                in_swapped.of(values, cells[1]) or failure_named(cells[1]),
            )
        except ValueError as error:
            raise source.error(line, error) from None
        cells[:2] = ("" if failure else cell for failure, cell in zip(failed, cells, strict=False))
        # Where the row names its own two models, a verdict that names one of them stands for its column.
        columns = {model: side for side in reversed(sides) if (model := cell_text(values.get(side)))}
        before, after, right = (columns.get(cell, cell) for cell in cells)
        yield Pair(line, name, before, after, right, cell_text(values.get(text or "text")), failed, cells[1] in columns)


def _tell_runs_apart(source: Source, item: str, known: set[str | None]) -> str:
    """Name the columns in which rows with one id differ, with a command that picks the first run."""
    firsts: dict[str, Values] = {}
    differing: set[str] = set()
    for _, values in itertools.islice(source.rows(), _COMPARED_ROWS):
        earlier = firsts.setdefault(cell_text(values.get(item)), values)
        differing.update(column for column in values if values[column] != earlier.get(column))
    columns = [column for column in source.columns if column in differing - known]
    if not columns:
        return "Give each pair one row. Repeated verdicts go in the long format, with item, order and choice."
    example = next(iter(firsts.values()))
    flags = " ".join("--where " + shlex.quote(f"{column}={cell_text(example.get(column)):.80}") for column in columns)
    return f"The table seems to hold several runs, told apart by {quoted(columns)}. Pick one, such as: {flags}"
