"""An audit's verdict, method and next steps, in plain words."""

from primacy.experiments.audit.figures import Judge, Shipped, Summary
from primacy.render.blocks import Paragraph
from primacy.render.text import (
    NAME_LENGTH,
    by_third,
    count,
    one_line,
    percent,
    points,
)
from primacy.runs.config import RunConfig
from primacy.stats.intervals import MOST_FAILED, Estimate

MANY_FLIPS = 0.05  # a flip rate surely above this is set against a verdict of no bias
SHORT_LIST = 5  # up to here a slot is easier to picture than a third
FORCED = 0.01  # a model that would write its choices less often than this is not answering with an option
STATUSES = {
    "ok": "Picked an option",
    "tie": "Tied",
    "unparsed": "Reply not read",
    "refused": "Refused",
    "cut_off": "Cut off",
    "error": "Failed with an error",
}
_NO_FIXED_ORDER = (
    "Do not count on a fixed order",
    "Sorting the options hides the flips and keeps the dependence on order.",
)
_CREDIT = {
    "tools": "The answer is the first tool called. Calling none is an answer too, and picks no slot.",
    "examples": "An answer credits the examples that carry its label, in equal parts, so the slots show "
    "whose label is copied.",
    "select": "Each option chosen credits its slot, and a trial's credit sums to one. A flip is another set, and "
    "an answer is right when it is the gold's set.",
    "rank": "The slots and the flips are those of the option ranked first, which is right when none has a higher "
    "grade. A partial ranking is never completed.",
    "answer": "The passages that hold a reply's answer share its credit, and an answer that none holds picks no slot. "
    "A reworded answer is no flip. Questions whose passages lack the answer count too.",
    "score": "Each item was also asked with its rubric ascending and descending. Those trials give the shift "
    "in the score, and enter no figure on slots.",
}
_THIRD_OF = {"primacy": "first", "middle": "middle", "recency": "last"}


def first_of_two(summary: Summary) -> Estimate | None:
    """The first slot's share where every item has two options. It then stands in for the thirds."""
    if summary.curve and summary.slots and len(summary.slots) == 2:
        return summary.curve.shares[0]
    return None


def size(summary: Summary) -> str:
    parts = [count(summary.items, "item"), count(summary.trials, "trial")]
    if summary.slots:
        parts.insert(1, count(len(summary.slots), "candidate" if summary.judge else summary.varied[:-1]))
    return ", ".join(parts)


def headline(summary: Summary) -> str:
    """One sentence: the verdict, its direction, and the flip rate with its interval. Then any doubt's remedy."""
    who = "judge" if summary.judge else "model"
    if not summary.counts.answered:
        return f"The run is inconclusive: no trial was answered, so nothing is known of the {who}'s bias or flip rate."
    verdict = _verdict(summary, who)
    if (free := summary.choice_probability) and free.value < FORCED:
        verdict = (
            f"The choice was forced, as the {who} would write the option that it is scored as choosing only "
            f"{percent(free.value)} of the time; so scored, {verdict[0].lower()}{verdict[1:]}"
        )
    if summary.flip_rate is None:
        flips = "; there is no flip rate, as no item was answered in two different orders"
    else:
        surprising = summary.verdict != "biased" and flips_matter(summary)
        flips = f"{';' if summary.doubts else ', but' if surprising else ', and'} {_flips(summary, summary.flip_rate)}"
    return " ".join([f"{verdict}{flips}.", *dict.fromkeys(doubt.remedy for doubt in summary.doubts)])


def flips_are_noise(summary: Summary) -> bool:
    """Whether asking again in the same order could account for all the flips."""
    return summary.is_noisy and summary.excess_flip_rate is not None and summary.excess_flip_rate.low <= 0


def flips_matter(summary: Summary) -> bool:
    from_order = summary.excess_flip_rate if summary.is_noisy else summary.flip_rate
    return from_order is not None and from_order.low > MANY_FLIPS


def winner(judge: Judge) -> str:
    """Who wins once order is allowed for, and whether that is who won as shipped."""
    corrected, shipped = (
        f'"{one_line(name, NAME_LENGTH)}" wins' if name is not None else "the leaders are level"
        for name in (judge.winner_corrected, judge.winner_as_shipped)
    )
    if judge.winner_changes:
        sentence = f"The winner changes: as shipped {shipped}, but corrected for order {corrected}."
    elif judge.winner_changes is not None:
        sentence = f"The winner does not change: {corrected} both as shipped and corrected for order."
    elif any(candidate.as_shipped for candidate in judge.candidates):
        sentence = f"As shipped {shipped}; corrected for order {corrected}."
    else:
        sentence = f"Corrected for order, {corrected}."
    if judge.winner_corrected is not None and judge.corrected_lead and judge.corrected_lead.low <= 0:
        sentence += " The corrected lead is small enough to be chance."
    return sentence


def against_the_retriever(shipped: Shipped) -> str:
    gap = shipped.difference
    return (
        f"It is right {percent(shipped.accuracy.value)} of the time in the retriever's order, and "
        f"{percent(shipped.average_accuracy.value)} in a shuffled one ({points(gap.value)} points, 95% interval "
        f"{points(gap.low)} to {points(gap.high)}; {count(shipped.items, 'question')})."
    )


def _interval(share: Estimate) -> str:
    return f"(95% interval {percent(share.low)} to {percent(share.high)})"


def _verdict(summary: Summary, who: str) -> str:
    first = first_of_two(summary)
    of_what = (
        f"of the time that it {'calls a tool' if summary.varied == 'tools' else 'names a winner'}"
        if summary.statuses.get("tie")
        else "of the time"
    )
    if summary.verdict == "biased":
        return f"The {who} is biased {_pair_direction(first, of_what) if first else _direction(summary)}"
    if summary.doubts:
        return f"The run is inconclusive, as {', and '.join(doubt.reason for doubt in summary.doubts)}"
    if summary.verdict == "no_bias_found":
        opening = f"No position bias was found in the {who}"
    elif not summary.counts.choices:
        opening = f"The run is inconclusive, as the {who} tied in every trial that it answered"
    else:
        opening = f"The run is inconclusive on whether the {who} favours a slot"
    return f"{opening} (it picks the first of the two {percent(first.value)} {of_what})" if first else opening


def _pair_direction(first: Estimate, of_what: str) -> str:
    rate = f"{percent(first.value)} {of_what} {_interval(first)}"
    if first.value >= 0.5:
        return f"towards the first slot, which it picks {rate}"
    return f"towards the second slot, picking the first only {rate}"


def _direction(summary: Summary) -> str:
    thirds = by_third(summary.thirds) if summary.thirds else {}
    if summary.effects:
        names = [_THIRD_OF[effect] for effect in summary.effects]
        shares = " and ".join(percent(thirds[name].value) for name in names)
        effects = " and ".join("a middle effect" if effect == "middle" else effect for effect in summary.effects)
        place = f"{' and '.join(names)} third{'s' if len(names) > 1 else ''}"
        return f"towards the {place} of the list ({effects}: {shares} of choices, against a fair {percent(1 / 3)})"
    return f"{_lean(summary, thirds)}, though no third of the list takes over 40%"


def _lean(summary: Summary, thirds: dict[str, Estimate]) -> str:
    """Where a bias that is too mild or too narrow for the 40% rule points."""
    curve = summary.curve
    if thirds and (curve is None or curve.options > SHORT_LIST):
        name, share = max(thirds.items(), key=lambda third: third[1].value)
        if share.low > 1 / 3:
            return f"towards the {name} third ({percent(share.value)} of choices, against a fair {percent(1 / 3)})"
    if curve is None:
        return "towards some slots"
    slot, share = max(enumerate(curve.shares, start=1), key=lambda pair: pair[1].value)
    against = f"{percent(share.value)} of choices, against a fair {percent(1 / curve.options)}"
    return f"towards some slots, most of all slot {slot} of {curve.options} ({against})"


def _flips(summary: Summary, rate: Estimate) -> str:
    change = "swapping" if first_of_two(summary) else "reordering"
    options, answer = ("candidates", "verdict") if summary.judge else (summary.varied, "answer")
    noise, excess = summary.repeat_flip_rate, summary.excess_flip_rate
    if not (summary.is_noisy and noise and excess):
        return f"{change} the {options} changes its {answer} {percent(rate.value)} of the time {_interval(rate)}"
    beyond = Estimate(**{name: max(end, 0) for name, end in excess})
    return (
        f"{change} the {options} changes its {answer} {percent(beyond.value)} of the time {_interval(beyond)} beyond "
        f"its noise, which is {percent(noise.value)} between repeats of one order"
    )


# The method, and what to do next.


def method(config: RunConfig, summary: Summary) -> list[Paragraph]:
    paragraphs = [("Orders", _design(config, summary)), ("Verdict", _verdict_rule(summary))]
    if credit := _CREDIT.get(str(config.settings.get("task") or summary.varied)):
        paragraphs.insert(1, ("Answers", credit))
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


def next_steps(config: RunConfig, summary: Summary) -> list[Paragraph]:
    steps: list[Paragraph] = []  # a doubt's remedy is in the headline
    if summary.failed_share > MOST_FAILED and not summary.doubts:
        steps.append(("Mend the failed trials first", _mend(config, summary)))
    if summary.verdict == "inconclusive" and summary.counts.choices and not summary.doubts:
        more = "Raising --limit or --orders narrows the intervals." if config.design else "Log more items or orders."
        steps.append(("Gather more trials", more))
    if summary.flip_rate is None and summary.counts.answered:
        steps.append(("Show each item in two orders or more", "Only then can a change of answer be seen."))
    if flips_are_noise(summary):
        steps.append(("Reduce the noise", "Lower the temperature, or ask several times and take the commonest answer."))
    if summary.verdict == "biased" or flips_matter(summary):
        steps += _remedies(config, summary)
    if config.design and summary.flip_rate:
        gate = "Run this audit in CI with --max-flip-rate, since a new model or prompt can change the result."
        steps.append(("Keep watch", gate))
    if steps or summary.doubts:
        return steps
    return [("Check again after a change", "A new model, prompt or list of options can change the result.")]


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


def _verdict_rule(summary: Summary) -> str:
    pair = first_of_two(summary)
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
    return f"{percent(summary.failed_share)} of trials gave no usable answer, which may skew the rest. {remedy}"


def _remedies(config: RunConfig, summary: Summary) -> list[Paragraph]:
    if summary.judge:
        advice = "Show every item in each order and average the verdicts, as the corrected win rates here do."
        return [("Never judge in one order alone", advice)]
    if summary.varied == "passages":
        return [
            ("Choose an order and a length", "primacy fix --task answer, with the same data and model, tries them.")
        ]
    return [
        ("Find the cheapest fix", "primacy fix, with the same data and model, tries the remedies and saves the best."),
        _NO_FIXED_ORDER,
    ]
