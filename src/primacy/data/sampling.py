"""Draw a seeded sample of a data set, and fingerprint its content."""

import hashlib
import json
from collections.abc import Collection
from typing import Any

from primacy.data.fields import look_up
from primacy.data.items import Dataset, Item
from primacy.data.rows import cell_text, column_key
from primacy.errors import InputError


def sample(dataset: Dataset, limit: int | None, seed: int) -> list[Item]:
    """The items in a seeded random order, cut at `limit`, so that a larger sample starts with the smaller."""
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be at least 1, not {limit}.")
    return sorted(dataset.items, key=lambda item: sample_key(item.id, seed))[:limit]


def sample_key(name: str, seed: int) -> bytes:
    """A hash sorts alike under every version of Python and NumPy, which a shuffle does not promise."""
    return hashlib.sha256(f"{seed}:{name}".encode()).digest()


def fingerprint(dataset: Dataset, columns: Collection[str] = ()) -> str:
    """A SHA-256 of the ids, texts, options and gold, and of the further columns that a template uses."""
    names = sorted(columns, key=column_key)
    digest = hashlib.sha256()
    for item in dataset.items:
        row = dict(item.row)
        further = [_canonical(look_up(row, name)) for name in names]
        digest.update(json.dumps([item.id, item.text, item.options, item.gold, further], sort_keys=True).encode())
    return digest.hexdigest()


def _canonical(value: Any) -> Any:
    """The same for 3 in JSON and "3" in CSV."""
    if isinstance(value, dict):
        return {key: _canonical(part) for key, part in value.items()}
    return [_canonical(part) for part in value] if isinstance(value, list) else cell_text(value)
