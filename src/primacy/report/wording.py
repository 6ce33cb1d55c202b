"""The number formats and the sentences that the terminal and the page share. All ASCII, so any terminal shows them."""

from primacy.report.text import one_line
from primacy.runs.config import RunConfig
from primacy.runs.summary import Estimate, Judge, Summary, Thirds

MANY_FLIPS = 0.05  # a flip rate surely above this is set against a verdict of no bias
SHORT_LIST = 5  # up to here a slot is easier to picture than a third
NAME_LENGTH = 60
FORCED = 0.01  # a model that would write its choices less often than this is not answering with an option

VERDICTS = {"biased": "Biased", "no_bias_found": "No bias found", "inconclusive": "Inconclusive"}
STATUSES = {
    "ok": "Picked an option",
    "tie": "Tied",
    "unparsed": "Reply not read",
    "refused": "Refused",
    "cut_off": "Cut off",
    "error": "Failed with an error",
}
_THIRD_OF = {"primacy": "first", "middle": "middle", "recency": "last"}


def percent(share: float) -> str:
    """One decimal, never rounded to none or all."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:z.1%}"


def points(difference: float) -> str:
    """A difference between two shares, in percentage points."""
    return f"{100 * difference:+z.1f}"


def nats(divergence: float) -> str:
    return f"{divergence:z.4f}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def with_interval(share: Estimate) -> str:
    return f"{percent(share.value)} {_interval(share)}"


def by_third(thirds: Thirds) -> dict[str, Estimate]:
    return {"first": thirds.first, "middle": thirds.middle, "last": thirds.last}


def first_of_two(summary: Summary) -> Estimate | None:
    """The first slot's share where every item has two options. It then stands in for the thirds."""
    if summary.curve and summary.slots and len(summary.slots) == 2:
        return summary.curve.shares[0]
    return None


def title(config: RunConfig) -> str:
    data = one_line(config.data, NAME_LENGTH)
    model = config.model.get("name")
    return f"{one_line(str(model), NAME_LENGTH)} on {data}" if model else data


def size(summary: Summary) -> str:
    parts = [count(summary.items, "item"), count(summary.trials, "trial")]
    if summary.slots:
        parts.insert(1, count(len(summary.slots), "candidate" if summary.judge else "option"))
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


def _interval(share: Estimate) -> str:
    return f"(95% interval {percent(share.low)} to {percent(share.high)})"


def _verdict(summary: Summary, who: str) -> str:
    first = first_of_two(summary)
    of_what = "of the time that it names a winner" if summary.statuses.get("tie") else "of the time"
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
    options, answer = ("candidates", "verdict") if summary.judge else ("options", "answer")
    noise, excess = summary.repeat_flip_rate, summary.excess_flip_rate
    if not (summary.is_noisy and noise and excess):
        return f"{change} the {options} changes its {answer} {percent(rate.value)} of the time {_interval(rate)}"
    beyond = Estimate(**{name: max(end, 0) for name, end in excess})
    return (
        f"{change} the {options} changes its {answer} {percent(beyond.value)} of the time {_interval(beyond)} beyond "
        f"its noise, which is {percent(noise.value)} between repeats of one order"
    )
