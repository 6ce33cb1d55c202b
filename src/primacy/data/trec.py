"""A retriever's run in TREC's format, with the queries and the corpus beside it as BEIR or MS MARCO lays them out."""

import heapq
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from primacy.data.fields import look_up
from primacy.data.rows import Row, cell_text
from primacy.data.tables import DataTable, stream_rows, tidy_table
from primacy.data.text_files import find_encoding, open_lines, reading, suffix_of
from primacy.errors import InputError

DEEPEST = 100  # passages of a query. A run often lists a thousand, for its metrics, and no prompt holds those
_LINE = re.compile(r"\s*(\S+)\s+(?:Q0|q0|0)\s+(\S+)\s+(\d{1,9})\s+[-+.\deE]+\s+\S+\s*")
_ENDINGS = (".jsonl", ".jsonl.gz", ".tsv", ".tsv.gz")  # of the queries and the corpus
_RUN_SUFFIXES = (".trec", ".run", ".txt", ".tsv", "")


def run_table(source: object) -> DataTable | None:
    """A row for each query, from the run's file or its folder. None for any other source."""
    if not isinstance(source, str | os.PathLike) or not os.path.exists(os.path.expanduser(source)):  # noqa: PTH110, PTH111
        return None
    path = Path(source).expanduser()
    if not (run := _run_in(path) if path.is_dir() else path if is_run(path) else None):
        return None
    ranked, cut = _ranked(run)
    queries = _records(run, ranked, "queries")
    corpus = _records(run, {name for names in ranked.values() for name in names}, "corpus", "collection")
    rows = []
    for number, (name, documents) in enumerate(ranked.items(), 1):
        query = queries[name]
        answers = [look_up(query, place + key) for place in ("", "metadata.") for key in ("answers", "answer")]
        values = {"id": name, "question": query.get("text"), "passages": [corpus[each] for each in documents]}
        rows.append(Row(values | ({"answers": answers} if any(answers) else {}), number))
    notes = [f"Only the first {DEEPEST} passages of each query are read."] * cut
    return tidy_table(rows, name=path.resolve().name.partition(".")[0], where=f"{run}'s queries", notes=notes)


def is_run(path: Path) -> bool:
    with suppress(InputError), reading(path):
        if path.is_file() and suffix_of(path) in _RUN_SUFFIXES:
            with open_lines(path, find_encoding(path, []), split_long=True) as lines:
                return bool(_LINE.fullmatch(next((line for line in lines if line.strip()), "")))
    return False


def _run_in(folder: Path) -> Path:
    others = (path for path in folder.iterdir() if not path.name.startswith(("corpus.", "collection.")))
    runs = sorted(filter(is_run, [*others, *folder.glob("runs/*")]))
    if len(runs) != 1:
        found = f"several runs: {', '.join(run.name for run in runs):.200}" if runs else "no run"
        raise InputError(
            f"{folder} is a folder with {found}. Give the one file, whose lines are `query Q0 document rank score tag`."
        )
    return runs[0]


def _ranked(run: Path) -> tuple[dict[str, list[str]], bool]:
    """By the rank that each line gives, whichever way the scores run. Also whether any list was cut."""
    heaps, cut = defaultdict[str, list[tuple[int, int, str]]](list), False
    with reading(run), open_lines(run, find_encoding(run, [])) as lines:
        for number, line in enumerate(lines, 1):
            if match := _LINE.fullmatch(line):
                heapq.heappush(heap := heaps[match[1]], (-int(match[3]), -number, match[2]))
                cut = (len(heap) > DEEPEST and bool(heapq.heappop(heap))) or cut
            elif line.strip():
                raise InputError(f"{run}, line {number} is not `query Q0 document rank score tag`. Mend or remove it.")
    return {query: [name for *_, name in sorted(heap, reverse=True)] for query, heap in heaps.items()}, cut


def _records(run: Path, wanted: Collection[str], *stems: str) -> dict[str, dict[str, Any]]:
    """The file is streamed, since a corpus can be far larger than memory."""
    near = (folder / f"{stem}{end}" for folder in run.resolve().parents[:2] for stem in stems for end in _ENDINGS)
    if not (path := next(filter(Path.is_file, near), None)):
        raise InputError(
            f"{run} is a TREC run, but no {stems[0]}.jsonl or {stems[0]}.tsv lies beside it. Put it there."
        )
    found = {name: record for record in _read(path) if (name := record["id"]) in wanted}
    if missing := sorted(set(wanted) - found.keys()):
        raise InputError(f"{run} names {missing[0]!r:.60}, which {path} lacks. Check that they are of one data set.")
    return found


def _read(path: Path) -> Iterator[dict[str, Any]]:
    if suffix_of(path) == ".jsonl":
        yield from (row | {"id": cell_text(row.get("_id", row.get("id")))} for row, _ in stream_rows(path))
        return
    with reading(path), open_lines(path, find_encoding(path, [])) as lines:
        yield from ({"id": name.strip(), "text": text} for name, _, text in (line.partition("\t") for line in lines))
