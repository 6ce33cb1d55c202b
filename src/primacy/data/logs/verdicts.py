"""A verdict table: one row a pair, with a judge's verdict in the original order and in the swapped one."""

import itertools
import re
import shlex
import sys
from collections.abc import Iterator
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
_NUMBERED = re.compile(r"(?:.*[\W_])?[ab]\W*|.*[012]\W*")  # A, [[B]], model_a, output 2: sorting gives their order
_COMPARED_ROWS = 100_000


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
    names = _candidates(source, pairs, first)
    words = tuple(map(plain, names))
    by_slot = reading == "slot" or (reading is None and words in _SLOT_WORDS)
    findings.note(_explain(names, by_slot, findings.columns["swapped"]))
    if first is None and words not in _SLOT_WORDS and not all(_NUMBERED.fullmatch(word) for word in words):
        findings.note(
            f"The table does not say which candidate came first in the original order. {names[0]!r} was assumed, by "
            f"the alphabet; if it was {names[1]!r}, first and last change places: say so with --first."
        )
    if findings.original not in (None, names):
        raise InputError(
            f"{source.name} compares {quoted(names)}, unlike the table before it. Analyse the tables one at a time."
        )
    findings.original, backwards = names, names[::-1]
    kept: dict[str, Gold] = {"": None, **dict.fromkeys(_TIES, "tie"), words[0]: 0, words[1]: 1}
    turned = kept | {words[0]: 1, words[1]: 0}
    for line, item, original, swapped, gold, text in pairs:
        gold = plain(gold)
        yield _trial(line, item, names, kept[plain(original)], kept[gold], text)
        yield _trial(line, item, backwards, (kept if by_slot else turned)[plain(swapped)], turned[gold], text)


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


def _candidates(source: Source, pairs: list[_Pair], first: str | None) -> tuple[str, ...]:
    """The two candidates' names, in the original order."""
    spelt: dict[str, str] = {}
    checked = {""}
    for pair in pairs:
        for cell in (pair.original, pair.swapped, pair.gold):
            if cell not in checked and (word := plain(cell)) not in _TIES:
                spelt.setdefault(word, word if word.isdigit() else cell)
                if len(spelt) > 2:
                    raise source.error(
                        pair.line,
                        f"the verdicts and golds name more than two candidates ({quoted(spelt.values())}). Use the "
                        "same two names throughout, 'tie' for a tie, and an empty cell for an unparsed reply.",
                    )
            checked.add(cell)
    if first is not None and len(spelt) < 2:
        spelt.setdefault(plain(first), first)
    usual = next(
        (words for words in (("1", "2"), ("0", "1"), ("a", "b"), *_SLOT_WORDS) if spelt.keys() <= {*words}), ()
    )
    names = [spelt.get(word, word.upper() if len(word) == 1 else word) for word in usual or sorted(spelt)]
    if len(names) < 2:  # one candidate won every time
        names.append(f"not {names[0]}")
    if first is None or plain(first) == plain(names[0]):
        return tuple(names)
    if plain(first) != plain(names[1]):
        raise InputError(f"--first {first!r} is not a candidate of {source.name}. Give one of {quoted(names)}.")
    return names[1], names[0]
