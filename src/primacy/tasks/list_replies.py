"""Read a reply that gives several options, a ranking of them, a score, or a tool's call.

A reply that only recites the list would read as the order shown, so a ranking counts only where it is written as one.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

from primacy.data.chats import ToolCall, at
from primacy.tasks.mentions import Mention, OptionNames
from primacy.tasks.prompt import Answer, Prompt, Read

_CUE = re.compile(
    r"(?i)\b(?:answers?|labels?|intents?|tags?|topics?|categor(?:y|ies)|options?|selection|selected|rank(?:ing|ed)?|order)"
    r"(?: that apply)?[*_ ]{0,3}(?::|\bis\b:?|\bare\b:?)[*_]{0,3}"
)
_NONE = re.compile(
    r"(?i)\W*(?:none|nothing|n/a|no (?:labels?|options?|intents?|tags?))"
    r"(?: of \w+(?: \w+)?)?(?: appl\w+| fits?)?\W*|\[\s*\]"
)
_NEGATION = re.compile(r"(?i)\b(?:not|no|neither|nor|except|rather|instead|without|cannot|irrelevant)\b|n['\u2019]t\b")
_NUMBERING = re.compile(r"^\s*(?:[-*\u2022]|\d{1,4}[.)])\s+(?=\S)")
_NOUN = re.compile(r"(?i)^(?:passage|document|doc|option|item|candidate|response)\s*#?")
_EXPLAINED = re.compile(r"(?::|\s[-\u2013\u2014]|\s\().*")
_CALL = re.compile(r"""["']name["']\s*:\s*["']([^"']+)["']|<function=([^>]+)>|\bcall:([\w.-]+)""")
_NUMBER = r"(-?\d+(?:\.\d+)?)(?: ?(?:/|out of) ?\d+)?"
_SCORE = re.compile(
    rf"""(?i)\b(?:score|rating|grade)[*_" ]{{0,3}}(?::|=|\bis\b:?)[*_"\[\s]{{0,5}}{_NUMBER}"""
    r"(?![\d/]|\.\d| ?(?:-|to|or) ?\d)"
)


class ReadList(NamedTuple):
    options: tuple[int, ...]
    read: Read


def read_selection(text: str, names: OptionNames) -> ReadList | None:
    """Options that were not offered are left out, unless there is no other."""
    for part, read in _parts(text):
        if _NONE.fullmatch(part):
            return ReadList((), read)
        if options := _listed(part, names, r"[,;|\n]|\band\b"):
            return ReadList(tuple(sorted(options)), read)
    mentioned = {word.option for word in names.find(text) if isinstance(word, Mention)}
    if not mentioned or None in mentioned or _NEGATION.search(text):
        return None
    return ReadList(tuple(sorted(option for option in mentioned if option is not None)), "inferred")


def read_ranking(text: str, names: OptionNames, *, truncated: bool) -> ReadList | None:
    """A partial ranking stays partial. One with ties is not read, since those are written in the order shown."""
    if truncated:  # its last option may be half written
        text = re.sub(r"[^>,\n\]]*$", "", text)
    chains = [(line.rpartition(":")[2], "stated") for line in reversed(text.splitlines()) if line.count(">") > 0]
    for part, read in (*_parts(text), *chains[:1]):
        if not re.search(r"[\]\w]\s*=\s*[\[\w]", part) and (options := _listed(part, names, r"->|[>,;\n\u2192]")):
            return ReadList(options, cast(Read, read))
    return None


def stated_score(text: str, *, truncated: bool) -> tuple[str, Read] | None:
    """`4/5`, or a number after a cue. Of several that differ, as for several criteria, only one that ends the reply."""
    if not truncated and (alone := re.fullmatch(rf"[*\s]*{_NUMBER}[*.\s]*", text)):
        scores, read = [alone], "exact"
    else:
        scores = [score for score in _SCORE.finditer(text) if not truncated or score.end() < len(text) - 1]
        read = "stated" if _json(text) is None else "exact"
    if not scores or (len({score[1] for score in scores}) > 1 and re.search(r"\w", text[scores[-1].end() :])):
        return None
    return re.sub(r"\.0+$", "", scores[-1][1]), cast(Read, read)


def read_call(text: str, names: OptionNames, *, truncated: bool) -> Answer:
    """A tool's name alone, or calls as models write them. Any other finished reply calls no tool.

    A model that calls several tools tends to write them in the order shown, so the first is only an inferred pick.
    """
    if (option := names.exactly(text)) is not None and not truncated:
        return Answer(status="ok", choice=option, read="exact")
    if isinstance(value := _json(text), list | dict) and not (isinstance(value, dict) and "name" not in value):
        members = value if isinstance(value, list) else [value]
        called = [_tool_name(member) for member in members]
    else:
        called = [next(filter(None, written.groups())) for written in _CALL.finditer(text)]
    if not called:
        return Answer(status="cut_off") if truncated else Answer(status="tie", read="exact")
    if not (options := [option for name in called if (option := names.exactly(name)) is not None]):
        return Answer(status="unparsed")
    return Answer(status="ok", choice=options[0], read="exact" if len(set(options)) == 1 else "inferred")


def _tool_name(call: Any) -> str:
    """LangChain's parser gives it under `type`."""
    return str(at(call, ("function", "name")) or at(call, ("name",)) or at(call, ("type",)) or call)


def field_of(text: str, field: str) -> str | None:
    """The value of a JSON reply's field, at any depth, or a list where it comes several times.

    Another field may be an enum too, or name an option.
    """
    waiting, values = [_json(text)], []
    for value in waiting:
        if isinstance(value, dict) and field in value:
            values.append(value[field])
        else:
            waiting += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if not values:
        return None
    found = values[0] if len(values) == 1 else values
    return found if isinstance(found, str) else json.dumps(found, ensure_ascii=False)


def _json(text: str) -> Any:
    """All of the text, or its one fenced block."""
    fenced = text.split("```")
    with suppress(ValueError, RecursionError):
        return json.loads(fenced[1].removeprefix("json") if len(fenced) == 3 else text.strip().strip("`"))
    return None


def _parts(text: str) -> list[tuple[str, Read]]:
    """Where the list may be: all of the reply, a JSON object's one list, or what follows the last cue."""
    parts: list[tuple[str, Read]] = [(text.strip(), "exact")]
    if isinstance(fields := _json(text), dict):
        lists = [value for value in fields.values() if isinstance(value, list)]
        return [(json.dumps(lists[0]), "exact")] if len(lists) == 1 else []
    if cues := list(_CUE.finditer(text)):
        parts.append((text[cues[-1].end() :].strip().split("\n\n")[0], "stated"))
    return parts


def _listed(text: str, names: OptionNames, between: str) -> tuple[int, ...]:
    """The options of a text that is nothing but a list of them, each where it first comes."""
    if (whole := _option(text, names)) is not None:
        return (whole,)
    if isinstance(members := _json(text), list):
        options = [_option(str(member), names) for member in members]
        return tuple(dict.fromkeys(option for option in options if option is not None))
    lines = [line for line in text.splitlines() if line.strip()]
    for pieces in (lines, re.split(between, text), re.findall(r"\[\w+\]|\S+", text)):
        pieces = [piece for piece in pieces if piece.strip(" .[]")]
        options = [_option(piece, names) for piece in pieces]
        # A number that was not offered is a slip in a list. Any other stray word makes it prose.
        if all(option is not None or _bare(piece).isdigit() for piece, option in zip(pieces, options, strict=True)):
            return tuple(dict.fromkeys(option for option in options if option is not None))
    return ()


def _option(piece: str, names: OptionNames) -> int | None:
    """A numbered line may explain itself, where its own number cannot be taken for the option's."""
    unnumbered = _NUMBERING.sub("", piece)
    spellings = [piece, _bare(piece), _bare(unnumbered)]
    if unnumbered != piece and "\n" not in piece.strip() and names.prompt.form == "ranking":
        spellings.append(_bare(_EXPLAINED.sub("", unnumbered)))
    for spelling in spellings:
        if (option := names.exactly(spelling)) is not None:
            return option
    words = names.find(_bare(unnumbered))
    return words[0].option if len(words) == 1 and isinstance(words[0], Mention) else None


def _bare(piece: str) -> str:
    around = " \t\n.[]()*`\"'"
    return _NOUN.sub("", piece.strip(around)).strip(around)


def said(text: str, calls: Sequence[ToolCall], prompt: Prompt) -> str:
    """A reply as text: for calls, the tools' names where those are the answer, and else the first one's arguments."""
    if not calls:
        return text
    if prompt.form == "tool":
        return "\n".join(json.dumps({"name": call.name}) for call in calls)
    return calls[0].name if calls[0].name in prompt.options else calls[0].arguments
