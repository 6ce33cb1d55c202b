"""Questions with their retrieved passages, of which one is the gold: it holds the answer."""

import hashlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from primacy.data.fields import look_up, text_of, unpack
from primacy.data.loader import load_table
from primacy.data.passages import (
    ANSWER_NAMES,
    POSITIVES,
    Passage,
    answers_in,
    column_for,
    gives_away,
    named_columns,
    passage_columns,
    passage_of,
    passages_in,
    role_columns,
    row_ids,
)
from primacy.data.rows import Row, cell_text, find_column
from primacy.data.tables import DataTable
from primacy.data.words import holds, words
from primacy.errors import InputError

_GOLD = ("gold_passage", "gold_index", "gold_context", "gold_document")
_PAIRS = "ordered_kv_records"  # the key-value files of Liu et al. 2024

Ranking = Literal["scores", "order", "words"]


@dataclass(frozen=True, kw_only=True)
class Question:
    id: str
    text: str
    answers: tuple[str, ...]
    gold: str
    others: tuple[str, ...]  # in the file's order; none of them holds an answer
    ranking: tuple[str, ...] = ()  # the gold and the others, the best first, if a retriever ranked them
    scored: bool = False  # every passage came with a score
    row: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Questions:
    name: str
    questions: list[Question]
    pairs: bool = False  # the passages are keys with their values
    ranking: Ranking = "words"  # what tells the best passages
    columns: Mapping[str, str] = field(default_factory=dict)
    skipped: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def fingerprint(self, columns: Sequence[str] = ()) -> str:
        digest = hashlib.sha256()
        for question in self.questions:
            parts = (question.id, question.text, question.answers, question.gold, question.others)
            cells = [question.row.get(name) for name in columns]
            digest.update(json.dumps([*parts, question.ranking or {}, cells], default=str).encode())
        return digest.hexdigest()


def pair(key: str, value: str) -> str:
    return f'"{key}": "{value}"'


def pair_question(key: str) -> str:
    return f'What is the value of the key "{key}"?'


def read_questions(source: Any, split: str | None = None, length: int = 20, **named: Any) -> Questions:
    """`named` may give the columns: `text`, `gold` for the answers, `passages`, `gold_passage` and `id`.

    Where each question has only its own passage, as in SQuAD, the other rows' fill its list up to `length`.
    """
    listed, asked = named_columns(named)
    table = load_table(source, asked, split)
    if _PAIRS in table.columns and not listed:
        made = [_from_pairs(table, row, str(number)) for number, row in enumerate(table.rows)]
        return Questions(name=table.name, questions=made, pairs=True, notes=tuple(table.notes))
    if (rows := list(_question_rows(table.rows))) != table.rows:
        table = replace(table, rows=rows)
    listed, columns = passage_columns(table, listed), role_columns(table, named, gold=ANSWER_NAMES, gold_passage=_GOLD)
    columns["gold"] = column_for(table, named.get("gold"), "gold", *ANSWER_NAMES)  # here it must be there
    ids = row_ids(table, columns, named=bool(named.get("id")))
    reader = _QuestionReader(table, columns, listed)
    questions = [question for question in map(reader.question, table.rows, ids) if question]
    if not questions:
        reason = reader.skipped.most_common(1)[0][0] if reader.skipped else "it is empty"
        raise InputError(f"{table.where} has no usable row: {reason}. Check --gold and --passages.")
    questions = _with_neighbours(questions, length) if reader.single else questions
    ranking = _ranking(questions)
    return Questions(
        name=table.name,
        questions=[replace(question, ranking=()) for question in questions] if ranking == "words" else questions,
        ranking=ranking,
        columns=columns | {"passages": ",".join(listed)},
        skipped=reader.skipped,
        notes=(*table.notes, *reader.notes(len(questions))),
    )


def _from_pairs(table: DataTable, row: Row, name: str) -> Question:
    pairs, key = unpack(row.values.get(_PAIRS)), cell_text(row.values.get("key"))
    if not isinstance(pairs, list) or not all(isinstance(both, list) and len(both) == 2 for both in pairs):
        raise InputError(f"{table.at(row)}: {_PAIRS} must be a list of [key, value] pairs. Mend it.")
    values = {cell_text(other): cell_text(value) for other, value in pairs}
    if not (answer := values.pop(key, None)):
        raise InputError(f"{table.at(row)}: its key {key!r:.60} has no value among the pairs. Mend it.")
    others = tuple(pair(other, value) for other, value in values.items() if not holds(value, [answer]))
    return Question(id=name, text=pair_question(key), answers=(answer,), gold=pair(key, answer), others=others)


class _QuestionReader:
    """Makes a question of each row, and counts what it leaves out."""

    def __init__(self, table: DataTable, columns: Mapping[str, str], listed: Sequence[str]) -> None:
        self._table, self._columns, self._listed = table, columns, listed
        cells = (unpack(look_up(row.values, listed[0]) or "") for row in table.rows)
        self.single = len(listed) == 1 and all(isinstance(cell, str) and cell[:1] != "[" for cell in cells)
        self.skipped = Counter[str]()
        self._leaks = self._bare = 0

    def question(self, row: Row, name: str) -> Question | None:
        at, columns = self._table.at(row), self._columns
        text = text_of(look_up(row.values, columns["text"]), f"{at}: {columns['text']}")
        cells = [look_up(row.values, columns["gold"]), look_up(row.values, "answer_aliases")]
        answers = tuple(answer for answer in answers_in(cells, f"{at}: {columns['gold']}") if words(answer))
        passages = self._passages(row, at)
        if not (text and answers):
            self.skipped["it has no question or no answer"] += 1
            return None
        texts, marked = [passage.text for passage in passages], [passage.text for passage in passages if passage.gold]
        if "gold_passage" in columns and (
            named := _named_gold(look_up(row.values, columns["gold_passage"]), texts, at)
        ):
            marked = [named]
        telling = [candidate for candidate in dict.fromkeys([*marked, *texts]) if gives_away(candidate, answers)]
        if not (gold := next(filter(None, [*telling, *marked]), None)):
            self.skipped["no passage holds its answer"] += 1
            return None
        if marked and gold not in marked:
            self.skipped["its gold passage lacks the answer, which another holds (an index counts from 0)"] += 1
            return None
        left_out = {*telling, *marked, ""}
        others = tuple(candidate for candidate in dict.fromkeys(texts) if candidate not in left_out)
        self._leaks, self._bare = self._leaks + len(left_out) - 2, self._bare + (not telling)
        kept, ranked = {gold, *others}, dict.fromkeys(passage.text for passage in _best_first(passages))
        # The sets whose questions need several passages shuffle them.
        retrieved = gold in ranked and not any(passage.supporting for passage in passages)
        return Question(
            id=name,
            text=text,
            answers=answers,
            gold=gold,
            others=others,
            ranking=tuple(candidate for candidate in ranked if candidate in kept) if retrieved else (),
            scored=len(self._listed) == 1 and all(passage.score is not None for passage in passages),
            row=row.values,
        )

    def notes(self, questions: int) -> list[str]:
        single = "Each question has one passage, so the others in its prompt are those of the rows that follow it."
        leaks = f"{self._leaks:,} passages besides the gold hold an answer, and are left out."
        bare = f"{self._bare:,} gold passages lack their answer's very words. Check that they are the right ones."
        return [single] * self.single + [leaks] * bool(self._leaks) + [bare] * (self._bare > questions / 2)

    def _passages(self, row: Row, at: str) -> list[Passage]:
        passages: list[Passage] = []
        for column in self._listed:
            cell = look_up(row.values, column)
            alone = self.single or (len(self._listed) > 1 and not isinstance(unpack(cell), list | dict))
            if (in_cell := [passage_of(cell, at)] if alone else passages_in(cell, at)) is None:
                raise InputError(
                    f"{at}: {column} must hold a list of passages. If each has a column, name them all: --passages."
                )
            gold = self.single or bool(find_column([column], *POSITIVES))
            passages += [member._replace(gold=True) for member in in_cell] if gold else in_cell
        return _with_hops_joined(passages, _supporting_titles(row))


def _with_hops_joined(passages: list[Passage], titles: set[str]) -> list[Passage]:
    """A question that needs several passages gets them as one gold, so that no length lacks any."""
    hops = [passage for passage in passages if passage.supporting or passage.title in titles]
    if not hops:
        return passages
    gold = hops[0]._replace(text=" ".join(hop.text for hop in hops), gold=True, supporting=True)
    return [
        gold if passage is hops[0] else passage for passage in passages if passage is hops[0] or passage not in hops
    ]


def _named_gold(value: Any, texts: Sequence[str], at: str) -> str | None:
    text = passage_of(unpack(value), at).text
    if not re.fullmatch(r"-?\d{1,9}(\.0+)?", text):
        return next((candidate for candidate in texts if candidate.endswith(text)), text) if text else None
    text = text.partition(".")[0]
    if not 0 <= int(text) < len(texts):
        raise InputError(f"{at}: the gold passage is {text}, and there are {len(texts)}. Count them from 0.")
    return texts[int(text)]


def _with_neighbours(questions: list[Question], length: int) -> list[Question]:
    """The nearest rows are often of the same article, and so the hardest to tell from the gold."""
    pool = list(dict.fromkeys(question.gold for question in questions))
    places = {gold: place for place, gold in enumerate(pool)}

    def filled(question: Question) -> Question:
        following = (pool[(places[question.gold] + step) % len(pool)] for step in range(1, len(pool)))
        harmless = (other for other in following if not gives_away(other, question.answers))
        return replace(question, others=tuple(itertools.islice(harmless, length - 1)), ranking=())

    return list(map(filled, questions))


def _ranking(questions: Sequence[Question]) -> Ranking:
    """Without scores, a gold that is in the same place in every row was put there, and its rank would betray it."""
    if not all(question.ranking for question in questions):
        return "words"
    if all(question.scored for question in questions):
        return "scores"
    places = [(question.ranking.index(question.gold), len(question.ranking)) for question in questions]
    fixed = len({place for place, _ in places}) == 1 or all(place == size - 1 for place, size in places)
    return "words" if fixed else "order"


def _supporting_titles(row: Row) -> set[str]:
    """HotpotQA names the paragraphs that a question needs in a column of their own."""
    facts = unpack(look_up(row.values, "supporting_facts"))
    if isinstance(facts, dict):
        return set(map(str, facts.get("title") or ()))
    pairs = facts if isinstance(facts, list) else []
    return {str(pair[0] if isinstance(pair, list) else look_up(pair, "title")) for pair in pairs if pair}


def _best_first(passages: Sequence[Passage]) -> list[Passage]:
    """Scores that rise or fall along the list show that it is ranked already, whichever way they count."""
    scores = [passage.score for passage in passages if passage.score is not None]
    if len(scores) < len(passages) or scores == sorted(scores):
        return list(passages)
    return sorted(passages, key=lambda passage: -(passage.score or 0))


def _question_rows(rows: Sequence[Row]) -> Iterator[Row]:
    """SQuAD's and MRQA's own files hold their questions inside each paragraph."""
    for row in rows:
        paragraphs = row.values.get("paragraphs")
        nested = isinstance(paragraphs, list) and any(isinstance(part, dict) and "qas" in part for part in paragraphs)
        for paragraph in row.values["paragraphs"] if nested else [row.values]:
            if not isinstance(paragraph, dict) or not isinstance(asked := paragraph.get("qas"), list):
                yield row
                continue
            shared = {"context": paragraph.get("context")}
            yield from (Row(shared | question, row.line) for question in asked if isinstance(question, dict))
