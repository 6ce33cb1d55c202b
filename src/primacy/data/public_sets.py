"""Public data sets: those that are known by name, and any on the Hugging Face Hub."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from primacy.data.columns import Columns
from primacy.data.items import Dataset
from primacy.data.json_files import read_document
from primacy.data.labels import read_labels
from primacy.data.question_text import has_relations, with_relation_text
from primacy.data.rows import ANSWER_NAMES, CLASS_NAMES, VERDICT_NAMES, Row, Schema, cell_text, column_key, find_column
from primacy.data.table_items import ColumnChoices, build_dataset
from primacy.data.tables import DataTable, class_names, file_table, holds_any, media_columns, tidy_table
from primacy.data.text_files import reading
from primacy.errors import InputError, require

_PREFERRED_SPLITS = ("test", "validation", "dev", "train")

# Where the publishers' archives and repositories keep the files.
_INSIDE = (".", "data", "json", "data/json", "banking_data", "1.*/data", "ARC-Challenge", "ARC-V1*/ARC-Challenge")


def read_banking77(folder: Path, split: str) -> DataTable:
    return file_table(_find(folder, "banking77", f"{split}.csv")[0])


def read_goemotions(folder: Path, split: str) -> DataTable:
    table = _headerless(_find(folder, "goemotions", f"{_dev(split)}.tsv")[0], width=3)
    rows = [
        Row({"text": values["1"], "labels": values["2"].split(","), "id": values["3"]}, line)
        for values, line in table.rows
    ]
    return replace(table, rows=rows)


def read_massive(folder: Path, split: str) -> DataTable:
    table = file_table(_find(folder, "massive", "en-US.jsonl")[0])
    rows = [row for row in table.rows if row.values.get("partition") == _dev(split)]
    if not rows:
        raise InputError(f"{table.where} has no rows whose partition is {_dev(split)!r}. Check --split.")
    return replace(table, rows=rows)


def read_tacred(folder: Path, split: str) -> DataTable:
    return file_table(_find(folder, "tacred", f"{_dev(split)}.json")[0])


def read_retacred(folder: Path, split: str) -> DataTable:
    """Re-TACRED is published as a patch to TACRED, {id: relation}, which drops the ids that it lacks."""
    name = f"{_dev(split)}.json"
    patches = _search(folder, "retacred", f"{_dev(split)}_id2label.json")
    if not patches:
        return file_table(_find(folder, "retacred", name)[0])  # patched already
    table = file_table((_search(folder, "retacred", name) or _find(folder, "tacred", name))[0])
    with reading(patches[0]):
        patch = read_document(patches[0], "utf-8-sig")
    ids = [cell_text(row.values.get("id")) for row in table.rows]
    if not isinstance(patch, dict) or patch.keys().isdisjoint(ids):
        raise InputError(f"{patches[0]} does not map the ids of {table.where} to relations. Check both files.")
    rows = [
        Row({**row.values, "relation": patch[id_]}, row.line)
        for id_, row in zip(ids, table.rows, strict=True)
        if id_ in patch
    ]
    return replace(table, rows=rows, notes=[f"{patches[0].name} keeps {len(rows)} of TACRED's {len(ids)} rows"])


def read_mmlu(folder: Path, split: str) -> DataTable:
    split = "val" if split == "validation" else split
    paths = _find(folder, "mmlu", f"*_{split}.csv", inside=(".", split, f"data/{split}"))
    rows = []
    for path in paths:
        for values, line in _headerless(path, width=6).rows:
            question, *choices, answer = values.values()
            subject = path.stem.removesuffix(f"_{split}")
            rows.append(Row({"question": question, "subject": subject, "choices": choices, "answer": answer}, line))
    return DataTable(name="mmlu", where=str(paths[0].parent), rows=rows, notes=[f"read {len(paths)} subjects"])


def read_arc(folder: Path, split: str) -> DataTable:
    return file_table(_find(folder, "arc", f"ARC-Challenge-{_dev(split).title()}.jsonl")[0])


def _dev(split: str) -> str:
    return "dev" if split == "validation" else split


def _headerless(path: Path, *, width: int) -> DataTable:
    table = file_table(path, names=["1"])
    if table.columns != [str(number + 1) for number in range(width)]:
        raise InputError(f"{path} should have {width} columns and no header, as published. Or give its path as DATA.")
    return replace(table, notes=[])


def _search(folder: Path, name: str, pattern: str, inside: Sequence[str] = _INSIDE) -> list[Path]:
    """The files in a subfolder of that name, or else in the folder itself."""
    with reading(folder):
        roots = [*sorted(child for child in folder.iterdir() if column_key(child.name) == name), folder]
    for root in roots:
        for place in inside:
            if paths := sorted(root.glob(f"{place}/{pattern}")):
                return paths
    return []


def _find(folder: Path, name: str, pattern: str, inside: Sequence[str] = _INSIDE) -> list[Path]:
    if paths := _search(folder, name, pattern, inside):
        return paths
    raise InputError(f"{folder} has no {pattern} for {name}. Point --data-dir at the publisher's files; check --split.")


@dataclass(frozen=True, kw_only=True)
class NamedSet:
    subject: str
    target: str
    credit: str
    read: Callable[[Path, str], DataTable]  # from the publisher's files: folder, split
    repository: str | None = None  # on the Hub
    config: str | None = None
    keywords: Mapping[str, Any] = field(default_factory=dict)


NAMED = {
    "banking77": NamedSet(
        subject="Message",
        target="intent",
        credit="Banking77, by Casanueva et al. 2020 (CC BY 4.0)",
        read=read_banking77,
        repository="legacy-datasets/banking77",
    ),
    "goemotions": NamedSet(
        subject="Comment",
        target="emotion",
        credit="GoEmotions, by Demszky et al. 2020 (CC BY 4.0)",
        read=read_goemotions,
        repository="google-research-datasets/go_emotions",
        config="simplified",
    ),
    "massive": NamedSet(
        subject="Request",
        target="intent",
        credit="MASSIVE (en-US), by FitzGerald et al. 2022 (CC BY 4.0)",
        read=read_massive,
        repository="AmazonScience/massive",
        # The main branch holds a loading script, which `datasets` no longer runs.
        keywords={"revision": "refs/convert/parquet", "data_dir": "en-US"},
    ),
    "tacred": NamedSet(
        subject="Sentence",
        target="relation",
        credit="TACRED, by Zhang et al. 2017 (licensed by the LDC)",
        read=read_tacred,
    ),
    "retacred": NamedSet(
        subject="Sentence",
        target="relation",
        credit="Re-TACRED, by Stoica et al. 2021, on TACRED, by Zhang et al. 2017 (licensed by the LDC)",
        read=read_retacred,
    ),
    "mmlu": NamedSet(
        subject="Question",
        target="answer",
        credit="MMLU, by Hendrycks et al. 2021 (MIT)",
        read=read_mmlu,
        repository="cais/mmlu",
        config="all",
    ),
    "arc": NamedSet(
        subject="Question",
        target="answer",
        credit="ARC-Challenge, by Clark et al. 2018 (CC BY-SA 4.0)",
        read=read_arc,
        repository="allenai/ai2_arc",
        config="ARC-Challenge",
    ),
}


def load_named(name: str, request: ColumnChoices, data_dir: Path | None, split: str | None) -> Dataset:
    named = NAMED[name]
    table = _read(name, named, data_dir, split or "test")
    if has_relations(table):
        table = with_relation_text(table)
    label_list = Path(__file__).with_name("label_lists") / f"{name}.txt"
    if request.columns.gold is None and label_list.is_file():
        labels = read_labels(label_list, [])
        request = replace(request, labels=request.labels or labels)
        if name == "goemotions" and not table.classes:  # its files hold class numbers too
            table = replace(table, classes={"labels": list(labels)})
    dataset = build_dataset(table, replace(request, skip_faulty=True, as_published=True))
    return replace(dataset, name=name, subject=named.subject, target=named.target, credit=named.credit)


def _read(name: str, named: NamedSet, data_dir: Path | None, split: str) -> DataTable:
    if not re.fullmatch(r"\w+", split):
        raise InputError(f"--split {split!r} is not the name of a split. Try test, validation or train.")
    if data_dir is not None:
        if not data_dir.is_dir():
            raise InputError(f"--data-dir {data_dir} is not a folder. Name the folder that holds the files of {name}.")
        return named.read(data_dir, split)
    if named.repository is None:
        raise InputError(f"{name} is licensed by the LDC and is not on the Hub. Point --data-dir at your own copy.")
    remedy = f"Without the Hub, download the publisher's files of {name} and give their folder as --data-dir."
    return hub_table(named.repository, named.config, split, remedy=remedy, **named.keywords)


def demo_dataset(request: ColumnChoices | None = None) -> Dataset:
    """The example that ships with primacy: messages to an online shop's support desk."""
    table = file_table(Path(__file__).with_name("demo") / "messages.csv")
    return replace(
        build_dataset(table, request or ColumnChoices(columns=Columns())),
        name="demo",
        subject="Message",
        target="topic",
        credit="primacy's demo messages: model-written and model-labelled",
    )


# Data sets of the Hugging Face Hub, and objects of the `datasets` library.


def is_hub_object(source: object) -> bool:
    return any(kind.__module__.partition(".")[0] == "datasets" for kind in type(source).__mro__)


def hub_table(
    repository: str, config: str | None, split: str | None, *, remedy: str, graded: bool = True, **keywords: str
) -> DataTable:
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
) -> DataTable:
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
    wanted = [split] if split else list(_PREFERRED_SPLITS) + (names if len(names) == 1 else [])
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
