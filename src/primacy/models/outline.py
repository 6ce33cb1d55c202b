"""A reply in the form that the cues match, and how it is laid out: its lines, sentences and lists."""

from collections import Counter
from typing import NamedTuple

from primacy.design.prompt import Prompt
from primacy.models import cues
from primacy.models.cues import Cue
from primacy.models.mentions import TIE, Mention


class Place(NamedTuple):
    """A mention, and where it lies in the outline."""

    mention: Mention
    left: int
    right: int


class Outline:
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
