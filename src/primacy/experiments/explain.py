"""Do attention sinks cause a model's position bias? The audit again, with the sink turned down, and with controls."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack, overload

from pydantic import BeforeValidator, PositiveInt, ValidationError

from primacy.data.config_files import comma_list
from primacy.design.edits import Share
from primacy.design.orders import Design
from primacy.design.plan import Trial
from primacy.design.prompt import Prompt
from primacy.errors import InputError, ModelError, NotApplicableError
from primacy.experiments import explain_looks
from primacy.experiments.audit import Plan, plan_run
from primacy.experiments.carrying import carry_out
from primacy.experiments.explain_arms import Answering, main_arms, side_arms
from primacy.experiments.explain_result import ExplainResult, conclude_explanation, read_inner
from primacy.experiments.looking import as_local, require_local
from primacy.experiments.preflight import DryRun, added, estimate
from primacy.experiments.setup import Settings, Setup, read_by, set_up, validated
from primacy.fixes.base import Ask
from primacy.fixes.prompts import Prompts
from primacy.models.base import Mode
from primacy.runs.arms import Arm, Arms, Inner, Sink
from primacy.runs.config import RunConfig
from primacy.runs.executors import Job
from primacy.runs.files import read_model, replace, write_model
from primacy.runs.folder import ARMS, MEASURES, RunFolder
from primacy.runs.lifecycle import folder_for, open_run

if TYPE_CHECKING:
    from primacy.models.local.model import LocalModel

log = logging.getLogger("primacy")

LOOKS = 24  # prompts whose attention is recorded
_Side = Literal["untrained", "positions", "prompts", "none"]


class ExplainSettings(Settings, total=False):
    doses: str | Sequence[float] | None
    side_arms: str | Sequence[str] | None
    side_limit: int | None
    design: Design
    orders: int
    limit: int | None
    seed: int
    skip_unfit: bool
    out: str | os.PathLike[str] | None
    progress: bool


class _Plan(Plan):
    doses: Annotated[tuple[Share, ...], BeforeValidator(comma_list)] = (0.5, 0.2, 0.05)
    side_arms: Annotated[tuple[_Side, ...], BeforeValidator(comma_list)] = ("untrained", "positions", "prompts")
    side_limit: PositiveInt | None = None


@overload
def explain(
    data: Any, model: Any, *, dry_run: Literal[False] = False, **settings: Unpack[ExplainSettings]
) -> ExplainResult: ...
@overload
def explain(data: Any, model: Any, *, dry_run: Literal[True], **settings: Unpack[ExplainSettings]) -> DryRun: ...
def explain(
    data: Any, model: Any, *, dry_run: bool = False, **settings: Unpack[ExplainSettings]
) -> ExplainResult | DryRun:
    """Audit a local model with its attention sink turned down in steps, beside controls, and estimate phi_sink.

    `data`, `model` and the keywords for data, prompt, model and design are those of `audit`. Besides them:

    - `doses`: the shares of its weight that the sink keeps, besides 1 and 0
    - `side_arms`: any of `untrained`, `positions` and `prompts`, or `none`; `side_limit`: fewer items for those

    With `dry_run`, nothing is asked or written.
    """
    own = [name for name in _Plan.model_fields if name in ExplainSettings.__annotations__]
    wanted = validated(_Plan, {name: value for name, value in settings.items() if name in own and value is not None})
    require_local(model)
    if settings.get("scores") == "all":
        raise InputError("An explanation needs only each trial's choice. Leave out scores.")
    setup = set_up(data, model, {name: value for name, value in settings.items() if name not in own})
    local = as_local(setup.model)
    trials, audit_config = plan_run(setup, wanted.model_copy(update={"shipped": False}))
    if dry_run:
        return _planned(setup, trials, wanted)
    config = audit_config.model_copy(update={"command": "explain"})
    # Whatever the limit, so that a short first run finds the sink that a longer one would.
    looked, enough = trials, wanted.model_copy(update={"limit": LOOKS, "skip_unfit": True, "shipped": False})
    if (wanted.limit or LOOKS) < LOOKS:
        looked, _ = plan_run(setup, enough)
    run = _Run(folder_for(config, wanted.out), setup, local, audit_config, trials, looked, wanted.progress)
    if not min(local.edits.list_marks(prompt).start for prompt in run.looked_at) and not local.anatomy.encoder_layers:
        raise InputError("The prompt begins with the list, so a sink would be an option. Put some words before it.")
    with open_run(run.folder, config, [data, model, *read_by(settings)]):
        stored = read_model(run.folder.path / ARMS, Arms)
        # A resumed run keeps its sink: on another machine, a head at the threshold could fall the other way.
        arms = Arms(sink=stored.sink if stored else explain_looks.find_sink(local, run.looked_at))
        write_model(run.folder.path / ARMS, arms)
        main, side = list(main_arms(arms.sink, wanted.doses)), list(side_arms(arms.sink, wanted.side_arms))
        log.info(f"{len(main) + len(side)} audits in {run.folder.path}; the sink is at position {arms.sink.position}")
        for arm in (*main, *side):
            try:
                if arm.matches in arms.not_run:
                    continue
                run.arm(arm, arms.sink, None if arm in main else wanted.side_limit)
                arms = arms.model_copy(update={"done": (*arms.done, arm)})
            except NotApplicableError as error:
                if arm in main:
                    raise
                arms = arms.model_copy(update={"not_run": arms.not_run | {arm.name: str(error)}})
            write_model(run.folder.path / ARMS, arms)
        write_model(run.folder.path / ARMS, arms.model_copy(update={"finished": True}))
        return conclude_explanation(run.folder)


def _planned(setup: Setup, trials: list[Trial], wanted: _Plan) -> DryRun:
    """At most: an arm that the model cannot take is left out later. Any sink gives as many arms."""
    sink = Sink(position=0, token="", other=1, heads=1, other_heads=[(0, 0)], prompt_tokens=1)
    few = set(list(dict.fromkeys(trial.item.id for trial in trials))[: wanted.side_limit])
    main, side = (
        estimate(setup.model, some, [setup.prompt_of], wanted.orders)
        for some in (trials, [trial for trial in trials if trial.item.id in few])
    )
    runs = [main for _ in main_arms(sink, wanted.doses)] + [side for _ in side_arms(sink, wanted.side_arms)]
    return added(runs).model_copy(update={"tokens_exact": False})


@dataclass(frozen=True)
class _Run:
    folder: RunFolder
    setup: Setup
    local: "LocalModel"
    config: RunConfig  # the unedited audit's
    trials: list[Trial]
    looked: list[Trial]  # of which the first are recorded
    shows_progress: bool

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
            carry_out(folder, trials, Job(model, None, {}), answering, progress=self.shows_progress)
        if arm.group not in ("prompt", "filler"):
            self._look_inside(arm, model, sink)

    def _look_inside(self, arm: Arm, model: "LocalModel", sink: Sink) -> None:
        stored, prompts = read_inner(self.folder), self.looked_at
        looked = [] if arm.group == "position" else prompts
        if arm.name in stored and len(stored[arm.name].looks) == len(looked):
            return
        try:
            looks = [explain_looks.look(model, prompt, sink) for prompt in looked]
            stored[arm.name] = Inner(arm=arm.name, looks=looks, losses=explain_looks.losses(model, prompts[0]))
        except ValidationError as error:
            raise ModelError(f"In the arm {arm.name}, the model gives NaN. Try --dtype float32.") from error
        replace(self.folder.path / MEASURES, (one.model_dump_json() + "\n" for one in stored.values()))
