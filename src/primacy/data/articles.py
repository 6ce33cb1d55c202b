"""Articles to summarise, and the lists that they are dealt into."""

import hashlib
import itertools
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import regex

from primacy.data.corpus import encodable
from primacy.data.fields import look_up, text_of
from primacy.data.items import Item
from primacy.data.load import load_table
from primacy.data.rows import TEXT_NAMES, find_column
from primacy.data.sampling import sample_key
from primacy.errors import InputError

# In scripts without spaces, a character counts as a word.
_UNSPACED = r"\p{Line_Break=SA}\p{Unified_Ideograph}\p{InHiragana}\p{InKatakana}\p{InThai}\p{InLao}\p{Tibetan}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


@dataclass(frozen=True, kw_only=True)
class Articles:
    name: str
    texts: dict[str, str]  # by the row's number
    column: str
    skipped: dict[str, int]
    notes: tuple[str, ...]

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.texts).encode()).hexdigest()

    def lists(self, size: int, limit: int | None, seed: int) -> list[Item]:
        """Items whose options are row numbers. No article comes twice until all have come once."""
        if (each := len(self.texts) // size) < 1:
            raise InputError(f"{self.name} has {len(self.texts):,} articles, too few for a list of {size}. Give more.")
        decks = (sorted(self.texts, key=lambda row, n=n: sample_key(f"{n} {row}", seed)) for n in itertools.count())  # type: ignore[misc]
        dealt = (tuple(deck[size * hand :][:size]) for deck in decks for hand in range(each))
        return [Item(id=str(n), text="", options=rows) for n, rows in enumerate(itertools.islice(dealt, limit or each))]


def read_articles(source: Any, column: str | None, split: str | None, max_words: int | None) -> Articles:
    table = load_table(source, [column] if column else [], split)
    found = column or find_column(table.columns, "article", *TEXT_NAMES, "story")
    if not found or all(look_up(row.values, found) is None for row in table.rows):
        have = ", ".join(map(str, table.columns[:20]))
        raise InputError(f"{table.where} has no column {column or 'text'!r}. It has: {have}. Name one with --text.")
    rows, skipped, shortened = dict[str, str](), Counter[str](), 0  # by their text
    for number, row in enumerate(table.rows):
        whole = encodable(text_of(look_up(row.values, found), f"{table.at(row)}: {found}"))
        ends = [word.end() for word in itertools.islice(_WORD.finditer(whole), max_words)] if max_words else []
        if not (text := whole[: ends[-1]] if ends else whole) or text in rows:
            skipped["it repeats another" if text else "it is empty"] += 1
        else:
            rows[text], shortened = str(number), shortened + (text != whole)
    cut = (
        f"Every article was held to its first {max_words or 0:,} words, which shortened {shortened:,} of {len(rows):,}."
    )
    texts = {number: text for text, number in rows.items()}
    notes = (*table.notes, *[cut] * bool(max_words))
    return Articles(name=table.name, texts=texts, column=found, skipped=dict(skipped), notes=notes)
