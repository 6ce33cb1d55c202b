"""Read the named data sets from their publishers' own files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from primacy.data.json_files import read_document
from primacy.data.rows import Row, cell_text, column_key
from primacy.data.sources import Table, file_table
from primacy.data.text_files import reading
from primacy.errors import InputError

# Where the publishers' archives and repositories keep the files.
_INSIDE = (".", "data", "json", "data/json", "banking_data", "1.*/data", "ARC-Challenge", "ARC-V1*/ARC-Challenge")


def read_banking77(folder: Path, split: str) -> Table:
    return file_table(_find(folder, "banking77", f"{split}.csv")[0])


def read_goemotions(folder: Path, split: str) -> Table:
    table = _headerless(_find(folder, "goemotions", f"{_dev(split)}.tsv")[0], width=3)
    rows = [
        Row({"text": values["1"], "labels": values["2"].split(","), "id": values["3"]}, line)
        for values, line in table.rows
    ]
    return replace(table, rows=rows)


def read_massive(folder: Path, split: str) -> Table:
    table = file_table(_find(folder, "massive", "en-US.jsonl")[0])
    rows = [row for row in table.rows if row.values.get("partition") == _dev(split)]
    if not rows:
        raise InputError(f"{table.where} has no rows whose partition is {_dev(split)!r}. Check --split.")
    return replace(table, rows=rows)


def read_tacred(folder: Path, split: str) -> Table:
    return file_table(_find(folder, "tacred", f"{_dev(split)}.json")[0])


def read_retacred(folder: Path, split: str) -> Table:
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


def read_mmlu(folder: Path, split: str) -> Table:
    split = "val" if split == "validation" else split
    paths = _find(folder, "mmlu", f"*_{split}.csv", inside=(".", split, f"data/{split}"))
    rows = []
    for path in paths:
        for values, line in _headerless(path, width=6).rows:
            question, *choices, answer = values.values()
            subject = path.stem.removesuffix(f"_{split}")
            rows.append(Row({"question": question, "subject": subject, "choices": choices, "answer": answer}, line))
    return Table(name="mmlu", where=str(paths[0].parent), rows=rows, notes=[f"read {len(paths)} subjects"])


def read_arc(folder: Path, split: str) -> Table:
    return file_table(_find(folder, "arc", f"ARC-Challenge-{_dev(split).title()}.jsonl")[0])


def _dev(split: str) -> str:
    return "dev" if split == "validation" else split


def _headerless(path: Path, *, width: int) -> Table:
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
            if found := sorted(root.glob(f"{place}/{pattern}")):
                return found
    return []


def _find(folder: Path, name: str, pattern: str, inside: Sequence[str] = _INSIDE) -> list[Path]:
    if found := _search(folder, name, pattern, inside):
        return found
    raise InputError(f"{folder} has no {pattern} for {name}. Point --data-dir at the publisher's files; check --split.")
