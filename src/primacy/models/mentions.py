"""Find where a reply names the options, whatever its case, quotes, markup or script.

Nothing here looks at the order in which the options were shown. The longest name wins, so `refund status` is never
also `refund`.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from primacy.design.prompt import Prompt

TIE = -1
"""Stands where an option's number would, for a tie."""

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # scripts with no space between words
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # parts of words that \w leaves out
_DECORATION = "*_`$\\\\\"'()\\[\\]{}\\-\u2018\u2019\u201c-\u201e\xab\xbb\u300c-\u3011\uff08\uff09"
_WORD = (
    r"\\(?:boxed|text|textbf|mathbf|mathrm)\b|</?(?:b|i|em|strong|code|answer)>"  # markup, passed over
    rf"|((?:(?<![\w-])-(?=\d))?(?:\d+\.\d+|(?:[^\W_{_UNSPACED}]|[{_MARKS}])+)|\n|[^\s{_DECORATION}])"
)
_STOPS = frozenset(".!?,;:\n\u3002")
_LINKS = frozenset({"is", "as", "because", "since", "and", "or", "vs", "would", "should", "with", "over", "than"})
_NOT_VERBS = frozenset({"was", "always", "perhaps", "series", "news", "species"})
_NEGATIONS = frozenset({"not", "non", "neither", "nor", "never", "t"})  # "t" is the end of "isn't"
_REJECTIONS = frozenset({"not", "no", "wrong", "incorrect", "worse"})
NOUNS = frozenset({"option", "choice", "letter", "number", "label", "response", "assistant", "output", "candidate"})


class Word(NamedTuple):
    key: str  # without case or variant forms; a punctuation mark or a line break is a word too
    start: int
    end: int


class Mention(NamedTuple):
    option: int | None  # None where the words fit several options equally
    first: int  # the index of its first word
    after: int  # and of the word after its last
    doubtful: bool  # may be ordinary language, as in "A good choice": it can make a reply ambiguous, but never win
    rejected: bool  # as in "not A" or "A is wrong"


def split(text: str) -> list[Word]:
    found = (match for match in re.finditer(_WORD, text) if match[1])
    return [Word(unicodedata.normalize("NFKC", match[1]).casefold(), *match.span(1)) for match in found]


@lru_cache(maxsize=2048)
def _phrase(name: str) -> tuple[str, ...]:
    keys = [word.key for word in split(name.strip())]
    while len(keys) > 1 and keys[-1] in _STOPS:
        keys.pop()
    return tuple(keys)


def _ranks(prompt: Prompt) -> list[list[tuple[str, int]]]:
    """The names that pick an option. Where two are alike, the earlier rank has it: what was asked for comes first."""
    asked = [(answer, option) for option, answer in enumerate(prompt.answers)]
    texts = [(text, option) for option, text in enumerate(prompt.options)] if prompt.kind != "text" else []
    if prompt.tie is None:
        return [asked, texts]
    return [asked, [(prompt.tie, TIE)] if prompt.kind != "text" else [], texts, [(prompt.tie, TIE), ("tie", TIE)]]


def exactly(text: str, prompt: Prompt) -> int | None:
    """The option whose name is the whole text, letter for letter."""
    text = text.strip()
    if prompt.kind != "text" and text.upper() in prompt.answers:
        return prompt.answers.index(text.upper())
    for rank in _ranks(prompt):
        if options := {option for name, option in rank if name.strip() == text}:
            return options.pop() if len(options) == 1 else None
    return None


def could_grow(text: str, prompt: Prompt, option: int) -> bool:
    """Whether more text could turn this into the name of another option."""
    start = " ".join(word.key for word in split(text))
    others = (" ".join(_phrase(name)) for rank in _ranks(prompt)[:2] for name, other in rank if other != option)
    if prompt.kind != "text" and len(start) == 1:  # a lone letter is not the start of an option's text
        others = (name.casefold() for name in (*prompt.answers, prompt.tie or ""))
    return bool(start) and any(name != start and name.startswith(start) for name in others)


class Scan:
    """A text as words, and the mentions among them from left to right."""

    def __init__(self, text: str, prompt: Prompt) -> None:
        self.text, self.prompt, self.words = text, prompt, split(text)
        self.keys = tuple(word.key for word in self.words)
        self._names: dict[tuple[str, ...], list[tuple[str, int]]] = {}
        for rank in _ranks(prompt):
            taken = set(self._names)
            for name, option in rank:
                if (phrase := _phrase(name)) and phrase not in taken:
                    self._names.setdefault(phrase, []).append((name, option))
        self.mentions = self._find()

    def key(self, index: int) -> str:
        """A word's key. Beyond either end of the text it is a line break."""
        return self.keys[index] if 0 <= index < len(self.keys) else "\n"

    def is_prose(self, index: int) -> bool:
        return self.key(index)[0].isalnum()

    def _find(self) -> list[Mention]:
        lengths: dict[str, dict[int, None]] = {}
        for phrase in sorted(self._names, key=len, reverse=True):
            lengths.setdefault(phrase[0], {})[len(phrase)] = None
        mentions, first = [], 0
        while first < len(self.keys):
            ends = (first + length for length in lengths.get(self.keys[first], ()))
            after = next((end for end in ends if end <= len(self.keys) and self.keys[first:end] in self._names), None)
            if after is not None and not self._inside_word(first, after) and not self._is_language(first, after):
                option, doubtful = self._option(first, after), self._is_doubtful(first, after)
                mentions.append(Mention(option, first, after, doubtful, self._is_rejected(first, after)))
            first = after or first + 1
        return mentions

    def _option(self, first: int, after: int) -> int | None:
        """Names that differ only in case or decoration, such as `$5` and `5`, are told apart as written."""
        names = self._names[self.keys[first:after]]
        if len({option for _, option in names}) > 1:
            written = self.text[max(self.words[first].start - 2, 0) : self.words[after - 1].end + 2]
            longest = max((len(name) for name, _ in names if name in written), default=0)
            names = [(name, option) for name, option in names if name in written and len(name) == longest]
        options = {option for _, option in names}
        return options.pop() if len(options) == 1 else None

    def _gap(self, index: int) -> str:
        """What lies between a word and the one before it."""
        return self.text[self.words[index - 1].end : self.words[index].start] if 0 < index < len(self.words) else " "

    def _inside_word(self, first: int, after: int) -> bool:
        """`refund_policy` is not `refund`, and `I'm` is not `I`; but `option_B` is `B`."""
        joins = ("_", "\\_", "-", "'", "\u2019")
        before = self.is_prose(first - 1) and self._gap(first) in joins and self.key(first - 1) not in NOUNS
        return before or (self.is_prose(after) and self._gap(after) in joins and self.key(after) != "s")

    def _is_set_off(self, first: int) -> bool:
        """Whether a bracket, a star, punctuation or a word such as `because` follows the word."""
        follows = not self.is_prose(first + 1) or not self.key(first + 1).isascii() or self.key(first + 1) in _LINKS
        return follows or self._gap(first + 1).strip() != ""

    def _precedes_verb(self, first: int) -> bool:
        """Neither the article nor the pronoun comes before a word such as `fits`."""
        word = self.key(first + 1)
        return word.endswith("s") and not word.endswith(("ss", "us", "is")) and word not in _NOT_VERBS

    def _is_language(self, first: int, after: int) -> bool:
        """Whether what looks like a letter is surely a word: `a`, `I`, `an AI`, or part of `e.g.`."""
        written = self.text[self.words[first].start : self.words[first].end]
        is_letter = len(written) == 1 or (self.prompt.kind == "letter" and written.upper() in self.prompt.answers)
        if after - first > 1 or not (is_letter and written.isascii() and written.isalpha()):
            return False
        for dot in (first - 1, after):
            if self.key(dot) == "." and self._gap(dot) == self._gap(dot + 1) == "" and self.is_prose(dot + 1):
                return len(self.key(dot - 1)) == len(self.key(dot + 1)) == 1
        if not written.isupper():
            return not self._is_set_off(first) or (len(written) > 1 and self.is_prose(after))
        if written == "I" and self.key(first - 1) not in NOUNS:
            return not (self._is_set_off(first) or self._precedes_verb(first)) or self.key(after).endswith("ould")
        return written == "AI" and self.key(first - 1) == "an"

    def _is_doubtful(self, first: int, after: int) -> bool:
        if after - first > 1 or self._is_set_off(first) or self.key(first - 1) in NOUNS:
            return False
        if self.key(first) == "a":
            return not self.is_prose(first - 1) and not self._precedes_verb(first)
        return self.key(first).isdigit() and self.prompt.kind == "number"

    def _is_rejected(self, first: int, after: int) -> bool:
        before = first - 1 - (self.key(first - 1) in NOUNS or self.key(first - 1) == "a")
        outdone = self.key(before) == "than" and self.key(before - 1) in ("rather", "better")
        denied = self.key(after) == "isn" or (self.key(after) in ("is", "does") and self.key(after + 1) in _REJECTIONS)
        return self.key(before) in _NEGATIONS or outdone or denied
