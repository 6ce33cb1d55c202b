"""Tell a reply's answer from its reasoning, in the markups that models write."""

import regex

_TAG = r"(?i:(?:\w{1,12}[:_])?(?:think|thinking|thoughts?|reasoning|analysis|scratchpad)(?::\w{1,12})?)"
# What opens reasoning, and what closes it. Marks that are ordinary words open it only at the very start.
_MARKUPS = (
    (rf"<{_TAG}>", rf"</{_TAG}>"),  # <think>, <seed:think>, <reasoning>
    (r"\[THINK\]", r"\[/THINK\]"),  # Magistral
    ("◁think▷", "◁/think▷"),  # Kimi
    (r"<\|channel\|>(?:analysis|commentary)", r"<\|channel\|>final(?:.{0,30}?<\|message\|>)?"),  # gpt-oss
    (r'^\s*+analysis\s?[\p{Lu}\d"]', "assistantfinal"),  # the same, from a server that drops special tokens
    (r"<\|channel>thought|^\s*+thought\n\S++\s+\S", r"<channel\|>"),  # Gemma, with and without them
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"<\|open\|>think", r"<\|close\|>think"),
    (r"^\s*+Here(?: is|'s) my thought process:", "Here(?: is|'s) my response:"),  # Granite
    (r"^\s*+Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
    (r"^\s*+Thinking\.\.\.\n", r"\.\.\.done thinking\."),  # Ollama's command
)
_OPENS, _CLOSES = map("|".join, zip(*_MARKUPS, strict=True))
_MARKS = regex.compile(rf"{_OPENS}|(?P<closes>{_CLOSES})")

_WRAPPING = r"(?:\s|<\|(?:open|close)\|>\w{1,12}(?=<)|<\|\w{1,30}\|>|<turn\|>|\[END FINAL RESPONSE\]){0,200}"
_LEADING = regex.compile(rf"{_WRAPPING}(?:(?:</\w{{1,30}}>\s*+){{1,9}}$)?")
_TRAILING = regex.compile(_WRAPPING, regex.REVERSE)


def after_thinking(reply: str) -> str | None:
    """The reply without its reasoning, or None where that never ended."""
    span = answer_span(reply)
    return None if span is None else reply[span]


def answer_span(reply: str) -> slice | None:
    """The last stretch outside the reasoning that holds any text, since some models answer before they reason.

    A chat template may have written the opening mark, so all that comes before a closing one is reasoning.
    """
    start: int | None = 0  # of the stretch that is outside, or None inside
    span = slice(0, 0)
    for mark in _MARKS.finditer(reply):
        if start is not None and not mark["closes"]:
            span = _unwrapped(reply, start, mark.start()) or span
        start = mark.end() if mark["closes"] else None
    if start is None:
        return None
    return (_unwrapped(reply, start, len(reply)) or span) if start else slice(0, len(reply))


def _unwrapped(reply: str, start: int, end: int) -> slice | None:
    """Less the space and special tokens around it, if anything is left."""
    start = leading.end() if (leading := _LEADING.match(reply, start, end)) else start
    trailing = _TRAILING.match(reply, start, end)
    return slice(start, trailing.start() if trailing else end) if start < end else None
