"""Rows that give a model the same prompts are one item, however often a file repeats them."""

from collections.abc import Hashable, Mapping

from primacy.data.items import Item
from primacy.design.sandbox import Sandboxed
from primacy.runs.config import RunConfig

_OF_THE_LIST = frozenset({"options", "marks", "tie"})


def shown_cells(item: Item, names: frozenset[str]) -> dict[str, str]:
    """The item's cells, besides its text and options, that a template with these names can show."""
    return {name: str(cell) for name, cell in item.row.items() if "row" in names or name in names - {"text"}}


def names_in(template: str | None) -> frozenset[str]:
    """What a template takes from an item besides its options. A log shows only a text."""
    if template is None:
        return frozenset({"text"})
    return frozenset(Sandboxed(template).names) - _OF_THE_LIST


def originals(items: Mapping[str, Item], config: RunConfig, *, any_order: bool = False) -> dict[str, str]:
    """For each item that repeats another, the least of their ids. With `any_order`, their options may be rearranged.

    Items whose prompts were not stored whole, as in a log without texts, cannot be told to be the same.
    """
    names, firsts, found = names_in(config.template), dict[Hashable, str](), {}
    for name in sorted(items):
        item = items[name]
        cells = shown_cells(item, names)
        lacks_cells = bool(names - {"text"}) and not cells
        if lacks_cells or not (item.text or cells or (config.template and not config.labels)):
            continue
        options = None if config.labels else frozenset(item.options) if any_order else item.options
        key = (item.text if "text" in names else None, options, *cells.items())
        if (first := firsts.setdefault(key, name)) != name:
            found[name] = first
    return found
