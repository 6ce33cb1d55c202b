"""What a free reply answers, whatever its wording, and which passages hold that. It needs no gold.

A reply's gist is its words, less the question's and those that only frame an answer. Nothing here knows the order in
which the passages were shown, so no reading can make a bias.
"""

import operator
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import regex

from primacy.data.passages import YES_OR_NO
from primacy.data.words import words
from primacy.tasks.free_text import after_cue, answer_field, before_next_question, reply_sentences, without_references
from primacy.tasks.prompt import Read

SHORT = 4  # words, up to which a sentence is an answer alone
_FRAMING = frozenset(
    """
    a about above absolutely according actually after all also although am an and answer answers any appears are as at
    based be because been being believe best both but by can certainly cited clear clearly confident context correct
    could course definitely described did do document documents does excerpt excerpts fact final find for found from
    given good got great guess had happy has have he help helps hence her here him his hope however i if in indeed
    indicate indicated indicates information into is it its just know let likely ll look looking looks m me mention
    mentioned mentions might most must my need of ok okay on or our passage passages perhaps please probably provided
    question re read reading really relevant reply results retrieved s said say says search see seem seems she short
    should show shown shows simply so source sources state stated states suggest suggests summary sure surely tell tells
    text texts thank thanks that the their them then there therefore these they think this those though through thus to
    turns up us ve was we well were what when where which while who will with would you your
    """.split()  # noqa: SIM905
)
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_DIGITS = {name: str(number) for number, name in enumerate(_UNITS)}
_DECLINES = regex.compile(
    r"(?i)^\W*(?:unknown|n/a|none of the|no (?:answer|idea|information|passage|mention)|unanswerable|unclear)\b"
    r"|(?:\bnot|n['\u2019]t|\bcannot|\bunable to|\bthere is no) (?:\w+ ){0,2}(?:know|sure|say|tell|answer|find|found"
    r"|determin|contain|mention|provide|specif|state|information|given|clear)"
)
_TURN = regex.compile(r"(?i)[,;]? \b(?:but|though|although|however)\b|;")
_OPENS = regex.compile(r"(?i)^\W*(?:let(?: me|['\u2019]s)|here(?: is| are|['\u2019]s))\b|^#|[!:][*_ ]*$")
_NOT_THE_MONTH = regex.compile(r"\bmay(?= \p{Ll})")
_CONCLUDES = regex.compile(r"(?i)\W*(?:so|therefore|thus|hence|overall|in (?:conclusion|summary|short))\b")
_YES_OR_NO = regex.compile(r"(?i)\W*(yes|no)\s*(?:$|[^\w\s.]|\.(?! ?\d))")


class Gist(NamedTuple):
    text: str  # the sentence that gives the answer
    read: Read
    keys: frozenset[str] = frozenset()  # empty where it declines to answer
    head: tuple[str, ...] = ()  # its first name or number as written, or else its first words
    holders: tuple[int, ...] = ()  # the passages that have most of it

    def agrees_with(self, other: "Gist") -> bool:
        """One says all that the other does, or both begin with the same thing from the same passage."""
        if not (self.keys and other.keys):
            return self.keys == other.keys
        heads = [frozenset(map(_key, gist.head)) for gist in (self, other)]
        return _nested(self.keys, other.keys) or (_nested(*heads) and not set(self.holders).isdisjoint(other.holders))


def _nested(first: frozenset[str], second: frozenset[str]) -> bool:
    return first <= second or second <= first


def _key(word: str) -> str:
    return _DIGITS.get(word := word.casefold(), word)


class GistReader:
    """For one question and its passages."""

    def __init__(self, question: str, passages: Sequence[str]) -> None:
        self._question, self._passages = question, passages
        self._asked = frozenset(map(_key, words(question)))

    def read(self, reply: str, *, cut: bool) -> Gist | None:
        """None if it has no answer, or was cut off in its last word. A choice between sentences is a guess."""
        if (before := before_next_question(reply, self._question)) != reply:
            reply, cut = before, False
        if (field := answer_field(reply)) is not None:
            return self._of(field, "exact") or self._of(field, "exact", repeating=True)
        recited = [
            rank for rank, passage in enumerate(self._passages) if passage in reply and passage.count(" ") > SHORT
        ]
        for rank in recited:
            reply = reply.replace(self._passages[rank], "\n")
        plain = without_references(reply, self._question, self._passages)
        cued = after_cue(plain)
        parts = reply_sentences(plain if cued is None else cued)[: -1 if cut else None]
        found = [gist for part in parts if (gist := self._of(part, "stated"))]
        found = found or [gist for part in parts if (gist := self._of(part, "stated", repeating=True))]
        if not (found or cut or recited) and (said := words(plain)):  # such as the title It
            return Gist(plain.strip(), "inferred", frozenset(map(_key, said)), tuple(said))
        if not found and len(recited) == 1 and not cut:
            return self._of(self._passages[recited[0]], "inferred")
        if not found:
            return None
        found = self._from_the_answer(found)
        first, last = found[0], found[-1]
        if first.read == "inferred":
            return first
        if cued is None and plain == reply and len(words(first.text)) <= SHORT and first.text == parts[0]:
            return first._replace(read="exact")
        if cued is not None or (first.agrees_with(last) and not (cut and (recited or plain != reply))):
            return first
        return (last if _CONCLUDES.match(last.text) else first)._replace(read="inferred")

    def _from_the_answer(self, found: list[Gist]) -> list[Gist]:
        """Less any opening, such as a greeting or a heading. An answer after "I don't know" is a guess."""

        def is_opening(gist: Gist) -> bool:
            if _YES_OR_NO.match(gist.text) or any(map(self._is_name, gist.head)):
                return False
            return not gist.holders or bool(_OPENS.search(gist.text))

        start = next((at for at, gist in enumerate(found) if not is_opening(gist)), None)
        if start is None:
            return [gist for gist in found if not _OPENS.search(gist.text)] or found
        first = found[start] if all(gist.keys for gist in found[:start]) else found[start]._replace(read="inferred")
        return [first, *found[start + 1 :]]

    def _of(self, sentence: str, read: Read, *, repeating: bool = False) -> Gist | None:
        """With `repeating`, the answer may be in the question's words, as in "A or B?", and is the first of them."""
        if yes_or_no := _YES_OR_NO.match(sentence):
            return Gist(sentence, read, frozenset({yes_or_no[1].lower()}), (yes_or_no[1],))
        if _DECLINES.search(sentence) and not any(sentence.strip(" .") in passage for passage in self._passages):
            clauses = (clause for clause in _TURN.split(sentence) if not _DECLINES.search(clause))
            guesses = (gist for clause in clauses if (gist := self._of(clause, read)) and gist.holders)
            return next((gist._replace(text=sentence) for gist in guesses), Gist(sentence, read))
        runs = self._runs(words(_NOT_THE_MONTH.sub("might", sentence)), repeating=repeating)
        if not runs:
            return None
        head = next((run for run in runs if any(map(self._is_name, run))), runs[0])
        keys = frozenset(_key(word) for run in ([head] if repeating else runs) for word in run)
        holding = [set(self._places.get(key, ())) for key in keys.difference(YES_OR_NO)]
        with_head = set.intersection(*(set(self._places.get(_key(word), ())) for word in head))
        held = {rank: sum(rank in ranks for ranks in holding) for rank in sorted(with_head)}
        holders = tuple(rank for rank, count in held.items() if count == max(held.values()))
        return Gist(sentence, read, keys, tuple(head), holders)

    def _runs(self, said: Sequence[str], *, repeating: bool) -> list[list[str]]:
        """The stretches of words that can be the answer. Where some are the passages', the rest are its wording."""
        shouts = all(word.isupper() for word in said) and len(said) > 1
        capitals = [
            not shouts and len(w) > 1 and (w.isupper() or (at > 0 and w.istitle())) for at, w in enumerate(said)
        ]
        telling = [
            (_key(word) not in _FRAMING or (capital and word in self._written and self._is_name(word)))  # the WHO
            and (repeating or _key(word) not in self._asked)
            for word, capital in zip(said, capitals, strict=True)
        ]
        known = [_key(word) in self._places or _key(word)[0].isdigit() for word in said]
        if any(map(operator.and_, telling, known)):
            telling = list(map(operator.and_, telling, map(operator.or_, known, capitals)))
        runs, denied = [list[str]()], False
        for word, tells in zip(said, telling, strict=True):
            if _key(word) == "not" or not tells:
                denied = _key(word) == "not" or (denied and _key(word) in ("a", "an", "the", "in") and not runs[-1])
                runs.append([])
            elif not denied:
                runs[-1].append(word)
        return [run for run in runs if run]

    def _is_name(self, word: str) -> bool:
        """Or a number. A name is a word that the passages never write in lower case."""
        return _key(word)[0].isdigit() or (_key(word) in self._places and word.casefold() not in self._written)

    @cached_property
    def _by_passage(self) -> list[set[str]]:
        return [set(words(passage)) for passage in self._passages]

    @cached_property
    def _written(self) -> set[str]:
        return set().union(*self._by_passage)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for rank, written in enumerate(self._by_passage):
            for key in set(map(_key, written)):
                places[key].append(rank)
        return dict(places)
