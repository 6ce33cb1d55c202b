"""What a tokenizer's chat template writes around a question, its tools and its answer."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from primacy.data.chats import Body, Tool, plain_messages, spelt_out, tools_of
from primacy.errors import InputError
from primacy.models.local.packing import common_length

# Noncharacters, which no real text holds.
_ASKED, _ANSWERED = "\ufdd1asked\ufdd1", "\ufdd1answered\ufdd1"
_THOUGHT = r"[\w:]*(?:think|thought|reason)\w*"
_OPEN_THOUGHT = re.compile(rf"(?i)([<\[\u25c1])({_THOUGHT}[>\]\u25b7])(\s*)\Z")
_CLOSED_THOUGHT = re.compile(rf"(?i)[<\[\u25c1]/{_THOUGHT}[>\]\u25b7]")

# Some templates print the date, and a run must not depend on its day. transformers hands a template no function of
# ours, so a macro stands in for its clock.
_TODAY = datetime.datetime(2025, 1, 1)
_FIELDS = {f"%{code}": _TODAY.strftime(f"%{code}") for code in "aAbBdFHIjmMpSTuwyYzZ"}
_FIELDS |= {"%-d": "1", "%-m": "1", "%e": " 1"}
_REPLACED = "".join(f" | replace('{field}', '{value}')" for field, value in _FIELDS.items())
_CLOCK = "{% macro strftime_now(format) %}{{ format" + _REPLACED + " }}{% endmacro %}\n"

_TOOL = Tool("probed_tool_name", "A tool.", {"type": "object", "properties": {}})


class ChatTemplate:
    """It is learnt by rendering a few chats."""

    def __init__(self, tokenizer: Any, system: str | None) -> None:
        self._tokenizer, self._system = tokenizer, system
        self._parts = False
        if not self._shows_all():
            self._parts = True  # a model that also sees may take a message only as a list of typed parts
            if not self._shows_all():
                raise InputError(self._refusal())
        if system and self.asked(_ASKED) == self._render(_ASKED, system=_ANSWERED):
            raise InputError("The model's chat template leaves out a system message. Put it at the top of --template.")
        finished, closing = self._render(_ASKED, _ANSWERED).rsplit(_ANSWERED, 1)
        # A score leaves no room to think. A finished turn may say so by an empty thought; else the usual switch does.
        self._switch: dict[str, Any] = {} if _CLOSED_THOUGHT.search(_tail(finished)) else {"enable_thinking": False}
        self._invitation = _tail(self._render(_ASKED, **self._switch))
        self.opening = self._opening()  # what lies between a question and its scored answer
        # GLM writes nothing after its last turn: it ends a reply with the token that starts the user's next.
        self.closing = closing if closing.strip() else self._handover()
        self.is_own_turn = self.scored(_ASKED) == finished and self.closing == closing
        opened = _OPEN_THOUGHT.search(_tail(self.asked(_ASKED)))
        self.open_thought = opened.group() if opened else ""  # the tag behind which a written reply starts

    def asked(self, text: str) -> str:
        """The chat up to where the model starts to write."""
        return self._render(text)

    def scored(self, text: str) -> str:
        """The chat up to where the answer itself stands."""
        asked = self._render(text, **self._switch)
        common = common_length(self._invitation, self.opening)
        return asked.removesuffix(self._invitation[common:]) + self.opening[common:]

    def whole(self, body: Body, *, scoring: bool, lead: str) -> str:
        """A request's messages and tools. What the template cannot show is added to the system message."""
        messages = plain_messages(body)
        if messages[0]["role"] != "system" and self._system:
            messages.insert(0, {"role": "system", "content": self._system})
        if further := spelt_out(body, tools=not self.takes_tools):
            system = messages.pop(0)["content"] + "\n\n" if messages[0]["role"] == "system" else ""
            messages.insert(0, {"role": "system", "content": system + further})
        tools = [tool.written("chat") for tool in tools_of(body) if self.takes_tools] or None
        asked = self._apply(messages, tools=tools, add_generation_prompt=True, **(self._switch if scoring else {}))
        if not scoring:
            return asked
        common = common_length(self._invitation, self.opening)
        asked = asked.removesuffix(self._invitation[common:]) + self.opening[common:]
        return asked + lead if lead else asked.removesuffix(" ")

    @cached_property
    def takes_tools(self) -> bool:
        with suppress(InputError):
            return _TOOL.name in self._apply([{"role": "user", "content": _ASKED}], tools=[_TOOL.written("chat")])
        return False

    @cached_property
    def call_frame(self) -> tuple[str, str]:
        """What the template writes of a call before the tool's name, and the mark after it."""
        call = {"id": "call00001", "type": "function", "function": {"name": _TOOL.name, "arguments": {}}}
        turns: list[Body] = [
            {"role": "user", "content": _ASKED},
            {"role": "assistant", "content": "", "tool_calls": [call]},
        ]
        with suppress(InputError):
            turn = _tail(self._apply(turns, tools=[_TOOL.written("chat")], **self._switch))
            before, name, after = turn.rpartition(_TOOL.name)
            if self.takes_tools and name and before.startswith(opening := self.opening.rstrip()):
                return before.removeprefix(self.opening if before.startswith(self.opening) else opening), after[:1]
        return '{"name": "', '"'

    def _opening(self) -> str:
        """A finished turn's, unless the model is always started in a way that a finished turn leaves out."""
        finished = _tail(self._render(_ASKED, _ANSWERED, **self._switch).rsplit(_ANSWERED, 1)[0])
        if finished.startswith(self._invitation.rstrip()) or _CLOSED_THOUGHT.search(finished):
            return finished
        if opened := _OPEN_THOUGHT.search(self._invitation):
            bracket, name, space = opened.groups()
            return f"{self._invitation}{space}{bracket}/{name}{space * 2}"
        return self._invitation

    def _handover(self) -> str:
        between = self._render(_ASKED, _ANSWERED, _ASKED).split(_ANSWERED)[-1].split(_ASKED)[0]
        controls = (token.content for token in self._tokenizer.added_tokens_decoder.values() if token.content.strip())
        return between if between.lstrip().startswith(tuple(controls)) else ""

    def _shows_all(self) -> bool:
        try:
            asked, answered = self._render(_ASKED), self._render(_ASKED, _ANSWERED)
        except InputError:
            return False
        return _ASKED in asked and _ANSWERED in _tail(answered)

    def _refusal(self) -> str:
        self._parts = False
        self._render(_ASKED, _ANSWERED)  # its own error says more
        return "The model's chat template leaves out the question or the answer. Add --no-chat."

    def _render(self, *turns: str, system: str | None = None, **switches: bool) -> str:
        """A chat that ends with the user's turn is followed by the start of the model's."""
        messages = [("system", system or self._system), *zip(("user", "assistant", "user"), turns, strict=False)]
        turns_of = [{"role": role, "content": text} for role, text in messages if text is not None]
        return self._apply(turns_of, add_generation_prompt=len(turns) == 1, **switches)

    def _apply(self, messages: Sequence[Body], **switches: Any) -> str:
        if self._parts:
            messages = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in messages]
        try:
            template = _CLOCK + self._tokenizer.get_chat_template(tools=switches.get("tools"))
            return str(
                self._tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False, **switches)
            )
        except Exception as error:  # a template can raise whatever its filters and operators do
            remedy = "Add --no-chat" if self._system is None else "Put the text of --system at the top of --template"
            raise InputError(f"The model's chat template failed: {str(error)[:200].rstrip('.')}. {remedy}.") from error


def _tail(chat: str) -> str:
    return chat.split(_ASKED)[-1]
