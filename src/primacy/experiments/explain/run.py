"""The arms of an explanation: the audit again with the sink turned down, its controls, and the side arms."""

import bisect
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pydantic import ValidationError

from primacy.attention.edits import FILLER
from primacy.errors import InputError, ModelError, NotApplicableError
from primacy.experiments.audit.run import plan_run
from primacy.experiments.audit.setup import Setup, set_up
from primacy.experiments.explain.options import ExplainOptions
from primacy.experiments.explain.recording import find_sink, look, losses
from primacy.experiments.explain.summary import INNER_LINES, UNEDITED, Arm, Arms, Inner, Sink
from primacy.experiments.fix.prompts import Prompts
from primacy.experiments.fix.remedies.base import Ask
from primacy.experiments.fix.remedies.one_call import ChainOfThought, with_notes
from primacy.experiments.kernel import Runner
from primacy.models.backends import editable, require_editable
from primacy.models.base import Answers, Mode
from primacy.runs.config import RunConfig
from primacy.runs.dry_run import DryRun, added, estimate
from primacy.runs.files import read_model, write_model
from primacy.runs.folder import ARMS, RunFolder
from primacy.runs.journal import Journal, Progress
from primacy.runs.lifecycle import open_run
from primacy.runs.records import Key
from primacy.runs.trials import Job, complete_trials, key_of
from primacy.tasks.orders import Trial
from primacy.tasks.prompt import Prompt
from primacy.tasks.task import Choice
from primacy.tasks.templates import DIRECTIVES

if TYPE_CHECKING:
    from primacy.models.local.model import LocalModel

log = logging.getLogger("primacy")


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


LOOKS = 24  # prompts whose attention is recorded


def run_explain(options: ExplainOptions, runner: Runner) -> DryRun | None:
    require_editable(options.model)
    setup = set_up(options)
    local, (trials, audit_config) = editable(setup.model), plan_run(setup, options)
    if options.dry_run:
        return _planned(setup, trials, options)
    config, looked = audit_config.model_copy(update={"command": "explain"}), trials
    # Whatever the limit, so that a short first run finds the sink that a longer one would.
    if (options.limit or LOOKS) < LOOKS:
        looked, _ = plan_run(setup, options.model_copy(update={"limit": LOOKS, "skip_unfit": True}))
    run = _ArmRunner(runner.folder_for(config), setup, local, audit_config, trials, looked, runner.progress())
    if not min(local.edits.list_marks(prompt).start for prompt in run.looked_at) and not local.anatomy.encoder_layers:
        raise InputError("The prompt begins with the list, so a sink would be an option. Put some words before it.")
    with runner.open(config, run.folder):
        stored = read_model(run.folder.path / ARMS, Arms)
        # A resumed run keeps its sink: on another machine, a head at the threshold could fall the other way.
        arms = Arms(sink=stored.sink if stored else find_sink(local, run.looked_at))
        write_model(run.folder.path / ARMS, arms)
        main, side = list(main_arms(arms.sink, options.doses)), list(side_arms(arms.sink, options.side_arms))
        log.info(f"{len(main) + len(side)} audits in {run.folder.path}; the sink is at position {arms.sink.position}")
        for arm in (*main, *side):
            try:
                if arm.matches in arms.not_run:
                    continue
                run.arm(arm, arms.sink, None if arm in main else options.side_limit)
                arms = arms.model_copy(update={"done": (*arms.done, arm)})
            except NotApplicableError as error:
                if arm in main:
                    raise
                arms = arms.model_copy(update={"not_run": arms.not_run | {arm.name: str(error)}})
            write_model(run.folder.path / ARMS, arms)
        write_model(run.folder.path / ARMS, arms.model_copy(update={"finished": True}))
    return None


def _planned(setup: Setup, trials: list[Trial], options: ExplainOptions) -> DryRun:
    """At most: an arm that the model cannot take is left out later. Any sink gives as many arms."""
    sink = Sink(position=0, token="", other=1, heads=1, other_heads=[(0, 0)], prompt_tokens=1)
    few = set(list(dict.fromkeys(trial.item.id for trial in trials))[: options.side_limit])
    main, side = (
        estimate(setup.model, some, [setup.prompt_of], options.orders)
        for some in (trials, [trial for trial in trials if trial.item.id in few])
    )
    runs = [main for _ in main_arms(sink, options.doses)] + [side for _ in side_arms(sink, options.side_arms)]
    return added(runs).model_copy(update={"tokens_exact": False})


@dataclass(frozen=True)
class _ArmRunner:
    folder: RunFolder
    setup: Setup
    local: "LocalModel"
    config: RunConfig  # the unedited audit's
    trials: list[Trial]
    looked: list[Trial]  # of which the first are recorded
    progress: Progress

    @property
    def prompts(self) -> Prompts:
        return Prompts(Choice(self.setup.prompter), self.setup.config, self.local.style, cached=True)

    @property
    def looked_at(self) -> list[Prompt]:
        firsts = [trial for trial in self.looked if trial.showing == 0][:LOOKS]
        return [self.prompts(trial.item, Ask(trial.order)) for trial in firsts]

    def arm(self, arm: Arm, sink: Sink, limit: int | None) -> None:
        model = self.local.variant(Mode(edits=arm.edits))
        if arm.group == "untrained":
            model = self.local.untrained(self.config.seed)
        items = {trial.item.id: trial.item for trial in self.trials}
        items = {name: items[name] for name in list(items)[:limit]}
        trials = [trial for trial in self.trials if trial.item.id in items]
        matched = self.folder.arm(arm.matches).records() if arm.matches else ()
        answering = Answering(arm, model, self.prompts, {record.key: record.tokens for record in matched})
        config = self.config.model_copy(
            update={
                "model": model.identity(),
                "settings": {"arm": arm.name},
                "limit": limit or self.config.limit,
                "planned": len(trials),
                "example_prompt": model.shown(answering.prompt(trials[0])),
            }
        )
        folder = self.folder.arm(arm.name)
        with open_run(folder, config):
            complete_trials(folder, trials, Job(model), answering, self.progress)
        if arm.group not in ("prompt", "filler"):
            self._look_inside(arm, model, sink)

    def _look_inside(self, arm: Arm, model: "LocalModel", sink: Sink) -> None:
        prompts = self.looked_at
        looked = [] if arm.group == "position" else prompts
        with Journal(INNER_LINES).stored_in(self.folder) as journal:
            if arm.name in journal.done and len(journal.done[arm.name].looks) == len(looked):
                return
            try:
                looks = [look(model, prompt, sink) for prompt in looked]
                journal.add(Inner(arm=arm.name, looks=looks, losses=losses(model, prompts[0])))
            except ValidationError as error:
                raise ModelError(f"In the arm {arm.name}, the model gives NaN. Try --dtype float32.") from error
