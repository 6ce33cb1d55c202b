"""Find the bulleted, numbered and tagged lists in a message, and where each of their options begins and ends."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

LONGEST_NAME = 60  # characters before a description
Span = tuple[int, int]
_MARKER = re.compile(
    r"(?m)^(?P<indent>[ \t]*)(?:(?P<bullet>[-*+\u2022])|(?P<left>(?:[A-Z][a-z]{3,9} )?[\[(]?)"
    r"(?P<mark>\d{1,4}|[A-Za-z])(?P<right>[.)]|\]:?|:|(?<=\d) [-=\u2013]))[ \t]+(?=\S)"
)
_OPENING_TAG = re.compile(r"<([A-Za-z][\w-]{0,40})(\s[^<>]{0,300})?>")
_ATTRIBUTE = re.compile(r"""\b(name|id|index|number|n)\s*=\s*["']?([^"'>]+?)(?:["']|\s|$)""")
_HEAD = re.compile(rf"(.{{1,{LONGEST_NAME}}}?)(?::[*_`]{{0,3}}\s|\s[-\u2013\u2014]\s|\s\()")
_TRAILING_HEADING = re.compile(r"\n(?:#{1,6} [^\n]*|[ \t\r]*\n(?:\*\*[^\n]*\*\*|[^\n]{1,60}:))\Z")
_OF_INSTRUCTIONS = re.compile(r"(?i)\b(?:steps|instructions|rules|guidelines)\W{0,4}\Z")
_PARAGRAPH, _LINE = re.compile(r"\S(?:[^\n]*(?:\n[^\n]*\S)*)"), re.compile(r"\S[^\n]*")


class TextList(NamedTuple):
    style: str
    spans: tuple[Span, ...]
    options: tuple[str, ...]
    marks: tuple[str, ...]
    instructs: bool = False  # its heading says that it holds steps or rules, and so no answers
    open_ended: bool = False  # it is unclear where its last option ends


@lru_cache(maxsize=64)  # many requests share a system message
def lists_in(text: str, marks_move: bool) -> tuple[TextList, ...]:
    """In their order, less any that lies inside an option of another."""
    outer: list[TextList] = []
    for listed in sorted((*_tagged(text), *_marked(text, marks_move)), key=lambda listed: listed.spans[0]):
        if not outer or listed.spans[0][0] >= outer[-1].spans[-1][1]:
            outer.append(listed)
    return tuple(outer)


def _marked(text: str, marks_move: bool) -> Iterator[TextList]:
    runs: list[list[re.Match[str]]] = []
    latest: dict[tuple[str, ...], list[re.Match[str]]] = {}  # by the look of the marker
    for marker in _MARKER.finditer(text):
        run = latest.get(look := marker.group("indent", "bullet", "left", "right"))
        if run and _follows(text, run[-1], marker, marks_move):
            run.append(marker)
        else:
            runs.append([marker])
            latest[look] = runs[-1]
    for run in runs:
        first = run[0]["mark"]
        if len(run) < 2 or not (first in (None, "0", "1", "a", "A") or (marks_move and first.isdigit())):
            continue
        bodies = [
            _TRAILING_HEADING.sub("", text[marker.end() : after.start()].rstrip()).rstrip()
            for marker, after in itertools.pairwise(run)
        ]
        last = _last_option(text[run[-1].end() :], bodies, run[0]["indent"])
        ends = [marker.end() + len(body) for marker, body in zip(run, [*bodies, last or ""], strict=True)]
        stays = bool(first) and not marks_move
        spans = tuple(
            (marker.end("indent") if first and not stays else marker.end(), end)
            for marker, end in zip(run, ends, strict=True)
        )
        shown = [text[start:end] for start, end in spans]
        yield TextList(
            style="numbered" if first else "bulleted",
            spans=spans,
            options=tuple(shown) if marks_move else _names(shown),
            marks=tuple(marker["mark"] for marker in run) if stays else (),
            instructs=bool(_OF_INSTRUCTIONS.search(text[max(run[0].start() - 40, 0) : run[0].start()].rstrip())),
            open_ended=last is None,
        )


def _last_option(rest: str, others: Sequence[str], indent: str) -> str | None:
    """No marker ends it, so it takes the shape that the others share. None where they share none and text follows."""
    if not any(re.search(r"\n\S", other) for other in others):
        further = re.match(rf"[^\n]*(?:\n{indent}[ \t]+\S[^\n]*)*", rest)
        return further[0].rstrip() if further else rest
    for unit in (_LINE, _PARAGRAPH):
        if len(counts := {len(unit.findall(other)) for other in others}) == 1:
            *_, final = itertools.islice(unit.finditer(rest), *counts)
            return rest[: final.end()].rstrip()
    return rest.rstrip() if len(_PARAGRAPH.findall(rest)) == 1 else None


def _follows(text: str, before: re.Match[str], marker: re.Match[str], may_descend: bool) -> bool:
    if marker["bullet"]:  # nothing but indented lines may part two bullets
        return not re.search(rf"\n{before['indent']}\S", text[before.end() : marker.start()].rstrip())
    earlier, later = (int(mark) if mark.isdigit() else 10**6 + ord(mark) for mark in (before["mark"], marker["mark"]))
    return later - earlier == 1 or (may_descend and later - earlier == -1)


def _tagged(text: str) -> Iterator[TextList]:
    """Elements of one name, side by side. Where an attribute counts them, their tags stay and their contents move."""
    runs: list[list[tuple[re.Match[str], int, int]]] = []  # each element's opening tag, and where its closing one lies
    latest: dict[str, list[tuple[re.Match[str], int, int]]] = {}
    unclosed: set[str] = set()
    for tag in _OPENING_TAG.finditer(text):
        run = latest.get(tag[1])
        if tag[1] in unclosed or (run and tag.start() < run[-1][2]):
            continue
        if (closing := text.find(f"</{tag[1]}>", tag.end())) < 0:
            unclosed.add(tag[1])
            continue
        if not run or text[run[-1][2] : tag.start()].strip():
            runs.append(run := [])
            latest[tag[1]] = run
        run.append((tag, closing, closing + len(tag[1]) + 3))
    for run in (run for run in runs if len(run) > 1):
        ids = [match[2] if (match := _ATTRIBUTE.search(tag[2] or "")) else "" for tag, _, _ in run]
        contents = _names([text[tag.end() : closing].strip() for tag, closing, _ in run])
        counted = any(ids == [str(start + number) for number in range(len(run))] for start in (0, 1))
        if (
            counted
            and len({(tag[2] or "").replace(name, "", 1) for (tag, _, _), name in zip(run, ids, strict=True)}) == 1
        ):
            yield TextList("tagged", tuple((tag.end(), closing) for tag, closing, _ in run), contents, tuple(ids))
        else:
            yield TextList(
                "tagged", tuple((tag.start(), end) for tag, _, end in run), tuple(ids) if all(ids) else contents, ()
            )


def _names(options: Sequence[str]) -> tuple[str, ...]:
    """Where each option is a name and a description, the names."""
    heads = [match[1] if (match := _HEAD.match(option)) else option for option in options]
    names = tuple(head.strip("*`\"': ") for head in heads)
    return (
        names
        if len(set(names)) == len(options) and all(0 < len(name) <= LONGEST_NAME for name in names)
        else tuple(options)
    )
