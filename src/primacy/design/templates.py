"""Render a template into the prompt for one item in one order."""

import itertools
import re
from dataclasses import replace
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, UndefinedError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from primacy.data.gold import letter
from primacy.data.items import Item
from primacy.design.orders import Order
from primacy.design.prompt import AnswerKind, Prompt
from primacy.errors import InputError

_CONTROL = "\ufdd0"  # a noncharacter, put before each special token that the template itself writes
_EDGE = "\ufdd2"  # another, put on both sides of each option to find it
_OURS = frozenset({"text", "options", "marks", "tie", "row"})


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
    ) -> None:
        self.template, self._name, self._answer, self._ties = template, name, answer, ties
        self._lead, self._shown_as = lead, shown_as or {}
        if written := sorted((token for token in specials if token in template), key=len, reverse=True):
            template = re.sub("|".join(map(re.escape, written)), lambda match: _CONTROL + match.group(), template)
        self._has_controls = bool(written)
        environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
        try:
            self._names = meta.find_undeclared_variables(environment.parse(template))
            self._compiled = environment.from_string(template)
        except TemplateSyntaxError as error:
            raise InputError(f"{name}, line {error.lineno}: {error.message} Templates are Jinja2.") from error

    def check(self, item: Item, *, has_text: bool) -> None:
        """Refuse a template that cannot render, or under which an audit would measure nothing."""
        if "text" in self._names and not has_text and not item.text:
            raise InputError(f"{self._name} uses `text`, but no column was found for it. Name one with --text.")
        order = tuple(range(len(item.options)))
        if len(set(item.options)) > 1 and self(item, order).text == self(item, order[1:] + order[:1]).text:
            raise InputError(
                f"{self._name} gives the same prompt in different orders. List `options` as they come, with, say, "
                "{% for option in options %}- {{ option }} {% endfor %}"
            )

    def columns(self, item: Item) -> list[str]:
        """The columns that the template may read."""
        return sorted(name for name in item.row if "row" in self._names or name in self._names - _OURS)

    def __call__(self, item: Item, order: Order) -> Prompt:
        options = tuple(self._shown_as.get(option, option) for option in item.options)
        marks = [mark(slot, self._answer) for slot in range(len(order))]
        tie = mark(len(order), self._answer) if self._ties else None
        text = self._render(item, [options[option] for option in order])
        controls: tuple[int, ...] = ()
        if self._has_controls:
            controls = tuple(match.start() - count for count, match in enumerate(re.finditer(_CONTROL, text)))
            text = text.replace(_CONTROL, "")
        answers = options if self._answer == "text" else tuple(m for _, m in sorted(zip(order, marks, strict=True)))
        return Prompt(
            text=text, options=options, answers=answers, kind=self._answer, tie=tie, lead=self._lead, controls=controls
        )

    def located(self, item: Item, order: Order) -> Prompt:
        """The prompt with its options' spans, which costs three renderings."""
        return replace(self(item, order), spans=self.spans(item, order))

    def spans(self, item: Item, order: Order) -> tuple[tuple[int, int], ...]:
        """Where each slot's option lies in the prompt; empty unless the template writes each once, as it is."""
        shown = [self._shown_as.get(item.options[option], item.options[option]) for option in order]
        try:
            pieces = self._render(item, [_EDGE + option + _EDGE for option in shown]).replace(_CONTROL, "").split(_EDGE)
        except InputError:  # it looks the options up
            return ()
        if pieces[1::2] != shown or "".join(pieces) != self(item, order).text:
            return ()
        edges = list(itertools.accumulate(map(len, pieces)))
        return tuple(zip(edges[:-1:2], edges[1::2], strict=True))

    def _render(self, item: Item, shown: list[str]) -> str:
        marks = [mark(slot, self._answer) for slot in range(len(shown) + 1)]
        names: dict[str, Any] = {**item.row, "text": item.text, "options": shown, "marks": marks[:-1], "row": item.row}
        if self._ties:
            names["tie"] = marks[-1]
        try:
            return self._compiled.render(names)
        except UndefinedError as error:
            known = ", ".join(sorted(map(str, names)))
            raise InputError(f"{self._name}, item {item.id}: {error.message}. It can use: {known}.") from error
        except Exception as error:  # a template can raise whatever its filters and operators do
            raise InputError(f"{self._name} failed on item {item.id}: {error}. Correct the template.") from error


def spaced(labels: tuple[str, ...]) -> dict[str, str]:
    """Labels with spaces for underscores, unless that would lose one or make two alike."""
    shown = {label: label.replace("_", " ").strip() for label in labels}
    return shown if len(set(shown.values()) - {""}) == len(labels) else {}
