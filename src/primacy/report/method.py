"""The page's prose on a run: how it was measured, what to do next, and what it was made with."""

import json
from collections.abc import Mapping

from primacy.report import wording
from primacy.report.text import shorten
from primacy.report.wording import count
from primacy.runs.config import RunConfig
from primacy.runs.summarise_remarks import MOST_FAILED
from primacy.runs.summary import Summary

VALUE_LENGTH = 600

Paragraphs = list[tuple[str, str]]
"""Each with the few words that open it in bold."""


def method(config: RunConfig, summary: Summary) -> Paragraphs:
    paragraphs = [("Orders", _design(config, summary)), ("Verdict", _verdict(summary))]
    if summary.spem:
        spem = (
            "The serial position effect magnitude (Guo and Vosoughi, 2025) is the Jensen-Shannon divergence of the "
            "slots' shares from even shares, in nats. Its floor, which a fair chooser would score by chance, is "
            "taken off, so it can fall a little below zero."
        )
        paragraphs.append(("SPEM", spem))
    if summary.flip_rate:
        flips = (
            "For each item, the share of pairs of different orders that got different answers, averaged over items. "
            "A tie counts as an answer. Trials that failed are left out, here and in accuracy."
        )
        paragraphs.append(("Flip rate", flips))
    return [*paragraphs, ("Intervals", _intervals(summary))]


def next_steps(config: RunConfig, summary: Summary) -> Paragraphs:
    steps = [("Settle the doubt", doubt.remedy) for doubt in summary.doubts]
    if summary.failed_share > MOST_FAILED and not summary.doubts:
        steps.append(("Mend the failed trials first", _mend(config, summary)))
    if summary.verdict == "inconclusive" and summary.counts.choices and not summary.doubts:
        more = "Raising --limit or --orders narrows the intervals." if config.design else "Log more items or orders."
        steps.append(("Gather more trials", more))
    if summary.flip_rate is None and summary.counts.answered:
        steps.append(("Show each item in two orders or more", "Only then can a change of answer be seen."))
    if wording.flips_are_noise(summary):
        steps.append(("Reduce the noise", "Lower the temperature, or ask several times and take the commonest answer."))
    if summary.verdict == "biased" or wording.flips_matter(summary):
        steps += _remedies(summary)
    if config.design and summary.flip_rate:
        gate = "Run this audit in CI with --max-flip-rate, since a new model or prompt can change the result."
        steps.append(("Keep watch", gate))
    return steps or [("Check again after a change", "A new model, prompt or list of options can change the result.")]


def provenance(config: RunConfig) -> dict[str, dict[str, str]]:
    """Groups of names and values: what a reader needs to repeat the run, but for the prompt."""
    data = {"name": config.data, "credit": config.credit, "hash": config.data_hash or None, "limit": config.limit}
    columns = {f"{role} column": column for role, column in config.columns.items()}
    settings = ("design", "orders", "repeats", "answer", "seed") if config.design else ("seed",)
    groups: dict[str, Mapping[str, object]] = {
        "Model": {name: value for name, value in config.model.items() if name != "system"},
        "Data": data | columns,
        "Run": {name: getattr(config, name) for name in ("command", *settings)} | config.settings | config.observed,
        "Versions": config.versions,
    }
    return {
        title: {name: _value(value) for name, value in group.items() if value is not None}
        for title, group in groups.items()
        if group
    }


def _value(value: object) -> str:
    return shorten(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), VALUE_LENGTH)


def _design(config: RunConfig, summary: Summary) -> str:
    distinct = count(summary.counts.orders, "distinct order")
    if config.design is None:
        return (
            f"The trials come from a log made elsewhere, which holds {distinct}. Unless those were shuffled or "
            "balanced, a liking for an option can pass for a liking for its slot."
        )
    how = {
        "balanced": "They were balanced, to put each option in each slot about equally often, so that a liking for "
        "an option cannot pass for a liking for a slot.",
        "paper": "Each was an independent shuffle, as in Guo and Vosoughi (2025).",
    }
    orders = count(config.orders, "order") if config.orders else "shuffled orders"
    short = config.design == "balanced" and (config.orders or 0) > 2
    text = (
        f"Each item was shown in {orders}{', where its list has so many' if short else ''}; the run holds {distinct}. "
    )
    text += how[config.design]
    if config.repeats > 1:
        text += f" Each prompt was asked {config.repeats} times, to measure the noise in the replies."
    if config.noise_sample:
        text += " A sample of the items was asked twice, to measure the noise in the replies, and for nothing else."
    if config.shipped:
        text += " Each item was also asked in the order that it ships in; those trials enter no figure on slots."
    return text


def _verdict(summary: Summary) -> str:
    pair = wording.first_of_two(summary)
    close = (
        "the first slot's interval lies within 7.5 points of a half"
        if pair
        else "every third's interval lies within 5 points of a third"
    )
    text = (
        "Biased means that a test of “no slot is favoured” rejects at the 5% level. No bias found means that it does "
        f"not, and that {close}. Anything else, or too few answers, is inconclusive. So is a bias that does not show "
        "without the replies whose answer was inferred, or that the failed trials could explain."
    )
    if pair:
        return text
    return text + (
        " A bias is called primacy, a middle effect or recency when that third of the list takes over 40% of the "
        "choices. A slot on the border of two thirds is split between them."
    )


def _intervals(summary: Summary) -> str:
    if summary.resampling == "items":
        return "All are 95% intervals. They treat items as the random sample, keeping an item's trials together."
    return (
        "All are 95% intervals. Items share orders here, so trials are alike both by item and by order: the test and "
        "the intervals treat both as drawn at random."
    )


def _mend(config: RunConfig, summary: Summary) -> str:
    remedies = {
        "unparsed": "Ask more firmly for the answer alone, or give a pattern that finds it in the reply.",
        "cut_off": "Allow the model a longer reply.",
        "refused": "See what the model refused, and reword the prompt or leave those items out.",
        "error": "Run the same command with --out naming this folder: it asks only the trials that failed.",
        "tie": "The model scored several options alike: check that it can tell them apart.",
    }
    if config.ties_offered:
        del remedies["tie"]
    commonest = max(remedies, key=lambda status: summary.statuses.get(status, 0))
    remedy = remedies[commonest] if config.design else "See why in the tool that wrote the log."
    return f"{wording.percent(summary.failed_share)} of trials gave no usable answer, which may skew the rest. {remedy}"


def _remedies(summary: Summary) -> Paragraphs:
    if summary.judge:
        advice = "Show every item in each order and average the verdicts, as the corrected win rates here do."
        return [("Never judge in one order alone", advice)]
    return [
        ("Find the cheapest fix", "primacy fix, with the same data and model, tries the remedies and saves the best."),
        ("Do not count on a fixed order", "Sorting the options hides the flips and keeps the dependence on order."),
    ]
