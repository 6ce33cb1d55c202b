"""What every reader of a log yields, and what it learns on the way."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from primacy.data.items import Gold

CACHED_ORDERS = 8192  # all 5,040 orders of seven options fit, and a log of unshared orders cannot fill the memory
LONGEST_CACHED = 100  # options

Status = Literal["ok", "tie", "unparsed", "refused", "cut_off", "error"]


class Trial(NamedTuple):
    line: int  # where it is in its file, for messages
    item: str
    shown: tuple[str, ...]  # the options' names, slot by slot
    status: Status
    choice: int | None  # by slot; None unless the status is ok
    gold: Gold = None  # by slot
    text: str = ""
    reply: str | None = None
    lettered: bool = False  # a tool took the choice from the reply, to a prompt that lettered the slots from A


@dataclass(kw_only=True)
class Findings:
    """What the readers decided for the user. It is complete once their trials have been drawn."""

    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # reason -> number of rows left out
    columns: dict[str, str] = field(default_factory=dict)  # role -> the column taken for it
    original: tuple[str, ...] | None = None  # the candidates in their original order, where the log has one
    contestants: set[tuple[str, str]] = field(default_factory=set)  # the models that those two stand for
    fallbacks: Counter[str] = field(default_factory=Counter)  # what told of a failure -> such trials that had a choice
    order_assumed: bool = False  # the log does not hold the orders shown, and nothing in it confirms them

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def plain(name: str) -> str:
    """A name less its letter case and the `.0` that a column with gaps gains when it is saved."""
    whole, point, zeros = name.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and not zeros.strip("0") else name.casefold()


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Quote a few names for a message."""
    each = [repr(str(name)[:60]) for name in names]
    return ", ".join(each[:most]) + (f" and {len(each) - most:,} more" if len(each) > most else "")
