"""Load a data set from a file, the Hub, a name or a Python object."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from primacy.data.columns import Columns
from primacy.data.gold import GoldAs
from primacy.data.items import Dataset, fingerprint, sample
from primacy.data.labels import read_labels
from primacy.data.public_sets import NAMED, demo_dataset, hub_object_table, hub_table, is_hub_object, load_named
from primacy.data.question_text import has_relations, with_relation_text
from primacy.data.rows import cell_text, column_key, find_column
from primacy.data.table_items import ColumnChoices, build_dataset
from primacy.data.tables import DataTable, file_table, object_table
from primacy.errors import InputError

__all__ = ["GoldAs", "fingerprint", "is_named", "load_dataset", "load_table", "sample"]


def load_dataset(
    source: Any,
    *,
    text: str | None = None,
    gold: str | None = None,
    labels: str | Path | Sequence[str] | None = None,
    options: str | Sequence[str] | None = None,
    id: str | None = None,
    gold_as: GoldAs | None = None,
    data_dir: str | Path | None = None,
    split: str | None = None,
    judge: bool = False,
    need_text: bool = True,
    graded: bool = True,
    keeps_marks: bool = False,
) -> Dataset:
    """Read items from a path, `hf:ID[:CONFIG]`, a named set, a list of dicts or texts, a data frame or a Dataset.

    `text`, `gold`, `options` and `id` name columns, or nested fields by dotted path; obvious ones are found without.
    `labels` is a file or a list. `need_text` is off for a template: items may then lack a text, and the text is one
    column unless `text` names several.
    """
    if labels is not None and (options is not None or judge):
        raise InputError("--labels gives every item the same options, so it cannot go with --options or --judge.")
    if gold_as is not None and gold_as not in get_args(GoldAs):
        raise InputError(f"--gold-as must be one of {', '.join(get_args(GoldAs))}, not {gold_as!r}.")
    notes: list[str] = []
    names = (options,) if isinstance(options, str) else tuple(options or ())
    request = ColumnChoices(
        columns=Columns(text=text, gold=gold, id=id, options=names),
        labels=None if labels is None else read_labels(labels, notes),
        gold_as=gold_as,
        judge=judge,
        need_text=need_text,
        graded=graded,
        keeps_marks=keeps_marks,
    )
    dataset = _load(source, request, None if data_dir is None else Path(data_dir).expanduser(), split)
    return replace(dataset, notes=(*notes, *dataset.notes))


def is_named(source: object) -> bool:
    return _name(source) in NAMED


def _name(source: object) -> str | None:
    is_path = isinstance(source, str | os.PathLike)
    return column_key(str(source)) if is_path and not os.path.isfile(str(source)) else None  # noqa: PTH113


def _load(source: Any, request: ColumnChoices, data_dir: Path | None, split: str | None) -> Dataset:
    name = _name(source)
    if name in NAMED:
        return load_named(name, request, data_dir, split)
    if data_dir is not None:
        raise InputError(f"--data-dir is only for the named data sets: {', '.join(NAMED)}. Leave it out.")
    if name == "demo" and split is None:
        return demo_dataset(request)
    names = [name.strip() for taken in request.columns.taken() for name in taken.split(",")]
    table = load_table(source, names, split, graded=request.graded)
    request = replace(request, skip_faulty=table.where.startswith("hf:"))
    if request.columns.text is None and has_relations(table):
        return replace(build_dataset(with_relation_text(table), request), subject="Sentence", target="relation")
    return build_dataset(table, request)


def load_table(source: Any, names: list[str], split: str | None = None, *, graded: bool = True) -> DataTable:
    """`names` are the columns that the user asked for. If `graded`, a Hub split that hides its gold is passed over."""
    if isinstance(source, DataTable):
        return _keep_split(source, split)
    if is_hub_object(source):
        return hub_object_table(source, split, graded=graded)
    if not isinstance(source, str | os.PathLike):
        return _keep_split(object_table(source, names), split)
    path = os.path.expanduser(source)  # noqa: PTH111 (never raises)
    if os.path.lexists(path):
        return _keep_split(file_table(Path(path), names, split), split)
    if path.startswith("hf:"):
        repository, _, config = path.removeprefix("hf:").partition(":")
        remedy = (
            "Check the id and the connection; name a configuration as hf:ID:CONFIG. Without the Hub, give the path "
            "of a downloaded file, or a named data set with --data-dir."
        )
        return hub_table(repository, config or None, split, remedy=remedy, graded=graded)
    raise InputError(
        f"{path[:200]} does not exist. Give a file, hf:ID for a data set on the Hub, or one of: "
        f"{', '.join(NAMED)}, demo."
    )


def _keep_split(table: DataTable, split: str | None) -> DataTable:
    if split is None:
        return table
    column = find_column(table.columns, "split", "partition")
    rows = [row for row in table.rows if column and cell_text(row.values.get(column)) == split]
    if not rows:
        raise InputError(
            f"{table.where} has no row with {split!r} in a column named split or partition, and no sheet of that name. "
            "Check --split."
        )
    return replace(table, rows=rows)
