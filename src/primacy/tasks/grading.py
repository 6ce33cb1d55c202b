"""Grade a free reply to a question, so that how it is laid out never passes for what the model found."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import regex

from primacy.data.passages import YES_OR_NO
from primacy.data.questions import Question
from primacy.data.words import holds, is_answer, key_words, words
from primacy.tasks.free_text import (
    after_cue,
    answer_field,
    before_next_question,
    both_ends,
    reply_sentences,
    without_references,
)
from primacy.tasks.prompt import Answer, Read, Status
from primacy.tasks.replies import after_thinking

SHORT = 4  # words, up to which a sentence is taken for an answer alone

_NAME = regex.compile(r"(?<=[\p{Ll},:] [\"(]?)\p{Lu}\w++|\b(?=\w{0,40}\d)\w{3,}+")
_CLAUSE = regex.compile(r"[\p{Terminal_Punctuation}\n(\u2014]| [-\u2013] ")
_RECITED = "\n\ue000\n"  # stands where a reply quoted a whole passage


class Grade(NamedTuple):
    status: Status
    right: bool | None = None  # None unless the status is ok
    read: Read | None = None


class Grader:
    """For one question, asked with its gold and these other passages.

    A `local` model may be a base model, which never stops. To leave out its rambling would flatter it, so what it
    wrote up to the limit is graded, as a guess.
    """

    def __init__(self, question: Question, others: Sequence[str], *, local: bool = False) -> None:
        self._question, self._others, self._local = question, others, local
        self._passages = (question.gold, *others)

    def grade(self, answer: Answer) -> Grade:
        """A reply that marks its answer is graded by that alone. Reasoning is never the answer."""
        if answer.status not in ("ok", "cut_off"):
            return Grade(answer.status)
        if (reply := after_thinking(answer.reply or "")) is None:
            return Grade("cut_off")
        reply = both_ends(reply)
        grade = self._read(reply, cut=answer.status == "cut_off")
        return Grade("ok", self._gives(reply), "inferred") if self._local and grade.status == "cut_off" else grade

    def _read(self, reply: str, *, cut: bool) -> Grade:
        if not cut and is_answer(reply, self._question.answers):
            return Grade("ok", True, "exact")
        if (before := before_next_question(reply, self._question.text)) != reply:
            reply, cut = before, False
        if (field := answer_field(reply)) is not None:
            return Grade("ok", self._gives(field), "exact")
        reply = without_references(reply, self._question.text, (*self._question.answers, *self._passages))
        if (cued := after_cue(self._without(self._others, reply))) is not None:
            reply, stated = cued, self._sentences(cued)
            if cut and len(stated) == 1:
                return Grade("cut_off")
            if len(words(stated[0])) <= SHORT or self._gives(stated[0]) or self._rivals_in(stated[0]):
                return self._by_first(stated[0], self._sentences(self._without(self._passages, reply))[1:], "stated")
        return self._unmarked(reply, cut)

    def _by_first(self, first: str, rest: Sequence[str], read: Read) -> Grade:
        """An answer that the reply may go on to take back is a guess."""
        right = self._gives(first)
        if any(self._gives(part) != right and (not right or self._is_bare(part)) for part in rest):
            return Grade("ok", self._gives(rest[-1]) if self._is_bare(rest[-1]) else right, "inferred")
        return Grade("ok", right, read)

    def _unmarked(self, reply: str, cut: bool) -> Grade:
        """Without the passages that it recites, a reply is sure only if it names no rival to the answer."""
        gold, unread = self._question.gold, Grade("cut_off" if cut else "unparsed")
        recited = [passage for passage in self._passages if passage in reply]
        unquoted = self._without(recited, reply)
        parts = [part for part in self._sentences(unquoted) if words(part)]
        if parts and (len(parts) > 1 or recited or not cut) and self._is_bare(parts[0]):
            return self._by_first(parts[0], parts[1:], "exact")
        if recited and cut:
            return unread
        if recited and not self._gives(unquoted) and not words(unquoted.rpartition(_RECITED)[2]):
            return Grade("ok", recited == [gold], "stated") if len(recited) == 1 else unread
        if not parts:
            return unread
        right, rivals = self._gives(unquoted), self._rivals_in(unquoted)
        if cut:
            return Grade("ok", right, "inferred") if right + len(rivals) == 1 else unread
        if right and rivals:
            last = next((part for part in reversed(parts) if self._gives(part) or self._rivals_in(part)), unquoted)
            return Grade("ok", self._gives(last), "inferred")
        return Grade("ok", right, "inferred" if recited == [gold] and not right else "stated")

    @staticmethod
    def _without(passages: Sequence[str], reply: str) -> str:
        for passage in passages:
            reply = reply.replace(passage, _RECITED)
        return reply

    def _gives(self, text: str) -> bool:
        """Yes and no are answers only as a clause of their own: "no idea" is none."""
        denied = holds(text, [f"not {answer}" for answer in self._question.answers])  # under any of its names
        return any(
            any(is_answer(clause, [answer]) for clause in _CLAUSE.split(text))
            if is_answer(answer, YES_OR_NO)
            else holds(text, [answer]) and not denied
            for answer in self._question.answers
        )

    def _is_bare(self, sentence: str) -> bool:
        keys = key_words(sentence)
        return is_answer(sentence, self._question.answers) or (
            0 < len(keys) <= SHORT and {*keys} <= self._rivals.keys()
        )

    def _rivals_in(self, text: str) -> set[int]:
        return {self._rivals[word] for word in key_words(text) if word in self._rivals}

    @cached_property
    def _rivals(self) -> dict[str, int]:
        """The names and numbers that only the other passages have, each with one of those passages."""
        question = self._question
        expected = {*key_words("\n".join([question.text, question.gold, *question.answers]))}
        names = ((name.casefold(), number) for number, text in enumerate(self._others) for name in _NAME.findall(text))
        return {name: number for name, number in names if name not in expected}

    def _sentences(self, text: str) -> list[str]:
        return reply_sentences(text, self._question.answers)
