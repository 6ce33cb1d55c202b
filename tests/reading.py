"""Prompts with no text, and what the reader makes of a reply to one."""

import itertools
import string

from primacy.tasks.prompt import Prompt
from primacy.tasks.replies import Reader

CITIES = ("Paris", "Lima", "Oslo", "Cairo")
LETTERS = [*string.ascii_uppercase, *map("".join, itertools.product("AB", string.ascii_uppercase))]


def texts(*options, tie=None):
    return Prompt(text="", options=options, answers=options, tie=tie)


def coded(options, kind="letter", tie=False):
    options = tuple(f"thing{n}" for n in range(options)) if isinstance(options, int) else tuple(options)
    codes = LETTERS if kind == "letter" else [str(n + 1) for n in range(99)]
    offered = codes[len(options)] if tie else None
    return Prompt(text="", options=options, answers=tuple(codes[: len(options)]), kind=kind, tie=offered)


def read(reply, prompt, rule=None, truncated=False):
    """The answer that was picked, or else the status."""
    answer = Reader(rule).read(reply, prompt, truncated=truncated)
    assert answer.reply == reply
    assert (answer.choice is not None) == (answer.status == "ok")
    return answer.status if answer.choice is None else prompt.answers[answer.choice]
