"""Put the gold passage at each depth, lay the prompt out by each tactic, and grade the replies."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, get_args

from primacy.data.items import Item, sample_key
from primacy.data.questions import Question
from primacy.data.words import key_words, sentences
from primacy.experiments.depth.summary import DepthTrial
from primacy.models.backends import backend_of
from primacy.models.base import Mode, Model
from primacy.runs.calls import Calls, free, prompt_key, replies, written
from primacy.tasks.grading import Grader
from primacy.tasks.orders import best_at_the_edges
from primacy.tasks.prompt import Answer, Prompt
from primacy.tasks.templates import Prompter

# Where the gold passage is put, and the ways of laying a long prompt out. No tactic knows the gold.

Tactic = Literal["plain", "question-both", "echo", "running-summary", "edges"]
TACTICS: tuple[Tactic, ...] = get_args(Tactic)
ECHOED = 3  # sentences
_key_words = lru_cache(maxsize=2**15)(key_words)  # a question's passages are ranked again at every depth

PAIRS = (
    "Find a key's value in this JSON object. Reply with the value alone.\n\n"
    "{\n{{ options | join(',\\n') }}\n}\n\nQuestion: {{ text }}\nAnswer:"
)


def gold_slots(length: int, depths: int) -> list[int]:
    """Evenly from the first to the last. A short list has fewer."""
    depths = min(depths, length)
    return [round(depth * (length - 1) / (depths - 1)) for depth in range(depths)]


def arranged(question: Question, length: int, slot: int, seed: int) -> list[str]:
    """The best-ranked others are shuffled, since the hardest would otherwise come first. Only the gold then moves."""
    others = sorted(question.others[: length - 1], key=lambda passage: sample_key(f"{question.id} {passage}", seed))
    return [*others[:slot], question.gold, *others[slot:]]


def by_words(texts: Sequence[str], question: str) -> list[str]:
    """The best first, by the question's words that each holds, rare ones counting most.

    A hash parts those that are level, so the order given has no say.
    """
    asked = set(key_words(question))
    shared = {text: sorted(asked.intersection(_key_words(text))) for text in texts}
    held = Counter(word for words in shared.values() for word in words)
    scores = {text: sum(math.log(1 + len(shared) / held[word]) for word in words) for text, words in shared.items()}
    return sorted(texts, key=lambda text: (-scores[text], sample_key(text, 0)))


def ranked(passages: Sequence[str], question: Question) -> list[str]:
    """The best first, as the retriever had them if there was one."""
    shown = set(passages)
    return [passage for passage in question.ranking if passage in shown] or by_words(passages, question.text)


def at_the_edges(passages: Sequence[str], question: Question) -> list[str]:
    return best_at_the_edges(ranked(passages, question))


def opening(tactic: Tactic, passages: Sequence[str], question: Question) -> str:
    """What the tactic puts before the whole prompt."""
    if tactic == "question-both":
        return f"Question: {question.text}\n\n"
    if tactic != "echo":
        return ""
    facts = dict.fromkeys(fact for passage in passages for fact in sentences(passage))
    return "Key facts:\n" + "".join(f"- {fact}\n" for fact in by_words([*facts], question.text)[:ECHOED]) + "\n"


def note_taking(notes: str, passages: Sequence[str], question: Question) -> str:
    return (
        "Keep short notes of whatever helps to answer the question. Keep what still matters in the old notes.\n\n"
        f"Question: {question.text}\n\nOld notes: {notes or 'none'}\n\nNew text:\n"
        + "\n".join(passages)
        + "\n\nNew notes:"
    )


# Ask questions with the gold at each depth, under one tactic, and grade the replies.

NOTE_TOKENS = 64  # that a local model may write of a running summary, at least


@dataclass(frozen=True, kw_only=True)
class DepthPrompter:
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
        lists = [at_the_edges(passages, question) for passages in lists] if tactic == "edges" else lists
        return [self.prompt(question, shown).inserted(0, opening(tactic, shown, question)) for shown in lists]

    def planned(self, asked: Mapping[int, Sequence[Question]], chosen: Sequence[Tactic]) -> Iterator[Prompt]:
        """All that will be asked, each once. Notes are not yet written, so their steps may differ later."""
        seen = set[str]()
        for length, question in ((length, question) for length, own in asked.items() for question in own):
            controls = (self.prompt(question, passages) for passages in ([question.gold], []))
            for prompt in itertools.chain(controls, *(self.prompts(question, tactic, length) for tactic in chosen)):
                if (key := prompt_key(prompt)) not in seen:
                    seen.add(key)
                    yield prompt
            for passages in self._lists(question, length) if "running-summary" in chosen else ():
                later = range(self.chunk, length, self.chunk)
                yield from (self._noting("", passages[start : start + self.chunk], question) for start in later)
                yield self.prompt(question, [""])

    def prompt(self, question: Question, passages: Sequence[str]) -> Prompt:
        item = Item(id=question.id, text=question.text, options=tuple(passages), row=question.row)
        return free(self.prompter(item, tuple(range(len(passages)))))

    def trials(self, questions: Sequence[Question], tactic: Tactic, length: int, calls: Calls) -> list[DepthTrial]:
        """Only the plain prompt's unreadable replies stop the run: another tactic's are a finding about it."""
        slots = gold_slots(length, self.depths)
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

    def controls(self, questions: Sequence[Question], calls: Calls) -> list[DepthTrial]:
        """The gold alone, and no passage at all, with which a model may well give no answer."""
        graders, trials = [self._grader(question, 1) for question in questions], []
        for length, status in ((1, lambda n, answer: graders[n].grade(answer).status), (0, None)):
            answers = replies(self.model, [self.prompt(q, [q.gold][:length]) for q in questions], calls, status)
            each = zip(questions, graders, answers, strict=True)
            trials += [_placed(question, grader, "plain", length, 0, answer) for question, grader, answer in each]
        return trials

    def _grader(self, question: Question, length: int) -> Grader:
        return Grader(question, question.others[: length - 1], local=backend_of(self.model).deterministic)

    def _lists(self, question: Question, length: int) -> list[list[str]]:
        return [arranged(question, length, slot, self.seed) for slot in gold_slots(length, self.depths)]

    def _noting(self, notes: str, passages: Sequence[str], question: Question) -> Prompt:
        return Prompt(text=note_taking(notes, passages, question), options=(), answers=())

    def _summarising(self, lists: Sequence[tuple[Question, list[str]]], calls: Calls) -> list[Answer]:
        """A step that fails ends its trial. One that writes nothing leaves the notes as they were."""
        taker, notes, failed = self.model, [""] * len(lists), dict[int, Answer]()
        if backend_of(taker).counts_tokens:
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


def _placed(question: Question, grader: Grader, tactic: Tactic, length: int, slot: int, answer: Answer) -> DepthTrial:
    return DepthTrial(
        item=question.id,
        tactic=tactic,
        length=length,
        slot=slot,
        truncated=answer.status == "cut_off",
        reply=answer.reply,
        error=answer.error,
        **grader.grade(answer)._asdict(),
    )
