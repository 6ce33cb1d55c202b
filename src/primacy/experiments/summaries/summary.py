"""Compute the figures of `summaries`: an audit's, with each article's share in the place of a choice."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from primacy.experiments.audit.figures import Summary
from primacy.experiments.audit.summary import summarise
from primacy.runs.folder import CONFIG, RunFolder
from primacy.runs.records import Run
from primacy.stats.intervals import MOST_FAILED, Doubt, Effect, Estimate, Frozen, Spem, Thirds, Verdict, estimate
from primacy.stats.paired import SIGNED, item_mean, plain_mean
from primacy.stats.slots import shares_of, third_weights
from primacy.tasks.prompt import Status

_REMEDIES: dict[Status, str] = {
    "unparsed": "Reword the prompt with --template, so that no summary is empty.",
    "cut_off": "Raise --max-tokens, or ask for a shorter summary with --template.",
    "refused": "See what the model refused, in trials.jsonl, and reword the prompt or leave those articles out.",
    "error": "Run the same command again with --out naming this folder: it asks only the failed calls.",
}


class Directed(Frozen):
    """The same lists in the same orders, with a sentence that directs the model's attention."""

    name: str
    verdict: Verdict
    doubts: list[Doubt]
    effects: list[Effect]
    thirds: Thirds | None
    spem: Spem | None
    change: Thirds | None  # from the plain prompt, paired by list, where neither summary was cut off
    warnings: list[str]


class SummariesSummary(Summary):
    """A choice is the article with the largest share, so a flip is a change in that."""

    scores: list[Estimate] | None  # by slot: the mean BERTScore F1
    score_gap: Estimate | None  # the first slot's less the last's, paired by list
    truncated: int  # summaries that reached the limit on their length
    directives: list[Directed]


def summary_of(folder: RunFolder) -> SummariesSummary:
    run, directed = folder.run, directed_runs(folder)
    summary, wanted = summarise_summaries(run, directed), cast(list[str], run.config.observed.get("directives", []))
    if len(run.records) == run.config.planned and sum(len(arm.records) for arm in directed.values()) < len(
        wanted
    ) * len(run.records):
        warning = "The run is unfinished, so some directives lack summaries. Run it again to resume."
        return summary.model_copy(update={"warnings": [warning, *summary.warnings]})
    return summary


def directed_runs(folder: RunFolder) -> dict[str, Run]:
    arms = {name: folder.arm(name) for name in cast(list[str], folder.run.config.observed.get("directives", []))}
    return {name: arm.run for name, arm in arms.items() if "run" in vars(arm) or (arm.path / CONFIG).exists()}


def summarise_summaries(run: Run, directed: Mapping[str, Run]) -> SummariesSummary:
    own, scored = summary_of_shares(run), _by_slot(run)
    by_list = np.array([*_means(scored).values()])
    return SummariesSummary(
        **dict(own),
        scores=[estimate(plain_mean(slot)) for slot in by_list.T] if scored else None,
        score_gap=estimate(plain_mean(by_list[:, 0] - by_list[:, -1])) if scored else None,
        truncated=sum(record.truncated for record in run.records),
        directives=[_directed(name, other, _by_slot(run, whole=True)) for name, other in directed.items()],
    )


def summary_of_shares(run: Run) -> Summary:
    """A verdict stands only if it holds when the summaries that were cut off count as giving no answer.

    A model that takes the articles in turn never reaches the last in those, which looks like primacy.
    """
    # Without the warning about varying replies, whose remedy is a flag that only an audit has.
    run = replace(run, config=run.config.model_copy(update={"observed": {}}))
    found = summarise(run)
    statuses = [record.status for record in run.records]
    remedy = _REMEDIES[max(_REMEDIES, key=statuses.count)]
    doubts = [doubt.model_copy(update={"remedy": remedy}) for doubt in found.doubts]
    if not (cut := sum(record.truncated for record in run.records)):
        return found.model_copy(update={"doubts": doubts})
    count = f"{cut:,} of {len(run.records):,} summaries were cut off at --max-tokens"
    changes = {"doubts": doubts, "warnings": found.warnings + [f"{count}."] * (cut > MOST_FAILED * len(run.records))}
    whole = [
        replace(record, status="cut_off", choice=None, scores=None) if record.truncated else record
        for record in run.records
    ]
    if found.verdict == "inconclusive" or (sure := summarise(replace(run, records=whole))).verdict == found.verdict:
        return found.model_copy(update=changes)
    could = "explain the lean" if found.verdict == "biased" else "hide a lean"
    doubt = Doubt(kind="failures", reason=f"{count}, and what they lack could {could}", remedy=_REMEDIES["cut_off"])
    return found.model_copy(update={"verdict": "inconclusive", "effects": [], "doubts": [doubt], "notes": sure.notes})


Scored = dict[tuple[str, int | None], np.ndarray]  # by list and showing


def _by_slot(run: Run, *, whole: bool = False) -> Scored:
    records = (record for record in run.records if record.scores and not (whole and record.truncated))
    return {(record.item, record.showing): np.array(record.scores)[list(record.order)] for record in records}


def _means(scored: Scored) -> dict[str, np.ndarray]:
    by_item: dict[str, list[np.ndarray]] = {}
    for (item, _), values in scored.items():
        by_item.setdefault(item, []).append(values)
    return {item: np.mean(values, axis=0) for item, values in by_item.items()}


def _directed(name: str, run: Run, plain: Scored) -> Directed:
    own = _by_slot(run, whole=True)
    gaps = {key: shares_of(scores) - shares_of(plain[key]) for key, scores in own.items() if key in plain}
    change = None
    if gaps:
        by_item = np.array([*_means(gaps).values()])
        first, middle, last = (estimate(item_mean(by_item @ row, SIGNED)) for row in third_weights(by_item.shape[1]))
        change = Thirds(first=first, middle=middle, last=last)
    return Directed(name=name, change=change, **summary_of_shares(run).model_dump(include=set(Directed.model_fields)))
