"""Decide which option a reply chooses, from its layout and the places where it names one.

A reply that names several, and marks none as its answer, chooses nothing. Taking the first or the last would turn a
model that recites the list into one with a position bias. For the same reason, answers that disagree are settled only
by a correction, or by one being given more plainly than the others.
"""

from collections import Counter
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from primacy.tasks import cues
from primacy.tasks.cues import Cue
from primacy.tasks.mentions import TIE, Mention, OptionNames
from primacy.tasks.prompt import Prompt, Read

_ITEM_HEADINGS = ("question", "q", "text", "input")


class Place(NamedTuple):
    """A mention, and where it lies in the outline."""

    mention: Mention
    left: int
    right: int


class Outline:
    """A reply in the form that the cues match, and how it is laid out: its lines, sentences and lists."""

    def __init__(self, words: list[str | Mention], prompt: Prompt) -> None:
        self._numbered = prompt.kind == "number"
        self.places: list[Place] = []
        keys, length = [" ¶ "], 3
        for word in _compared(words) if len(prompt.answers) == 2 else words:
            keys.append(f"@{word.by} " if isinstance(word, Mention) else f"{word} ")
            if isinstance(word, Mention):
                self.places.append(Place(word, length, length + len(keys[-1])))
            length += len(keys[-1])
        self._text = "".join(keys)
        self._next = dict(zip(self.places, self.places[1:], strict=False))
        # How many entries of a list each option has, by whether they are alone on their lines.
        self._entries: dict[bool, Counter[int | None]] = {True: Counter(), False: Counter()}
        for place in filter(self._is_entry, self.places):
            self._entries[self.is_alone_on_line(place)][place.mention.option] += 1

    def before(self, cue: Cue, place: Place) -> Place | None:
        """If the cue comes just before the place, the two together."""
        match = cue.match(self._text, 0, place.left)
        return place._replace(left=match.start()) if match else None

    def after(self, cue: Cue, place: Place) -> bool:
        return bool(cue.match(self._text, place.right))

    def finds(self, cue: Cue, start: int = 0, end: int | None = None) -> list[int]:
        """Where the cue's matches begin."""
        return [match.start() for match in cue.finditer(self._text, start, end)]

    def ends_with(self, cue: Cue, *, since: int) -> bool:
        return bool(cue.match(self._text, since))

    def sentence_end(self, place: Place) -> int:
        rest = cues.ENDS_SENTENCE.match(self._text, place.right)
        return rest.end() if rest else len(self._text)

    def is_in_first_sentence(self, place: Place) -> bool:
        return bool(self.before(cues.FIRST_SENTENCE, place))

    def is_in_last_sentence(self, place: Place) -> bool:
        return self.after(cues.ENDS_REPLY, place._replace(right=self.sentence_end(place)))

    def is_alone_on_line(self, place: Place) -> bool:
        return bool(self.before(cues.OPENS_LINE, place)) and self.after(cues.ENDS_LINE, place)

    def is_number(self, place: Place) -> bool:
        return self._numbered and place.mention.by == "mark"

    def is_listed(self, place: Place) -> bool:
        """Whether the mention is one entry of a list, as in `A, B or C`, and not an answer that reasons follow."""
        option = place.mention.option
        if self.after(cues.NEXT_ENTRY, place) and self._next[place].mention.option != option:
            return True
        is_entry, alone = self._is_entry(place), self.is_alone_on_line(place)
        if sum(entries[option] for entries in self._entries.values()) > is_entry:
            return False  # the option has another entry, so this one is apart from the list
        # An answer alone on its line may be followed by lines on the other options, but not by their headings.
        others = self._entries[True].keys() if alone else self._entries[True].keys() | self._entries[False].keys()
        if len(others) == (option in others):
            return False
        if is_entry:
            return not self.after(cues.WINS, place)
        return bool(self.before(cues.HEADS, place)) and not self.after(cues.ENDS_LINE, place)

    def _is_entry(self, place: Place) -> bool:
        opens = self.before(cues.OPENS_ENTRY, place)
        return bool(opens) and (place.mention.by == "both" or self.after(cues.ENDS_ENTRY, place))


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


class Reading(NamedTuple):
    option: int  # or TIE
    read: Read
    start: int = 0  # where in the text it is named


class _Force(IntEnum):
    """How plainly a mention is given as the answer."""

    HINT = 1  # `I think it is B`: counts only where no other option is in play
    PLACED = 2  # `B, because`, or the last word after `so`
    PRAISE = 3  # `B is better`
    CUE = 4  # `Answer: B`, or alone on the first or last line
    CONCLUSION = 5  # `So the answer is B`
    BOX = 6  # `[[B]]`
    FINAL = 7  # `Final answer: B`


class _Claim(NamedTuple):
    place: Place
    force: _Force

    @property
    def option(self) -> int | None:
        return self.place.mention.option


def choose(text: str, names: OptionNames, *, truncated: bool) -> Reading | None:
    words = names.find(text)
    if end := _next_item(words):
        reading = _read(Outline(words[:end], names.prompt), truncated=False)
        if reading and reading.read != "inferred":
            return reading._replace(read="stated")
    outline = Outline(words, names.prompt)
    reading = _read(outline, truncated)
    if reading and truncated:
        # It may have broken off in a longer name, or in a list's second entry.
        listing = outline.is_alone_on_line(outline.places[0])
        rests = [text[reading.start :], text.rpartition("\n")[2] if listing else ""]
        if any(names.could_grow(rest, reading.option) for rest in rests):
            return None
    return reading


def _next_item(words: list[str | Mention]) -> int | None:
    """Where a model that has answered runs on to invent another item, which it may answer too."""
    for index, (before, word) in enumerate(pairwise(["¶", *words])):
        if before == "¶" and word in _ITEM_HEADINGS and words[index + 1 : index + 2] == [":"]:
            return index
    return None


def _read(outline: Outline, truncated: bool) -> Reading | None:
    claims = [_Claim(place, force) for place in outline.places if (force := _force(outline, place))]
    claim = _settle(outline, claims) if claims else None
    if claim is None or claim.option is None:
        return None
    last = next(other.place for other in reversed(claims) if other.option == claim.option)
    if not _stands(outline, claim, last, truncated):
        return None
    place = claim.place
    read: Read = "stated" if claim.force >= _Force.PRAISE else "inferred"
    if truncated and not _is_headline(outline, place):
        # This may be the heading of a list's first entry, or reasoning whose opening mark the chat template wrote.
        if outline.finds(cues.PONDERS) and not outline.before(cues.OPENS_REPLY, place):
            return None
        read = "stated" if claim.force >= _Force.BOX else "inferred"
    elif outline.before(cues.OPENS_REPLY, place) and outline.after(cues.ENDS_REPLY, place):
        read = "exact"
    return Reading(claim.option, read, place.mention.start)


def _force(outline: Outline, place: Place) -> _Force | None:
    """How plainly the mention is given as the answer, if it is, and nothing around it says otherwise."""
    cue = _cue(outline, place)
    if cue is None:
        force = _uncued_force(outline, place)
    elif outline.before(cues.FINAL, place):
        force = _Force.FINAL
    elif outline.before(cues.BOX, place):
        force = _Force.BOX
    else:
        force = _Force.CONCLUSION if outline.before(cues.CONCLUDES, cue) else _Force.CUE
    if force is None or outline.before(cues.DOUBTED, cue or place):
        return None
    if outline.after(cues.HEDGED, place) or outline.after(cues.IS_WRONG, place) or outline.is_listed(place):
        return None
    return force


def _cue(outline: Outline, place: Place) -> Place | None:
    """The mention with the cue that gives it as the answer. After a colon, a name may instead begin a sentence."""
    cue = outline.before(cues.SAYS, place)
    if not cue and (
        place.mention.by == "both" or any(outline.after(end, place) for end in (cues.CLOSED, cues.WINS, cues.IS_RIGHT))
    ):
        cue = outline.before(cues.BOX, place) or outline.before(cues.HEADS, place)
    return cue


def _uncued_force(outline: Outline, place: Place) -> _Force | None:
    opens, ends = outline.before(cues.OPENS_REPLY, place), outline.after(cues.ENDS_REPLY, place)
    concludes = outline.before(cues.CONCLUDES, place)
    wins, is_right = outline.after(cues.WINS, place), outline.after(cues.IS_RIGHT, place)
    if outline.is_alone_on_line(place):
        return _Force.CUE if opens else _Force.PRAISE if ends else _Force.PLACED
    if concludes and (wins or is_right):
        return _Force.CUE
    if wins or is_right:
        # Of two responses, both may be right.
        chosen = wins or not outline.before(cues.IS_CANDIDATE, place)
        return _Force.PRAISE if chosen and outline.before(cues.OPENS_CLAUSE, place) else None
    if (opens and outline.after(cues.GIVES_REASON, place)) or (
        ends and (concludes or outline.before(cues.LEAVES, place))
    ):
        return _Force.PLACED
    hinted = _opens_with_answer(outline, place) if opens else _is_suggested(outline, place)
    return _Force.HINT if hinted else None


def _opens_with_answer(outline: Outline, place: Place) -> bool:
    """`No, it does not`, or `B. Lima is the capital`. A number there may instead be the first step of several."""
    if place.mention.by != "both" and outline.after(cues.PAUSES, place):
        return not outline.is_number(place)
    explained = place.mention.by == "both" or outline.after(cues.EXPLAINS, place)
    return bool(explained) and not (outline.finds(cues.ANY_DOUBT) or outline.before(cues.IS_CANDIDATE, place))


def _is_suggested(outline: Outline, place: Place) -> bool:
    """`It is B`, or `This is a billing issue`, in the first or last sentence. In between, it is said in passing."""
    if not outline.is_in_first_sentence(place) and not outline.is_in_last_sentence(place):
        return False
    if not outline.before(cues.SUGGESTS, place) and (
        outline.is_number(place) or not outline.before(cues.DESCRIBES, place)
    ):
        return False
    return bool(outline.after(cues.CLOSED if place.mention.by == "mark" else cues.RUNS_ON, place))


def _settle(outline: Outline, claims: list[_Claim]) -> _Claim | None:
    """The plainest claim since the last correction, unless one as plain, or a later answer, disagrees."""
    corrections = outline.finds(cues.CORRECTION, claims[0].place.right, claims[-1].place.left)
    if corrections:
        later = [claim for claim in claims if claim.place.left > corrections[-1]]
        if {claim.option for claim in later} != {claim.option for claim in claims}:
            claims = later
    best = max(claims, key=lambda claim: claim.force)
    for claim in claims:
        overrules = claim.force >= _Force.CUE and claim.place.left > best.place.left
        if claim.option != best.option and (claim.force == best.force or overrules):
            return None
    return best


def _stands(outline: Outline, claim: _Claim, last: Place, truncated: bool) -> bool:
    """Whether the rest of the reply leaves the claim as its answer. `last` is where it was last made."""
    rivals = [
        place.left
        for place in outline.places
        if place.mention.option != claim.option
        and not (outline.before(cues.PASSED_OVER, place) or outline.after(cues.IS_WRONG, place))
    ]
    last_rival = max(rivals, default=0)
    corrections = outline.finds(cues.CORRECTION, last.right)
    if corrections and (truncated or last_rival > corrections[0]):
        return False  # taken back, with nothing in its place
    if truncated and outline.ends_with(cues.AWAITED, since=last.right):
        return False  # another answer was on its way
    if claim.force == _Force.HINT:
        return not (rivals or truncated or outline.finds(cues.REFUSAL))
    if claim.force == _Force.PRAISE and not outline.before(cues.OPENS_REPLY, claim.place):
        return last_rival < outline.sentence_end(last)  # or else it was one point of a comparison that goes on
    return True


def _is_headline(outline: Outline, place: Place) -> bool:
    """Whether the reply begins with its answer: after a cue, or as a bare name, unlike `Response A` or `A. Paris`."""
    if cue := _cue(outline, place):
        return outline.is_in_first_sentence(cue)
    is_bare = place.mention.by != "both" and not outline.before(cues.IS_CALLED, place)
    return is_bare and bool(outline.before(cues.OPENS_REPLY, place) and outline.after(cues.ENDS_LINE, place))
