"""A text that is in a file twice must not both choose a fix and confirm it."""

from collections.abc import Sequence

from primacy.data.items import Item
from primacy.runs.config import RunConfig
from primacy.runs.repeated_items import originals


def repeats_among(items: Sequence[Item], config: RunConfig) -> set[str]:
    """The ids of the items that repeat one before them, in any order of its options."""
    same = originals({item.id: item for item in items}, config, any_order=True)
    firsts: dict[str, str] = {}
    return {item.id for item in items if firsts.setdefault(same.get(item.id, item.id), item.id) != item.id}
