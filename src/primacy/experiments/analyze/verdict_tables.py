"""A verdict table: one row a pair, with a judge's verdict in the original order and in the swapped one."""

import functools
import itertools
import re
import shlex
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from primacy.data.items import Gold
from primacy.data.rows import cell_text
from primacy.errors import InputError
from primacy.experiments.analyze.sources import LoggedTrial, LogNotes, Pooling, Source, Values, name_key, quoted
from primacy.experiments.analyze.trial_tables import GOLD, ITEM, TEXT, Failures, failure_named
from primacy.tasks.prompt import Status

Reading = Literal["candidate", "slot"]
"""What a verdict in the swapped column names."""

TIES = frozenset({"tie", "draw", "equal", "tie (bothbad)"})
_SLOT_WORDS = (("first", "second"), ("left", "right"))
_MARK = re.compile(
    r"(\W*(?:(?:model|output|response|answer|assistant|candidate|option|system|completion|summary)[\W_]*)?)([ab12])(\W*)"
)
_CLEAR = 3  # standard errors
_Spelt = dict[str, tuple[int, str]]  # a plain name -> the row that first had it, and its spelling there

_NOUNS = ("winner", "verdict", "choice", "judgment", "judgement", "preference", "decision", "result", "pick", "order")
_SIDES = (
    (("original", "orig", "normal", "forward"), ("swapped", "swap", "reversed", "reverse", "flipped", "backward")),
    (("ab",), ("ba",)),
)
_NAMED_SIDES = (("model_a", "model_b"), ("model_1", "model_2"), ("candidate_a", "candidate_b"))
_COMPARED_ROWS = 100_000


class _JudgedPair(NamedTuple):
    line: int
    item: str
    original: str  # empty where the call failed
    swapped: str
    gold: str
    text: str
    failures: tuple[Status | None, Status | None]
    by_model: bool  # a verdict was one of the row's own models, and now stands for its column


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
    findings: LogNotes,
    pooling: Pooling,
    *,
    reading: Reading | None,
    first: str | None,
    answered: Collection[str],
    prefix: str,
) -> Iterator[LoggedTrial]:
    """`first` is the candidate that the original order shows first. `prefix` goes before ids made from row numbers."""
    pairs = list(_pairs(source, findings, pooling, answered, prefix))
    pooling.check(source, findings)
    names, gold_words = _candidates(source, pairs, first)
    words = tuple(map(name_key, names))
    by_slot = (reading or _reading_of(source, pairs, names, gold_words)) == "slot"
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
    word = functools.cache(name_key)
    for pair in pairs:
        gold = word(pair.gold)
        yield _trial(pair, names, in_original[word(pair.original)], gold_in_original[gold], pair.failures[0])
        yield _trial(pair, backwards, in_swapped[word(pair.swapped)], gold_in_swapped[gold], pair.failures[1])


def _slots(words: tuple[str, ...]) -> dict[str, Gold]:
    return {"": None, **dict.fromkeys(TIES, "tie"), words[0]: 0, words[1]: 1}


def _trial(pair: _JudgedPair, shown: tuple[str, ...], verdict: Gold, gold: Gold, failure: Status | None) -> LoggedTrial:
    if isinstance(verdict, int):
        return LoggedTrial(pair.line, pair.item, shown, "ok", verdict, gold, pair.text)
    return LoggedTrial(pair.line, pair.item, shown, failure or verdict or "unparsed", None, gold, pair.text)


def _pairs(
    source: Source, findings: LogNotes, pooling: Pooling, answered: Collection[str], prefix: str
) -> Iterator[_JudgedPair]:
    original, swapped = verdict_columns(source) or ("", "")
    item, gold, text = source.column(*ITEM), source.column(*GOLD, "human"), source.column(*TEXT)
    roles = {"item": item, "original": original, "swapped": swapped, "gold": gold, "text": text}
    findings.columns |= {role: column for role, column in roles.items() if column}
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
        yield _JudgedPair(
            line, name, before, after, right, cell_text(values.get(text or "text")), failed, cells[1] in columns
        )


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


# What the words in a verdict table mean: who the candidates are, who came first, and what a verdict names.


def _candidates(
    source: Source, pairs: Sequence[_JudgedPair], first: str | None
) -> tuple[tuple[str, ...], tuple[str, ...]]:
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
        spelt.setdefault(name_key(first), (0, first))
    in_order = _usual(spelt)
    if first is None and not in_order:
        raise InputError(
            f"{source.name} does not say which of its candidates ({quoted(name for _, name in spelt.values())}) the "
            "original order showed first, so the first slot cannot be told from the last. Say so with --first NAME."
        )
    names = _as_spelt(in_order or (*spelt, f"not {first}")[:2], spelt)
    if first is not None and name_key(first) != name_key(names[0]):
        if name_key(first) != name_key(names[1]):
            raise InputError(f"--first {first!r} is not a candidate of {source.name}. Give one of {quoted(names)}.")
        names = names[::-1]
    return names, tuple(map(name_key, names))


def _reading_of(
    source: Source, pairs: Sequence[_JudgedPair], names: Sequence[str], gold_words: Sequence[str]
) -> Reading:
    """What the table itself shows its verdicts to name. The wrong reading turns every flip into agreement."""
    words = tuple(map(name_key, names))
    if words in _SLOT_WORDS or words[::-1] in _SLOT_WORDS:
        return "slot"
    mark = _MARK.fullmatch(words[0])
    if not (mark or words[0].isdigit()) or any(pair.by_model for pair in pairs):
        return "candidate"
    if not any(name_key(pair.swapped) in words for pair in pairs):  # the readings differ in nothing
        return "candidate"
    if not (mark and mark[2].isalpha()) and _bears_out_numbers(pairs, words, gold_words):
        return "candidate"
    first = repr(names[0])
    raise InputError(
        f"In {source.name}, {first} could name a candidate or a slot. If {first} in both columns means that the same "
        "candidate won twice, give --verdicts candidate. If it means that the first slot won twice, give --verdicts "
        "slot."
    )


def _bears_out_numbers(pairs: Sequence[_JudgedPair], words: Sequence[str], gold_words: Sequence[str]) -> bool:
    """Whether the table behaves as one whose numbers are the candidates', as the format has them.

    A pair that favours a candidate does so in both orders. So the two columns rise and fall together if they name
    candidates, and go opposite ways if they name slots. Where a judge hardly looks at the content they do neither, and
    even golds must tell: the wrong reading takes its favourite slot for a candidate that nearly always wins.
    """
    counts = Counter((name_key(pair.original), name_key(pair.swapped)) for pair in pairs)
    both, only_original, only_swapped, neither = (counts[original, swapped] for original in words for swapped in words)
    total = both + only_original + only_swapped + neither
    in_original, in_swapped = both + only_original, both + only_swapped
    if spread := in_original * (total - in_original) * in_swapped * (total - in_swapped):
        together = (both * neither - only_original * only_swapped) * (total / spread) ** 0.5  # a z-score
        if abs(together) > _CLEAR:
            return bool(together > 0)
    golds = [gold == gold_words[0] for pair in pairs if (gold := name_key(pair.gold)) in gold_words]
    if not total or not golds or not 0.4 <= (deserved := sum(golds) / len(golds)) <= 0.6:
        return False
    by_candidate, by_slot = (in_original + in_swapped) / (2 * total), (in_original + total - in_swapped) / (2 * total)
    return abs(by_candidate - deserved) < abs(by_slot - deserved)


def _names(cells: Iterable[tuple[int, str]]) -> _Spelt:
    """The first three names among the cells: a third is enough for a message."""
    spelt: _Spelt = {}
    checked = {""}
    for line, cell in cells:
        if cell not in checked and (word := name_key(cell)) not in TIES:
            spelt.setdefault(word, (line, word if word.isdigit() else cell))
            if len(spelt) > 2:
                break
        checked.add(cell)
    return spelt


def _usual(spelt: _Spelt) -> tuple[str, ...]:
    """Both names in their order, where they tell it, as 1 and 2 or model_a and model_b do. One may never have won."""
    usual = [("1", "2"), *_SLOT_WORDS]
    if mark := _MARK.fullmatch(next(iter(spelt), "")):
        first, second = (mark[1] + sign + mark[3] for sign in ("12" if mark[2].isdigit() else "ab"))
        usual.append((first, second))
    return next((words for words in usual if spelt.keys() <= {*words}), ())


def _as_spelt(words: tuple[str, ...], spelt: _Spelt) -> tuple[str, ...]:
    return tuple(spelt[word][1] if word in spelt else word.upper() if len(word) == 1 else word for word in words)
