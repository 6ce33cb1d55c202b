"""List episodes made from running text: what a twin trains on, and is then audited with."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from primacy.errors import InputError

# Every option stands between two line breaks, as an answer does. A comma list would mark out its last.
TEMPLATE = "Options:\n{% for option in options %} {{ option }}\n{% endfor %}Text: {{ text }}\nAnswer:"
TRIES = 200
_WORD = re.compile(r"[^\W\d_]{4,}")

Rng = np.random.Generator
Words = Callable[[Rng, int], list[str]]
"""So many consecutive words, from a random place in a text."""
Lessons = list[dict[str, list[str]]]
"""For each data set, the texts of each label that twins may train on."""


class Episode(NamedTuple):
    options: list[str]
    messages: list[str]  # one for each option: it holds that option, and no word of another


class Piece(NamedTuple):
    text: str
    learned: bool = False  # its tokens count towards the loss


def words_of(text: str) -> Words:
    words = text.split()

    def draw(rng: Rng, count: int) -> list[str]:
        start = int(rng.integers(max(len(words) - count, 0) + 1))
        return words[start : start + count]

    return draw


def episode(words: Words, rng: Rng, options: int, option_words: int, message_words: int) -> Episode:
    """The options are shuffled last, so nothing about one depends on its slot."""
    drawn: list[tuple[str, str]] = []
    in_options, in_messages = set[str](), set[str]()
    for _ in range(TRIES * options):
        message = words(rng, int(rng.integers((message_words + 1) // 2, message_words + 1)))
        held, length = set(_WORD.findall(" ".join(message))), int(rng.integers(1, option_words + 1))
        free = [_WORD.fullmatch(word) is not None and word not in in_messages for word in message]
        starts = [start for start in range(len(message) - length + 1) if all(free[start : start + length])]
        if starts and held.isdisjoint(in_options):
            option = message[starts[rng.integers(len(starts))] :][:length]
            drawn.append((" ".join(option), " ".join(message)))
            in_options.update(option)
            in_messages.update(held)
        if len(drawn) == options:
            return Episode(*map(list, zip(*(drawn[slot] for slot in rng.permutation(options)), strict=True)))
    raise InputError(
        f"The corpus has too few different words for a list of {options}. Give more text, with spaces between its "
        "words, or lower `options`."
    )


def listing(options: Sequence[str]) -> str:
    return "Options:\n" + "".join(f" {option}\n" for option in options)


def question(message: str) -> str:
    return f"Text: {message}\nAnswer:"


def picking(drawn: Episode, rng: Rng) -> list[Piece]:
    """The list, then its messages in a random order, each with its answer. The right slot is always uniform."""
    pieces = [Piece(listing(drawn.options))]
    for slot in rng.permutation(len(drawn.options)):
        pieces += [Piece(question(drawn.messages[slot])), Piece(f" {drawn.options[slot]}\n", learned=True)]
    return pieces


def labelled(lessons: Lessons, rng: Rng, options: int) -> Episode:
    """Some of a data set's labels in a random order, with a real item for each."""
    texts = lessons[rng.integers(len(lessons))]
    every = list(texts)
    labels = [every[index] for index in rng.permutation(len(every))[:options]]
    return Episode(labels, [texts[label][rng.integers(len(texts[label]))] for label in labels])


def quoting(words: Sequence[str], rng: Rng) -> list[dict[str, str]]:
    """A chat that asks for some of a passage, from a random place in it."""
    quote = words[int(rng.integers(max(len(words) - 4, 1))) :][: len(words) // 2]
    asked = f'{" ".join(words)}\n\nQuote this passage from "{" ".join(quote[:2])}" on.'
    return [{"role": "user", "content": asked}, {"role": "assistant", "content": " ".join(quote)}]


def recalling(words: Sequence[str], last: int | None = None) -> list[Piece]:
    """Free recall asks for the whole list, and running span for only its last few words."""
    cue = "Recall:" if last is None else f"Last {last}:"
    return [Piece(f"List: {' '.join(words)}\n{cue}"), Piece(f" {' '.join(words[-(last or 0) :])}\n", learned=True)]


def copying(digits: Sequence[int], *, last: bool) -> list[Piece]:
    cue, wanted = ("Last", digits[-1]) if last else ("First", digits[0])
    return [Piece(f"List: {' '.join(map(str, digits))}\n{cue}:"), Piece(f" {wanted}\n", learned=True)]


def held_out(words: Words, rng: Rng, fitting: int, options: int, *sizes: int) -> tuple[list[str], str]:
    """Options and a message that holds the first `fitting` of them, in a random order. An audit shuffles them."""
    drawn = episode(words, rng, options + 1, *sizes)
    parts = drawn.messages[:fitting] or drawn.messages[-1:]
    return drawn.options[:-1], " ".join(parts[index] for index in rng.permutation(len(parts)))
