"""Multiple-choice questions in an evaluation tool's log: the list that a prompt showed, and which are one question."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from primacy.data.logs.trial import Findings, Trial

_MARKERS = (
    re.compile(r"^[ \t]*[(\[]?([A-Za-z]|\d{1,4})[.):\]][ \t]+", re.MULTILINE),  # A. one a line
    re.compile(r"(?<!\S)\(([A-Za-z]|\d{1,4})\)[ \t]+"),  # (A) all (B) in (C) a line
)


class Listed(NamedTuple):
    start: int  # where in the prompt the list begins
    options: tuple[str, ...]


def find_list(prompt: str, labels: Sequence[str], known: Iterable[str]) -> Listed | None:
    """The prompt's last list with these labels: earlier ones are worked examples.

    An option ends with its line, unless it is one of the `known` texts, which may run over several.
    """
    texts = sorted((text.strip() for text in known), key=len, reverse=True)
    lists = [marks for marker in _MARKERS if (marks := _last_list(marker.finditer(prompt), labels))]
    if not lists:
        return None
    marks = max(lists, key=lambda marks: (marks[0].start(), len(marks)))
    options = []
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(prompt)], strict=True):
        rest = prompt[mark.end() : end].strip()
        line = rest.partition("\n")[0].strip()
        options.append(next((text for text in texts if len(text) >= len(line) and rest.startswith(text)), line))
    return Listed(marks[0].start(), tuple(options))


def _last_list(marks: Iterable[re.Match[str]], labels: Sequence[str]) -> list[re.Match[str]]:
    last: list[re.Match[str]] = []
    current: list[re.Match[str]] = []
    for mark in marks:
        if len(current) < len(labels) and mark[1] == labels[len(current)]:
            current.append(mark)
        elif mark[1] == labels[0]:
            current = [mark]
        if len(current) > 1:
            last = current
    return last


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
