"""Was a log made elsewhere biased by order? Tell its format from its content, and read it as a run."""

import gc
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

from primacy.data.logs.inspect_ai import inspect_format, read_inspect
from primacy.data.logs.lm_eval import is_lm_eval, read_lm_eval
from primacy.data.logs.long import REQUIRED, is_long, read_long
from primacy.data.logs.questions import Questions
from primacy.data.logs.source import Source, fingerprint, sources_of
from primacy.data.logs.trial import Findings, quoted
from primacy.data.logs.verdicts import Reading, read_verdicts, verdict_columns
from primacy.errors import InputError
from primacy.experiments.result import Result, conclude
from primacy.runs.config import RunConfig, versions
from primacy.runs.folder import RunFolder
from primacy.runs.imported import Importer
from primacy.runs.imported_trials import config_beside, is_own, read_own
from primacy.runs.lifecycle import folder_for, open_run
from primacy.runs.run import Run

LogSource = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | Iterable[Mapping[str, Any]] | Any
"""A path, several paths, a list of dicts or a data frame."""

_Format = Literal["an Inspect log", "a run's trials", "an lm-eval log", "in the long format", "a verdict table"]


def analyze(
    log: LogSource,
    *,
    where: Mapping[str, str] | None = None,
    judge: bool = False,
    verdicts: Reading | None = None,
    first: str | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Result:
    """Measure position bias in a log made elsewhere, without a model, and store it as a run in `out`.

    `where` keeps the rows that have these values. `judge` adds a judge's figures, which a verdict table always has.
    For a verdict table, `verdicts` says whether the swapped column names the candidate or the slot, and `first` is
    the candidate that the original order showed first, where names such as 1 and 2 do not tell. It shows no bar,
    whatever `progress` is.
    """
    with _collector_paused():
        run = read_log(log, where=where, judge=judge, verdicts=verdicts, first=first)
        run = replace(run, config=run.config.model_copy(update={"versions": versions()}))
        folder = folder_for(run.config, None if out is None else Path(out))
        with open_run(folder, run.config, [log]):
            folder.write_items(run.items.values(), run.config)
            folder.write_records(run.records)
            return conclude(folder, run)


def read_log(
    source: LogSource,
    *,
    where: Mapping[str, str] | None = None,
    judge: bool = False,
    verdicts: Reading | None = None,
    first: str | None = None,
) -> Run:
    """Read a log as a run. The keywords are those of `analyze`."""
    sources = sources_of(source, where or {})
    kind = _common_format(sources)
    if verdicts not in (None, *get_args(Reading)):
        raise InputError(f"--verdicts is {verdicts!r}. Give 'candidate' or 'slot'.")
    if kind != "a verdict table" and (verdicts or first):
        raise InputError(f"--verdicts and --first are for verdict tables, and {sources[0].name} is {kind}. Drop them.")
    findings = Findings()
    if where:
        findings.note(f"Only rows with {' and '.join(f'{name}={value}' for name, value in where.items())} were read.")
    data_hash = fingerprint(sources, [dict(where or {}), verdicts, first])
    if kind == "a run's trials":
        return _own_run(sources, findings, data_hash, judge)
    judge = judge or kind == "a verdict table"
    return _foreign_run(sources, kind, findings, data_hash, judge=judge, verdicts=verdicts, first=first)


def _foreign_run(
    sources: Sequence[Source],
    kind: _Format,
    findings: Findings,
    data_hash: str,
    *,
    judge: bool,
    verdicts: Reading | None,
    first: str | None,
) -> Run:
    importer, questions, models = Importer(findings), Questions(findings), set[str]()
    for number, source in enumerate(sources, start=1):
        if kind == "an Inspect log":
            trials = read_inspect(source, findings, questions, models)
        elif kind == "an lm-eval log":
            trials = read_lm_eval(source, findings, questions)
        elif kind == "a verdict table":
            prefix = f"{number}:" if len(sources) > 1 else ""
            trials = read_verdicts(source, findings, reading=verdicts, first=first, prefix=prefix)
        else:
            trials = read_long(source, findings)
        importer.add(source, trials)
    items, records, labels = importer.finish()
    if not records:
        raise InputError(f"Every sample of {sources[0].name} had to be left out ({'; '.join(findings.skipped)}).")
    is_table = kind in ("in the long format", "a verdict table")
    if not is_table and len({(record.item, record.order) for record in records}) == len(items):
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
        candidates=labels if judge else None,
        ties_offered=is_table,  # equal scores in lm-eval are a failure to choose, not an answer
        repeats=1 + max(record.repeat for record in records),
        columns=findings.columns,
        skipped=dict(findings.skipped),
        notes=_notes(sources, findings),
    )
    return Run(config=config, items=items, records=records)


def _own_run(sources: Sequence[Source], findings: Findings, data_hash: str, judge: bool) -> Run:
    config = config_beside(sources, findings)
    items, records = read_own(sources, config.labels if config else None)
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
        for name, stored in (RunFolder(origin.parent).items(config) or {}).items():
            if name in items and len(stored.options) == len(items[name].options):
                items[name] = replace(items[name], text=stored.text, options=stored.options)
    changes: dict[str, object] = {
        "command": "analyze",
        "data_hash": data_hash,
        "notes": (*config.notes, *_notes(sources, findings)),
    }
    if judge and not config.judge:
        changes |= {"judge": True, "candidates": config.labels}
    return Run(config=config.model_copy(update=changes), items=items, records=records)


def _common_format(sources: Sequence[Source]) -> _Format:
    kind, *others = map(_format, sources)
    for source, other in zip(sources[1:], others, strict=True):
        if other != kind:
            raise InputError(f"{sources[0].name} is {kind}, but {source.name} is {other}. Analyse them separately.")
    return kind


def _format(source: Source) -> _Format:
    if inspect_format(source):
        return "an Inspect log"
    if is_own(source):
        return "a run's trials"
    if is_lm_eval(source):
        return "an lm-eval log"
    if is_long(source):
        return "in the long format"
    if verdict_columns(source):
        return "a verdict table"
    missing = [role for role, names in REQUIRED.items() if not source.column(*names)]
    raise InputError(
        f"{source.name} is no log that can be analysed: its columns are {quoted(source.columns, 20)}, without "
        f"{quoted(missing)}. Give a table with item, order and choice; one with winner_original and winner_swapped; "
        "lm-eval's samples_*.jsonl (from --log_samples); or an Inspect log."
    )


def _name(sources: Sequence[Source]) -> str:
    origin = sources[0].origin
    name = Path(origin.name.removesuffix(".gz")).stem if isinstance(origin, Path) else "log"
    return name if len(sources) == 1 else f"{name} and {len(sources) - 1} more"


def _notes(sources: Sequence[Source], findings: Findings) -> tuple[str, ...]:
    guesses = [f"In {Path(source.name).name}, {note}." for source in sources for note in source.notes]
    return tuple(dict.fromkeys(findings.notes + guesses))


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
