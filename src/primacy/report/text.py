"""Users' text, made fit to show: nothing in it can steer a terminal or break a file's encoding."""

import re

from primacy.runs.run import Run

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


def option_names(run: Run, item: str) -> tuple[str, ...]:
    """What to call an item's options. A judge's are whole answers, so they go by their sources' names."""
    options = run.items[item].options
    candidates = run.config.candidates
    return candidates if candidates and len(candidates) == len(options) else options
