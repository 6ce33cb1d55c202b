"""A verdict table: one row a pair, with a judge's verdict in the original order and in the swapped one."""

import functools
import itertools
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from primacy.data.items import Gold
from primacy.data.logs.long import GOLD, ITEM, TEXT
from primacy.data.logs.source import Source, Values
from primacy.data.logs.trial import Findings, Trial, plain, quoted
from primacy.data.rows import cell_text
from primacy.errors import InputError

Reading = Literal["candidate", "slot"]
"""What a verdict in the swapped column names."""

_NOUNS = ("winner", "verdict", "choice", "judgment", "judgement", "preference", "decision", "result", "pick", "order")
_SIDES = (
    (("original", "orig", "normal", "forward"), ("swapped", "swap", "reversed", "reverse", "flipped", "backward")),
    (("ab",), ("ba",)),
)
_NAMED_SIDES = (("model_a", "model_b"), ("model_1", "model_2"), ("candidate_a", "candidate_b"))
_SLOT_WORDS = (("first", "second"), ("left", "right"))
_TIES = frozenset({"tie", "draw", "equal", "tie (bothbad)"})
_COMPARED_ROWS = 100_000
_Spelt = dict[str, tuple[int, str]]  # a plain name -> the row that first had it, and its spelling there


class _Pair(NamedTuple):
    line: int
    item: str
    original: str
    swapped: str
    gold: str
    text: str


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
    source: Source, findings: Findings, *, reading: Reading | None, first: str | None, prefix: str
) -> Iterator[Trial]:
    """`first` is the candidate that the original order shows first. `prefix` goes before ids made from row numbers."""
    pairs = list(_pairs(source, findings, prefix))
    names, gold_words = _candidates(source, pairs, first)
    words = tuple(map(plain, names))
    by_slot = reading == "slot" or (reading is None and words in _SLOT_WORDS)
    findings.note(_explain(names, by_slot, findings.columns["swapped"]))
    if first is None and words not in _SLOT_WORDS and not _are_numbered(words):
        findings.note(
            f"The table does not say which candidate came first in the original order. {names[0]!r} was assumed, by "
            f"the alphabet; if it was {names[1]!r}, first and last change places: say so with --first."
        )
    if findings.original not in (None, names):
        raise InputError(
            f"{source.name} compares {quoted(names)}, unlike the table before it. Analyse the tables one at a time."
        )
    findings.original, backwards = names, names[::-1]
    in_original, in_swapped = _slots(words), _slots(words if by_slot else words[::-1])
    gold_in_original, gold_in_swapped = _slots(gold_words), _slots(gold_words[::-1])
    word = functools.cache(plain)
    for line, item, original, swapped, gold, text in pairs:
        yield _trial(line, item, names, in_original[word(original)], gold_in_original[word(gold)], text)
        yield _trial(line, item, backwards, in_swapped[word(swapped)], gold_in_swapped[word(gold)], text)


def _slots(words: tuple[str, ...]) -> dict[str, Gold]:
    return {"": None, **dict.fromkeys(_TIES, "tie"), words[0]: 0, words[1]: 1}


def _trial(line: int, item: str, shown: tuple[str, ...], verdict: Gold, gold: Gold, text: str) -> Trial:
    if isinstance(verdict, int):
        return Trial(line, item, shown, "ok", verdict, gold, text)
    return Trial(line, item, shown, verdict or "unparsed", None, gold, text)


def _explain(names: tuple[str, ...], by_slot: bool, column: str) -> str:
    meaning, other = ("slot", "candidate") if by_slot else ("candidate", "slot")
    won = "whichever candidate was then shown first" if by_slot else "the candidate that was then shown second"
    return (
        f"Verdicts were read as naming the {meaning}: {names[0]!r} in {column!r} is a win for {won}. If they name the "
        f"{other}, every flip is read as agreement and the reverse: use --verdicts {other}."
    )


def _pairs(source: Source, findings: Findings, prefix: str) -> Iterator[_Pair]:
    original, swapped = verdict_columns(source) or ("", "")
    item, gold, text = source.column(*ITEM), source.column(*GOLD, "human"), source.column(*TEXT)
    found = {"item": item, "original": original, "swapped": swapped, "gold": gold, "text": text}
    findings.columns |= {role: column for role, column in found.items() if column}
    sides = next((named for names in _NAMED_SIDES if all(named := [source.column(name) or "" for name in names])), [])
    keys, seen = (original, swapped, gold or "gold"), set[str]()
    for number, (line, values) in enumerate(source.rows()):
        name = cell_text(values.get(item)) if item else f"{prefix}{number}"
        if not name:
            raise source.error(line, f"{item!r} is empty. Give each row an id, or remove the column.")
        if item and name in seen:
            raise source.error(line, f"item {name!r} comes again. {_tell_runs_apart(source, item, {*keys, text})}")
        seen.add(name)
        cells = [sys.intern(cell_text(values.get(key))) for key in keys]
        if sides:  # the row names its own two models, so a verdict that names one of them stands for its column
            cells = [
                next((side for side in sides if cell and cell_text(values.get(side)) == cell), cell) for cell in cells
            ]
        yield _Pair(line, name, cells[0], cells[1], cells[2], cell_text(values.get(text or "text")))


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


def _candidates(source: Source, pairs: list[_Pair], first: str | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The two candidates in the original order, as the verdicts name them and as the golds do."""
    verdicts = _names((pair.line, cell) for pair in pairs for cell in (pair.original, pair.swapped))
    golds = _names((pair.line, pair.gold) for pair in pairs)
    usual, usual_golds = _usual(verdicts), _usual(golds)
    if first is None and usual and usual_golds:  # such as verdicts A and B beside golds 1 and 2
        return _as_spelt(usual, verdicts), usual_golds
    spelt = golds | verdicts
    if len(spelt) > 2:
        raise source.error(
            sorted(line for line, _ in spelt.values())[2],
            f"the verdicts and golds name more than two candidates ({quoted(name for _, name in spelt.values())}). "
            "Use the same two names throughout, 'tie' for a tie, and an empty cell for an unparsed reply.",
        )
    if first is not None and len(spelt) < 2:
        spelt.setdefault(plain(first), (0, first))
    names = _as_spelt(_usual(spelt) or _completed(sorted(spelt)), spelt)
    if first is not None and plain(first) != plain(names[0]):
        if plain(first) != plain(names[1]):
            raise InputError(f"--first {first!r} is not a candidate of {source.name}. Give one of {quoted(names)}.")
        names = names[::-1]
    return names, tuple(map(plain, names))


def _names(cells: Iterable[tuple[int, str]]) -> _Spelt:
    """The first three names among the cells: a third is enough for a message."""
    spelt: _Spelt = {}
    checked = {""}
    for line, cell in cells:
        if cell not in checked and (word := plain(cell)) not in _TIES:
            spelt.setdefault(word, (line, word if word.isdigit() else cell))
            if len(spelt) > 2:
                break
        checked.add(cell)
    return spelt


def _usual(spelt: _Spelt) -> tuple[str, ...]:
    return next((words for words in (("1", "2"), ("a", "b"), *_SLOT_WORDS) if spelt.keys() <= {*words}), ())


def _completed(words: list[str]) -> tuple[str, ...]:
    """Name the other candidate too, where one won every time."""
    if len(words) == 2:
        return tuple(words)
    partners = (words[0][:-1] + mark for mark in "ab12")
    pairs = (tuple(sorted([words[0], partner])) for partner in partners)
    return next((pair for pair in pairs if _are_numbered(pair)), (words[0], f"not {words[0]}"))


def _are_numbered(words: tuple[str, ...]) -> bool:
    """Whether the names tell their own order, as model_a and model_b or [[1]] and [[2]] do."""
    one, other = (re.findall(r"[^\W\d_]+|\d+", word) for word in words)
    differing = [parts for parts in itertools.zip_longest(one, other) if parts[0] != parts[1]]
    return differing in ([("a", "b")], [("1", "2")], [("0", "1")])


def _as_spelt(words: tuple[str, ...], spelt: _Spelt) -> tuple[str, ...]:
    return tuple(spelt[word][1] if word in spelt else word.upper() if len(word) == 1 else word for word in words)
