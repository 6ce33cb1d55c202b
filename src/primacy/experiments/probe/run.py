"""Does a model lose what comes late, or blur what is long? Seven probes, each with its control."""

import logging
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

from primacy.data.corpus import Corpus, read_corpus
from primacy.errors import InputError, ModelError, NotApplicableError
from primacy.experiments.kernel import Runner
from primacy.experiments.probe.options import ProbeOptions
from primacy.experiments.probe.prober import LEAST_TOKENS, LENGTHS, TOKENS, Prober
from primacy.experiments.probe.questions import DIGIT_LENGTHS, answered, plan_asks
from primacy.experiments.probe.summary import PROBE_LINES, PROBES, TASKS, Key, ProbeAnswer, ProbeSample
from primacy.models.backends import backend_of, open_writer
from primacy.models.base import Model
from primacy.runs.config import RunConfig, versions_for
from primacy.runs.dry_run import DryRun
from primacy.runs.folder import RunFolder
from primacy.runs.journal import Journal

if TYPE_CHECKING:
    from primacy.models.local.model import LocalModel

log = logging.getLogger("primacy")


class _ProbePlan(NamedTuple):
    keys: list[Key]
    make: Callable[
        [RunFolder, list[int]], Generator[ProbeAnswer | ProbeSample, None, None]
    ]  # the records of some of them, by number
    notes: list[str]
    cost: Callable[[], int]  # the tokens that its samples hold
    prompt: str | None = None


def run_probe(options: ProbeOptions, runner: Runner) -> DryRun | None:
    names, corpus, opened = (
        options.name,
        read_corpus(options.corpus, options.text),
        open_writer(options.model, dict(options)),
    )
    local = cast("LocalModel", opened) if backend_of(opened).edits else None
    plans, skipped = dict[str, _ProbePlan](), []
    for name in names:
        try:
            plans[name] = _asking(name, opened, options) if name in TASKS else _looking(name, local, corpus, options)
        except NotApplicableError as error:
            skipped.append(f"The {name} probe cannot be run: {str(error).rstrip('.')}.")
    if skipped and (len(names) < len(PROBES) or not plans):
        raise NotApplicableError(skipped[0])
    config = RunConfig(
        command="probe",
        data=corpus.name if plans.keys() - TASKS.keys() else "runs of digits",
        data_hash=corpus.fingerprint(),
        credit=corpus.credit if plans.keys() - TASKS.keys() else None,
        model=opened.identity(),
        settings={
            "probes": [*plans],
            "lengths": [*sorted(set(options.lengths or ()))] or None,
            "tokens": options.tokens,
        },
        seed=options.seed,
        limit=options.limit,
        planned=sum(len(work.keys) for work in plans.values()),
        notes=(*corpus.notes, *skipped, *(n for work in plans.values() for n in work.notes), *opened.cautions()),
        example_prompt=next((work.prompt for work in plans.values() if work.prompt), None),
        versions=versions_for(opened),
    )
    if options.dry_run:
        return DryRun(
            prompt=config.example_prompt or f"(passages of {corpus.name})",
            items=options.limit,
            calls=config.planned or 0,
            prompt_tokens=sum(work.cost() for work in plans.values()),
            tokens_exact=local is not None and plans.keys() <= TASKS.keys(),
        )
    records: list[ProbeAnswer | ProbeSample] = []
    with runner.open(config) as folder, Journal(PROBE_LINES).stored_in(folder) as journal:
        for name, plan in plans.items():
            log.info(f"{name}: {len(plan.keys):,} samples in {folder.path}")
            numbered = {key: number for number, key in enumerate(plan.keys)}
            records += journal.complete(numbered, partial(plan.make, folder), runner.progress("samples"))
    if all(isinstance(record, ProbeAnswer) and record.status == "error" for record in records):
        raise ModelError(f"Every question failed, the first with: {cast(ProbeAnswer, records[0]).error}.")
    return None


def _asking(name: str, model: Model, options: ProbeOptions) -> _ProbePlan:
    lengths = sorted(set(options.lengths or DIGIT_LENGTHS))
    asks, unfit = plan_asks(name, model, lengths, options.limit, options.seed)
    notes = _left_out(name, lengths, unfit)
    return _ProbePlan(
        [(name, ask.task, ask.length, ask.sample) for ask in asks],
        lambda folder, numbers: answered(name, model, [asks[number] for number in numbers], folder),
        notes,
        lambda: sum(model.length(ask.prompt) for ask in asks),
        model.shown(asks[0].prompt),
    )


def _looking(name: str, local: "LocalModel | None", corpus: Corpus, options: ProbeOptions) -> _ProbePlan:
    if local is None:
        raise NotApplicableError("it looks inside the model, so it needs a Hub id, a folder or a loaded model")
    if name == "mixing":
        _ = local.anatomy  # it edits the attention, so another family is refused
    if name != "collapse" and not getattr(local.checkpoint.config.get_text_config(), "num_attention_heads", None):
        raise NotApplicableError("the model has no attention")
    prober, lengths, notes = Prober(local, corpus, options.seed), list[int](), list[str]()
    if name in LENGTHS:
        asked, tokens = sorted(set(options.lengths or LENGTHS[name])), LEAST_TOKENS
        lengths = [length for length in asked if prober.fits(name, length)]
        notes = _left_out(name, asked, [length for length in asked if length not in lengths])
    elif (tokens := options.tokens or min(TOKENS[name], max(prober.room, LEAST_TOKENS))) > prober.room:
        raise InputError(f"The model reads at most {prober.room:,} tokens besides any inserted. Lower --tokens.")
    rows = prober.passages(tokens, options.limit)
    if len(rows) < 2:
        raise InputError(f"{corpus.name} has one passage of {tokens:,} tokens. Give more --corpus, or lower --tokens.")
    if len(rows) < options.limit:
        notes.append(f"The corpus has only {len(rows):,} passages for the {name} probe.")
    return _ProbePlan(
        [(name, "", 0, sample) for sample in range(len(rows))],
        lambda folder, samples: (prober.reading(name, sample, rows[sample], lengths) for sample in samples),
        notes,
        lambda: len(rows) * (tokens + sum(lengths)),
    )


def _left_out(name: str, lengths: Sequence[int], unfit: Sequence[int]) -> list[str]:
    """A prompt is never cut to fit."""
    limit = "the model's window" + ", or the corpus's words" * (name == "dispersion")
    if len(unfit) == len(lengths):
        raise NotApplicableError(f"every length is beyond {limit}. Lower --lengths")
    return [f"The {name} probe leaves out length {', '.join(map(str, unfit))}: beyond {limit}."] * bool(unfit)
