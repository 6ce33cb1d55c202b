"""Find the ordered lists in a chat request, and put one in another order while all else stays as it is."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from primacy.data.chats import (
    SCHEMA_KEYS,
    Body,
    Place,
    Tool,
    at,
    format_place,
    is_all_text,
    plain_messages,
    texts,
    tools_of,
    turns_key,
    with_value,
)
from primacy.data.rows import ANSWER_NAMES, CLASS_NAMES, MAX_DEPTH, find_column
from primacy.data.text_lists import Span, lists_in

LONGEST_LABEL = 200  # characters, in a few-shot answer
_BETWEEN = re.compile(r"""["'`]?\s*(?:[,|/;]\s*(?:or |and )?| or | and )["'`]?""")


class Moving(NamedTuple):
    """One place where a list is written: its options, each as a span of the text there or of the array."""

    place: Place
    spans: tuple[Span, ...]  # in the order in which they are written
    options: tuple[int, ...]  # the option that each holds

    def reordered(self, body: Body, order: Sequence[int]) -> Body:
        """In the logged order nothing moves, even where this place lists the options differently from another."""
        if list(order) == sorted(order):
            return body
        whole, by_option = at(body, self.place), dict(zip(self.options, self.spans, strict=True))
        pieces, done = [], 0
        for (start, end), option in zip(self.spans, order, strict=True):
            pieces += [whole[done:start], whole[slice(*by_option[option])]]
            done = end
        pieces.append(whole[done:])
        moved = "".join(pieces) if isinstance(whole, str) else list(itertools.chain(*pieces))
        return dict(with_value(body, self.place, moved))


@dataclass(frozen=True, slots=True, kw_only=True)
class FoundList:
    names: tuple[str, ...]  # what --vary may call it, the most exact first
    about: str
    options: tuple[str, ...]
    places: tuple[Moving, ...]
    marks: tuple[str, ...] = ()  # by slot: the numbers or letters, which stay in place
    labels: tuple[str, ...] = ()  # of few-shot examples, by option
    field: str | None = None  # the JSON field that holds the answer
    many: bool = False  # and takes a list of options
    instructs: bool = False  # these two as in `TextList`
    open_ended: bool = False
    passages: bool = False  # its options are whole passages, to answer from

    @property
    def kind(self) -> str:
        return self.names[-1]

    def reordered(self, body: Body, order: Sequence[int]) -> Body:
        for moving in self.places:
            body = moving.reordered(body, order)
        return body

    def shortened(self, body: Body, options: Sequence[int]) -> tuple[Body, "FoundList"] | None:
        """With only these options, in ascending number. None unless the list is passages, or one array alone."""
        if self.passages:
            return self._cut(body, options)
        if (
            self.labels
            or len(self.places) > 1
            or not isinstance(whole := at(body, place := self.places[0].place), list)
        ):
            return None
        kept = replace(self, options=tuple(self.options[n] for n in options), places=_in_array(place, len(options)))
        return with_value(body, place, [whole[option] for option in options]), kept

    def _cut(self, body: Body, options: Sequence[int]) -> tuple[Body, "FoundList"]:
        """The passages move up to the first slots, and the other slots go with their numbers or tags."""
        ((place, spans, _),), count = self.places, len(options)
        whole = at(body, place)
        text, kept = whole[: spans[0][0]], list[Span]()
        for slot, option in enumerate(options):
            text += whole[spans[slot - 1][1] : spans[slot][0]] if slot else ""
            kept.append((len(text), len(text := text + whole[slice(*spans[option])])))
        moving, names = Moving(place, tuple(kept), tuple(range(count))), tuple(self.options[n] for n in options)
        shorter = replace(self, options=names, places=(moving,), marks=self.marks[:count])
        return with_value(body, place, text + whole[spans[-1][1] :]), shorter

    def question(self, body: Body) -> str:
        """The user's last message, less any passages."""
        if self.passages:
            place, spans, _ = self.places[0]
            body = with_value(body, place, at(body, place)[: spans[0][0]] + at(body, place)[spans[-1][1] :])
        return next((text for _, role, text in reversed(list(texts(body))) if role == "user"), "")


def find_lists(body: Body, task: str | None = None) -> list[FoundList]:
    """A list in a message that is also an enum is one list. In a rubric, a number is part of its option."""
    marks_move = task == "score"
    written = [(place, role, text) for place, role, text in texts(body) if role in ("system", "user")]
    in_text = ((place, role, listed) for place, role, text in written for listed in lists_in(text, marks_move))
    lists = [
        FoundList(
            names=(f"list:{number}", "list"),
            about=f"a {listed.style} list{' of instructions' * listed.instructs} in a {role} message",
            options=listed.options,
            places=(Moving(place, listed.spans, tuple(range(len(listed.spans)))),),
            marks=listed.marks,
            instructs=listed.instructs,
            open_ended=listed.open_ended,
        )
        for number, (place, role, listed) in enumerate(in_text, 1)
    ]
    if task == "answer":
        return [_as_passages(listed, body) for listed in lists if not listed.instructs]
    enums = []
    for enum in _enums(body):
        answers = [listed for listed in lists if not listed.instructs]
        twins = [listed for listed in answers if _same_options(listed, enum)]
        if twins and (len(twins) == 1 or not marks_move):  # two rubrics may have no more than their numbers in common
            lists = [listed for listed in lists if listed not in twins]
            enums.append(_joined(twins, enum))
            continue
        marked = [listed for listed in answers if sorted(listed.marks) == sorted(enum.options)]
        lists = [replace(each, field=enum.field, many=enum.many) if each in marked + twins else each for each in lists]
        inline = (moving for place, _, text in written for moving in _inline(place, text, enum.options))
        enums.append(replace(enum, places=(*enum.places, *inline)))
    return [*_tools(body), *enums, *_examples(body), *lists]


def _as_passages(listed: FoundList, body: Body) -> FoundList:
    place, spans, _ = listed.places[0]
    return replace(listed, options=tuple(at(body, place)[start:end].strip() for start, end in spans), passages=True)


def _in_array(place: Place, count: int, start: int = 0, width: int = 1) -> tuple[Moving]:
    spans = tuple((first, first + width) for first in range(start, start + count * width, width))
    return (Moving(place, spans, tuple(range(count))),)


def _tools(body: Body) -> Iterator[FoundList]:
    if len(names := tuple(tool.name for tool in tools_of(body))) > 1:
        yield FoundList(names=("tools",), about="the tools", options=names, places=_in_array(("tools",), len(names)))


def forced_tool(body: Body) -> str | None:
    choice = body.get("tool_choice")
    return Tool.read(choice).name or None if isinstance(choice, dict) else None


def _enums(body: Body) -> Iterator[FoundList]:
    """In the reply's schema, or in that of a tool which must be the one called."""
    schemas = [place] if (place := format_place(body)) else []
    for number, tool in enumerate(tools := tools_of(body)):
        if len(tools) == 1 or tool.name == forced_tool(body):
            holders: tuple[Place, ...] = (("tools", number, "function"), ("tools", number))
            places = ((*holder, key) for holder in holders for key in SCHEMA_KEYS)
            schemas += [place for place in places if at(body, place)]
    for root in schemas:
        for place, field, many in dict.fromkeys(_enum_places(body, root)):
            values = tuple(value if isinstance(value, str) else json.dumps(value) for value in at(body, place))
            about = f"the enum of the field {field}"
            places_of = _in_array(place, len(values))
            yield FoundList(
                names=(f"enum:{field}", "enum"), about=about, options=values, places=places_of, field=field, many=many
            )


def _properties(schema: Any, place: Place = (), depth: int = 0) -> Iterator[tuple[str, Place]]:
    """Each field's name and the place of its schema, at any depth."""
    members = schema.items() if isinstance(schema, dict) else enumerate(schema) if isinstance(schema, list) else ()
    for key, inner in members if depth < MAX_DEPTH else ():
        if key == "properties" and isinstance(inner, dict):
            yield from ((str(name), (*place, key, name)) for name in inner)
        yield from _properties(inner, (*place, key), depth + 1)


def _enum_places(body: Body, root: Place) -> Iterator[tuple[Place, str, bool]]:
    """Pydantic writes an enum once, under $defs, and refers to it."""

    def within(place: Place, many: bool, hops: int) -> Iterator[tuple[Place, bool]]:
        if not isinstance(schema := at(body, place), dict) or hops > 4:
            return
        if isinstance(schema.get("enum"), list) and len(schema["enum"]) > 1:
            yield (*place, "enum"), many
        if str(schema.get("$ref")).startswith("#/"):
            yield from within((*root, *schema["$ref"].split("/")[1:]), many, hops + 1)
        yield from within((*place, "items"), True, hops + 1)
        for key in schema.keys() & {"anyOf", "oneOf", "allOf"}:
            for number in range(len(schema[key])):
                yield from within((*place, key, number), many, hops + 1)

    written = json.dumps(schema := at(body, root))
    for name, field in _properties(schema):
        repeats = "items" in field[:-2] or '"items": {"$ref": "#/' + "/".join(map(str, field[:2])) + '"' in written
        yield from ((place, name, many) for place, many in within((*root, *field), repeats, 0))


def _examples(body: Body) -> Iterator[FoundList]:
    """The turns before the last, where each is a question with a short answer."""
    turns = body.get(key := turns_key(body))
    if not isinstance(turns, list):
        return
    roles = [turn.get("role") for turn in turns]
    start = next((number for number, role in enumerate(roles) if role not in ("system", "developer")), 0)
    count = (len(turns) - start) // 2
    if count < 2 or roles[start:] != ["user", "assistant"] * count + ["user"] or not is_all_text(body):
        return
    said = [message["content"] for message in plain_messages({key: turns[start:-1]})]
    hands_over = any(re.match(r"\[\d+\] ", question) for question in said[::2])  # passages, a turn each
    if len(said) == 2 * count and not hands_over and all(len(answer) <= LONGEST_LABEL for answer in said[1::2]):
        labels = tuple(map(label_of, said[1::2]))
        yield FoundList(
            names=("examples",),
            about="the few-shot turns",
            options=example_names(said[::2], labels),
            places=_in_array((key,), count, start, 2),
            labels=labels,
        )


def example_names(questions: Sequence[str], labels: Sequence[str]) -> tuple[str, ...]:
    """Numbered, since an example may be given twice."""
    return tuple(
        f"{number}. {text} -> {label}" for number, (text, label) in enumerate(zip(questions, labels, strict=True), 1)
    )


def label_of(answer: str) -> str:
    """An answer's text or, of a JSON object, the value of its one field or of the field named as a label."""
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(answer), dict):
            if name := find_column(fields, *CLASS_NAMES, *ANSWER_NAMES):
                return str(fields[name])
            if len(fields) == 1:
                return str(*fields.values())
    return answer.strip()


def _same_options(listed: FoundList, enum: FoundList) -> bool:
    return sorted(map(_key, listed.options)) == sorted(map(_key, enum.options)) and len(
        set(map(_key, enum.options))
    ) == len(enum.options)


def _key(option: str) -> str:
    """A rubric's level goes by its number."""
    level = re.match(r"(?:[A-Z][a-z]{3,9} (?=\d+:))?(-?\d+(?:\.\d+)?)\b", option)
    return level[1] if level else option.casefold().replace("_", " ")


def _joined(lists: Sequence[FoundList], enum: FoundList) -> FoundList:
    """The options are the enum's values, numbered as the first list has them."""
    numbers = {_key(option): number for number, option in enumerate(lists[0].options)}
    places = tuple(
        moving._replace(options=tuple(numbers[_key(option)] for option in listed.options))
        for listed in (*lists, enum)
        for moving in listed.places
    )
    return replace(
        enum,
        names=(enum.names[0], *lists[0].names, "enum"),
        about=f"{enum.about}, which is also {lists[0].about}",
        options=tuple(sorted(enum.options, key=lambda option: numbers[_key(option)])),
        places=places,
        open_ended=any(listed.open_ended for listed in lists),
    )


def _inline(place: Place, text: str, options: Sequence[str]) -> Iterator[Moving]:
    """A run such as `a, b or c` that names each of an enum's values once."""
    if not all(option and option in text for option in options):
        return
    longest_first = sorted(options, key=len, reverse=True)
    run: list[re.Match[str]] = []
    for match in re.finditer(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)", text):
        run = [*run, match] if run and _BETWEEN.fullmatch(text, run[-1].end(), match.start()) else [match]
        if len(run) == len(options) and {named[0] for named in run} == set(options):
            yield Moving(place, tuple(named.span() for named in run), tuple(options.index(named[0]) for named in run))
            return
