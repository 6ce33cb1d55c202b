"""Does a model lose what comes late, or blur what is long? Seven probes, each with its control."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Unpack, cast, overload

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, with_config

from primacy.data.config_files import comma_list, number_list
from primacy.data.corpus import Corpus, read_corpus
from primacy.errors import InputError, ModelError, NotApplicableError
from primacy.experiments.probe.figures import PROBES, Key, ProbeAnswer, ProbeSample
from primacy.experiments.probe.prober import LEAST_TOKENS, LENGTHS, TOKENS, Prober
from primacy.experiments.probe.questions import DIGIT_LENGTHS, TASKS, answered, plan_asks
from primacy.experiments.probe.result import ProbeResult, conclude_probes, read_records
from primacy.experiments.setup import libraries_of, read_by, validated
from primacy.models.backends import ModelSettings, kind_of
from primacy.models.base import Model, Tokenising
from primacy.runs.calls import open_writer, refuse_choosing
from primacy.runs.config import RunConfig
from primacy.runs.dry_run import DryRun, prompt_tokens, shown
from primacy.runs.files import appending
from primacy.runs.folder import MEASURES, RunFolder
from primacy.runs.lifecycle import folder_for, open_run
from primacy.runs.progress import no_progress, progress_bar

if TYPE_CHECKING:
    from primacy.models.local.model import LocalModel

log = logging.getLogger("primacy")

MAX_LENGTH, MAX_TOKENS = 2**17, 2048


@with_config(ConfigDict(extra="forbid"))
class ProbeSettings(ModelSettings, total=False):
    lengths: int | str | Sequence[int] | None
    tokens: int | None
    corpus: Any
    text: str | None
    limit: int
    seed: int
    out: str | os.PathLike[str] | None
    progress: bool


class _Plan(BaseModel):
    lengths: Annotated[list[Annotated[int, Field(ge=2, le=MAX_LENGTH)]] | None, BeforeValidator(number_list)] = None
    tokens: Annotated[int, Field(ge=LEAST_TOKENS, le=MAX_TOKENS)] | None = None
    limit: Annotated[int, Field(ge=2, le=5000)] = 16
    seed: NonNegativeInt = 0
    out: Path | None = None
    progress: bool = True


class _ProbePlan(NamedTuple):
    keys: list[Key]
    make: Callable[
        [list[int], RunFolder], Iterator[ProbeAnswer | ProbeSample]
    ]  # the records of some of them, by number
    notes: list[str]
    cost: Callable[[], int]  # the tokens that its samples hold
    prompt: str | None = None


@overload
def probe(
    name: str | Sequence[str], model: Any, *, dry_run: Literal[False] = False, **settings: Unpack[ProbeSettings]
) -> ProbeResult: ...
@overload
def probe(
    name: str | Sequence[str], model: Any, *, dry_run: Literal[True], **settings: Unpack[ProbeSettings]
) -> DryRun: ...
def probe(
    name: str | Sequence[str], model: Any, *, dry_run: bool = False, **settings: Unpack[ProbeSettings]
) -> ProbeResult | DryRun:
    """Probe a model for first-token bias.

    `name` is `copy`, `count`, `collapse`, `squashing`, `mixing`, `dispersion` or `rope`, several of them, or `all`. The
    first two take any `model` that `audit` does, and the rest a local decoder. The keywords are the flags of
    `primacy probe`:

    - `lengths`, of the runs and lists; `tokens`, of a passage; `corpus` and its `text` column; `limit` samples; `seed`
    - `edit`, and the other settings of a model, as in `audit`; `out`, `progress`

    With `dry_run`, nothing is asked or written.
    """
    given: Mapping[str, Any] = validated(ProbeSettings, settings)
    wanted, names = validated(_Plan, given), _names(name)
    refuse_choosing(given)
    corpus, opened = read_corpus(given.get("corpus"), given.get("text")), open_writer(model, given)
    local = cast("LocalModel", opened) if kind_of(model) == "local" else None
    plans, skipped = dict[str, _ProbePlan](), []
    for one in names:
        try:
            plans[one] = _asking(one, opened, wanted) if one in TASKS else _looking(one, local, corpus, wanted)
        except NotApplicableError as error:
            skipped.append(f"The {one} probe cannot be run: {str(error).rstrip('.')}.")
    if skipped and (len(names) < len(PROBES) or not plans):
        raise NotApplicableError(skipped[0])
    config = RunConfig(
        command="probe",
        data=corpus.name if plans.keys() - TASKS.keys() else "runs of digits",
        data_hash=corpus.fingerprint(),
        credit=corpus.credit if plans.keys() - TASKS.keys() else None,
        model=opened.identity(),
        settings={"probes": [*plans], "lengths": [*sorted(set(wanted.lengths or ()))] or None, "tokens": wanted.tokens},
        seed=wanted.seed,
        limit=wanted.limit,
        planned=sum(len(work.keys) for work in plans.values()),
        notes=(*corpus.notes, *skipped, *(n for work in plans.values() for n in work.notes), *_cautions(opened)),
        example_prompt=next((work.prompt for work in plans.values() if work.prompt), None),
        versions=libraries_of(opened),
    )
    if dry_run:
        return DryRun(
            prompt=config.example_prompt or f"(passages of {corpus.name})",
            items=wanted.limit,
            calls=config.planned or 0,
            prompt_tokens=sum(work.cost() for work in plans.values()),
            tokens_exact=local is not None and plans.keys() <= TASKS.keys(),
        )
    folder = folder_for(config, wanted.out)
    with open_run(folder, config, [model, *read_by(given)]):
        records = _carry_out(plans, folder, wanted.progress)
        result = conclude_probes(folder)
    if all(isinstance(one, ProbeAnswer) and one.status == "error" for one in records):
        raise ModelError(f"Every question failed, the first with: {cast(ProbeAnswer, records[0]).error}.")
    return result


def _names(given: object) -> list[str]:
    listed = comma_list(given)
    names = [str(name).lower() for name in listed] if isinstance(listed, list | tuple) else [str(given)]
    if unknown := [name for name in names or [""] if name not in (*PROBES, "all")]:
        raise InputError(f"There is no probe {unknown[0]!r:.60}. Give all, or some of: {', '.join(PROBES)}.")
    return [name for name in PROBES if name in names or "all" in names]


def _cautions(model: Model) -> list[str]:
    return model.cautions() if isinstance(model, Tokenising) else []


def _asking(name: str, model: Model, wanted: _Plan) -> _ProbePlan:
    lengths = sorted(set(wanted.lengths or DIGIT_LENGTHS))
    asks, unfit = plan_asks(name, model, lengths, wanted.limit, wanted.seed)
    notes = _left_out(name, lengths, unfit)
    return _ProbePlan(
        [(name, one.task, one.length, one.sample) for one in asks],
        lambda numbers, folder: answered(name, model, [asks[number] for number in numbers], folder),
        notes,
        lambda: sum(prompt_tokens(model, ask.prompt) for ask in asks),
        shown(model, asks[0].prompt),
    )


def _looking(name: str, local: "LocalModel | None", corpus: Corpus, wanted: _Plan) -> _ProbePlan:
    if local is None:
        raise NotApplicableError("it looks inside the model, so it needs a Hub id, a folder or a loaded model")
    if name == "mixing":
        _ = local.anatomy  # it edits the attention, so another family is refused
    if name != "collapse" and not getattr(local.checkpoint.config.get_text_config(), "num_attention_heads", None):
        raise NotApplicableError("the model has no attention")
    prober, lengths, notes = Prober(local, corpus, wanted.seed), list[int](), list[str]()
    if name in LENGTHS:
        asked, tokens = sorted(set(wanted.lengths or LENGTHS[name])), LEAST_TOKENS
        lengths = [length for length in asked if prober.fits(name, length)]
        notes = _left_out(name, asked, [length for length in asked if length not in lengths])
    elif (tokens := wanted.tokens or min(TOKENS[name], max(prober.room, LEAST_TOKENS))) > prober.room:
        raise InputError(f"The model reads at most {prober.room:,} tokens besides any inserted. Lower --tokens.")
    rows = prober.passages(tokens, wanted.limit)
    if len(rows) < 2:
        raise InputError(f"{corpus.name} has one passage of {tokens:,} tokens. Give more --corpus, or lower --tokens.")
    if len(rows) < wanted.limit:
        notes.append(f"The corpus has only {len(rows):,} passages for the {name} probe.")
    return _ProbePlan(
        [(name, "", 0, sample) for sample in range(len(rows))],
        lambda samples, folder: (prober.reading(name, sample, rows[sample], lengths) for sample in samples),
        notes,
        lambda: len(rows) * (tokens + sum(lengths)),
    )


def _left_out(name: str, lengths: Sequence[int], unfit: Sequence[int]) -> list[str]:
    """A prompt is never cut to fit."""
    limit = "the model's window" + ", or the corpus's words" * (name == "dispersion")
    if len(unfit) == len(lengths):
        raise NotApplicableError(f"every length is beyond {limit}. Lower --lengths")
    return [f"The {name} probe leaves out length {', '.join(map(str, unfit))}: beyond {limit}."] * bool(unfit)


def _carry_out(plans: Mapping[str, _ProbePlan], folder: RunFolder, show: bool) -> list[ProbeAnswer | ProbeSample]:
    """Make what the folder lacks. A question that ended in an error is asked again."""
    stored = {one.key: one for one in read_records(folder) if getattr(one, "status", None) != "error"}
    folder.write_measures(stored.values())  # less a line that a kill cut short
    progress = partial(progress_bar, unit="samples") if show else no_progress
    with appending(folder.path / MEASURES) as append:
        for name, work in plans.items():
            if missing := [number for number, key in enumerate(work.keys) if key not in stored]:
                log.info(f"{name}: {len(work.keys):,} samples in {folder.path}")
                made = cast(Any, work.make(missing, folder))
                with progress(len(work.keys) - len(missing), len(work.keys)) as advance, closing(made):
                    for record in made:
                        stored[record.key] = record
                        append(record.model_dump_json() + "\n")
                        advance()
    planned = [stored.pop(key) for work in plans.values() for key in work.keys]
    folder.write_measures([*planned, *stored.values()])
    return planned
