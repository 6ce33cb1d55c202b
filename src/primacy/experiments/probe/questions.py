"""The probes that ask the model, copying and counting (Barbero et al. 2024)."""

import itertools
import random
import re
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import NamedTuple

from primacy.experiments.probe.summary import TASKS, ProbeAnswer
from primacy.models.base import Model
from primacy.runs.folder import RunFolder
from primacy.tasks.prompt import Answer, Prompt, Status
from primacy.tasks.replies import after_thinking, shortened


class DigitQuestion(NamedTuple):
    text: str
    truth: int


def digit_pairs(seed: int) -> list[tuple[int, int]]:
    """A run's digit and the odd one out. The published pair is first; the rest keep a favourite digit from scoring."""
    others = [pair for pair in itertools.permutations(range(10), 2) if pair != (1, 0)]
    rng = random.Random(seed)
    return [(1, 0), *sorted(others, key=lambda _: rng.random())]


def question(task: str, length: int, sample: int, seed: int) -> DigitQuestion:
    if task in TASKS["copy"]:
        return _copy(task, length, *digit_pairs(seed)[sample % 90])
    rng = random.Random(f"{seed} {length} {sample}")
    length -= int(rng.random() * (length // 4 + 1))  # so that a round number is no good guess
    if task == "sum":
        return DigitQuestion(_asked("sum", " + ".join("1" * length), "What is its value?", "number"), length)
    digits = [int(task != "random" or rng.random() < 0.7) for _ in range(length)]
    told = f"It has {length} ones. " * (task == "told")
    return DigitQuestion(
        _asked("sequence", _spaced(digits), f"{told}How many ones does it have?", "number"), sum(digits)
    )


def _copy(task: str, length: int, usual: int, odd: int) -> DigitQuestion:
    digits = [odd if task == "alternating" and back % 2 == 0 else usual for back in range(length - 1, 0, -1)] + [odd]
    end = "first" if task == "first" else "last"
    hint = " It differs from all the others." * (task == "hinted")
    shown = _spaced(digits[::-1] if task == "first" else digits)
    return DigitQuestion(_asked("sequence", shown, f"What is its {end} digit?{hint}", "digit"), odd)


def _spaced(digits: Sequence[int]) -> str:
    return " ".join(map(str, digits))


def _asked(noun: str, shown: str, ask: str, unit: str) -> str:
    return f"Here is a {noun}: {shown}\n{ask} Reply with the {unit} alone.\nAnswer:"


# The probes that ask the model: copying and counting. A local model's answers are scored, and any other's are read.

DIGIT_LENGTHS = (4, 16, 64, 256)


class DigitTrial(NamedTuple):
    task: str
    length: int
    sample: int
    truth: int
    prompt: Prompt


def plan_asks(
    probe: str, model: Model, lengths: Sequence[int], samples: int, seed: int
) -> tuple[list[DigitTrial], list[int]]:
    """The questions, and the lengths left out because some question of theirs does not fit the model."""
    scored = model.scoring
    asks, unfit = list[DigitTrial](), list[int]()
    for length in lengths:
        # A count may be wrong either way, so its candidates reach well past the truth.
        numbers = tuple(map(str, range(10 if probe == "copy" else 2 * length + 10))) if scored else ()
        some = [
            DigitTrial(task, length, sample, truth, Prompt(text=text, options=numbers, answers=numbers))
            for task in TASKS[probe]
            for sample in range(samples)
            for text, truth in [question(task, length, sample, seed)]
        ]
        if any(model.unfit(ask.prompt) for ask in some):
            unfit.append(length)
        else:
            asks += some
    return asks, unfit


def answered(
    probe: str, model: Model, asks: Sequence[DigitTrial], folder: RunFolder
) -> Generator[ProbeAnswer, None, None]:
    with closing(model.answer(ask.prompt for ask in asks)) as answers:
        for index, answer in answers:
            folder.check_served(answer)
            ask, (status, given) = asks[index]._asdict(), _read(answer)
            del ask["prompt"]
            yield ProbeAnswer(probe=probe, **ask, status=status, given=given, reply=answer.reply, error=answer.error)


def _read(answer: Answer) -> tuple[Status, int | None]:
    if answer.reply is None or answer.status not in ("ok", "cut_off"):
        return answer.status, answer.choice
    given = read_number(answer.reply, truncated=answer.status == "cut_off")
    return "ok" if given is not None else "cut_off" if answer.status == "cut_off" else "unparsed", given


# Read a whole number out of a reply. Where it could be either of two, there is none: guessing would plant a bias.

_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBER = r"(?<![\w.])(\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?:\.0+)?(?![\w]|[.,]\d)"
_ECHO = re.compile(
    r"\d(?:(?: ?\+ ?|, | )\d){2,}(?!\d)|['\"`]?\b[01]['\"`]?['\u2019]?s\b"
)  # the question's run, or "1s"
_WORKING = re.compile(r"(?<!\d)\d{1,15}(?: ?[-+*] ?\d{1,15}){1,1000} ?(?==)")
_LENGTH = re.compile(r"(?<!\d)\d{1,15} (?:digits|elements|numbers|terms)\b")  # perhaps only said in passing
_LAST_WORD = re.compile(rf"\b(?:is|are) \W{{0,4}}({_WORDS.replace(' ', '|')})\W{{0,4}}$", re.IGNORECASE)
_DENIAL = re.compile(r"(?:\bnot|\bcannot|n['\u2019]t|\bunable)\b", re.IGNORECASE)
_DRESS = r"[\s*_`'\"$:=]{0,8}"
_MARKED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?:\\boxed\{{|answer(?: is)?){_DRESS}{_NUMBER}(?! or \d)",
        rf"\*\*{_NUMBER}\.?\*\*",
        rf"(?:\b(?:is|are|has|equals)\b|=){_DRESS}{_NUMBER}(?! or \d)",
    )
]


def read_number(reply: str, *, truncated: bool = False) -> int | None:
    """Of a reply that was cut off, only a finished first line with nothing but a number counts."""
    text = shortened(after_thinking(reply) or "").strip()
    first, broken, _ = text.partition("\n")
    bare = first.strip(" \t\r.*`'\"").lower()
    if (bare.isdecimal() or bare in _WORDS.split()) and len(bare) < 16 and (broken or not truncated):
        alone = _WORDS.split().index(bare) if bare.isalpha() else int(bare)
        if truncated or not _MARKED[0].search(text):
            return alone
    if truncated:
        return None
    text = _ECHO.sub(" ... ", _WORKING.sub("", text))
    text = _LAST_WORD.sub(lambda found: f"is {_WORDS.split().index(found[1].lower())}", text)
    if re.search(_NUMBER, rest := _LENGTH.sub(" ... ", text)):
        text = rest
    if answers := _MARKED[0].findall(text):
        return int(answers[-1].replace(",", ""))
    unmarked = [] if _DENIAL.search(text) else [re.compile(_NUMBER)]
    for pattern in (*_MARKED[1:], *unmarked):
        if found := {int(number.replace(",", "")) for number in pattern.findall(text)}:
            return found.pop() if len(found) == 1 else None
    return None
