"""Was a log made elsewhere biased by order? Tell its format from its content, and read it as a run."""

import gc
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Final, Literal, NamedTuple

from primacy.errors import InputError
from primacy.experiments.analyze.inspect_logs import inspect_format, read_inspect
from primacy.experiments.analyze.judge_logs import (
    is_alpaca_eval,
    is_arena_hard,
    is_mt_bench,
    read_alpaca_eval,
    read_arena_hard,
    read_mt_bench,
)
from primacy.experiments.analyze.options import AnalyzeOptions, LogOptions
from primacy.experiments.analyze.quiz_logs import QuestionIds, is_lm_eval, lm_eval_model, read_lm_eval
from primacy.experiments.analyze.records import Importer, config_beside, is_trials_file, read_trials_file
from primacy.experiments.analyze.sources import (
    EVERY,
    JUDGE_COLUMNS,
    LoggedTrial,
    LogNotes,
    Pooling,
    Source,
    fingerprint,
    quoted,
    sources_of,
    whole_texts,
)
from primacy.experiments.analyze.trial_tables import REQUIRED, Failures, is_long, read_long, rows_by_item
from primacy.experiments.analyze.verdict_tables import Reading, read_verdicts, verdict_columns
from primacy.experiments.audit.doubts import ORDER_ASSUMED
from primacy.experiments.kernel import Runner
from primacy.runs.config import RunConfig, versions
from primacy.runs.folder import TRIALS, RunFolder
from primacy.runs.records import Run

Format = Literal[
    "an Inspect log", "an lm-eval log", "an MT-Bench log", "an Arena-Hard log", "in the long format",
    "a verdict table", "an AlpacaEval log",
]  # fmt: skip
TABLES: tuple[Format, ...] = ("in the long format", "a verdict table")  # the user's own
QUIZZES: tuple[Format, ...] = ("an Inspect log", "an lm-eval log")
BENCHMARK_JUDGES: tuple[Format, ...] = ("an MT-Bench log", "an Arena-Hard log", "an AlpacaEval log")

_TESTS: dict[Format, Callable[[Source], object]] = {
    "an Inspect log": inspect_format,
    "an lm-eval log": is_lm_eval,
    "an MT-Bench log": is_mt_bench,
    "an Arena-Hard log": is_arena_hard,
    "in the long format": is_long,
    "a verdict table": verdict_columns,
    "an AlpacaEval log": is_alpaca_eval,
}


class Meanings(NamedTuple):
    """What the user says that a table's words mean."""

    verdicts: Reading | None
    first: str | None
    answered: tuple[str, ...]


def format_of(source: Source) -> Format:
    if kind := next((kind for kind, test in _TESTS.items() if test(source)), None):
        return kind
    missing = [role for role, names in REQUIRED.items() if not source.column(*names)]
    raise InputError(
        f"{source.name} is no log that can be analysed: its columns are {quoted(source.columns, 20)}, without "
        f"{quoted(missing)}. Give a table with item, order and choice; one with winner_original and winner_swapped; "
        "lm-eval's samples_*.jsonl (from --log_samples); or a log of Inspect, MT-Bench, Arena-Hard or AlpacaEval."
    )


def with_prefixes(sources: Sequence[Source]) -> Iterator[tuple[Source, str]]:
    """What goes before the ids that are made from each file's row numbers."""
    return ((source, f"{number}:" if len(sources) > 1 else "") for number, source in enumerate(sources, start=1))


def read_trials(
    sources: Sequence[Source], kind: Format, meanings: Meanings, findings: LogNotes
) -> Iterator[tuple[Source, Iterator[LoggedTrial]]]:
    """Each file's trials, which must be drawn before the next file's."""
    questions, models = QuestionIds(findings), set[str]()
    pooling = Pooling(JUDGE_COLUMNS) if kind in BENCHMARK_JUDGES else Pooling()  # their `model` is a candidate
    for source, prefix in with_prefixes(sources):
        match kind:
            case "an Inspect log":
                trials = read_inspect(source, findings, questions, models)
            case "an lm-eval log":
                models.update(filter(None, [lm_eval_model(source)]))
                trials = read_lm_eval(source, findings, questions)
            case "an MT-Bench log":
                trials = read_mt_bench(source, findings, pooling)
            case "an Arena-Hard log":
                trials = read_arena_hard(source, findings, pooling)
            case "an AlpacaEval log":
                trials = read_alpaca_eval(source, findings, pooling, prefix)
            case "a verdict table":
                reading, first, answered = meanings
                trials = read_verdicts(
                    source, findings, pooling, reading=reading, first=first, answered=answered, prefix=prefix
                )
            case "in the long format":
                trials = read_long(source, findings, Failures(findings, meanings.answered), pooling)
        yield source, _of_one_model(trials, source, models) if kind in QUIZZES else trials
        pooling.check(source, findings)


def _of_one_model(trials: Iterator[LoggedTrial], source: Source, models: set[str]) -> Iterator[LoggedTrial]:
    for trial in trials:
        if len(models) > 1:
            raise InputError(
                f"{source.name} is a log of another model ({quoted(sorted(models))}). Analyse one model at a time."
            )
        yield trial


LogSource = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | Iterable[Mapping[str, Any]] | Any
"""A path, several paths, a list of dicts or a data frame."""

Own = Literal["a run's trials"]
_OWN: Final = "a run's trials"


def run_analyze(options: AnalyzeOptions, runner: Runner) -> None:
    with _collector_paused():
        run = read_log(options.log, **{name: getattr(options, name) for name in LogOptions.model_fields})
        run = replace(run, config=run.config.model_copy(update={"versions": versions()}))
        with runner.open(run.config) as folder:
            folder.write_items(run.items.values(), run.config)
            folder.write_records(run.records)
            folder.run = replace(run, config=folder.config())


def read_log(
    source: LogSource,
    *,
    where: Mapping[str, str] | None = None,
    judge: bool = False,
    verdicts: Reading | None = None,
    first: str | None = None,
    answered: str | Iterable[str] = (),
) -> Run:
    """Read a log as a run. The keywords are those of `LogOptions`."""
    sources = sources_of(source, where or {})
    kind = _common_format(sources)
    if kind != "a verdict table" and (verdicts or first):
        raise InputError(f"--verdicts and --first are for verdict tables, and {sources[0].name} is {kind}. Drop them.")
    meanings = Meanings(verdicts, first, tuple(map(str, [answered] if isinstance(answered, str) else answered)))
    if meanings.answered and kind not in TABLES:
        raise InputError(f"--answered is for a table's status column, and {sources[0].name} is {kind}. Drop it.")
    findings = LogNotes()
    if wanted := [f"{name}={value}" for name, value in (where or {}).items() if value != EVERY]:
        findings.note(f"Only rows with {' and '.join(wanted)} were read.")
    data_hash = fingerprint(sources, [dict(where or {}), verdicts, first, *sorted(meanings.answered)])
    if kind == _OWN:
        return _own_run(sources, findings, data_hash, judge)
    judge = judge or kind in ("a verdict table", *BENCHMARK_JUDGES)
    return _foreign_run(sources, kind, meanings, findings, data_hash, judge)


def _foreign_run(
    sources: Sequence[Source], kind: Format, meanings: Meanings, findings: LogNotes, data_hash: str, judge: bool
) -> Run:
    importer = Importer(findings)
    for source, trials in read_trials(sources, kind, meanings, findings):
        importer.add(source, trials)
    items, records, labels = importer.finish()
    if not records:
        raise InputError(f"Every sample of {sources[0].name} had to be left out ({'; '.join(findings.skipped)}).")
    if kind in TABLES:
        rows = (row for source, prefix in with_prefixes(sources) for row in rows_by_item(source, prefix))
        for name, text in whole_texts(items, rows, findings.columns.values(), judge=judge).items():
            items[name] = replace(items[name], text=text)
    if kind in QUIZZES and len({(record.item, record.order) for record in records}) == len(items):
        findings.note(
            "Each question was shown in one order. To see flips and separate slot from content, run the task again "
            "with its options shuffled, and analyse the logs together."
        )
    if judge and labels is None:
        findings.note(
            "The items do not share their options' names, so a candidate is a place: in the first order logged for "
            "its item, or in the alphabet where items have the same options. Name options by their source instead."
        )
    config = RunConfig(
        command="analyze",
        data=_name(sources),
        data_hash=data_hash,
        labels=labels,
        judge=judge,
        candidates=_candidates(findings, labels) if judge else None,
        ties_offered=kind not in QUIZZES,  # equal scores in lm-eval are a failure to choose, not an answer
        repeats=1 + max(record.repeat for record in records),
        columns=findings.columns,
        skipped=dict(findings.skipped),
        notes=_notes(sources, findings),
        observed={ORDER_ASSUMED: True} if findings.order_assumed else {},
    )
    return Run(config=config, items=items, records=records)


def _candidates(findings: LogNotes, labels: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """The models' own names, where the log compares only two."""
    if len(findings.contestants) > 1:
        findings.note(
            f"The log compares {len(findings.contestants):,} pairs of models, so a candidate is a side of the table. "
            "For two models' own win rates, pick them with --where."
        )
        return labels
    names = next(iter(findings.contestants), ())
    return names if len(set(names) - {""}) == 2 else labels


def _own_run(sources: Sequence[Source], findings: LogNotes, data_hash: str, judge: bool) -> Run:
    config = config_beside(sources, findings)
    items, records = read_trials_file(sources, config.labels if config else None, findings)
    if config is None:
        lists = {item.options for item in items.values()}
        config = RunConfig(
            data=_name(sources),
            data_hash=data_hash,
            labels=lists.pop() if len(lists) == 1 else None,
            ties_offered=judge or any(item.gold == "tie" for item in items.values()),
            repeats=1 + max(record.repeat for record in records),
            shipped=any(record.shipped for record in records),
        )
        findings.note("Without the run's config.json, options go by their numbers and the design is not known.")
    elif isinstance(origin := sources[0].origin, Path):
        sample = RunFolder(origin.parent).items(config) or {}
        if (
            len(sources) == 1
            and origin.name == TRIALS
            and (kept := [record for record in records if record.item in sample])
        ):
            # Like `report`, it leaves unread the trials of a larger sample that was run before.
            records, items = kept, {name: item for name, item in items.items() if name in sample}
        for name, stored in sample.items():
            if name in items and len(stored.options) == len(items[name].options):
                items[name] = replace(items[name], text=stored.text, options=stored.options, row=stored.row)
    changes: dict[str, object] = {
        "command": "analyze",
        "data_hash": data_hash,
        "notes": (*config.notes, *_notes(sources, findings)),
    }
    if judge and not config.judge:
        changes |= {"judge": True, "candidates": config.labels}
    return Run(config=config.model_copy(update=changes), items=items, records=records)


def _common_format(sources: Sequence[Source]) -> Format | Own:
    kind, *others = map(_format, sources)
    for source, other in zip(sources[1:], others, strict=True):
        if other != kind:
            raise InputError(f"{sources[0].name} is {kind}, but {source.name} is {other}. Analyse them separately.")
    return kind


def _format(source: Source) -> Format | Own:
    return _OWN if not inspect_format(source) and is_trials_file(source) else format_of(source)


def _name(sources: Sequence[Source]) -> str:
    origin = sources[0].origin
    name = Path(origin.name.removesuffix(".gz")).stem if isinstance(origin, Path) else "log"
    return name if len(sources) == 1 else f"{name} and {len(sources) - 1} more"


def _notes(sources: Sequence[Source], findings: LogNotes) -> tuple[str, ...]:
    guesses = [f"In {Path(source.name).name}, {note}." for source in sources for note in source.notes]
    fallbacks = [
        f"{count:,} trials have a choice although {column!r} says that the call failed. They count as failures."
        for column, count in findings.fallbacks.items()
    ]
    return tuple(dict.fromkeys(fallbacks + findings.notes + guesses))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Records hold no cycles, and the collector would walk through all of them again and again as they pile up."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
