"""Multiple-choice questions in an evaluation tool's log: what each asks, and which are one question."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from primacy.data.logs.lists import Listed, without_special_tokens
from primacy.data.logs.trial import Findings, Trial

_SHORTEST_FIELD = 4  # characters; a shorter one that turns up in the prompt may be an answer key
_SHORTEST_RESPACED = 20
_DEEPEST_FIELD = 4
_HEADING = re.compile(r"\W*(\w+ ?){1,3}[:\uff1a]\W*")  # Options:
_NOT_A_LETTER = re.compile(r"\W+")


def strings_in(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple) and depth < _DEEPEST_FIELD:
        for part in value.values() if isinstance(value, dict) else value:
            yield from strings_in(part, depth + 1)


def question_in(prompt: str, listed: Listed, fields: Iterable[str]) -> str:
    """All that the prompt asks, without the list, and without worked examples or a chat template, which may vary.

    That is the fields of the document that it shows. The line before the list is added if it is none of them, for a
    question that is very short or that the task put together.
    """
    shown = fields_shown(prompt, listed, fields)
    lines = (line.strip() for line in reversed(without_special_tokens(prompt[: listed.start]).splitlines()))
    nearest = next((line for line in lines if line and not (len(line) < 40 and _HEADING.fullmatch(line))), "")
    parts = [_squeezed(part) for text in shown for part in text.splitlines()]
    is_field = any(part and part in _squeezed(nearest) for part in parts)
    has_list = listed.end > listed.start
    return "\n".join([*shown, nearest] if not shown or (has_list and not is_field) else shown).strip()


def fields_shown(prompt: str, listed: Listed, fields: Iterable[str]) -> list[str]:
    """The fields that the prompt shows around its list, in its order. A field may hold the list too."""
    block, around = prompt[listed.start : listed.end].strip(), f"{prompt[: listed.start]}\n{prompt[listed.end :]}"
    squeezed = _squeezed(around)
    texts = {part.strip() for field in fields for part in (field.split(block) if block else [field])}
    shown = [
        text
        for text in texts - set(listed.options)
        if (len(text) >= _SHORTEST_FIELD and text in around)
        or (len(letters := _squeezed(text)) >= _SHORTEST_RESPACED and letters in squeezed)
    ]
    return sorted(shown, key=lambda text: (squeezed.rfind(_squeezed(text)), text))


def _squeezed(text: str) -> str:
    """A task may tidy a field's spaces and punctuation."""
    return _NOT_A_LETTER.sub("", text)


class Questions:
    """Gives one id to each question, known by its text and its options: logs number their questions as they like."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._ids: dict[tuple[str, tuple[str, ...]], str] = {}
        self._golds: dict[str, tuple[str, str | None]] = {}  # id -> the log that first had it, and its gold there

    def join(self, trial: Trial, log: str) -> Trial | None:
        """The trial under its question's id, or None if it has to be left out."""
        if len(set(trial.shown)) < len(trial.shown):
            self._findings.skipped["two options have the same text"] += 1
            return None
        key = (trial.text, tuple(sorted(trial.shown)))
        gold = trial.shown[trial.gold] if isinstance(trial.gold, int) else None
        if key not in self._ids:
            item = trial.item if trial.item not in self._golds else f"{trial.item}~{len(self._golds)}"
            self._ids[key], self._golds[item] = item, (log, gold)
        first_log, first_gold = self._golds[self._ids[key]]
        # Public test sets have such twins. Between two logs it is a fault in the shuffling, and is refused later.
        if first_log == log and first_gold != gold:
            self._findings.skipped["the same question comes earlier with another gold"] += 1
            return None
        return trial._replace(item=self._ids[key])
