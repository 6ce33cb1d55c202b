"""Do attention sinks cause a model's position bias? The audit again, with the sink turned down, and with controls."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import ValidationError

from primacy.errors import InputError, ModelError, NotApplicableError
from primacy.experiments.audit.run import plan_run
from primacy.experiments.audit.setup import Setup, set_up
from primacy.experiments.explain.arms import Answering, main_arms, side_arms
from primacy.experiments.explain.figures import INNER_LINES, Arm, Arms, Inner, Sink
from primacy.experiments.explain.options import ExplainOptions
from primacy.experiments.explain.recording import find_sink, look, losses
from primacy.experiments.fix.asker import Prompts
from primacy.experiments.fix.remedies.base import Ask
from primacy.experiments.kernel import Runner
from primacy.models.backends import editable, require_editable
from primacy.models.base import Mode
from primacy.runs.config import RunConfig
from primacy.runs.dry_run import DryRun, added, estimate
from primacy.runs.files import read_model, write_model
from primacy.runs.folder import ARMS, RunFolder
from primacy.runs.journal import Journal, Progress
from primacy.runs.lifecycle import open_run
from primacy.runs.trials import Job, complete_trials
from primacy.tasks.orders import Trial
from primacy.tasks.prompt import Prompt

if TYPE_CHECKING:
    from primacy.models.local.model import LocalModel

log = logging.getLogger("primacy")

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
        return Prompts(self.setup.prompter, self.setup.prompter, shared=self.setup.shared)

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
