"""The probes that ask the model: copying and counting. A local model's answers are scored, and any other's are read."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from primacy.design.digits import TASKS, question
from primacy.design.prompt import Prompt
from primacy.models.base import Answer, Model, Status, Tokenising
from primacy.models.numbers import read_number
from primacy.runs.folder import RunFolder
from primacy.runs.probe_figures import Asked

LENGTHS = (4, 16, 64, 256)


class Ask(NamedTuple):
    task: str
    length: int
    sample: int
    truth: int
    prompt: Prompt


def plan_asks(probe: str, model: Model, lengths: Sequence[int], samples: int, seed: int) -> tuple[list[Ask], list[int]]:
    """The questions, and the lengths left out because some question of theirs does not fit the model."""
    scored = isinstance(model, Tokenising) and not model.identity()["generate"]
    asks, unfit = list[Ask](), list[int]()
    for length in lengths:
        # A count may be wrong either way, so its candidates reach well past the truth.
        numbers = tuple(map(str, range(10 if probe == "copy" else 2 * length + 10))) if scored else ()
        some = [
            Ask(task, length, sample, truth, Prompt(text=text, options=numbers, answers=numbers))
            for task in TASKS[probe]
            for sample in range(samples)
            for text, truth in [question(task, length, sample, seed)]
        ]
        if isinstance(model, Tokenising) and any(model.unfit(one.prompt) for one in some):
            unfit.append(length)
        else:
            asks += some
    return asks, unfit


def answered(probe: str, model: Model, asks: Sequence[Ask], folder: RunFolder) -> Iterator[Asked]:
    if not asks:
        return
    with closing(model.answer(one.prompt for one in asks)) as answers:
        for index, answer in answers:
            folder.check_served(answer)
            ask, (status, given) = asks[index]._asdict(), _read(answer)
            del ask["prompt"]
            yield Asked(probe=probe, **ask, status=status, given=given, reply=answer.reply, error=answer.error)


def _read(answer: Answer) -> tuple[Status, int | None]:
    if answer.reply is None or answer.status not in ("ok", "cut_off"):
        return answer.status, answer.choice
    given = read_number(answer.reply, truncated=answer.status == "cut_off")
    return "ok" if given is not None else "cut_off" if answer.status == "cut_off" else "unparsed", given
