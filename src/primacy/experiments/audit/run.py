"""Does the order of the options change a model's answers?"""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack, overload

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt, with_config

from primacy.data.loader import sample
from primacy.errors import InputError
from primacy.experiments.result import Result, conclude
from primacy.experiments.setup import Settings, Setup, read_by, set_up, validated
from primacy.models.base import Answers, Tokenising
from primacy.runs.config import RunConfig
from primacy.runs.dry_run import DryRun, check, estimate, shown
from primacy.runs.executors import ExecutorSettings, Job, Where, executing
from primacy.runs.folder import RunFolder
from primacy.runs.lifecycle import open_run
from primacy.runs.records import Record
from primacy.runs.trials import Venue, carry_out, refuse_all_failed
from primacy.runs.unread import watch
from primacy.tasks.orders import Design, Trial, noise_sample, plan

log = logging.getLogger("primacy")

MAX_TRIALS, MAX_SLOTS = 500_000, 10_000_000  # the slots are those of all the trials together
ADVICE_SAMPLE = 64  # prompts looked at to tell how much they share


@with_config(ConfigDict(extra="forbid"))
class AuditSettings(Settings, ExecutorSettings, total=False):
    design: Design
    orders: int
    limit: int | None
    seed: int
    repeats: int | None
    shipped: bool | None
    skip_unfit: bool
    out: str | os.PathLike[str] | None
    progress: bool


class Plan(BaseModel):
    design: Design = "balanced"
    orders: PositiveInt = 2
    limit: PositiveInt | None = None
    seed: NonNegativeInt = 0
    repeats: PositiveInt | None = None
    shipped: bool | None = None
    skip_unfit: bool = False
    out: Path | None = None
    progress: bool = True


@overload
def audit(data: Any, model: Any, *, dry_run: Literal[False] = False, **settings: Unpack[AuditSettings]) -> Result: ...
@overload
def audit(data: Any, model: Any, *, dry_run: Literal[True], **settings: Unpack[AuditSettings]) -> DryRun: ...
def audit(data: Any, model: Any, *, dry_run: bool = False, **settings: Unpack[AuditSettings]) -> Result | DryRun:
    """Show each item's options in several orders, and measure what the order changes.

    `data` is a file, `hf:ID`, a named set, a list of dicts or a data frame. `model` is a Hub id, a folder,
    `openai:NAME`, `anthropic:NAME`, a function from a prompt to a reply, or a loaded `(model, tokenizer)`.

    The keywords are the flags of `primacy audit`, with underscores:

    - data: `text`, `gold`, `labels`, `options`, `id`, `gold_as`, `data_dir`, `split`
    - prompt: `template`, `answer`, `system`, `chat`, `judge`, `ties`
    - design: `design`, `orders`, `limit`, `seed`, `repeats`, `shipped`, `skip_unfit`
    - local models: `scores`, `normalise`, `generate`, `revision`, `dtype`, `device`, `token_budget`, `plain`,
      `trust_remote_code`, and `edit`, one edit to the model's attention or a list of them
    - replies: `base_url`, `concurrency`, `max_tokens`, `temperature`, `timeout`, `retries`, and `reader`, a regular
      expression or a function that takes the answer out of a reply
    - `executor`, which is `local` or `ray`; `workers`, `worker_gpus`, `ray_address`
    - `out`, the run folder, in which the same call resumes; `progress`

    With `dry_run`, nothing is asked or written. Raises `InputError` or `ModelError`.
    """
    own = {name: value for name, value in settings.items() if name not in Where.model_fields}
    with executing(validated(Where, settings)) as executor:
        return run_audit(data, model, own, Venue(executor), dry_run=dry_run)


def run_audit(data: Any, model: Any, settings: Mapping[str, Any], venue: Venue, *, dry_run: bool) -> Result | DryRun:
    wanted = validated(Plan, settings)
    setup = set_up(data, model, {name: value for name, value in settings.items() if name not in Plan.model_fields})
    trials, config = plan_run(setup, wanted)
    folder, job = venue.folder(config, wanted.out), Job(setup.model, model, settings)
    sampled = wanted.repeats is None and _samples_noise(config, folder)
    repeats, most = (noise_sample(trials, noisy=noisy) if sampled else [] for noisy in (False, True))
    config = config.model_copy(update={"noise_sample": sampled, "planned": len(trials) + len(repeats)})
    if dry_run:
        planned = estimate(setup.model, trials + repeats, [setup.prompt_of], wanted.orders)
        return planned.model_copy(update={"further_calls": len(most) - len(repeats)})

    def answer(missing: Sequence[Trial]) -> Answers:
        first = map(setup.prompt_of, missing[:ADVICE_SAMPLE])
        if isinstance(setup.model, Tokenising) and (advice := setup.model.sharing_advice(first)):
            log.warning(advice)
        answers = venue.executor.answer(job, missing, setup.prompt_of, shared=setup.shared)
        return answers if _reads_well(folder) else watch(answers)

    def further(records: Sequence[Record]) -> list[Trial]:
        return most[len(repeats) :] if sampled and _vary(records) else []

    with open_run(folder, config, [data, model, *read_by(settings)]):
        run = carry_out(folder, trials + repeats, job, answer, progress=wanted.progress, further=further)
        result = conclude(folder, run)
    refuse_all_failed(run.records, folder)
    return result


def _samples_noise(config: RunConfig, folder: RunFolder) -> bool:
    """A stored run keeps the plan that it had, so that resuming it costs no more."""
    if folder.holds_a_run() and folder.has_answers():
        return folder.config().noise_sample
    return config.model["kind"] != "local"


def _vary(records: Sequence[Record]) -> bool:
    answers = {(record.item, record.order, record.choice) for record in records if record.status in ("ok", "tie")}
    return len(answers) > len({(item, order) for item, order, _ in answers})


def _reads_well(folder: RunFolder) -> bool:
    """So that the few trials left to a resumed run are not taken for its first."""
    statuses = [record.status for record in folder.records() if record.status != "error"]
    return 2 * sum(status in ("ok", "tie") for status in statuses) > len(statuses)


def plan_run(setup: Setup, wanted: Plan) -> tuple[list[Trial], RunConfig]:
    items = sample(setup.dataset, wanted.limit, wanted.seed)
    showings = wanted.orders * (wanted.repeats or 1)
    if showings * len(items) > MAX_TRIALS or showings * sum(len(item.options) for item in items) > MAX_SLOTS:
        raise InputError(
            f"That is over {MAX_TRIALS:,} trials, or over {MAX_SLOTS:,} options in all of them together, which is the "
            "limit. Lower --limit, --orders or --repeats."
        )
    # A judge's result as shipped is the point of its report, and with two candidates it costs nothing more.
    shipped = setup.config.judge if wanted.shipped is None else wanted.shipped
    design: dict[str, Any] = wanted.model_dump(include={"design", "orders", "seed"})
    design |= {"shipped": shipped, "repeats": wanted.repeats or 1}
    checked = check(setup, plan(items, shared=setup.shared, **design), skip_unfit=wanted.skip_unfit)
    described = {
        "limit": wanted.limit,
        "planned": len(checked.trials),
        "skipped": setup.config.skipped | checked.skipped,
        "notes": (*setup.config.notes, *checked.cautions),
        "example_prompt": shown(setup.model, setup.prompt_of(checked.trials[0])),
    }
    return checked.trials, setup.config.model_copy(update=design | described)


# An audit that needs no data and no key: the shipped messages on a small real model.

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


Out = str | os.PathLike[str] | None


@overload
def demo(*, dry_run: Literal[False] = False, out: Out = None, progress: bool = True) -> Result: ...
@overload
def demo(*, dry_run: Literal[True], out: Out = None, progress: bool = True) -> DryRun: ...
def demo(*, dry_run: bool = False, out: Out = None, progress: bool = True) -> Result | DryRun:
    """Audit SmolLM2-135M-Instruct on about 150 model-written support messages with 12 labels."""
    return audit("demo", MODEL, dry_run=True) if dry_run else audit("demo", MODEL, out=out, progress=progress)
