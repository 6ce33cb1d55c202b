"""What a tokenizer's chat template writes around a question and its answer, learnt by rendering a few short chats."""

import datetime
import re
from typing import Any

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


class Chat:
    def __init__(self, tokenizer: Any, system: str | None) -> None:
        self._tokenizer, self._system = tokenizer, system
        self._parts = False
        if not self._shows_all():
            self._parts = True  # a model that also sees may take a message only as a list of typed parts
            if not self._shows_all():
                raise InputError(self._refusal())
        if system and self.asked(_ASKED) == self._render(_ASKED, system=_ANSWERED):
            raise InputError("The model's chat template leaves out a system message. Put it at the top of --template.")
        own, closing = self._render(_ASKED, _ANSWERED).rsplit(_ANSWERED, 1)
        # A score leaves no room to think. A finished turn may say so by an empty thought; else the usual switch does.
        self._switch: dict[str, Any] = {} if _CLOSED_THOUGHT.search(_tail(own)) else {"enable_thinking": False}
        self._invitation = _tail(self._render(_ASKED, **self._switch))
        self.opening = self._opening()  # what lies between a question and its scored answer
        # GLM writes nothing after its last turn: it ends a reply with the token that starts the user's next.
        self.closing = closing if closing.strip() else self._handover()
        self.is_own_turn = self.scored(_ASKED) == own and self.closing == closing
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
        try:
            return str(
                self._tokenizer.apply_chat_template(
                    [
                        {"role": role, "content": [{"type": "text", "text": text}] if self._parts else text}
                        for role, text in messages
                        if text is not None
                    ],
                    chat_template=_CLOCK + self._tokenizer.get_chat_template(),
                    tokenize=False,
                    add_generation_prompt=len(turns) == 1,
                    **switches,
                )
            )
        except Exception as error:  # a template can raise whatever its filters and operators do
            remedy = "Add --no-chat" if self._system is None else "Put the text of --system at the top of --template"
            raise InputError(f"The model's chat template failed: {str(error)[:200].rstrip('.')}. {remedy}.") from error


def _tail(chat: str) -> str:
    return chat.split(_ASKED)[-1]
