"""Ask questions with the gold at each depth, under one tactic, and grade the replies."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from primacy.data.items import Item
from primacy.data.retrieved import Question
from primacy.design import tactics
from primacy.design.prompt import Prompt
from primacy.design.tactics import Tactic
from primacy.design.templates import Prompter
from primacy.experiments.writing import free, key_of, replies, written
from primacy.models.base import Answer, Mode, Model, Tokenising
from primacy.models.grading import Grader
from primacy.runs.calls import Calls
from primacy.runs.depth_figures import Placed

NOTE_TOKENS = 64  # that a local model may write of a running summary, at least


@dataclass(frozen=True, kw_only=True)
class Placing:
    model: Model
    prompter: Prompter
    depths: int
    chunk: int
    seed: int

    def prompts(self, question: Question, tactic: Tactic, length: int) -> list[Prompt]:
        """One a depth. For a running summary, its first step's."""
        lists = self._lists(question, length)
        if tactic == "running-summary":
            return [self._noting("", passages[: self.chunk], question) for passages in lists]
        lists = [tactics.at_the_edges(passages, question) for passages in lists] if tactic == "edges" else lists
        return [self.prompt(question, shown).inserted(0, tactics.opening(tactic, shown, question)) for shown in lists]

    def planned(self, asked: Mapping[int, Sequence[Question]], chosen: Sequence[Tactic]) -> Iterator[Prompt]:
        """All that will be asked, each once. Notes are not yet written, so their steps may differ later."""
        seen = set[str]()
        for length, question in ((length, question) for length, own in asked.items() for question in own):
            controls = (self.prompt(question, passages) for passages in ([question.gold], []))
            for prompt in itertools.chain(controls, *(self.prompts(question, tactic, length) for tactic in chosen)):
                if (key := key_of(prompt)) not in seen:
                    seen.add(key)
                    yield prompt
            for passages in self._lists(question, length) if "running-summary" in chosen else ():
                later = range(self.chunk, length, self.chunk)
                yield from (self._noting("", passages[start : start + self.chunk], question) for start in later)
                yield self.prompt(question, [""])

    def prompt(self, question: Question, passages: Sequence[str]) -> Prompt:
        item = Item(id=question.id, text=question.text, options=tuple(passages), row=question.row)
        return free(self.prompter(item, tuple(range(len(passages)))))

    def trials(self, questions: Sequence[Question], tactic: Tactic, length: int, calls: Calls) -> list[Placed]:
        """Only the plain prompt's unreadable replies stop the run: another tactic's are a finding about it."""
        slots = tactics.slots(length, self.depths)
        graders = [self._grader(question, length) for question in questions]
        if tactic == "running-summary":
            answers = self._summarising(
                [(q, passages) for q in questions for passages in self._lists(q, length)], calls
            )
        else:
            prompts = [prompt for question in questions for prompt in self.prompts(question, tactic, length)]
            status = (lambda n, answer: graders[n // len(slots)].grade(answer).status) if tactic == "plain" else None
            answers = replies(self.model, prompts, calls, status)
        each = zip(itertools.product(zip(questions, graders, strict=True), slots), answers, strict=True)
        return [_placed(question, grader, tactic, length, slot, answer) for ((question, grader), slot), answer in each]

    def controls(self, questions: Sequence[Question], calls: Calls) -> list[Placed]:
        """The gold alone, and no passage at all, with which a model may well give no answer."""
        graders, trials = [self._grader(question, 1) for question in questions], []
        for length, status in ((1, lambda n, answer: graders[n].grade(answer).status), (0, None)):
            answers = replies(self.model, [self.prompt(q, [q.gold][:length]) for q in questions], calls, status)
            each = zip(questions, graders, answers, strict=True)
            trials += [_placed(question, grader, "plain", length, 0, answer) for question, grader, answer in each]
        return trials

    def _grader(self, question: Question, length: int) -> Grader:
        return Grader(question, question.others[: length - 1], local=isinstance(self.model, Tokenising))

    def _lists(self, question: Question, length: int) -> list[list[str]]:
        return [tactics.arranged(question, length, slot, self.seed) for slot in tactics.slots(length, self.depths)]

    def _noting(self, notes: str, passages: Sequence[str], question: Question) -> Prompt:
        return Prompt(text=tactics.note_taking(notes, passages, question), options=(), answers=())

    def _summarising(self, lists: Sequence[tuple[Question, list[str]]], calls: Calls) -> list[Answer]:
        """A step that fails ends its trial. One that writes nothing leaves the notes as they were."""
        taker, notes, failed = self.model, [""] * len(lists), dict[int, Answer]()
        if isinstance(taker, Tokenising):
            taker = taker.variant(Mode(write=max(NOTE_TOKENS, int(str(taker.identity()["max_tokens"])))))
        for start in range(0, len(lists[0][1]), self.chunk):
            going = [number for number in range(len(lists)) if number not in failed]
            prompts = [self._noting(notes[n], lists[n][1][start : start + self.chunk], lists[n][0]) for n in going]
            for number, answer in zip(going, replies(taker, prompts, calls), strict=True):
                notes[number] = written(answer) or notes[number]
                if not written(answer) and answer.status not in ("ok", "unparsed"):
                    failed[number] = answer
        going = [number for number in range(len(lists)) if number not in failed]
        last = replies(self.model, [self.prompt(lists[number][0], [notes[number]]) for number in going], calls)
        ends = failed | dict(zip(going, last, strict=True))
        return [ends[number] for number in range(len(lists))]


def _placed(question: Question, grader: Grader, tactic: Tactic, length: int, slot: int, answer: Answer) -> Placed:
    return Placed(
        item=question.id,
        tactic=tactic,
        length=length,
        slot=slot,
        truncated=answer.status == "cut_off",
        reply=answer.reply,
        error=answer.error,
        **grader.grade(answer)._asdict(),
    )
