"""Decide which option a reply chooses, from the places where it names one.

A reply that names several, and marks none as its answer, chooses nothing. Taking the first or the last would turn a
model that recites the list into one with a position bias. For the same reason, answers that disagree are settled only
by a correction, or by one being plainly the verdict.
"""

from bisect import bisect_left
from collections import Counter
from enum import IntEnum
from typing import Any, NamedTuple

from primacy.models import cues
from primacy.models.base import Read
from primacy.models.mentions import TIE, Mention, Names


class Reading(NamedTuple):
    option: int  # or TIE
    read: Read
    start: int | None = None  # where in the text it is named, if that is known


class _Force(IntEnum):
    """How plainly a mention is the answer. The plainest in a reply counts."""

    HINT = 1  # `I think it is B`: counts only where no other option is in play
    APART = 2  # on a line of its own, or the last word after `so`
    PRAISE = 3  # `B is better`
    CUE = 4  # `Answer: B`
    VERDICT = 5  # `[[B]]`, `Final answer: B`


class _Place(NamedTuple):
    mention: Mention
    left: int  # where it begins in the outline
    right: int


def choose(text: str, names: Names, *, truncated: bool) -> Reading | None:
    outline = _Outline(names.find(text), names)
    found = outline.answer(truncated)
    if found is None:
        return None
    place, force = found
    option, _, start = place.mention
    if option is None:
        return None
    if truncated:
        cut = [text[start:], text.rpartition("\n")[2] if outline.is_apart(place) else ""]
        if any(names.could_grow(rest, option) for rest in cut):
            return None  # in a longer name, or in a list's second entry
    if outline.is_whole(place) and not (truncated and place.mention.by == "both"):
        return Reading(option, "exact", start)
    # What was cut off may be reasoning whose opening mark the chat template wrote, or the start of a list.
    unfinished = truncated and force < _Force.VERDICT and not outline.is_headline(place)
    return Reading(option, "inferred" if force <= _Force.APART or unfinished else "stated", start)


class _Outline:
    """A reply in the form that the cues match."""

    def __init__(self, words: list[str | Mention], names: Names) -> None:
        self._kind = names.prompt.kind
        self._places: list[_Place] = []
        keys, length = [" ¶ "], 3
        for word in _compared(words) if len(names.prompt.answers) == 2 else words:
            keys.append(f"@{word.by} " if isinstance(word, Mention) else f"{word} ")
            if isinstance(word, Mention):
                self._places.append(_Place(word, length, length + len(keys[-1])))
            length += len(keys[-1])
        self._text = "".join(keys)
        self._entries = Counter(place.mention.option for place in self._places if self._is_entry(place))

    def _before(self, cue: Any, place: _Place) -> Any:
        return cue.match(self._text, 0, place.left)

    def _after(self, cue: Any, place: _Place) -> Any:
        return cue.match(self._text, place.right)

    def _opens(self, place: _Place) -> bool:
        return bool(cues.LEAD_IN.fullmatch(self._text, 1, place.left))

    def is_whole(self, place: _Place) -> bool:
        return self._opens(place) and bool(self._after(cues.ENDS_REPLY, place))

    def is_apart(self, place: _Place) -> bool:
        return bool(self._before(cues.OPENS_LINE, place) and self._after(cues.ENDS_LINE, place))

    def is_headline(self, place: _Place) -> bool:
        """Whether a cue and its answer are the reply's first sentence."""
        cue = self._cue(place)
        return bool(cue) and not any(stop in self._text[3 : cue.start()] for stop in ".?¶")

    def answer(self, truncated: bool) -> tuple[_Place, _Force] | None:
        claims = [(place, force) for index, place in enumerate(self._places) if (force := self._force(index))]
        if not claims or (truncated and self._awaits_another(claims[-1][0])):
            return None
        corrections = [match.start() for match in cues.CORRECTION.finditer(self._text, claims[0][0].right)]
        if made := bisect_left(corrections, claims[-1][0].left):
            later = [claim for claim in claims if claim[0].left > corrections[made - 1]]
            if {place.mention.option for place, _ in later} != {place.mention.option for place, _ in claims}:
                claims = later
        force = max(force for _, force in claims)
        chosen = [place for place, other in claims if other == force]
        option = chosen[0].mention.option
        if any(place.mention.option != option for place in chosen):
            return None
        rivals = [place for place in self._places if place.mention.option != option and not self._is_dismissed(place)]
        if corrections[made:] and (truncated or (rivals and rivals[-1].left > corrections[made])):
            return None  # taken back, with nothing in its place
        if force == _Force.HINT and (rivals or truncated or cues.REFUSAL.search(self._text)):
            return None
        return chosen[0], force

    def _awaits_another(self, last: _Place) -> bool:
        cue = cues.AWAITED.match(self._text)
        return bool(cue) and cue.start() >= last.right

    def _cue(self, place: _Place) -> Any:
        """The cue that gives this mention as the answer. After a colon, a name may instead begin a sentence."""
        if cue := self._before(cues.SAYS, place):
            return cue
        cue = self._before(cues.BOX, place) or self._before(cues.HEADS, place)
        ends = cue and (place.mention.by == "both" or any(self._after(end, place) for end in cues.ENDINGS))
        return cue if ends else None

    def _force(self, index: int) -> _Force | None:
        place = self._places[index]
        force, start = self._claim(place)
        if force is None or cues.DOUBTED.match(self._text, 0, start):
            return None
        if self._after(cues.HEDGED, place) or self._after(cues.IS_WRONG, place) or self._is_listed(index):
            return None
        return force

    def _claim(self, place: _Place) -> tuple[_Force | None, int]:
        """What the words around a mention make of it, and where they begin."""
        if cue := self._cue(place):
            is_verdict = self._before(cues.BOX, place) or self._before(cues.FINAL, place)
            return _Force.VERDICT if is_verdict else _Force.CUE, cue.start()
        wins, concludes = self._after(cues.WINS, place), self._before(cues.CONCLUDES, place)
        praised = wins or self._after(cues.IS_RIGHT, place)
        opens, force = self._opens(place), None
        if (praised and concludes) or (opens and self._after(cues.ENDS_LINE, place)):
            force = _Force.CUE
        elif wins and self._before(cues.OPENS_SENTENCE, place):
            force = _Force.PRAISE
        elif (
            self.is_apart(place)
            or (opens and self._after(cues.GIVES_REASON, place))
            or (concludes and self._after(cues.ENDS_REPLY, place))
        ):
            force = _Force.APART
        elif praised or self._is_hinted(place, opens):
            force = _Force.HINT
        return force, place.left

    def _is_hinted(self, place: _Place, opens: bool) -> bool:
        by = place.mention.by
        if opens and by != "both" and self._kind != "number" and self._after(cues.PAUSES, place):
            return True  # `No, it does not`
        if opens and (by == "both" or self._after(cues.EXPLAINS[by], place)):
            return not cues.ANY_DOUBT.search(self._text)
        if not self._before(cues.SUGGESTS, place):
            return False
        return bool(self._after(cues.CLOSED, place) or (by != "mark" and self._after(cues.RUNS_ON, place)))

    def _is_entry(self, place: _Place) -> bool:
        if not self._before(cues.OPENS_ENTRY, place):
            return False
        return place.mention.by == "both" or bool(self._after(cues.ENDS_ENTRY, place))

    def _is_listed(self, index: int) -> bool:
        """Whether the mention is one entry of a list, as in `A, B or C`, and not an answer that reasons follow."""
        place = self._places[index]
        option = place.mention.option
        if self._after(cues.NEXT_ENTRY, place) and self._places[index + 1].mention.option != option:
            return True
        own, is_entry = self._entries[option], self._is_entry(place)
        if len(self._entries) == bool(own) or own > is_entry:
            return False  # there is no list, or the option has another entry in it
        if is_entry:
            return not self._after(cues.WINS, place)
        return bool(self._before(cues.HEADS, place) and not self._after(cues.ENDS_LINE, place))

    def _is_dismissed(self, place: _Place) -> bool:
        return bool(self._before(cues.PASSED_OVER, place) or self._after(cues.IS_WRONG, place))


def _compared(words: list[str | Mention]) -> list[str | Mention]:
    """With the winner in place of `A>B`, `B>>A` or `A<B`, and a tie in place of `A=B`."""
    kept: list[str | Mention] = []
    for word in words:
        if isinstance(word, Mention) and word.by == "mark" and len(kept) > 1 and kept[-1] in (">", "<", "="):
            back = 3 if kept[-2] == kept[-1] and len(kept) > 2 else 2
            if isinstance(left := kept[-back], Mention) and {left.option, word.option} == {0, 1}:
                kept[-back:] = [{">": left, "<": word}.get(str(kept[-1]), left._replace(option=TIE))]
                continue
        kept.append(word)
    return kept
