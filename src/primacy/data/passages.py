"""A row's passages, in the layouts of retrievers and of the common data sets."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from primacy.data.fields import look_up, text_of, unpack
from primacy.data.rows import Row, find_column
from primacy.errors import InputError

_TEXTS = (
    "text", "content", "page_content", "passage", "body", "passage_text", "paragraph_text", "contents", "sentences",
    "wiki_context", "search_context", "snippet", "description",
)  # fmt: skip
_SCORES = ("score", "metadata.score", "relevance_score", "metadata.relevance_score", "similarity")
_DISTANCES = ("distance", "metadata.distance")


class Passage(NamedTuple):
    text: str  # after its title, if it has one
    title: str = ""
    gold: bool = False  # marked as enough to answer from
    supporting: bool = False  # marked as one of those that are needed together
    score: float | None = None  # the retriever's; a distance is negated


def passages_in(cell: Any, at: str) -> list[Passage] | None:
    """From a list, or from an object of parallel lists, as the Hub stores one. None if the cell is neither."""
    members = unpack(cell or [])
    if isinstance(members, dict) and find_column(members, *_TEXTS):
        members = _transposed(members)
    return [passage(member, at) for member in members] if isinstance(members, list) else None


def passage(member: Any, at: str) -> Passage:
    if isinstance(member, list) and len(member) == 2:  # HotpotQA's title and sentences, or a text and its score
        first, second = member
        scored = not isinstance(second, list) and _number(second) is not None
        whole = first if isinstance(first, dict) else {"text": first}
        member = whole | {"score": second} if scored else {"title": first, "text": second}
    if not isinstance(member, dict):
        return Passage(text_of(member, f"{at}: a passage"))
    if not (column := find_column(member, *_TEXTS)):
        raise InputError(
            f"{at}: a passage has no text, only {', '.join(member):.80}. Name it by path: --passages a[].b"
        )

    def own(*names: str) -> str:
        return text_of(member.get(find_column(member, *names) or ""), f"{at}: a passage's {names[0]}")

    def marked(*names: str) -> bool:
        return own(*names).lower() in ("true", "1", "yes")

    pieces = member[column] if isinstance(member[column], list) else [member[column]]
    text, title = " ".join(text_of(piece, f"{at}: a passage's text") for piece in pieces).strip(), own("title")
    return Passage(
        text=text and ": ".join(filter(None, [title, text])),
        title=title,
        gold=marked("is_gold", "gold", "is_selected"),
        supporting=marked("is_supporting"),
        score=_score(member),
    )


def supporting_titles(row: Row) -> set[str]:
    """HotpotQA names the paragraphs that a question needs in a column of their own."""
    facts = unpack(look_up(row.values, "supporting_facts"))
    if isinstance(facts, dict):
        return set(map(str, facts.get("title") or ()))
    pairs = facts if isinstance(facts, list) else []
    return {str(pair[0] if isinstance(pair, list) else look_up(pair, "title")) for pair in pairs if pair}


def best_first(passages: Sequence[Passage]) -> list[Passage]:
    """Scores that rise or fall along the list show that it is ranked already, whichever way they count."""
    scores = [found.score for found in passages if found.score is not None]
    if len(scores) < len(passages) or scores == sorted(scores):
        return list(passages)
    return sorted(passages, key=lambda found: -(found.score or 0))


def question_rows(rows: Sequence[Row]) -> Iterator[Row]:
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
