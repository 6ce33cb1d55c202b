"""Questions with the passages that a retriever gave them: all of those, in its order, whether or not one answers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from primacy.data.fields import look_up, text_of
from primacy.data.items import Dataset, Item, PerOption
from primacy.data.loader import load_table
from primacy.data.passages import (
    ANSWER_NAMES,
    Passage,
    answers_in,
    gives_away,
    named_columns,
    passage_columns,
    passage_of,
    passages_in,
    role_columns,
    row_ids,
)
from primacy.data.rows import MAX_OPTIONS, Row, find_column
from primacy.data.trec import run_table
from primacy.data.words import words
from primacy.errors import InputError

Accepted = Mapping[str, tuple[str, ...]]
"""By item: the answers that count as right."""

NAMED_ROWS = 5  # of those skipped for one reason
PLANTED = 20  # questions, from which an answer that is always in the first passage was surely put there
# Beside one of these, as in a dump for RAGAS, `answer` is the pipeline's own.
_GOLD_FIRST = ("ground_truth", "ground_truths", "reference", "reference_answer", "gold_answers", "gold_answer", "gold")
_OF_A_CHAIN = ("context", "contexts", "retrieved_contexts", "source_documents", "source_nodes")  # as a pipeline logs


def read_retrievals(
    source: Any, split: str | None = None, *, fields: bool = False, graded: bool = True, **named: Any
) -> tuple[Dataset, Accepted]:
    """`named` may give the columns `text`, `gold`, `passages` and `id`. With `fields`, a row keeps its passages'.

    Questions that are not `graded` are only to be answered, for which one passage is enough.
    """
    listed, asked = named_columns(named)
    table = run_table(source) or load_table(source, asked, split)
    listed = passage_columns(table, listed)
    columns = role_columns(table, named, gold=(*_GOLD_FIRST, *ANSWER_NAMES) * graded)
    ids, items = row_ids(table, columns, named=bool(named.get("id"))), list[Item]()
    golds, skipped = dict[str, tuple[Any, str]](), defaultdict[str, list[str]](list)
    for name, row in zip(ids, table.rows, strict=True):
        text = text_of(look_up(row.values, columns["text"]), f"{(at := table.at(row))}: {columns['text']}")
        passages = _passages(row, listed, at)
        if not text or len(passages) < (2 if graded else 1):
            lack = "no question" if not text else "only one passage, and so no order" if passages else "no passages"
            skipped[f"it has {lack}"].append(at)
            continue
        cells = {column: cell for column, cell in row.values.items() if column not in listed}
        cells |= {"passages": PerOption(passage.for_template() for passage in passages)} if fields else {}
        items.append(Item(id=name, text=text, options=tuple(passage.text for passage in passages), row=cells))
        if "gold" in columns:
            golds[name] = [look_up(row.values, column) for column in (columns["gold"], "answer_aliases")], at
    if not items:
        reason, (first, *_) = next(iter(skipped.items()))
        raise InputError(f"{first}: {reason}, and no row is usable. Give each question a list of its passages.")
    notes = list(table.notes)
    if columns.get("gold") == "answer" and not named.get("gold") and find_column(listed, *_OF_A_CHAIN):
        notes.append("`answer` is taken for the right answer. If it is your chain's own reply, remove that column.")
    dataset = Dataset(name=table.name, items=items, columns=columns | {"passages": ",".join(listed)}, notes=(*notes,))
    return with_answers(_skipping(dataset, skipped), golds)


def with_answers(dataset: Dataset, golds: Mapping[str, tuple[Any, str]]) -> tuple[Dataset, Accepted]:
    """`golds` are as written, each with where. An item's `gold` is the passage with its answer, if just one has it."""
    accepted = {name: tuple(filter(words, answers_in(cell, f"{at}: the answer"))) for name, (cell, at) in golds.items()}
    if not golds:
        return dataset, {}
    if not any(accepted.values()):
        first = next(iter(golds.values()))[1]
        raise InputError(f"{first}: its list of answers is empty, as is every row's. Fill that column, or remove it.")
    items, firsts = list[Item](), list[bool]()
    for item in dataset.items:
        if (answers := accepted.get(item.id)) is None:
            items.append(item)
        elif answers:
            holders = [rank for rank, passage in enumerate(item.options) if gives_away(passage, answers)]
            items.append(replace(item, gold=holders[0] if len(holders) == 1 else None, target=answers[0]))
            firsts += [holders[0] == 0] if holders else []
    notes = [f"A passage holds the answer in {len(firsts):,} of {sum(map(bool, accepted.values())):,} questions."]
    if len(firsts) >= PLANTED and sum(firsts) >= 0.98 * len(items):
        notes.append(
            "The first passage holds it almost every time, as in a set that was built so. If this is not your "
            "retriever's own order, fewer passages will look better than they are."
        )
    empty = [golds[name][1] for name, answers in accepted.items() if not answers]
    dataset = replace(dataset, items=items, notes=(*dataset.notes, *notes))
    return _skipping(dataset, {"its list of answers is empty": empty} if empty else {}), accepted


def _passages(row: Row, listed: Sequence[str], at: str) -> list[Passage]:
    found: list[Passage] = []
    for column in listed:
        cell = look_up(row.values, column)
        if (members := passages_in(cell, at)) is None and len(listed) == 1 and str(cell).startswith("["):
            raise InputError(f"{at}: {column} holds no list of passages that can be read. Save it whole, as JSON.")
        found += [passage_of(cell, at)] if members is None else members
    if len(found) > MAX_OPTIONS:
        raise InputError(f"{at} has over {MAX_OPTIONS:,} passages, which is the limit. Keep those that you would send.")
    return [passage for passage in found if passage.text]


def _skipping(dataset: Dataset, skipped: Mapping[str, Sequence[str]]) -> Dataset:
    """Each reason names its first rows."""
    counted = dict(dataset.skipped)
    for reason, places in skipped.items():
        rows = ", ".join(place.rpartition(", ")[2] for place in places[:NAMED_ROWS])
        counted[f"{reason} ({rows}{', ...' * (len(places) > NAMED_ROWS)})"] = len(places)
    return replace(dataset, skipped=counted)
