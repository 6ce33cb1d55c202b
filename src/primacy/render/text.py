"""Numbers and users' text, made fit to show. Nothing in it can steer a terminal or break a file's encoding."""

import re

from primacy.stats.intervals import Estimate, Thirds

# Control characters but for tab and newline; marks that reverse the direction of what follows; lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def plain(text: str) -> str:
    r"""The text with its control characters spelt out, as `\x1b`. Tabs and newlines stay."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters of the text. The end is kept too, as questions and answers tend to lie there."""
    if len(text) <= limit:
        return text
    gap = " [...] "
    tail = (limit - len(gap)) // 3
    return text[: limit - len(gap) - tail] + gap + text[len(text) - tail :]


def one_line(text: str, limit: int) -> str:
    """A name or a phrase, for a place that has room for neither line breaks nor great length."""
    return shorten(" ".join(text.split()), limit)


NAME_LENGTH = 60

VERDICTS = {"biased": "Biased", "no_bias_found": "No bias found", "inconclusive": "Inconclusive"}


def percent(share: float) -> str:
    """One decimal, never rounded to none or all."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:z.1%}"


def points(difference: float) -> str:
    """A difference between two shares, in percentage points."""
    return f"{100 * difference:+z.1f}"


def nats(divergence: float) -> str:
    return f"{divergence:z.4f}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def by_third(thirds: Thirds) -> dict[str, Estimate]:
    return {"first": thirds.first, "middle": thirds.middle, "last": thirds.last}
