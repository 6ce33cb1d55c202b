"""The arms of an explanation, and how each answers its trials."""

import bisect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from primacy.attention.edits import FILLER
from primacy.errors import NotApplicableError
from primacy.experiments.explain.figures import UNEDITED, Arm, Sink
from primacy.experiments.fix.asker import Prompts
from primacy.experiments.fix.remedies.base import Ask
from primacy.experiments.fix.remedies.one_call import ChainOfThought, with_notes
from primacy.models.base import Answers, Mode
from primacy.runs.records import Key
from primacy.runs.trials import key_of
from primacy.tasks.orders import Trial
from primacy.tasks.prompt import Prompt
from primacy.tasks.templates import DIRECTIVES

if TYPE_CHECKING:
    from primacy.models.local.model import LocalModel

FILLER_TOKENS = 32
BATCH = 256  # trials whose prompts are held at once
_THOUGHT = ChainOfThought()


def main_arms(sink: Sink, doses: Sequence[float]) -> Iterator[Arm]:
    """Those that phi_sink needs come first, so that a run cut short can still be reported."""

    def scaled(position: object, weight: float, heads: str = "all") -> tuple[str]:
        return (f"scale:position={position},weight={weight!r},from=list,heads={heads}",)

    def dosed(dose: float) -> Arm:
        about = f"the sink's weight is multiplied by {dose:g}"
        return Arm(name=f"sink-{dose:g}", group="dose", about=about, edits=scaled(sink.position, dose), dose=dose)

    yield Arm(name=UNEDITED, group="dose", about="the model as it is", dose=1)
    yield dosed(0)
    other = "the first token after the list" if sink.other == "after-list" else f"position {sink.other}"
    about = f"{other} loses all its weight instead"
    yield Arm(name="other-position", group="control", about=about, edits=scaled(sink.other, 0))
    if heads := "+".join(f"{layer}.{head}" for layer, head in sink.other_heads):
        about = (
            f"the sink's position loses all its weight, but only in the {len(sink.other_heads)} heads without a sink"
        )
        yield Arm(name="other-heads", group="control", about=about, edits=scaled(sink.position, 0, heads))
    yield from map(dosed, sorted({float(f"{dose:g}") for dose in doses} - {0, 1}, reverse=True))


def side_arms(sink: Sink, groups: Sequence[str]) -> Iterator[Arm]:
    if "untrained" in groups:
        yield Arm(name="untrained", group="untrained", about="the same architecture with random weights")
    if "positions" in groups:
        size = max(sink.prompt_tokens // 2, 1)
        positions = {
            "filler-before": (f"filler:at=list,count={FILLER_TOKENS}", f"{FILLER_TOKENS} tokens before the list"),
            "filler-after": (f"filler:at=after-list,count={FILLER_TOKENS}", f"{FILLER_TOKENS} tokens after the list"),
            "sink-tokens": ("sink-tokens:count=4", "four more sink tokens at the start"),
            "p-rope": ("p-rope:share=0.75", "the slowest quarter of the rotary pairs stand still"),
            "window": (f"window:size={size},keep=4", f"a query sees {size} tokens back, and the first four"),
        }
        for name, (edit, about) in positions.items():
            yield Arm(name=name, group="position", about=about, edits=(edit,))
    if "prompts" in groups:
        for name, about in (DIRECTIVES | {_THOUGHT.name: _THOUGHT.about}).items():
            yield Arm(name=name, group="prompt", about=about)
            yield Arm(name=f"{name}-filler", group="filler", about="as many tokens that say nothing", matches=name)


class Answering:
    """`lengths` are those of the prompts that a filler arm must match."""

    def __init__(self, arm: Arm, model: "LocalModel", prompts: Prompts, lengths: Mapping[Key, int | None]) -> None:
        self._arm, self._model, self._prompts, self._lengths = arm, model, prompts, lengths

    def __call__(self, trials: Sequence[Trial]) -> Answers:
        for start in range(0, len(trials), BATCH):
            batch = trials[start : start + BATCH]
            notes = self._notes(batch) if self._arm.name == _THOUGHT.name else [None] * len(batch)
            prompts = _checked(self._model, list(map(self.prompt, batch, notes)))
            for index, answer in self._model.answer(prompts):
                length = self._model.length(prompts[index])  # without any reply
                yield start + index, replace(answer, tokens=length, reply=answer.reply or notes[index])

    def prompt(self, trial: Trial, notes: str | None = None) -> Prompt:
        if notes is not None:
            return self._prompts(trial.item, with_notes(trial.order, notes))
        if self._arm.matches:
            return self._filled(trial, self._lengths[key_of(trial)] or 0)
        return self._prompts(trial.item, Ask(trial.order, after_list=DIRECTIVES.get(self._arm.name, "")))

    def _notes(self, trials: Sequence[Trial]) -> list[str | None]:
        writer = self._model.variant(Mode(write=_THOUGHT.local_tokens))
        asks = [self._prompts(trial.item, _THOUGHT.ask_for_notes(trial.order)) for trial in trials]
        notes = dict(writer.answer(_checked(writer, asks)))
        return [notes[index].reply or "" for index in range(len(trials))]

    def _filled(self, trial: Trial, length: int) -> Prompt:
        """Filler where the other arm has its words, in as many tokens."""

        def prompt(characters: int) -> Prompt:
            text = "".join(itertools.islice(itertools.cycle(FILLER + " "), characters))
            after = self._arm.matches in DIRECTIVES
            return self._prompts(trial.item, Ask(trial.order, after_list=text * after, last=text * (not after)))

        most = 8 * max(length - self._model.length(prompt(0)), 0)
        found = bisect.bisect_right(range(most), length, key=lambda count: self._model.length(prompt(count)))
        # A word cut short can take more tokens than the whole, so the search may end beside an exact fit.
        near = (prompt(count) for count in range(found + 4, max(found - 12, -1), -1))
        return min(near, key=lambda filled: abs(self._model.length(filled) - length))


def _checked(model: "LocalModel", prompts: list[Prompt]) -> list[Prompt]:
    if reason := next(filter(None, map(model.unfit, prompts)), None):
        raise NotApplicableError(f"For one item, {reason}.")
    return prompts
