"""Items with the same text and options count as one, so a table's text must be an item's whole content, or empty."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from primacy.data.items import Item
from primacy.data.logs.source import Values
from primacy.data.rows import NUMBERED, cell_text, column_key

_SERIAL = re.compile(r"(?=.*\d)[\w:+-]{1,64}(\.\d+Z?)?", re.ASCII)  # a number, a time or an id
_BOTH_CANDIDATES = {"chosen", "rejected"}


def whole_texts(
    items: Mapping[str, Item], rows: Iterable[tuple[str, Values]], read: Collection[str], *, judge: bool
) -> dict[str, str]:
    """New texts for the items that share theirs: with the rest of their content, or empty where that is not logged.

    Content is in a column that is not among those `read` already, and is the same on all of an item's rows. `rows`
    gives each row with its item's id, and is drawn only if a text is shared.
    """
    uses = Counter(item.text for item in items.values())
    shared = {name: item.text for name, item in items.items() if item.text and uses[item.text] > 1}
    if not shared:
        return {}
    cells: dict[str, dict[str, str]] = {}
    no_content = set(read)
    for name, values in rows:
        if name in shared:
            others = {column: cell_text(cell) for column, cell in values.items() if column not in no_content}
            first = cells.setdefault(name, others)
            no_content.update(column for column in first | others if first.get(column) != others.get(column))
    found = {column: None for row in cells.values() for column, cell in row.items() if not _SERIAL.fullmatch(cell)}
    content = [column for column in found if column not in no_content]
    if judge and not _hold_candidates(content):  # one question is often asked of many pairs
        return dict.fromkeys(shared, "")
    content = [column for column in content if len({row.get(column) for row in cells.values()}) > 1]
    if not content and len(uses) == 1:  # an instruction, and no item's text
        return dict.fromkeys(shared, "")
    return {name: "\n".join(filter(None, [text, *map(cells[name].get, content)])) for name, text in shared.items()}


def _hold_candidates(columns: Iterable[str]) -> bool:
    keys = set(map(column_key, columns))
    return keys >= _BOTH_CANDIDATES or sum(1 for key in keys if NUMBERED.fullmatch(key)) > 1
