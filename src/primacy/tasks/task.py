"""A task says what is reordered, gives the prompt for an order, and makes an outcome of the model's answer.

The list that is reordered need not be the list of answers: in a few-shot prompt it is the examples.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from primacy.data.chats import Api, Body, Chat, Tool, as_text
from primacy.data.items import Item
from primacy.data.request_lists import FoundList, label_of
from primacy.data.requests import provider_name
from primacy.data.task_items import levels_of
from primacy.errors import NotApplicableError
from primacy.tasks.orders import Order
from primacy.tasks.prompt import Answer, Prompt, Read, ReplyForm, Status
from primacy.tasks.replies import after_thinking
from primacy.tasks.templates import Prompter

TaskName = Literal["choose", "select", "rank", "score", "answer"]
FORMS: dict[TaskName, ReplyForm] = {"choose": "option", "select": "options", "rank": "ranking", "score": "level"}
SHORT_ANSWER = 4  # words, up to which a reply is itself a label


class Outcome(NamedTuple):
    """What a trial's answer comes to. The options that it credits share one choice between their slots."""

    status: Status
    choice: int | None = None  # the one option picked, or ranked first
    choices: tuple[int, ...] | None = None  # those selected or ranked, or the examples that carry the label
    label: str | None = None  # where the answer is none of the things reordered
    read: Read | None = None


class Task(ABC):
    watched = True  # a run stops if its first replies cannot be read
    free_text = False  # what a reply comes to depends on the item's other replies

    @abstractmethod
    def prompt(self, item: Item, order: Order) -> Prompt: ...

    def outcome(self, item: Item, answer: Answer) -> Outcome:
        return Outcome(answer.status, answer.choice, answer.choices, read=answer.read)

    def provisional(self) -> "Task":
        """The task that reads replies as they arrive."""
        return self

    def shortened(self, item: Item, options: Sequence[int]) -> "Task":
        """The same task with only these of the item's options, numbered anew."""
        raise NotApplicableError("it shortens the list, which cannot be done to few-shot examples")


@dataclass(frozen=True)
class Choice(Task):
    """A template's options, of which the model picks one, or for another task several, or their order."""

    prompter: Prompter
    name: TaskName = "choose"
    located: bool = False  # an edit may need to know where the list lies

    def prompt(self, item: Item, order: Order) -> Prompt:
        return _for_task((self.prompter.located if self.located else self.prompter)(item, order), self.name)

    def shortened(self, item: Item, options: Sequence[int]) -> Task:
        return self


def _for_task(prompt: Prompt, task: TaskName) -> Prompt:
    if task == "answer":  # the reply is free text
        return replace(prompt, options=(), answers=())
    if task == "score":  # a level keeps its number wherever it stands
        prompt = replace(prompt, answers=levels_of(prompt.options), kind="number")
    return prompt if task == "choose" else replace(prompt, form=FORMS[task])


@dataclass(frozen=True)
class FewShot(Task):
    """A template's examples. The labels keep their own order."""

    prompter: Prompter
    labels: tuple[str, ...]
    example_labels: tuple[str, ...]

    def prompt(self, item: Item, order: Order) -> Prompt:
        examples = [self.prompter.examples[number] for number in order]
        prompt = self.prompter(replace(item, options=self.labels), tuple(range(len(self.labels))), examples)
        return replace(prompt, shown=())  # a function that is given only the labels would never see the examples

    def outcome(self, item: Item, answer: Answer) -> Outcome:
        return _labelled(answer, self.labels, self.example_labels)


def _labelled(answer: Answer, labels: Sequence[str], example_labels: Sequence[str]) -> Outcome:
    if answer.choice is None:
        return Outcome(answer.status, read=answer.read)
    carrying = tuple(number for number, label in enumerate(example_labels) if label == labels[answer.choice])
    return Outcome("ok", None, carrying, labels[answer.choice], answer.read)


@dataclass(frozen=True)
class ToolChoice(Task):
    """One list of tools, offered with each item's text."""

    tools: Sequence[Tool]
    prompter: Prompter

    def prompt(self, item: Item, order: Order) -> Prompt:
        asked = self.prompter(item, order)
        messages = asked.chat.body["messages"] if asked.chat else [{"role": "user", "content": asked.text}]
        names = tuple(provider_name(tool.name) for tool in self.tools)
        body = {"messages": messages, "tools": [self.tools[n]._replace(name=names[n]).written("chat") for n in order]}
        shown = tuple(names[option] for option in order)
        return Prompt(
            text=as_text(body), options=names, answers=names, chat=Chat(body), form="tool", item=item.text, shown=shown
        )

    def shortened(self, item: Item, options: Sequence[int]) -> Task:
        return replace(self, tools=[self.tools[option] for option in options])


@dataclass(frozen=True)
class LoggedRequests(Task):
    """An application's own requests, each with one of its lists reordered."""

    requests: Mapping[str, tuple[Body, FoundList]]
    api: Api
    name: TaskName
    labels: tuple[str, ...]  # of few-shot examples: all that the log knows of

    def prompt(self, item: Item, order: Order) -> Prompt:
        logged, found = self.requests[item.id]
        body, options = found.reordered(logged, order), self.labels if found.labels else found.options
        marks = tuple(mark for _, mark in sorted(zip(order, found.marks, strict=True))) if found.marks else ()
        prompt = Prompt(
            text=as_text(body),
            options=options,
            answers=marks or options,
            kind="text" if not marks else "number" if marks[0].isdigit() else "letter",
            chat=Chat(body, self.api, logged=True),
            form="tool" if found.kind == "tools" else "option",
            field=found.field,
            item=item.text,
            shown=() if found.labels else tuple(options[option] for option in order),
        )
        return _for_task(prompt, self.name)

    def shortened(self, item: Item, options: Sequence[int]) -> Task:
        logged, found = self.requests[item.id]
        if not (shorter := found.shortened(logged, options)):
            raise NotApplicableError("it shortens the list, which can be done only to tools or to an enum alone")
        return replace(self, requests={item.id: shorter})

    def outcome(self, item: Item, answer: Answer) -> Outcome:
        if not (carried := self.requests[item.id][1].labels):
            return super().outcome(item, answer)
        # The log need not hold every label, and one that it lacks must not be taken for a shorter one that it has.
        said = label_of(after_thinking(answer.reply or "") or "").rstrip(".")
        if (
            answer.status in ("ok", "unparsed")
            and answer.read in (None, "inferred")
            and 0 < len(said.split()) <= SHORT_ANSWER
            and said not in self.labels
        ):
            return Outcome("ok", None, (), said, "exact")
        return _labelled(answer, self.labels, carried)
