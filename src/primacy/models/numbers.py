"""Read a whole number out of a reply. Where it could be either of two, there is none: guessing would plant a bias."""

import re

from primacy.models.replies import shortened
from primacy.models.thinking import after_thinking

_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBER = r"(?<![\w.])(\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?:\.0+)?(?![\w]|[.,]\d)"
_ECHO = re.compile(
    r"\d(?:(?: ?\+ ?|, | )\d){2,}(?!\d)|['\"`]?\b[01]['\"`]?['\u2019]?s\b"
)  # the question's run, or "1s"
_WORKING = re.compile(r"(?<!\d)\d{1,15}(?: ?[-+*] ?\d{1,15}){1,1000} ?(?==)")
_LENGTH = re.compile(r"(?<!\d)\d{1,15} (?:digits|elements|numbers|terms)\b")  # perhaps only said in passing
_LAST_WORD = re.compile(rf"\b(?:is|are) \W{{0,4}}({_WORDS.replace(' ', '|')})\W{{0,4}}$", re.IGNORECASE)
_DENIAL = re.compile(r"(?:\bnot|\bcannot|n['\u2019]t|\bunable)\b", re.IGNORECASE)
_DRESS = r"[\s*_`'\"$:=]{0,8}"
_MARKED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?:\\boxed\{{|answer(?: is)?){_DRESS}{_NUMBER}(?! or \d)",
        rf"\*\*{_NUMBER}\.?\*\*",
        rf"(?:\b(?:is|are|has|equals)\b|=){_DRESS}{_NUMBER}(?! or \d)",
    )
]


def read_number(reply: str, *, truncated: bool = False) -> int | None:
    """Of a reply that was cut off, only a finished first line with nothing but a number counts."""
    text = shortened(after_thinking(reply) or "").strip()
    first, broken, _ = text.partition("\n")
    bare = first.strip(" \t\r.*`'\"").lower()
    if (bare.isdecimal() or bare in _WORDS.split()) and len(bare) < 16 and (broken or not truncated):
        alone = _WORDS.split().index(bare) if bare.isalpha() else int(bare)
        if truncated or not _MARKED[0].search(text):
            return alone
    if truncated:
        return None
    text = _ECHO.sub(" ... ", _WORKING.sub("", text))
    text = _LAST_WORD.sub(lambda found: f"is {_WORDS.split().index(found[1].lower())}", text)
    if re.search(_NUMBER, rest := _LENGTH.sub(" ... ", text)):
        text = rest
    if answers := _MARKED[0].findall(text):
        return int(answers[-1].replace(",", ""))
    unmarked = [] if _DENIAL.search(text) else [re.compile(_NUMBER)]
    for pattern in (*_MARKED[1:], *unmarked):
        if found := {int(number.replace(",", "")) for number in pattern.findall(text)}:
            return found.pop() if len(found) == 1 else None
    return None
