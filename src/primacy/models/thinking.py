"""Tell a reply's answer from its reasoning, in the markups that models write."""

import regex

_TAG = r"(?i:(?:\w{1,12}[:_])?(?:think|thinking|thoughts?|reasoning|scratchpad)(?::\w{1,12})?)"
_OPENS = (
    rf"<{_TAG}>|\[THINK\]|◁think▷|<\|channel>thought"
    r"|<\|(?:begin_of_thought\|>|START_THINKING\|>|inner_prefix\|>|open\|>think|channel\|>(?:analysis|commentary))"
)
_CLOSES = (
    rf"</{_TAG}>|\[/THINK\]|◁/think▷|<channel\|>|\[BEGIN FINAL RESPONSE\]"
    r"|<\|(?:end_of_thought\|>|END_THINKING\|>|inner_suffix\|>|close\|>think|channel\|>final(?:.{0,30}?<\|message\|>)?)"
    r"|assistantfinal|Here(?: is|'s) my response:"
)
_MARKS = regex.compile(rf"{_OPENS}|(?P<closes>{_CLOSES})")
_LAST_MARK = regex.compile(_MARKS.pattern, regex.REVERSE)
# Marks that are ordinary words count only at the very start. The last two are what is left of harmony's and Gemma's
# channels where a server drops special tokens.
_OPENING_WORDS = regex.compile(
    r"\s*+(?:Here(?: is|'s) my thought process:|Here are my reasoning steps:"
    r"|analysis\s?[\p{Lu}\d\"]|thought\n\S++\s+\S)"
)
_WRAPPING = r"(?:\s|<\|(?:open|close)\|>\w{1,12}(?=<)|<\|\w{1,30}\|>|<turn\|>|\[END FINAL RESPONSE\]){0,200}"
_LEADING, _TRAILING = regex.compile(_WRAPPING), regex.compile(_WRAPPING, regex.REVERSE)


def after_thinking(reply: str) -> str | None:
    """The reply without its reasoning, or None where that never ended."""
    span = answer_span(reply)
    return None if span is None else reply[span]


def answer_span(reply: str) -> slice | None:
    """None where the reasoning never ended. A chat template may have written the opening mark, so none is needed."""
    first, last = _MARKS.search(reply), None
    if first:
        last = _LAST_MARK.search(reply)
    if not first or not last:
        return None if _OPENING_WORDS.match(reply) else slice(0, len(reply))
    if not last["closes"]:
        return None
    start = _LEADING.match(reply, last.end()).end()
    if start < len(reply) or first["closes"] or _OPENING_WORDS.match(reply):
        return slice(start, _TRAILING.match(reply, start).start())
    return slice(0, first.start())  # some models answer first, and give their reasons in tags afterwards
