"""Find where a reply names the options, whatever its case, quotes, markup or script.

Nothing here looks at the order in which the options were shown. The longest name wins, so `refund status` is never also
`refund`.
"""

import unicodedata
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import regex

from primacy.tasks.prompt import Prompt

TIE = -1
"""Stands where an option's number would, for a tie."""

LONGEST_NAME = 1000  # characters; a longer option is found by its letter, or as the whole reply

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # a character is a word
_BOX_TAG = r"(?:final_)?(?:answer|verdict|winner|choice|label|result|decision)>"
_WORD = regex.compile(
    rf"(?iV1)(?P<box>\\boxed\b|\[\[|\[result\]|<{_BOX_TAG}|<\|begin_of_box\|>)"
    rf"|(?P<end>\}}|\]\]|</{_BOX_TAG}|<\|end_of_box\|>)"
    r"|(?P<markup>\\(?:text|math)(?:bf|rm)?\b|</?(?:b|i|s|em|strong|code|response|output)>|<end_of_turn>"
    r"|<\|\w{1,30}\|>|(?<=\w)-)"
    r"|(?:[a-z]\.){2,9}(?![a-z])|-?\d++\.\d++|(?:-(?=\d))?"
    rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]++|\n|[^\s*_`$\\\"'()\[\]{{\p{{Pi}}\p{{Pf}}\u201e\u300c-\u3011\uff08\uff09]"
)
_SAME = {"\n": "¶", "\u3002": ".", "\u0964": ".", "...": ".", "\u3001": ",", "\u2013": "-", "\u2014": "-"}
_STOPS = frozenset({*".!?,;:¶-", "<end>"})
_JOINS = ("_", "\\_", "-", "'", "\u2019")

CANDIDATES = ("response", "assistant", "output", "candidate", "model")
NOUNS = (*CANDIDATES, "option", "choice", "letter", "number", "label", "answer")
# `A` is an article too, and `I` a pronoun. So that neither is treated unlike `B`, no letter or number names an option
# where the sentence runs on from it, unless by a word that follows only names. The same goes for these labels.
_EVERYDAY = frozenset({"a", "i", "an", "the", "is", "be", "it", "no", "not", "none", "or", "and", "so", "answer"})
_RUNS_ON = regex.compile(
    r"(?i) +(?!(?:is|isn|fits|wins|seems|appears|gives|provides|because|since|as|or|and|but|vs|over|than|if|which|given"
    r"|based|due|here|in|for|with|to|porque|weil)\b)[\p{Latin}\d]"
)


class Word(NamedTuple):
    key: str  # without case or variant forms; a punctuation mark, a line break and a box's edges are words too
    start: int
    end: int


class Mention(NamedTuple):
    option: int | None  # None where the words fit several options equally
    by: Literal["mark", "text", "both"]  # its letter or number, its text, or the two together as in `B. refund`
    start: int  # where it is in the reply


def split(text: str) -> list[Word]:
    words = []
    for match in _WORD.finditer(text):
        if match.lastgroup != "markup":
            key = f"<{match.lastgroup}>" if match.lastgroup else unicodedata.normalize("NFKC", match[0]).casefold()
            words.append(Word(_SAME.get(key, key).replace(" ", ""), *match.span()))
    return words


@lru_cache(maxsize=8)
def _trie(names: frozenset[str]) -> dict[str | None, Any]:
    """From word to word. Under None are the names that end there."""
    root: dict[str | None, Any] = {}
    for name in names:
        keys = [word.key for word in split(name.strip())] if len(name) <= LONGEST_NAME else []
        while keys and keys[-1] in _STOPS:
            keys.pop()
        node = root
        for key in keys:
            node = node.setdefault(key, {})
        node.setdefault(None, []).append(name)
    return root


class OptionNames:
    """What a prompt's options may be called."""

    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self._marks = {} if prompt.kind == "text" else {mark: option for option, mark in enumerate(prompt.answers)}
        ties = [] if prompt.tie is None else [(prompt.tie, TIE), ("tie", TIE)]
        if self._marks and prompt.tie:
            self._marks[prompt.tie] = TIE
        texts = [(text.strip(), n) for n, text in enumerate(prompt.options if self._marks else prompt.answers)]
        # Where two names are alike, the lower rank has it: what was asked for comes first.
        self._options: dict[str, tuple[int, int | None]] = {}
        for rank, names in enumerate((self._marks.items(), texts, ties, self._by_judges())):
            for name, option in names:
                if (known := self._options.setdefault(name, (rank, option)))[0] == rank and known[1] != option:
                    self._options[name] = rank, None

    def _by_judges(self) -> list[tuple[str, int]]:
        """A judge keeps to the names that it was trained on: `Response 1` for A, or `Assistant A` for 1."""
        if len(self.prompt.answers) != 2:
            return []
        others = {"A": ("1", "first"), "B": ("2", "second"), "1": ("A", "first"), "2": ("B", "second")}
        return [
            (name, self._marks[mark])
            for mark, (other, ordinal) in others.items()
            if self._marks.get(mark, TIE) != TIE
            for noun in CANDIDATES
            for name in (f"{noun} {other}", f"{ordinal} {noun}")
        ]

    def exactly(self, text: str) -> int | None:
        """The option whose name is the whole text, letter for letter."""
        text = text.strip()
        return self._marks.get(text.upper(), self._options.get(text, (0, None))[1])

    def could_grow(self, text: str, option: int) -> bool:
        """Whether more text could turn this into the name of another option."""
        if not (start := _letters(text)):
            return False
        names = self._marks if self._marks and len(start) == 1 else self._options  # a lone letter starts no text
        others = (_letters(name) for name in names if self._options[name][1] != option and self._options[name][0] < 2)
        return any(name != start and name.startswith(start) for name in others)

    def find(self, text: str) -> list[str | Mention]:
        """The text's words, with a mention in place of those that name an option."""
        words = split(text)
        parts: list[str | Mention] = []
        first = 0
        while first < len(words):
            node, after, names = self._root, first + 1, None
            for index in range(first, len(words)):
                if (node := node.get(words[index].key)) is None:
                    break
                if None in node:
                    after, names = index + 1, node[None]
            mention = names and self._mention(text, words, first, after, names)
            if mention:
                self._add(parts, mention)
                if text.startswith(" (", words[after - 1].end):
                    parts.append("-")  # an aside ends the name, as a dash would
            else:
                parts.extend(word.key for word in words[first:after])
            first = after
        return parts

    def _add(self, parts: list[str | Mention], mention: Mention) -> None:
        """`B. refund`, `B refund` and `refund (B)` are one mention."""
        back = 2 if parts and parts[-1] in (".", ":", ",", "-", "<end>") else 1
        last = parts[-back] if len(parts) >= back else None
        if isinstance(last, Mention) and last.option == mention.option and {last.by, mention.by} == {"mark", "text"}:
            parts[-back:] = [Mention(last.option, "both", last.start if last.by == "mark" else mention.start)]
        elif isinstance(last, str) and back == 1 and self._marks.get(last.upper(), TIE) == mention.option != TIE:
            parts[-1] = mention._replace(by="both")
        else:
            parts.append(mention)

    @cached_property
    def _root(self) -> Any:
        return _trie(frozenset(self._options))

    def _mention(self, text: str, words: list[Word], first: int, after: int, names: list[str]) -> Mention | None:
        start, end = words[first].start, words[after - 1].end
        rank = min(self._options[name][0] for name in names)
        before = words[first - 1] if first else Word("", 0, 0)
        behind = words[after] if after < len(words) else Word("", end, end)
        named = before.key in NOUNS
        if before.key.isalnum() and text[before.end : start] in _JOINS and not named:
            return None  # `non-refund` is not `refund`, but `option_B` is `B`
        if behind.key.isalnum() and text[end : behind.start] in _JOINS:
            return None  # nor is `refund_policy`, and `I'm` is not `I`
        written, runs_on = text[start:end].lower(), _RUNS_ON.match(text, end)
        if rank == 0 and runs_on and not named:
            return None
        if rank and written in _EVERYDAY and (runs_on or (written != "no" and behind.key in (":", "is"))):
            return None
        names = [name for name in names if self._options[name][0] == rank]
        if len(names) > 1:  # those that differ only in case or decoration, such as `$5` and `5`, go as written
            names = [name for name in names if name in text[max(start - 2, 0) : end + 2]]
        options = {self._options[name][1] for name in names if len(name) == max(map(len, names))}
        return Mention(options.pop() if len(options) == 1 else None, "text" if rank == 1 else "mark", start)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text[:LONGEST_NAME].casefold()))
