"""The task `answer`: a question's passages are reordered, and the reply is free text."""

import copy
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from primacy.data.items import Item
from primacy.data.passages import gives_away
from primacy.data.questions import Question
from primacy.errors import InputError
from primacy.fingerprint import name_of
from primacy.tasks.free_text import both_ends
from primacy.tasks.gist import Gist, GistReader
from primacy.tasks.grading import Grader
from primacy.tasks.orders import Order
from primacy.tasks.prompt import Answer, Prompt
from primacy.tasks.replies import Reader, after_thinking
from primacy.tasks.task import Outcome, Task

UsersGrader = Callable[[str, str], object]
"""From a reply and an accepted answer, to whether the one gives the other."""

LONGEST_LABEL = 500  # characters
_NO_PASSAGE = "\ue001"  # stands for the gold where the retriever missed it


class _Given(NamedTuple):
    """An answer that a question has had, by the first reply that gave it."""

    reply: str
    gist: Gist
    outcome: Outcome


class Answering(Task):
    """It remembers each question's replies, and gives one label to all that agree. A right one's is the item's target.

    A `local` model may never stop, so what it wrote up to the limit is read, as a guess.
    """

    free_text = True

    def __init__(
        self,
        asking: Task,
        accepted: Mapping[str, Sequence[str]],
        reader: Reader,
        grader: UsersGrader | None = None,
        *,
        local: bool,
    ) -> None:
        self.asking, self._accepted, self._reader, self._grader, self._local = asking, accepted, reader, grader, local
        self.watched = not local
        self._outcomes: dict[tuple[str, str, bool], Outcome] = {}
        self._given = defaultdict[str, list[_Given]](list)
        if grader and (some := next(filter(None, accepted.values()), None)):
            self._accepts(some[0], some[0])  # so that a fault in it shows before any call

    def provisional(self) -> "Answering":
        """It never calls the user's grader, whose failure would lose one."""
        return Answering(self.asking, self._accepted, self._reader, local=self._local)

    def blind(self) -> "Answering":
        """As a saved fix compares replies: with no gold, no grader and no earlier ones."""
        return Answering(self.asking, {}, self._reader, local=self._local)

    def labelled(self, item: Item, answer: Answer) -> Answer:
        """It may have been labelled before."""
        if answer.status in ("error", "refused"):
            return answer
        cut = answer.truncated if answer.truncated is not None else answer.status == "cut_off"
        outcome = self.outcome(item, replace(answer, status="cut_off" if cut else "ok"))
        return replace(answer, status=outcome.status, label=outcome.label, read=outcome.read, truncated=cut)

    def prompt(self, item: Item, order: Order) -> Prompt:
        return self.asking.prompt(item, order)

    def shortened(self, item: Item, options: Sequence[int]) -> Task:
        shorter = copy.copy(self)
        shorter.asking = self.asking.shortened(item, options)
        return shorter

    def outcome(self, item: Item, answer: Answer) -> Outcome:
        if answer.status not in ("ok", "cut_off"):
            return Outcome(answer.status)
        if (key := (item.id, answer.reply or "", answer.status == "cut_off")) not in self._outcomes:
            self._outcomes[key] = self._read(item, *key[1:])
        return self._outcomes[key]

    def _read(self, item: Item, reply: str, cut: bool) -> Outcome:
        try:
            text = self._reader.taken_from(both_ends(said)) if (said := after_thinking(reply)) else None
        except Exception as error:
            raise InputError(f"The reader raised {error!r:.200} on item {item.id}. Mend it, and run again.") from error
        if not (text := (text or "").strip()):
            return Outcome("cut_off" if cut or said is None else "unparsed")
        gist = _gists(item.text, item.options).read(text, cut=cut)
        if gist is None and (guess := self._local and _gists(item.text, item.options).read(text, cut=False)):
            gist = guess._replace(read="inferred")
        if accepted := tuple(self._accepted.get(item.id, ())):
            holders, grader = _grading(item.text, item.options, accepted, self._local)
            grade = grader.grade(Answer(status="cut_off" if cut else "ok", reply=text))
            if self._grader and (gist or not cut):
                grade = grade._replace(right=any(self._accepts(text, each) for each in accepted), read="stated")
            if grade.right:
                return Outcome("ok", None, holders, accepted[0], grade.read)
            if grade.right is None:
                return Outcome(grade.status)
            gist = gist or Gist(text, "inferred")
            gist = gist._replace(read="inferred") if grade.read == "inferred" else gist
        return self._among_the_given(item, text, gist) if gist else Outcome("cut_off" if cut else "unparsed")

    def _among_the_given(self, item: Item, reply: str, gist: Gist) -> Outcome:
        given = self._given[item.id]
        if same := next((each for each in given if self._agree(reply, gist, each)), None):
            return Outcome("ok", None, gist.holders, same.outcome.label, gist.read)
        label, taken = gist.text[:LONGEST_LABEL], {*self._accepted.get(item.id, ()), *(g.outcome.label for g in given)}
        label = f"{label} ({len(given) + 1})" if label in taken else label
        given.append(_Given(reply, gist, Outcome("ok", None, gist.holders, label, gist.read)))
        return given[-1].outcome

    def _agree(self, reply: str, gist: Gist, other: _Given) -> bool:
        """The user's grader may take either reply as the accepted answer, or for each the other's short answer."""
        if not self._grader:
            return gist.agrees_with(other.gist)
        if self._accepts(reply, other.reply) or self._accepts(other.reply, reply):
            return True
        ours, theirs = " ".join(gist.head), " ".join(other.gist.head)
        return bool(ours and theirs) and self._accepts(reply, theirs) and self._accepts(other.reply, ours)

    def _accepts(self, reply: str, accepted: str) -> bool:
        assert self._grader
        usage = "It must take a reply and an accepted answer, and return True or False. Replies so far are kept."
        try:
            verdict = self._grader(reply, accepted)
        except Exception as error:
            raise InputError(f"The grader {name_of(self._grader)} raised {error!r:.200}. {usage}") from error
        if not (
            isinstance(verdict, re.Match | None)
            or (isinstance(verdict, int | float | np.generic) and verdict in (0, 1))
        ):
            raise InputError(f"The grader {name_of(self._grader)} returned {verdict!r:.60}. {usage}")
        return bool(verdict)


_gists = lru_cache(maxsize=1024)(GistReader)


@lru_cache(maxsize=1024)
def _grading(
    text: str, passages: tuple[str, ...], accepted: tuple[str, ...], local: bool
) -> tuple[tuple[int, ...], Grader]:
    """The passages that hold an accepted answer, and the built-in grader."""
    holders = tuple(rank for rank, passage in enumerate(passages) if gives_away(passage, accepted))
    others = tuple(passage for rank, passage in enumerate(passages) if rank not in holders)
    gold = passages[holders[0]] if holders else _NO_PASSAGE
    return holders, Grader(Question(id="", text=text, answers=accepted, gold=gold, others=others), others, local=local)
