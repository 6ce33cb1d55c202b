"""Was a log made elsewhere biased by order? Tell its format from its content, and read it as a run."""

import gc
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Final, Literal, get_args

from primacy.data.logs.candidates import Reading
from primacy.data.logs.formats import (
    BENCHMARK_JUDGES,
    QUIZZES,
    TABLES,
    Format,
    Meanings,
    format_of,
    read_trials,
    with_prefixes,
)
from primacy.data.logs.inspect_ai import inspect_format
from primacy.data.logs.long import rows_by_item
from primacy.data.logs.source import EVERY, Source, fingerprint, sources_of
from primacy.data.logs.texts import whole_texts
from primacy.data.logs.trial import Findings
from primacy.errors import InputError
from primacy.experiments.result import Result, conclude
from primacy.runs.config import RunConfig, versions
from primacy.runs.doubts import ORDER_ASSUMED
from primacy.runs.folder import RunFolder
from primacy.runs.imported import Importer
from primacy.runs.imported_trials import config_beside, is_own, read_own
from primacy.runs.lifecycle import folder_for, open_run
from primacy.runs.run import Run

LogSource = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | Iterable[Mapping[str, Any]] | Any
"""A path, several paths, a list of dicts or a data frame."""

Own = Literal["a run's trials"]
_OWN: Final = "a run's trials"


def analyze(
    log: LogSource,
    *,
    where: Mapping[str, str] | None = None,
    judge: bool = False,
    verdicts: Reading | None = None,
    first: str | None = None,
    answered: str | Iterable[str] = (),
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Result:
    """Measure position bias in a log made elsewhere, without a model, and store it as a run in `out`.

    `where` keeps the rows that have these values. `judge` adds a judge's figures, which a judge's log always has.
    For a verdict table, `verdicts` says whether the swapped column names the candidate or the slot, and `first` is
    the candidate that the original order showed first, where names such as 1 and 2 do not tell. `answered` are the
    values of a table's status column that mean an answer. It shows no bar, whatever `progress` is.
    """
    with _collector_paused():
        run = read_log(log, where=where, judge=judge, verdicts=verdicts, first=first, answered=answered)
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
    answered: str | Iterable[str] = (),
) -> Run:
    """Read a log as a run. The keywords are those of `analyze`."""
    sources = sources_of(source, where or {})
    kind = _common_format(sources)
    if verdicts not in (None, *get_args(Reading)):
        raise InputError(f"--verdicts is {verdicts!r}. Give 'candidate' or 'slot'.")
    if kind != "a verdict table" and (verdicts or first):
        raise InputError(f"--verdicts and --first are for verdict tables, and {sources[0].name} is {kind}. Drop them.")
    meanings = Meanings(verdicts, first, tuple(map(str, [answered] if isinstance(answered, str) else answered)))
    if meanings.answered and kind not in TABLES:
        raise InputError(f"--answered is for a table's status column, and {sources[0].name} is {kind}. Drop it.")
    findings = Findings()
    if wanted := [f"{name}={value}" for name, value in (where or {}).items() if value != EVERY]:
        findings.note(f"Only rows with {' and '.join(wanted)} were read.")
    data_hash = fingerprint(sources, [dict(where or {}), verdicts, first, *sorted(meanings.answered)])
    if kind == _OWN:
        return _own_run(sources, findings, data_hash, judge)
    judge = judge or kind in ("a verdict table", *BENCHMARK_JUDGES)
    return _foreign_run(sources, kind, meanings, findings, data_hash, judge)


def _foreign_run(
    sources: Sequence[Source], kind: Format, meanings: Meanings, findings: Findings, data_hash: str, judge: bool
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


def _candidates(findings: Findings, labels: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """The models' own names, where the log compares only two."""
    if len(findings.contestants) > 1:
        findings.note(
            f"The log compares {len(findings.contestants):,} pairs of models, so a candidate is a side of the table. "
            "For two models' own win rates, pick them with --where."
        )
        return labels
    names = next(iter(findings.contestants), ())
    return names if len(set(names) - {""}) == 2 else labels


def _own_run(sources: Sequence[Source], findings: Findings, data_hash: str, judge: bool) -> Run:
    config = config_beside(sources, findings)
    items, records = read_own(sources, config.labels if config else None, findings)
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
    return _OWN if not inspect_format(source) and is_own(source) else format_of(source)


def _name(sources: Sequence[Source]) -> str:
    origin = sources[0].origin
    name = Path(origin.name.removesuffix(".gz")).stem if isinstance(origin, Path) else "log"
    return name if len(sources) == 1 else f"{name} and {len(sources) - 1} more"


def _notes(sources: Sequence[Source], findings: Findings) -> tuple[str, ...]:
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
