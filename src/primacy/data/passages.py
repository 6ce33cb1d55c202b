"""A question's passages and answers, in the layouts of retrievers and of the common data sets."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from primacy.data.fields import look_up, text_of, tidy, unpack
from primacy.data.rows import ID_NAMES, cell_text, column_key, find_column
from primacy.data.tables import DataTable
from primacy.data.words import holds, is_answer
from primacy.errors import InputError

_TEXTS = (
    "text", "content", "page_content", "passage", "body", "passage_text", "paragraph_text", "contents", "sentences",
    "wiki_context", "search_context", "snippet", "description",
)  # fmt: skip
_SCORES = ("score", "metadata.score", "relevance_score", "metadata.relevance_score", "similarity")
_DISTANCES = ("distance", "metadata.distance")

YES_OR_NO = ("yes", "no")  # answers that no passage gives away by holding the word
QUESTION_NAMES = ("question", "query", "user_input", "input", "text", "prompt")
ANSWER_NAMES = (
    "answers", "answer", "gold_answers", "gold_answer", "ground_truth", "reference", "gold", "target", "golden_answers",
)  # fmt: skip
_NO_ANSWER = "No Answer Present."  # MS MARCO's
_PASSAGES = (
    "ctxs", "passages", "contexts", "retrieved_contexts", "documents", "docs", "chunks", "retrieved", "context",
    "paragraphs", "retrieval_result", "source_documents", "source_nodes", "nodes",
)  # fmt: skip
# Where a row's passages lie in several lists: DPR's, Tevatron's, RGB's and TriviaQA's.
POSITIVES = ("positive_ctxs", "positive_passages", "positive")
_NEGATIVES = ("hard_negative_ctxs", "negative_ctxs", "negative_passages", "negative")
_LISTS = (*POSITIVES, *_NEGATIVES, "entity_pages", "search_results")
_NUMBERED = re.compile(r"(?:passage|context|ctx|document|doc|chunk)(\d{1,4})")
_WRAPPERS = ("node", "kwargs", "__data__", "text_resource", "document")  # LlamaIndex's, LangChain's and others'


class Passage(NamedTuple):
    text: str  # after its title, if it has one
    title: str = ""
    gold: bool = False  # marked as enough to answer from
    supporting: bool = False  # marked as one of those that are needed together
    score: float | None = None  # the retriever's; a distance is negated
    fields: Mapping[str, Any] = {}  # all that came with it

    def for_template(self) -> dict[str, Any]:
        """Its own fields, and always a `text` without the title, a `title` and `metadata`."""
        metadata = self.fields.get("metadata") if isinstance(self.fields.get("metadata"), dict) else {}
        text = self.text.removeprefix(f"{self.title}: ") if self.title else self.text
        title = self.title or look_up(metadata, "title") or ""
        return {**self.fields, "text": text, "title": title, "metadata": metadata}


def gives_away(text: str, answers: Sequence[str]) -> bool:
    return holds(text, answers) and holds(text, [answer for answer in answers if not is_answer(answer, YES_OR_NO)])


def named_columns(named: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """Those that the user named for the passages, and all that they named."""
    lists = named.get("passages") or ()
    listed = [name.strip() for name in (lists.split(",") if isinstance(lists, str) else lists)]
    return listed, [*listed, *(name for role, name in named.items() if name and role != "passages")]


def role_columns(table: DataTable, named: Mapping[str, Any], **usual: Sequence[str]) -> dict[str, str]:
    """By role: the question's, and of the other roles those that the table has."""
    columns = {"text": column_for(table, named.get("text"), "text", *QUESTION_NAMES)}
    for role, names in (usual | {"id": ID_NAMES}).items():
        if column := column_for(table, named[role], role) if named.get(role) else find_column(table.columns, *names):
            columns[role] = column
    return columns


def row_ids(table: DataTable, columns: dict[str, str], *, named: bool) -> list[str]:
    """A column that was only guessed to hold them, and does not, leaves `columns`."""
    ids = [cell_text(look_up(row.values, columns["id"])) for row in table.rows] if "id" in columns else []
    if all(ids) and len(set(ids)) == len(table.rows):
        return ids
    if named:
        raise InputError(f"{table.where}: {columns['id']} is empty or repeated in some row. Name another --id.")
    columns.pop("id", None)
    return [str(table.start + number) for number in range(len(table.rows))]


def passage_columns(table: DataTable, named: Sequence[str]) -> list[str]:
    if named:
        return [column_for(table, name, "passages") for name in named]
    numbered = {int(match[1]): name for name in table.columns if (match := _NUMBERED.fullmatch(column_key(name)))}
    if numbered:
        return [numbered[number] for number in sorted(numbered)]
    lists = [column for name in _LISTS if (column := find_column(table.columns, name))]
    return (
        lists
        if lists and not find_column(table.columns, *_PASSAGES)
        else [column_for(table, None, "passages", *_PASSAGES)]
    )


def column_for(table: DataTable, asked: str | None, role: str, *usual: str) -> str:
    if asked and any(look_up(row.values, asked) is not None for row in table.rows):
        return asked
    if not asked and (column := find_column(table.columns, *usual)):
        return column
    have = ", ".join(map(str, table.columns[:20]))
    flag = role.replace("_", "-")
    raise InputError(f"{table.where} has no column {asked or usual[0]!r:.60}. It has: {have}. Name one with --{flag}.")


def answers_in(value: Any, what: str) -> list[str]:
    """A text, or any nest of lists and objects of them: SQuAD's `text`, TriviaQA's `value` and `aliases`."""
    value = unpack(value)
    if isinstance(value, dict):
        value = [value[key] for name in ("text", "value", "aliases") if (key := find_column(value, name))] or value
    if isinstance(value, list):
        return [*dict.fromkeys(answer for member in value for answer in answers_in(member, what))]
    return [answer] if (answer := text_of(value, what)) != _NO_ANSWER else []


def passages_in(cell: Any, at: str) -> list[Passage] | None:
    """From a list, or from an object of parallel lists, as the Hub stores one. None if the cell is neither."""
    members = unpack(cell or [])
    if isinstance(members, dict) and find_column(members, *_TEXTS):
        members = _transposed(members)
    return [passage_of(member, at) for member in members] if isinstance(members, list) else None


def passage_of(member: Any, at: str) -> Passage:
    member = _fields(member)
    if isinstance(member, list) and len(member) == 2:  # HotpotQA's title and sentences, or a text and its score
        first, second = map(_fields, member)
        scored = not isinstance(second, list) and _number(second) is not None
        whole = first if isinstance(first, dict) else {"text": first}
        member = whole | {"score": second} if scored else {"title": first, "text": second}
    if not isinstance(member, dict):
        return Passage(text_of(member, f"{at}: a passage"))
    member = _unwrapped(member)
    if not (column := find_column(member, *_TEXTS)):
        raise InputError(
            f"{at}: a passage has no text, only {', '.join(member):.80}. Name it by path: --passages a[].b"
        )

    def text_in(*names: str) -> str:
        return text_of(member.get(find_column(member, *names) or ""), f"{at}: a passage's {names[0]}")

    def marked(*names: str) -> bool:
        return text_in(*names).lower() in ("true", "1", "yes")

    pieces = member[column] if isinstance(member[column], list) else [member[column]]
    text, title = " ".join(text_of(piece, f"{at}: a passage's text") for piece in pieces).strip(), text_in("title")
    return Passage(
        text=text and ": ".join(filter(None, [title, text])),
        title=title,
        gold=marked("is_gold", "gold", "is_selected"),
        supporting=marked("is_supporting"),
        score=_score(member),
        fields={name: value for name, value in member.items() if name not in (column, "embedding")},
    )


def _fields(member: Any) -> Any:
    """A LangChain document or a LlamaIndex node, as it would be dumped."""
    return tidy(member.model_dump()) if hasattr(member, "model_dump") else member


def _unwrapped(member: dict[str, Any]) -> dict[str, Any]:
    while not member.get(find_column(member, *_TEXTS) or ""):
        if not (wrapper := next((name for name in _WRAPPERS if isinstance(member.get(name), dict)), None)):
            break
        member = {name: value for name, value in member.items() if name != wrapper} | member[wrapper]
    return member


def _transposed(lists: Mapping[str, Any]) -> list[Any]:
    columns = {name: values for name, values in lists.items() if isinstance(values, list)}
    if find_column(lists, *_TEXTS) not in columns:
        return [lists]
    count = max(map(len, columns.values()))
    return [{name: values[n] for name, values in columns.items() if n < len(values)} for n in range(count)]


def _score(member: Mapping[str, Any]) -> float | None:
    for name in (*_SCORES, *_DISTANCES) if member.keys() - {"title", "text"} else ():
        if (number := _number(look_up(member, name))) is not None:
            return -number if name in _DISTANCES else number
    return None


def _number(value: Any) -> float | None:
    try:
        return number if math.isfinite(number := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None
