"""Drop the letters that options carry, as in `(A) red`, which would contradict their slots once shuffled."""

import re
from collections.abc import Sequence

_OWN = re.compile(
    r"(?P<open>[(\[\uff08]?)(?P<mark>[A-Za-z]|\d{1,2})"
    r"(?P<close> ?[)\]\uff09]\.?|[.:](?!\S)|(?<!\d)[.:]|[\uff0e\uff1a\u3001](?!(?<=\d.)\d)| -(?= ))\s*"
)
_HEADING = re.compile(r"(?:^|(?<=\s))(?:(?:answer )?choices|options):?\Z", re.IGNORECASE)
_IN_TEXT = r"(?:\(?[A-Za-z]\)|[A-Z]\.|choice:)"
_LETTERS = 26


def without_marks(options: Sequence[str]) -> tuple[tuple[str, ...], bool] | None:
    """The options less marks that count up from A or 1, and whether those can be nothing else.

    `A. Smith` and `B. Jones` can be names, and only the other rows tell.
    """
    matches = [match for option in options if (match := _OWN.match(option)) and match.end() < len(option)]
    if len(matches) < max(2, len(options)) or len({(match["open"], match["close"]) for match in matches}) > 1:
        return None
    places = range(len(options))
    series = [[chr(ord(first) + at) for at in places] for first in "Aa"] + [[str(at + 1) for at in places]]
    if [match["mark"] for match in matches] not in series:
        return None
    texts = tuple(match.string[match.end() :] for match in matches)
    if all(_OWN.match(text + " ") and len(text) < 4 for text in texts):  # "(a) (c)" is a pair of statements
        return None
    return texts, len(options) > 3 or matches[0]["close"].strip()[0] in ")]\uff09"


def split_lettered(cell: str) -> list[str]:
    """The options of a cell such as `a) red, b) green`, with their letters; none if it is no such list."""
    first = _OWN.match(cell)
    if not first or first["mark"] not in ("A", "a"):
        return []
    options, start = [], 0
    for place in range(1, _LETTERS):
        mark = re.escape(first["open"] + chr(ord(first["mark"]) + place) + first["close"])
        if not (following := re.compile(rf"(?: ?[,;]\s?|\s){mark}").search(cell, start + 1)):
            break
        options.append(cell[start : following.start()].strip())
        start = following.end() - len(first["open"] + "A" + first["close"])
    return [*options, cell[start:]] if options else []


def split_question(text: str) -> tuple[str, list[str]]:
    """A question, and the options that its last lines list: with letters, or with dashes under a heading."""
    lines = [line.strip() for line in text.rsplit("\n", _LETTERS)]
    for count in range(2, len(lines)):
        listed = lines[-count:]
        if without_marks(listed) and not listed[0].lstrip("([")[0].isdecimal():
            return _less_heading(text.rsplit("\n", count)[0]), listed
        if _HEADING.fullmatch(lines[-count - 1]) and all(line.startswith("- ") for line in listed):
            return _less_heading(text.rsplit("\n", count)[0]), [line[2:].strip() for line in listed]
    return text, []


def without_list(text: str, options: Sequence[str]) -> str:
    """A question less its own copy of the options, which would stay in one order while the others move."""
    if len(options) > _LETTERS or not all(option and option in text for option in options):
        return text
    either = "|".join(map(re.escape, sorted(options, key=len, reverse=True)))
    listed = re.search(rf"(?<!\S)(?=\S)(?>\s*+{_IN_TEXT}\s*+(?:{either})[,;]?(?!\w)){{{len(options)}}}", text)
    if listed is None or not all(option in listed[0] for option in options):
        return text
    return f"{_less_heading(text[: listed.start()])}\n{text[listed.end() :].lstrip()}".strip()


def _less_heading(text: str) -> str:
    text = text.rstrip()
    heading = _HEADING.search(text, max(0, len(text) - 20))
    is_heading = heading and (text.endswith(":") or text[: heading.start()].endswith("\n"))
    return text[: heading.start()].rstrip() if heading and is_heading else text
