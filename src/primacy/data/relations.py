"""Give rows in TACRED's layout a text that names the subject and the object."""

from dataclasses import replace
from typing import Any

from primacy.data.fields import look_up, unpack
from primacy.data.rows import Row, cell_text, find_column
from primacy.data.sources import Table
from primacy.errors import InputError

_LAYOUT = ("token", "subj_start", "subj_end", "obj_start", "obj_end")
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}


def has_relations(table: Table) -> bool:
    return all(find_column(table.columns, name) for name in _LAYOUT)


def with_relation_text(table: Table) -> Table:
    """The table with `sentence`, `subject`, `object` and `text` added, which a template may use too."""
    return replace(
        table, rows=[Row({**row.values, **_describe(row.values, table.at(row))}, row.line) for row in table.rows]
    )


def _describe(values: dict[str, Any], at: str) -> dict[str, str]:
    tokens = unpack(look_up(values, "token"))
    if not isinstance(tokens, list):
        raise InputError(f"{at}: 'token' should hold the sentence as a list of words.")
    words = [_BRACKETS.get(word, word) for word in map(cell_text, tokens)]
    sentence, subject, object_ = " ".join(words), _span(words, values, "subj", at), _span(words, values, "obj", at)
    # Punctuation parts the three, because T5 cannot see line breaks.
    text = f'{sentence} (Subject: "{subject}". Object: "{object_}".)'
    return {"sentence": sentence, "subject": subject, "object": object_, "text": text}


def _span(words: list[str], values: dict[str, Any], entity: str, at: str) -> str:
    start, end = (cell_text(look_up(values, f"{entity}_{side}")) for side in ("start", "end"))
    if not (start.isdecimal() and end.isdecimal() and int(start) <= int(end) < len(words)):
        raise InputError(
            f"{at}: {entity}_start {start!r} and {entity}_end {end!r} do not mark words of this {len(words)}-word "
            "sentence. Count from 0, and include the end."
        )
    return " ".join(words[int(start) : int(end) + 1])
