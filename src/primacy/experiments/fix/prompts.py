"""The prompt for what a fix asks, and what a saved fix keeps in order to make it again."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, cast

from pydantic import JsonValue

from primacy.data.chats import Tool, tools_of
from primacy.data.items import Item
from primacy.errors import InputError, NotApplicableError
from primacy.experiments.audit.setup import prompter_for
from primacy.experiments.fix.remedies.base import Ask
from primacy.runs.config import RunConfig
from primacy.stats.intervals import Frozen
from primacy.tasks.answering import Answering
from primacy.tasks.orders import Order
from primacy.tasks.prompt import Prompt, Style
from primacy.tasks.task import Choice, FewShot, LoggedRequests, Task, TaskName, ToolChoice
from primacy.tasks.templates import Prompter


class Prompts:
    """With `cached`, a prompt says how much of its start other items' have too."""

    def __init__(self, task: Task, config: RunConfig, style: Style, *, cached: bool) -> None:
        self.task, self._shared, self._cached = task, config.labels is not None, cached
        self.is_free = task.free_text
        self._descriptions = cast(Mapping[str, str], config.settings.get("descriptions") or {})
        if isinstance(task, ToolChoice):
            self._descriptions = {tool.name: tool.description for tool in task.tools}
        if isinstance(task, Choice):
            template, lead = config.unlisted or (config.template, config.lead)
            self._unlisted = prompter_for(config.model_copy(update={"template": template, "lead": lead}), style)

    def __call__(self, item: Item, ask: Ask) -> Prompt:
        """The prompt's options are those asked about, in ascending number."""
        options, order, task = sorted(ask.order), ask.order, self.task
        if (
            len(options) < 2 - self.is_free
            or len(set(options)) < len(options)
            or options[0] < 0
            or options[-1] >= len(item.options)
        ):
            raise NotApplicableError(f"it asked for the order {ask.order!r:.80}, not two or more of the item's options")
        if not (whole := len(options) == len(item.options)):
            task = task.shortened(item, options)
            item = replace(item, options=tuple(item.options[option] for option in options), row=item.row_for(options))
            order = tuple(map({option: place for place, option in enumerate(options)}.__getitem__, order))
        if isinstance(task, Choice):
            prompt = self._worded(task, item, order, ask, whole=whole and ask.listed)
        else:
            prompt = task.prompt(item, order)
        if self.is_free and ask.first and not prompt.chat:
            prompt, ask = prompt.inserted(0, f"{ask.first}\n\n"), replace(ask, first="")
        changes = ask.first or ask.after_list or ask.last or ask.attention or ask.edits or not ask.listed
        if changes and (prompt.chat or not isinstance(task, Choice)):
            raise NotApplicableError("it needs a prompt that is one message, with the list in its template")
        if not (self._cached or ask.write):
            return prompt
        common = _common_start(prompt, item, (whole and self._shared) or not ask.listed)
        return replace(prompt, lead="" if ask.write else prompt.lead, common=common)

    def _worded(self, task: Choice, item: Item, order: Order, ask: Ask, *, whole: bool) -> Prompt:
        try:
            prompt = task.prompt(item, order) if ask.listed else self._unlisted(item, ())
        except InputError as error:
            if whole:
                raise
            raise NotApplicableError("it shows fewer options, and the template needs them all") from error
        if not ask.listed and prompt.kind != "text":
            raise NotApplicableError("a letter or number means nothing without the list: it needs --answer text")
        if ask.listed and (self._cached or ask.after_list):
            prompt = replace(prompt, spans=task.prompter.spans(item, order))
        if ask.last:
            cue = prompt.text.rstrip().rfind("\n")  # a last line such as "Answer:" stays last
            at = cue if cue > 0 and prompt.text.rstrip().endswith(":") else len(prompt.text)
            prompt = prompt.inserted(at, f"\n{ask.last}")
        if ask.after_list and prompt.spans:
            line_end = prompt.text.find("\n", prompt.spans[-1][1])
            prompt = prompt.inserted(len(prompt.text) if line_end < 0 else line_end, f"\n\n{ask.after_list}")
        elif ask.after_list:  # the template reworks the options, so the list's end is not known
            prompt = prompt.inserted(0, f"{ask.after_list}\n\n")
        return prompt.inserted(0, f"{ask.first}\n\n") if ask.first else prompt

    def content(self, item: Item) -> str:
        """What tells this item from others: its text, or where the template reads other columns, its whole prompt."""
        if isinstance(self.task, Choice | FewShot | ToolChoice) and self.task.prompter.columns(item):
            return self.task.prompt(item, tuple(range(len(item.options)))).text
        return item.text

    def descriptions(self, item: Item) -> Mapping[str, str]:
        if isinstance(self.task, LoggedRequests):
            return {tool.name: tool.description for tool in tools_of(self.task.requests[item.id][0])}
        return self._descriptions


def _common_start(prompt: Prompt, item: Item, same_list: bool) -> int:
    own = (prompt.text.rfind if prompt.chat else prompt.text.find)(item.text) if item.text else -1
    if not prompt.spans:
        return max(own, 0) if same_list else 0
    own = prompt.spans[-1][1] if own < 0 else own
    return own if same_list else min(own, prompt.spans[0][0])


class SavedTask(Frozen):
    """What a task's prompts are made from, besides the contest's configuration."""

    vary: str | None = None  # which of a request's lists
    tools: tuple[tuple[str, str, dict[str, JsonValue]], ...] = ()
    examples: tuple[dict[str, str], ...] = ()  # few-shot, as the template is given them,
    example_labels: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # and the answers, where those are what is reordered
    shown_as: dict[str, str] = {}

    @classmethod
    def of(cls, task: Task, config: RunConfig, vary: str | None) -> Self:
        task = task.asking if isinstance(task, Answering) else task
        if isinstance(task, LoggedRequests):
            # An earlier turn's answer that only one request has may be that user's own text.
            uses = Counter(label for _, found in task.requests.values() for label in set(found.labels))
            labels = tuple(label for label in task.labels if uses and uses[label] != 1)
            return cls(vary=vary or str(config.settings["vary"]), labels=labels)
        if isinstance(task, ToolChoice):
            return cls(vary="tools", tools=tuple(task.tools))
        prompter = cast(Choice | FewShot, task).prompter
        fields: dict[str, Any] = {"examples": prompter.examples, "shown_as": prompter.shown_as}
        if isinstance(task, FewShot):
            fields |= {"example_labels": task.example_labels, "labels": task.labels}
        return cls(**fields) if prompter.examples else cls()

    def task(self, config: RunConfig, style: Style) -> Task:
        """For items from a table."""
        if self.tools:
            return ToolChoice([Tool(*tool) for tool in self.tools], Prompter(config.template or ""))
        if not self.examples:
            return Choice(prompter_for(config, style), task_name(config))
        prompter = Prompter(
            config.template or "",
            shown_as=self.shown_as,
            specials=style.specials,
            descriptions=cast(dict[str, str] | None, config.settings.get("descriptions")),
            examples=self.examples,
        )
        return FewShot(prompter, self.labels, self.example_labels) if self.labels else Choice(prompter)


def task_name(config: RunConfig) -> TaskName:
    return cast(TaskName, config.settings.get("task", "choose"))


def kind_of(config: RunConfig) -> str:
    """Which remedies suit it."""
    return "examples" if config.settings.get("vary") == "examples" else task_name(config)
