"""The list of options that a logged prompt showed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_LABEL = r"([A-Za-z]|\d{1,4})"
# The surest layout comes first.
_MARKERS = (
    re.compile(rf"^[ \t]*[(\[]?{_LABEL}(?:[.):\]][ \t]+| - )", re.MULTILINE),  # A. one a line
    re.compile(rf"(?<!\S)\({_LABEL}\)[ \t]*"),  # (A) all (B) in (C) a line
    re.compile(rf"^[ \t]*\[?{_LABEL}[.)\]\uff0e\u3001\uff1a\uff09][ \t]*", re.MULTILINE),  # A.no space
    re.compile(rf"(?<!\S){_LABEL}[.):][ \t]+"),  # A. all B. in C. a line
)
_SPECIAL_TOKEN = re.compile(r"<[|\uff5c][^<>\s]{1,40}>|<\w{1,20}\|>|<(?:start|end)_of_turn>|\[/?INST\]|</s>")


class Listed(NamedTuple):
    start: int  # where in the prompt the list lies
    end: int
    options: tuple[str, ...]


def find_list(prompt: str, labels: Sequence[str], known: Iterable[str]) -> Listed | None:
    """The prompt's last list with these labels: earlier ones are worked examples.

    `known` are the texts that the prompt was made from. They say where an option ends, be it after several lines or
    just before a chat template's end marker, and a list of them is preferred to one that only looks like a list.
    """
    texts = {text.strip() for text in known} - {""}
    longest_first = sorted(texts, key=len, reverse=True)
    lists = [
        (texts.issuperset(listed.options), -rank, listed)
        for rank, marker in enumerate(_MARKERS)
        for marks in _runs(marker.finditer(prompt), labels)
        if all((listed := _listed(prompt, marks, longest_first)).options)
    ]
    return max(lists)[-1] if lists else None


def find_bullets(prompt: str, options: Sequence[str]) -> Listed | None:
    """The options as the prompt last gives them one a line, with no labels."""
    lines = re.compile(rf"^[ \t]*(?:[-*\u2022][ \t]*)?({'|'.join(map(re.escape, options))})[ \t]*(?=$|<)", re.MULTILINE)
    last = list(lines.finditer(prompt))[-len(options) :]
    shown = tuple(line[1] for line in last)
    return Listed(last[0].start(), last[-1].end(), shown) if sorted(shown) == sorted(options) else None


def without_special_tokens(text: str) -> str:
    return _SPECIAL_TOKEN.sub("\n", text)


def _runs(marks: Iterable[re.Match[str]], labels: Sequence[str]) -> Iterator[list[re.Match[str]]]:
    runs: list[list[re.Match[str]]] = [[]]
    for mark in marks:
        if len(runs[-1]) < len(labels) and mark[1] == labels[len(runs[-1])]:
            runs[-1].append(mark)
        elif mark[1] == labels[0]:
            runs.append([mark])
    return (run for run in runs if len(run) > 1)


def _listed(prompt: str, marks: list[re.Match[str]], texts: list[str]) -> Listed:
    start, last = marks[0].start(), marks[-1].end()
    ends = [mark.start() for mark in marks[1:]] + [len(prompt)]
    rests = [prompt[mark.end() : end].strip() for mark, end in zip(marks, ends, strict=True)]
    options = [next((text for text in texts if _opens_with(rest, text)), "") for rest in rests]
    if not all(options):
        lead = prompt[start:last].lstrip()
        holder = next((text for text in texts if lead in text), None)
        rests[-1] = (holder.rpartition(lead)[2] if holder else without_special_tokens(rests[-1])).strip()
        lines = [rest.partition("\n")[0].strip() for rest in rests]
        options = [max(line, option, key=len) for line, option in zip(lines, options, strict=True)]
    return Listed(start, max(prompt.find(options[-1], last), last) + len(options[-1]), tuple(options))


def _opens_with(rest: str, text: str) -> bool:
    return rest.startswith(text) and not rest[len(text) : len(text) + 1].isalnum()
