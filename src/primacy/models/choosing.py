"""Decide which option a reply chooses, from the places where it names one.

A reply that names several, and marks none as its answer, chooses nothing. Taking the first or the last would turn a
model that recites the list into one with a position bias.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator

from primacy.design.prompt import Prompt
from primacy.models.mentions import NOUNS, Mention, Scan, could_grow

FIELDS = ("answer", "verdict", "choice", "label", "winner", "category", "intent", "class", "prediction", "decision")
_STATEMENT = (
    rf"(?i)(?<![a-z])(?:{'|'.join(FIELDS)}|classification|(?:best|correct|right|better) (?:option|response|one))"
    r"[*_\"'` ]{0,4}(?:[:=]|(?:is|would be)\b)"
    r"|\bI(?: would| will|'d|'ll)? (?:pick|choose|select|prefer|go with)\b"
    r"|\b(?:it is|it's|this is)(?= a tie\b)"
    "|(?:\u7b54\u6848|\u7b54\u3048)[\u662f\u306f:\uff1a]"
)
_BOX = r"\\boxed\{|\[\[|<answer>"
_FILLERS = NOUNS | {"\n", ":", "#", "the", "a", "clearly", "probably", "definitely", "therefore"}
_ALTERNATIVES = frozenset({"or", "/", "vs", "and", "&"})
_RETRACTIONS = frozenset({"wait", "actually", "correction", "reconsider"})
_NEAR = 6  # words that may lie between a marker and its answer, or between two entries of a list


def choose(text: str, prompt: Prompt, *, truncated: bool) -> int | None:
    """The chosen option's number, TIE, or None."""
    scan = Scan(text, prompt)
    stated = list(_marked(scan, _STATEMENT))
    if truncated and stated and stated[-1][0] >= len(scan.words) - 1 and stated[-1][1] is None:
        return None  # another answer was on its way
    if marked := _last_marked(scan, stated):
        chosen = _agreed(marked) if not any(_is_listed(scan, mention) for mention in marked) else None
        if chosen and _contradicts_opening(scan, chosen):
            return None
    else:
        chosen = _on_its_own_line(scan, truncated) or (None if truncated else _only_one(scan))
    if chosen is None or chosen.option is None or _is_retracted(scan, chosen, truncated):
        return None
    if truncated and could_grow(text[scan.words[chosen.first].start :], prompt, chosen.option):
        return None
    return chosen.option


def _marked(scan: Scan, marker: str) -> Iterator[tuple[int, Mention | None]]:
    """For each marker, the index of the next word, and the mention that the marker introduces."""
    starts = [word.start for word in scan.words]
    usable = {mention.first: mention for mention in scan.mentions if not mention.rejected and not mention.doubtful}
    inside = {index for mention in scan.mentions for index in range(mention.first + 1, mention.after)}
    for match in re.finditer(marker, scan.text):
        index = first = bisect_left(starts, match.end())
        while first not in usable and scan.key(first) in _FILLERS and first < index + _NEAR:
            first += 1
        mention = usable.get(first)
        if index not in inside and not (mention and _recites_rule(scan, mention)):
            yield index, mention


def _recites_rule(scan: Scan, mention: Mention) -> bool:
    """As in `[[A]] if A is better, or [[C]] for a tie`."""
    return scan.key(mention.after) == "if" or scan.keys[mention.after : mention.after + 3] == ("for", "a", "tie")


def _last_marked(scan: Scan, stated: list[tuple[int, Mention | None]]) -> list[Mention]:
    """The last stated answer, since it corrects earlier ones; or else the boxes after it, which have to agree."""
    last = [mention for _, mention in stated if mention][-1:]
    boxed = [mention for _, mention in _marked(scan, _BOX) if mention and (not last or mention.first > last[0].first)]
    return boxed or last


def _agreed(mentions: list[Mention]) -> Mention | None:
    return mentions[-1] if len({mention.option for mention in mentions}) == 1 else None


def _next(scan: Scan, mention: Mention) -> Mention | None:
    index = bisect_left(scan.mentions, mention.after, key=lambda other: other.first)
    return scan.mentions[index] if index < len(scan.mentions) else None


def _with_text(scan: Scan, mention: Mention) -> Mention:
    """In `B. refund`, the letter and the text are one mention."""
    other = _next(scan, mention)
    if other and other.option == mention.option and other.first - mention.after <= 1:
        between = scan.keys[mention.after : other.first]
        return mention if "\n" in between else mention._replace(after=other.after)
    return mention


def _is_listed(scan: Scan, mention: Mention) -> bool:
    """Whether the mention opens a list, as in `A or B`, and not an answer with reasons, as in `B. A is too short`."""
    mention = _with_text(scan, mention)
    other = _next(scan, mention)
    if other is None:
        return scan.keys[mention.after :] in (("or",), ("and",), (",",), ("/",))
    between = scan.keys[mention.after : other.first]
    if other.option == mention.option or other.rejected or len(between) > _NEAR or between.count("\n") > 1:
        return False
    if any(key.isalpha() and key not in _ALTERNATIVES | NOUNS for key in between):
        return False
    ends = not scan.is_prose(other.after) or scan.key(other.after) in _ALTERNATIVES
    return ends or not _ALTERNATIVES.isdisjoint(between)


def _opens_line(scan: Scan, mention: Mention) -> bool:
    """Bullets, numbering and a noun such as `Option` may come before it."""
    index = mention.first - 1
    while index > mention.first - _NEAR and scan.key(index) != "\n":
        if scan.key(index).isalpha() and scan.key(index) not in NOUNS:
            return False
        index -= 1
    return scan.key(index) == "\n"


def _closes_line(scan: Scan, mention: Mention) -> bool:
    after = _with_text(scan, mention).after
    after += scan.key(after) in (".", "!", ",", "\u3002")
    return scan.key(after) in ("\n", "because", "since")


def _contradicts_opening(scan: Scan, chosen: Mention) -> bool:
    """A model may answer, and then run on to invent another item and answer that too."""
    opening = scan.mentions[0]
    if opening.first > 0 or opening.option == chosen.option or scan.key(opening.after) != "\n":
        return False
    corrects = not _RETRACTIONS.isdisjoint(scan.keys[: chosen.first])
    return not corrects and not _is_listed(scan, opening)


def _on_its_own_line(scan: Scan, truncated: bool) -> Mention | None:
    """An answer alone on a line, unless other lines open with other options, as those of a list do."""
    openers = [mention for mention in scan.mentions if _opens_line(scan, mention) and not mention.rejected]
    alone = [mention for mention in openers if _closes_line(scan, mention) and not _is_listed(scan, mention)]
    entries = [mention for mention in openers if not scan.is_prose(mention.after)]
    if not alone or _agreed(entries + alone) is None:
        return None
    chosen, last_line = alone[0], scan.text.rpartition("\n")[2]
    if truncated and chosen.option is not None and could_grow(last_line, scan.prompt, chosen.option):
        return None  # a list that was cut in its second entry
    return chosen


def _only_one(scan: Scan) -> Mention | None:
    named = [mention for mention in scan.mentions if not mention.rejected]
    return _agreed(named) if any(not mention.doubtful for mention in named) else None


def _is_retracted(scan: Scan, chosen: Mention, truncated: bool) -> bool:
    """`Answer: D. Wait, it may be F` no longer chooses D."""
    later = range(chosen.after, len(scan.keys))
    turn = next((index for index in later if scan.keys[index] in _RETRACTIONS and not scan.is_prose(index - 1)), None)
    if turn is None:
        return False
    others = (mention for mention in scan.mentions if mention.option != chosen.option and not mention.rejected)
    return truncated or any(mention.first > turn for mention in others)
