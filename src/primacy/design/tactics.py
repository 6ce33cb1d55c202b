"""Where the gold passage is put, and the ways of laying a long prompt out. No tactic knows the gold."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, get_args

from primacy.data.retrieved import Question
from primacy.data.sampling import sample_key
from primacy.data.words import key_words, sentences

Tactic = Literal["plain", "question-both", "echo", "running-summary", "edges"]
TACTICS: tuple[Tactic, ...] = get_args(Tactic)
ECHOED = 3  # sentences
_key_words = lru_cache(maxsize=2**15)(key_words)  # a question's passages are ranked again at every depth

PASSAGES = (
    "Answer the question from the passages, some of which are beside the point. Reply with the answer alone.\n\n"
    "{% for option in options %}Passage {{ loop.index }}: {{ option }}\n{% endfor %}\nQuestion: {{ text }}\nAnswer:"
)
PAIRS = (
    "Find a key's value in this JSON object. Reply with the value alone.\n\n"
    "{\n{{ options | join(',\\n') }}\n}\n\nQuestion: {{ text }}\nAnswer:"
)


def slots(length: int, depths: int) -> list[int]:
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
    best = ranked(passages, question)
    return best[::2] + best[1::2][::-1]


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
