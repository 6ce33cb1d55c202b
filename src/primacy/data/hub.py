"""Read data sets of the Hugging Face Hub, and objects of the `datasets` library."""

from collections.abc import Mapping
from typing import Any

from primacy.data.rows import Row
from primacy.data.sources import Table, tidy_rows
from primacy.errors import InputError, require


def is_hub_object(source: object) -> bool:
    return any(kind.__module__.partition(".")[0] == "datasets" for kind in type(source).__mro__)


def hub_table(repository: str, config: str | None, split: str | None, *, remedy: str, **keywords: str) -> Table:
    """Download a data set. `remedy` tells the user how to do without the Hub."""
    datasets = require("datasets", extra="data", purpose=f"Reading {repository} from the Hub")
    try:
        splits = datasets.load_dataset(repository, config, **keywords)
    except Exception as error:  # the library and its HTTP clients share no base class
        cause = " ".join(str(error).split())[:400] or type(error).__name__
        raise InputError(f"{repository} could not be loaded from the Hub: {cause}\n{remedy}") from error
    return hub_object_table(splits, split, name=repository.rpartition("/")[2], where=f"hf:{repository}")


def hub_object_table(source: Any, split: str | None, *, name: str = "data", where: str = "The data") -> Table:
    """A table from a Dataset, or from one split of a DatasetDict."""
    notes = []
    if isinstance(source, Mapping):
        split = _choose_split([str(key) for key in source], split, where)
        notes.append(f"read the split {split!r}")
        source = source[split]
    elif split is not None:
        raise InputError(f"{where} is a single split already. Leave out --split.")
    classes = {}
    for column, feature in (source.features or {}).items():
        # A column of several labels wraps its ClassLabel in a List.
        if names := getattr(getattr(feature, "feature", feature), "names", None):
            classes[column] = list(names)
    rows = (Row(record, line) for line, record in enumerate(source.with_format(None), 1))
    return Table(name=name, where=where, rows=tidy_rows(rows, where), notes=notes, classes=classes)


def _choose_split(splits: list[str], split: str | None, where: str) -> str:
    wanted = [split] if split else ["test", "validation", "dev", "train", *(splits if len(splits) == 1 else [])]
    for name in wanted:
        if name in splits:
            return name
    raise InputError(f"{where} has no split {wanted[0]!r}. Give --split one of: {', '.join(splits)}.")
