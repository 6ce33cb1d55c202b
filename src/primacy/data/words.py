"""Words and sentences in any script, by Unicode's rules as ICU has them, and whether a text holds an answer."""

import itertools
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import regex
from icu4py.breakers import SentenceBreaker, WordBreaker

from primacy.data.corpus import encodable

ARTICLES = ("a", "an", "the")
ABBREVIATION = 3  # letters, up to which capitals tell an answer from a word: US and us, WHO and who
LONG_SENTENCE = 200  # characters

_CITATION = regex.compile(r"(?<=\S\s?)[\[【]\^?\d{1,3}(?:[,\u2013-] ?\d{1,3}){0,9}[\]】]")
_FOREIGN_DIGIT = regex.compile(r"[^\D0-9]")
_THOUSANDS = regex.compile(r"(?<=\d),(?=\d{3}(?!\d))")
# The gaps in a number that is written out in English: twenty-three is no three, as 23 is no 3.
_UNITS, _TENS = "one|two|three|four|five|six|seven|eight|nine", "(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
_NUMBER_GAP = regex.compile(
    rf"(?i)[- ](?:(?<=\b{_TENS}.)(?=(?:{_UNITS})\b)|(?<=\b(?:{_UNITS}|{_TENS}).)(?=(?:hundred|thousand)\b))"
)
_NO_LETTER = regex.compile(r"[^\p{L}\p{N}]+")
# Unicode keeps these inside a word: Oslo's, l'Italie, Answer:Oslo. It is right about 3.5 and don't.
_INNER_MARK = regex.compile(r"_+|(?<!\d)[.:]|[.:](?!\d)|['\u2019](?![tT]$)")
_SIGN = regex.compile(r"(?<=(?<![\p{Cased}\d%)\]])([-\u2212])\p{Sc}?|(?<!\S)(\.))\d")
_ENDING = regex.compile(r"(?<=\p{Cased})[+#\u266f\u266d]+(?![\w+#])")
_CURRENCY = regex.compile(r"\p{Sc}")
_TAKES_SUFFIXES = regex.compile(r"[\p{Han}\p{Hangul}]{2}$")
# Unicode reads on after a full stop unless a capital follows, and knows no end to a Thai or Tibetan sentence. <n> is
# the line break of some summarisers.
_FURTHER_END = regex.compile(
    r"(?<=\p{Sentence_Terminal}[\"'\u201d\u2019)]?)\s+|(?<=[\p{Thai}\p{Lao}\u0f0d]) +(?=[\p{Thai}\p{Lao}\p{Tibetan}])"
    r"|<n>|<br ?/?>|</?(?:li|p|s|q)>"
)
_CLAUSE_END = regex.compile(r"(?<=[;\u061b\uff1b])|[|\u2022]")
_PAUSE = regex.compile(r"(?<=\p{Terminal_Punctuation})(?:\s+|(?=\p{Lo}))")


def words(text: str) -> list[str]:
    """Without punctuation or citations, but with the signs that change a word's meaning: -5, .5, C++."""
    text, kept, end = _plain(text), list[str](), 0
    for piece in WordBreaker(text, "und"):
        start, end = end, end + len(piece)
        if piece.isspace() or _NO_LETTER.fullmatch(piece):
            continue
        if sign := _SIGN.match(text, start):
            piece = ("-" if sign[1] else "0.") + piece
        if ending := _ENDING.match(text, end):
            piece += ending[0]
        kept += [piece] if piece.isalnum() else filter(None, _INNER_MARK.split(piece.replace("\u2019", "'")))
    return kept


def key_words(text: str) -> list[str]:
    """In lower case, and without articles."""
    return [word for word in map(str.casefold, words(text)) if word not in ARTICLES]


def is_answer(text: str, answers: Sequence[str]) -> bool:
    """Whether the text is one of the answers and nothing else."""
    return any(_holds(text, answer, alone=True) for answer in answers)


def holds(text: str, answers: Sequence[str]) -> bool:
    """Whether the text has one of the answers as whole words, however they are spaced, hyphenated or capitalised."""
    return any(_holds(text, answer, alone=False) or _holds(text, answer, alone=True) for answer in answers)


def sentences(text: str) -> list[str]:
    """In doubt a sentence ends, so an abbreviation may end one."""
    parts = (part for line in _FURTHER_END.split(encodable(text)) for part in SentenceBreaker(line, "und"))
    return [part.strip() for part in parts if part.strip()]


def statements(text: str) -> list[str]:
    """Sentences, cut again where one may string several together: at semicolons, bullets and a long one's commas."""
    clauses = (clause for sentence in sentences(text) for clause in _CLAUSE_END.split(sentence))
    parts = (part for clause in clauses for part in (_PAUSE.split(clause) if len(clause) > LONG_SENTENCE else [clause]))
    return [part.strip() for part in parts if part.strip()]


def _holds(text: str, answer: str, *, alone: bool) -> bool:
    wanted = _wanted(answer, alone)
    if not wanted or _letters("".join(wanted)) not in _letters(text):  # the quick way to say no
        return False
    asked, present = set(_CURRENCY.findall(answer)), set(_CURRENCY.findall(text))
    if asked and present and asked.isdisjoint(present):
        return False
    if alone:
        return _joined(_without_article(words(text), capital=True))[0] == _joined(wanted)[0]
    spelling = "".join(wanted)
    cased = spelling.isupper() and spelling.isalpha() and len(spelling) <= ABBREVIATION
    (within, edges), (sought, _) = _joined(words(text), cased=cased), _joined(wanted, cased=cased)
    # Chinese, Japanese and Korean join particles and suffixes to a name: 北京市, 서울입니다.
    open_ended = bool(_TAKES_SUFFIXES.search(sought)) and not sought[-1].isnumeric()
    starts = (edge + within.startswith(" ", edge) for edge in edges)
    return any(within.startswith(sought, start) and (open_ended or start + len(sought) in edges) for start in starts)


@lru_cache(maxsize=4096)
def _wanted(answer: str, alone: bool) -> tuple[str, ...]:
    return tuple(_without_article(words(answer), capital=alone))


def _without_article(phrase: list[str], *, capital: bool) -> list[str]:
    """A capital A may be a name, as in A minor."""
    leads = len(phrase) > 1 and phrase[0].lower() in ARTICLES and len(phrase[1]) > 1 and (capital or phrase[0] != "A")
    return phrase[leads:]


def _joined(phrase: Sequence[str], *, cased: bool = False) -> tuple[str, set[int]]:
    """The words run together, and the offsets of their edges. Two numbers stay apart."""
    pieces = [
        " " * (before[-1:].isdigit() and word[0].isdigit()) + (word if cased else word.casefold())
        for before, word in itertools.pairwise(["", *phrase])
    ]
    return "".join(pieces), set(itertools.accumulate(map(len, pieces), initial=0))


@lru_cache(maxsize=4096)
def _letters(text: str) -> str:
    """Without zeros, since `words` may add one."""
    return _NO_LETTER.sub("", _plain(text).casefold()).replace("0", "")


def _plain(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", encodable(text))
        text = _FOREIGN_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], 0)), text)
    return _NUMBER_GAP.sub("", _THOUSANDS.sub("", _CITATION.sub(" ", text)))
