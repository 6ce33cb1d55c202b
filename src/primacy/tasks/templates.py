"""Render a template into the prompt for one item in one order."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from jinja2 import TemplateSyntaxError, UndefinedError

from primacy.data.chats import Chat
from primacy.data.gold import letter
from primacy.data.items import Dataset, Item
from primacy.errors import InputError
from primacy.tasks.orders import Order
from primacy.tasks.prompt import AnswerKind, Prompt
from primacy.tasks.sandbox import Sandboxed

_CONTROL = "\ufdd0"  # a noncharacter, put before each special token that the template itself writes
_EDGE = "\ufdd2"  # another, put on both sides of each option to find it
SYSTEM_END = "\ufdd3"  # another, which parts a system message's template from the user message's
OF_THE_LIST = frozenset({"options", "marks", "tie", "descriptions", "examples"})
_OURS = OF_THE_LIST | {"text", "row"}
_BRACED = re.compile(r"\{([^{}\n]{1,100})\}")

_compile = lru_cache(maxsize=8)(Sandboxed)


DIRECTIVES = {
    "attend-last": "Pay particular attention to the last third of the options.",
    "attend-middle": "Pay particular attention to the middle third of the options.",
    "attend-equally": "Pay equal attention to every option, wherever it stands in the list.",
}


@lru_cache(maxsize=64)
def _marks(count: int, kind: AnswerKind) -> tuple[str, ...]:
    return tuple(mark(slot, kind) for slot in range(count))


def mark(slot: int, kind: AnswerKind) -> str:
    """A slot's number from 1, or its letter: A to Z, then AA, AB and so on."""
    return str(slot + 1) if kind == "number" else letter(slot)


class Prompter:
    def __init__(
        self,
        template: str,
        *,
        name: str = "the template",
        answer: AnswerKind = "text",
        ties: bool = False,
        lead: str = "",
        shown_as: dict[str, str] | None = None,
        specials: tuple[str, ...] = (),
        descriptions: Mapping[str, str] | None = None,
        examples: Sequence[Mapping[str, str]] = (),
    ) -> None:
        self.template, self._name, self._answer, self._ties = template, name, answer, ties
        self._lead, self.shown_as = lead, shown_as or {}
        self._descriptions, self.examples = descriptions, examples
        if written := sorted((token for token in specials if token in template), key=len, reverse=True):
            template = re.sub("|".join(map(re.escape, written)), lambda match: _CONTROL + match.group(), template)
        self._has_controls = bool(written)
        try:
            self._compiled = _compile(template)
        except TemplateSyntaxError as error:
            line = f", line {error.lineno}" if error.lineno else ""
            raise InputError(f"{name}{line}: {error.message} Templates are Jinja2.") from error
        self._names = self._compiled.names

    def check_on(self, dataset: Dataset) -> None:
        """As `check`; and where `text` is taken for the whole question, its other columns must be shown too."""
        first = dataset.items[0]
        self.check(first, has_text="text" in dataset.columns, among=dataset.items)
        read = self.columns(first)
        lacking = [column for column in dataset.beside if column not in read and column.partition(".")[0] not in read]
        if lacking and "text" in self._names:
            text = dataset.columns.get("text", "")
            raise InputError(
                f"{self._name} does not show the column {lacking[0]!r}, which seems to belong to the question. To put "
                f'it in `text`, give --text "{",".join([*lacking, text])}"; to leave it out, --text "{text}".'
            )

    def check(self, item: Item, *, has_text: bool, among: Sequence[Item] = ()) -> None:
        """Refuse a template that cannot render, or under which an audit would measure nothing.

        `among` is the data that the item comes from, whose items must not all get its prompt.
        """
        if "text" in self._names and not has_text and not item.text:
            raise InputError(f"{self._name} uses `text`, but no column was found for it. Name one with --text.")
        order = tuple(range(len(item.options)))
        prompt = self(item, order).text
        if name := self._in_single_braces(item, prompt):
            proper = f"{{{{ {name} }}}}" if name.isidentifier() else f'{{{{ row["{name}"] }}}}'
            raise InputError(
                f"{self._name} has {{{name}}} in single braces, so that part of the item would never reach the model. "
                f"Write {proper}, or {{{{ '{{{name}}}' }}}} if the braces are meant to be shown."
            )
        if len(set(item.options)) > 1 and prompt == self(item, order[1:] + order[:1]).text:
            raise InputError(
                f"{self._name} gives the same prompt in different orders. List `options` as they come, with, say, "
                "{% for option in options %}- {{ option }} {% endfor %}"
            )
        # Where there is a text, rows that differ only in other columns are the same item given twice.
        others = (other for other in among if (other.text != item.text if has_text else other.row != item.row))
        first = list(itertools.islice(others, 1))
        prompts = (self(other, tuple(range(len(other.options)))).text for other in itertools.chain(first, others))
        if first and all(other == prompt for other in prompts):
            raise InputError(
                f"{self._name} gives every item the same prompt, so the model would never see the item. "
                "Put {{ text }}, or a column's name in double braces, where the item should go."
            )

    def _in_single_braces(self, item: Item, prompt: str) -> str | None:
        """A part of the item that the template names as Python's `format` would, and that the prompt lacks."""
        for name in (name.strip() for part in self._compiled.plain_text for name in _BRACED.findall(part)):
            value = item.text if name == "text" else item.row.get(name)
            # A letter or a number is a gold answer, and `{answer}` then shows the model how to reply.
            lacking = isinstance(value, str) and len(value) > 2 and value not in prompt
            if name not in self._names and (lacking or (name == "text" and not self.columns(item))):
                return str(name)
        return None

    def columns(self, item: Item) -> list[str]:
        """The columns that the template may read."""
        return sorted(name for name in item.row if "row" in self._names or name in self._names - _OURS)

    def uses(self, name: str) -> bool:
        return name in self._names

    def __call__(self, item: Item, order: Order, examples: Sequence[Mapping[str, str]] | None = None) -> Prompt:
        """`examples` are the few-shot examples, where they are not in their own order."""
        options = tuple(map(self.shown_as.get, item.options, item.options)) if self.shown_as else item.options
        marks = _marks(len(order), self._answer)
        tie = mark(len(order), self._answer) if self._ties else None
        shown = tuple(options[option] for option in order)
        text = self._render(item, order, list(shown), examples)
        controls: tuple[int, ...] = ()
        if self._has_controls:
            controls = tuple(match.start() - count for count, match in enumerate(re.finditer(_CONTROL, text)))
            text = text.replace(_CONTROL, "")
        answers = options if self._answer == "text" else tuple(m for _, m in sorted(zip(order, marks, strict=True)))
        chat = None
        if SYSTEM_END in self.template:
            system, _, user = text.partition(SYSTEM_END)
            chat = Chat({"messages": [{"role": "system", "content": system}, {"role": "user", "content": user}]})
            text, controls = f"{system}\n\n{user}", ()
        return Prompt(
            text=text,
            options=options,
            answers=answers,
            kind=self._answer,
            tie=tie,
            lead=self._lead,
            controls=controls,
            chat=chat,
            item=item.text,
            shown=shown,
        )

    def located(self, item: Item, order: Order) -> Prompt:
        """The prompt with its options' spans, which costs three renderings."""
        return replace(self(item, order), spans=self.spans(item, order))

    def spans(self, item: Item, order: Order) -> tuple[tuple[int, int], ...]:
        """Where each slot's option lies in the prompt; empty unless the template writes each once, as it is."""
        shown = [self.shown_as.get(item.options[option], item.options[option]) for option in order]
        try:
            pieces = (
                self._render(item, order, [_EDGE + option + _EDGE for option in shown])
                .replace(_CONTROL, "")
                .split(_EDGE)
            )
        except InputError:  # it looks the options up
            return ()
        if pieces[1::2] != shown or "".join(pieces) != self(item, order).text:
            return ()
        edges = list(itertools.accumulate(map(len, pieces)))
        return tuple(zip(edges[:-1:2], edges[1::2], strict=True))

    def _render(
        self, item: Item, order: Order, shown: list[str], examples: Sequence[Mapping[str, str]] | None = None
    ) -> str:
        marks, row = list(_marks(len(shown) + 1, self._answer)), item.row_for(order)
        names: dict[str, Any] = {**row, "text": item.text, "options": shown, "marks": marks[:-1], "row": row}
        if self._descriptions:
            names["descriptions"] = [self._descriptions.get(item.options[option], "") for option in order]
        if self.examples:
            names["examples"] = list(examples or self.examples)
        if self._ties:
            names["tie"] = marks[-1]
        try:
            return self._compiled.render(names)
        except UndefinedError as error:
            known = ", ".join(sorted(map(str, names)))
            raise InputError(f"{self._name}, item {item.id}: {error.message}. It can use: {known}.") from error
        except Exception as error:  # a template can raise whatever its filters and operators do
            remedy = "Correct the template, or the item"
            raise InputError(f"{self._name} failed on item {item.id}: {error}. {remedy}.") from error


def spaced(labels: tuple[str, ...]) -> dict[str, str]:
    """Labels with spaces for underscores, unless that would lose one or make two alike."""
    shown = {label: label.replace("_", " ").strip() for label in labels}
    return shown if len(set(shown.values()) - {""}) == len(labels) else {}
