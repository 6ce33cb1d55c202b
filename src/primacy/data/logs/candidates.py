"""What the words in a verdict table mean: who the candidates are, who came first, and what a verdict names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from primacy.data.logs.source import Source
from primacy.data.logs.trial import Status, plain, quoted
from primacy.errors import InputError

Reading = Literal["candidate", "slot"]
"""What a verdict in the swapped column names."""

TIES = frozenset({"tie", "draw", "equal", "tie (bothbad)"})
_SLOT_WORDS = (("first", "second"), ("left", "right"))
_MARK = re.compile(
    r"(\W*(?:(?:model|output|response|answer|assistant|candidate|option|system|completion|summary)[\W_]*)?)([ab12])(\W*)"
)
_CLEAR = 3  # standard errors
_Spelt = dict[str, tuple[int, str]]  # a plain name -> the row that first had it, and its spelling there


class Pair(NamedTuple):
    line: int
    item: str
    original: str  # empty where the call failed
    swapped: str
    gold: str
    text: str
    failures: tuple[Status | None, Status | None]
    by_model: bool  # a verdict was one of the row's own models, and now stands for its column


def candidates(source: Source, pairs: Sequence[Pair], first: str | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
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
    in_order = _usual(spelt)
    if first is None and not in_order:
        raise InputError(
            f"{source.name} does not say which of its candidates ({quoted(name for _, name in spelt.values())}) the "
            "original order showed first, so the first slot cannot be told from the last. Say so with --first NAME."
        )
    names = _as_spelt(in_order or (*spelt, f"not {first}")[:2], spelt)
    if first is not None and plain(first) != plain(names[0]):
        if plain(first) != plain(names[1]):
            raise InputError(f"--first {first!r} is not a candidate of {source.name}. Give one of {quoted(names)}.")
        names = names[::-1]
    return names, tuple(map(plain, names))


def reading_of(source: Source, pairs: Sequence[Pair], names: Sequence[str], gold_words: Sequence[str]) -> Reading:
    """What the table itself shows its verdicts to name. The wrong reading turns every flip into agreement."""
    words = tuple(map(plain, names))
    if words in _SLOT_WORDS or words[::-1] in _SLOT_WORDS:
        return "slot"
    mark = _MARK.fullmatch(words[0])
    if not (mark or words[0].isdigit()) or any(pair.by_model for pair in pairs):
        return "candidate"
    if not any(plain(pair.swapped) in words for pair in pairs):  # the readings differ in nothing
        return "candidate"
    if not (mark and mark[2].isalpha()) and _bears_out_numbers(pairs, words, gold_words):
        return "candidate"
    first = repr(names[0])
    raise InputError(
        f"In {source.name}, {first} could name a candidate or a slot. If {first} in both columns means that the same "
        "candidate won twice, give --verdicts candidate. If it means that the first slot won twice, give --verdicts "
        "slot."
    )


def _bears_out_numbers(pairs: Sequence[Pair], words: Sequence[str], gold_words: Sequence[str]) -> bool:
    """Whether the table behaves as one whose numbers are the candidates', as the format has them.

    A pair that favours a candidate does so in both orders. So the two columns rise and fall together if they name
    candidates, and go opposite ways if they name slots. Where a judge hardly looks at the content they do neither, and
    even golds must tell: the wrong reading takes its favourite slot for a candidate that nearly always wins.
    """
    counts = Counter((plain(pair.original), plain(pair.swapped)) for pair in pairs)
    both, only_original, only_swapped, neither = (counts[original, swapped] for original in words for swapped in words)
    total = both + only_original + only_swapped + neither
    in_original, in_swapped = both + only_original, both + only_swapped
    if spread := in_original * (total - in_original) * in_swapped * (total - in_swapped):
        together = (both * neither - only_original * only_swapped) * (total / spread) ** 0.5  # a z-score
        if abs(together) > _CLEAR:
            return bool(together > 0)
    golds = [gold == gold_words[0] for pair in pairs if (gold := plain(pair.gold)) in gold_words]
    if not total or not golds or not 0.4 <= (deserved := sum(golds) / len(golds)) <= 0.6:
        return False
    by_candidate, by_slot = (in_original + in_swapped) / (2 * total), (in_original + total - in_swapped) / (2 * total)
    return abs(by_candidate - deserved) < abs(by_slot - deserved)


def _names(cells: Iterable[tuple[int, str]]) -> _Spelt:
    """The first three names among the cells: a third is enough for a message."""
    spelt: _Spelt = {}
    checked = {""}
    for line, cell in cells:
        if cell not in checked and (word := plain(cell)) not in TIES:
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
