"""Read data sets of the Hugging Face Hub, and objects of the `datasets` library."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from primacy.data.features import class_names, holds_any, media_columns
from primacy.data.rows import ANSWER_NAMES, CLASS_NAMES, VERDICT_NAMES, Row, Schema, find_column
from primacy.data.sources import Table, tidy_table
from primacy.errors import InputError, require

_PREFERRED = ("test", "validation", "dev", "train")


def is_hub_object(source: object) -> bool:
    return any(kind.__module__.partition(".")[0] == "datasets" for kind in type(source).__mro__)


def hub_table(
    repository: str, config: str | None, split: str | None, *, remedy: str, graded: bool = True, **keywords: str
) -> Table:
    """Download a data set. `remedy` tells the user how to do without the Hub."""
    datasets = require("datasets", extra="data", purpose=f"Reading {repository} from the Hub")
    try:
        splits = datasets.load_dataset(repository, config, **keywords)
    except Exception as error:  # the library and its HTTP clients share no base class
        cause = " ".join(str(error).split())[:400] or type(error).__name__
        raise InputError(f"{repository} could not be loaded from the Hub: {cause}\n{remedy}") from error
    return hub_object_table(splits, split, graded=graded, name=repository.rpartition("/")[2], where=f"hf:{repository}")


def hub_object_table(
    source: Any, split: str | None, *, graded: bool = True, name: str = "data", where: str = "The data"
) -> Table:
    """A table from a Dataset, or from one split of a DatasetDict: if `graded`, from one that has its gold."""
    notes = []
    if isinstance(source, Mapping):
        split = _choose_split(source, split, graded, where)
        notes.append(f"read the split {split!r}")
        source = source[split]
    elif split is not None:
        raise InputError(f"{where} is a single split already. Leave out --split.")
    features = _features(source)
    media = media_columns(features)
    records = (source.remove_columns(media) if media else source).with_format(None)  # or they would be decoded
    schema = Schema(class_names(features), [column for column in media if _is_used(source, column)])
    rows = (Row(record, line) for line, record in enumerate(records, 1))
    return tidy_table(rows, name=name, where=where, notes=notes, schema=schema)


def _features(source: Any) -> dict[str, Any]:
    return dict(source.features.to_dict()) if source.features else {}


def _is_used(source: Any, column: str) -> bool:
    return any(holds_any(batch[column]) for batch in source.select_columns([column]).with_format("arrow").iter(64))


def _choose_split(splits: Mapping[str, Any], split: str | None, graded: bool, where: str) -> str:
    names = list(map(str, splits))
    wanted = [split] if split else list(_PREFERRED) + (names if len(names) == 1 else [])
    present = [name for name in wanted if name in names]
    if not present:
        raise InputError(f"{where} has no split {wanted[0]!r}. Give --split one of: {', '.join(names)}.")
    return max(present, key=lambda name: _count_gold_columns(splits[name])) if graded and present[1:] else present[0]


def _count_gold_columns(source: Any) -> int:
    """A test split that keeps its answers secret has -1 or nothing in their place."""
    features = _features(source)
    usual = (find_column(features, name) for name in ANSWER_NAMES + CLASS_NAMES + VERDICT_NAMES)
    columns = sorted({*filter(None, usual), *class_names(features)} - set(media_columns(features)))
    records = list(islice(source.select_columns(columns).with_format(None), 200)) if columns else []
    return sum(any(record[column] not in (None, "", -1, "-1", []) for record in records) for column in columns)
