"""Read a model's written reply as one of the options, by our rules or by the user's pattern or function."""

import json
import re
from collections.abc import Callable
from dataclasses import replace

import regex
from pydantic import JsonValue

from primacy.errors import InputError
from primacy.fingerprint import fingerprint, name_of
from primacy.tasks.cues import ANY_DOUBT, FIELDS
from primacy.tasks.list_replies import field_of, read_call, read_ranking, read_selection, stated_score
from primacy.tasks.mentions import TIE, Mention, OptionNames
from primacy.tasks.prompt import Answer, Prompt, Status
from primacy.tasks.reply_choice import Reading, choose

Rule = str | Callable[[str], str | None] | None

LONGEST_READ = 40_000  # characters, not counting reasoning; of a longer reply, half from each end
PATTERN_SECONDS = 2


class Reader:
    """Turns replies into answers.

    `rule` takes the answer's text, letter or number out of a reply. It is a function, or a regular expression whose
    last match counts: its first group, or else all of it. Thinking is removed before any rule sees the reply.
    """

    def __init__(self, rule: Rule = None) -> None:
        self._pattern: _UserPattern | None = None
        self._function: Callable[[str], object] | None = None
        self._identity: dict[str, JsonValue] = {"rule": "default"}
        if isinstance(rule, str | re.Pattern):
            self._pattern = _UserPattern(rule)
            self._identity = {"rule": "pattern", "pattern": self._pattern.text, "flags": self._pattern.flags}
        elif callable(rule):
            self._function = rule
            self._identity = {"rule": "function", "name": name_of(rule), "hash": fingerprint(rule)}
        elif rule is not None:
            raise InputError(f"The reader must be a regular expression or a function, not {type(rule).__name__}.")

    def identity(self) -> dict[str, JsonValue]:
        return dict(self._identity)

    def read(self, reply: str, prompt: Prompt, *, truncated: bool = False) -> Answer:
        """`truncated` says that the reply hit the length limit: only an answer that was completed then counts.

        A prompt without options asks for free text, which its caller reads.
        """
        if not prompt.answers:
            return Answer(status="cut_off" if truncated or after_thinking(reply) is None else "ok", reply=reply)
        names = OptionNames(prompt)
        text = reply if names.exactly(reply) is not None else after_thinking(reply)
        if text is None:
            return Answer(status="cut_off", reply=reply)
        if prompt.field:
            text = field_of(text, prompt.field) or text
        if prompt.form not in ("option", "level"):
            return replace(self._read_several(text, names, truncated), reply=reply)
        contested = False
        if self._pattern:
            matches = self._pattern.matches(shortened(text))
            reading = _match(matches[-1], text, names, truncated) if matches else None
            contested = reading is not None and _disagree(matches, reading.option, names)
        elif self._function:
            try:
                value = self._function(text)
            except Exception as error:
                return Answer(status="error", reply=reply, error=f"The reader raised {type(error).__name__}: {error}")
            reading = None if value is None else _match(str(value), text, names, truncated)
        else:
            reading = _read(text, names, truncated)
        if reading is None:
            return Answer(status="cut_off" if truncated else "unparsed", reply=reply)
        choice = None if reading.option == TIE else reading.option
        status: Status = "tie" if choice is None else "ok"
        return Answer(status=status, choice=choice, reply=reply, read=reading.read, contested=contested or None)

    def taken_from(self, text: str) -> str | None:
        """What the user's rule takes out of free text; with no rule, all of it."""
        if self._pattern:
            return next(reversed(self._pattern.matches(shortened(text))), None)
        taken = self._function(text) if self._function else text
        return None if taken is None else str(taken)

    def _read_several(self, text: str, names: OptionNames, truncated: bool) -> Answer:
        """A selection that was cut off lacks the options that came last, so it is no answer."""
        unread = Answer(status="cut_off" if truncated else "unparsed")
        try:
            ruled = self._function(text) if self._function else text
        except Exception as error:
            return Answer(status="error", error=f"The reader raised {type(error).__name__}: {error}")
        if self._pattern:
            ruled = next(reversed(self._pattern.matches(shortened(text))), None)
        if (
            ruled is None
            or len(text := ruled if isinstance(ruled, str) else json.dumps(ruled, default=list)) > LONGEST_READ
        ):
            return unread
        if names.prompt.form == "tool":
            return read_call(text, names, truncated=truncated)
        if names.prompt.form == "ranking":
            listed = read_ranking(text, names, truncated=truncated)
        else:
            listed = None if truncated else read_selection(text, names)
        if listed is None:
            return unread
        best = listed.options[0] if names.prompt.form == "ranking" else None
        return Answer(status="ok", choice=best, choices=listed.options, read=listed.read)


class _UserPattern:
    """The user's pattern. Its syntax and flags are those of `re`; `regex` runs it, because that has a time-out."""

    def __init__(self, rule: str | re.Pattern[str]) -> None:
        try:
            checked = re.compile(rule)
            flags = sum(getattr(regex, name) for name in "AIMSX" if checked.flags & getattr(re, name))
            self._compiled = regex.compile(checked.pattern, flags | regex.VERSION0)
        except (re.error, regex.error, OverflowError, RecursionError) as error:
            raise InputError(
                f"The pattern {rule!r} is not a valid regular expression ({error}). "
                "Give one whose first group is the answer, such as 'Answer: (\\w+)'."
            ) from None
        self.text, self.flags = checked.pattern, checked.flags

    def matches(self, text: str) -> list[str]:
        """Each match's first group, or else all of it."""
        try:
            nonempty = [match for match in self._compiled.finditer(text, timeout=PATTERN_SECONDS) if match[0]]
        except TimeoutError:
            raise InputError(
                f"The pattern {self.text!r} took over {PATTERN_SECONDS} seconds on a reply of {len(text):,} "
                "characters. Give one with no repeat inside a repeat and no leading .*, such as 'Answer: (\\w+)'."
            ) from None
        return [next((group for group in match.groups() if group is not None), match[0]) for match in nonempty]


def named_at(answer: Answer, prompt: Prompt) -> int | None:
    """Where in its reply an answer was given, if that is certain."""
    reply, option = answer.reply or "", TIE if answer.choice is None else answer.choice
    span, names = answer_span(reply), OptionNames(prompt)
    if span is None or len(text := reply[span]) > LONGEST_READ:
        return None
    offset: int = span.start
    starts = [word.start for word in names.find(text) if isinstance(word, Mention) and word.option == option]
    if len(starts) > 1 and (reading := choose(text, names, truncated=False)) and reading.option == option:
        return offset + reading.start
    return offset + starts[0] if len(starts) == 1 else None


def shortened(text: str) -> str:
    """The two ends of a text that is too long to read. Neither keeps the sentence that was cut."""
    if len(text) <= LONGEST_READ:
        return text
    head, tail = text[: LONGEST_READ // 2], text[-LONGEST_READ // 2 :]
    end = max(head.rfind("\n"), head.rfind(". ")) + 1
    start = min((at + 1 for stop in ("\n", ". ") if (at := tail.find(stop)) >= 0), default=0)
    return f"{head[:end]}\n{tail[start:]}"


def _match(extracted: str, text: str, names: OptionNames, truncated: bool) -> Reading | None:
    """The option that the user's rule found, unless the reply broke off in what may be a longer name."""
    reading = _read(extracted, names, truncated=False)
    if reading is None or (
        truncated and extracted in text and names.could_grow(text[text.rfind(extracted) :], reading.option)
    ):
        return None
    return _in_field(reading)


def _in_field(reading: Reading) -> Reading:
    """A field or a rule says where the answer is, but a guess at what is written there is still a guess."""
    return Reading(reading.option, "inferred" if reading.read == "inferred" else "exact")


def _disagree(matches: list[str], option: int, names: OptionNames) -> bool:
    readings = (_read(other, names, truncated=False) for other in set(matches) - {matches[-1]})
    return any(reading and reading.option != option for reading in readings)


def _read(text: str, names: OptionNames, truncated: bool) -> Reading | None:
    if not truncated and (option := names.exactly(text)) is not None:
        return Reading(option, "exact")
    if names.prompt.form == "level" and (score := stated_score(shortened(text), truncated=truncated)):
        return None if (option := names.exactly(score[0])) is None else Reading(option, score[1])
    if (fields := _json_fields(text)) is not None:
        return _read_fields(fields, names)
    reading = choose(ends := shortened(text), names, truncated=truncated)
    if reading and not text.endswith(ends[reading.start :]):
        return Reading(reading.option, "inferred")  # the part left out comes later, and may say otherwise
    return reading


def _json_fields(text: str) -> dict[str, object] | None:
    """The fields of a reply that is one JSON object, by their names in lower-case words."""
    body = text.strip().strip("`").removeprefix("json").strip()
    if not body.startswith("{"):
        return None
    try:
        fields = json.loads(body, parse_float=str)
    except (ValueError, RecursionError):
        return None
    while len(fields) == 1 and isinstance(inner := next(iter(fields.values())), dict):
        fields = inner
    return {" ".join(re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\\W_]+", key)).lower(): fields[key] for key in fields}


def _read_fields(fields: dict[str, object], names: OptionNames) -> Reading | None:
    """The fields that are named as the answer, or else those that hold an option's name alone. They have to agree."""
    for answer_fields in (["final answer"], [*FIELDS, "option", "result"]):
        if readings := [_read_value(fields[field], names) for field in answer_fields if field in fields]:
            break
    else:
        readings = [
            _read_value(value, names, alone=len(fields) > 1)
            for field, value in fields.items()
            if not ANY_DOUBT.search(f" {field} ") and (len(fields) == 1 or type(value) is not int)  # a score
        ]
    ordered = sorted(filter(None, readings))  # of two that agree, the exact one first
    return ordered[0] if ordered and ordered[0].option == ordered[-1].option else None


def _read_value(value: object, names: OptionNames, *, alone: bool = False) -> Reading | None:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, str | int):
        return None
    option = names.exactly(str(value))
    reading = choose(shortened(str(value)), names, truncated=False) if option is None else Reading(option, "exact")
    return None if reading is None or (alone and reading.read != "exact") else _in_field(reading)


# Tell a reply's answer from its reasoning, in the markups that models write.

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
