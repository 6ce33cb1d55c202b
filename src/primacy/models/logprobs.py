"""Each option's log-probability, from the few likeliest tokens that a service reports."""

import math
from dataclasses import replace
from typing import Any

from primacy.design.prompt import Prompt
from primacy.errors import NotApplicableError
from primacy.models.base import Answer

MAX_TOP = 20
PLACEHOLDER = -9999.0  # stands for "very unlikely", and is no measurement

_AROUND = " \t\n\u0120\u2581*_`\"'()[]{}.:$"  # with the two marks that tokenizers write for a space


def check_scorable(prompt: Prompt) -> Prompt:
    if prompt.kind == "text" or len(prompt.options) > MAX_TOP:
        raise NotApplicableError(
            f"A service reports only the {MAX_TOP} likeliest tokens, so scores need --answer letter or number and "
            f"at most {MAX_TOP} options; this has {prompt.kind} answers and {len(prompt.options)} options.\n"
            "Use --scores choice."
        )
    return prompt


def rescored(answer: Answer, tokens: list[Any], prompt: Prompt) -> Answer:
    """The likeliest option at the token where the reply gave its answer. With no such token, the reply stands."""
    if answer.status not in ("ok", "tie"):
        return answer
    written = prompt.tie if answer.choice is None else prompt.answers[answer.choice]
    try:
        mass = _mass(tokens, written)
    except (LookupError, TypeError, AttributeError):
        return answer
    names = [*prompt.answers, *([prompt.tie] if prompt.tie else [])]
    seen = {name: mass[name] for name in names if name in mass}
    # Where a tokenizer splits digits, the mass of "1" includes that of "10" and up.
    if not seen or (any(len(name) > 1 for name in names) and all(len(name) == 1 for name in seen)):
        return answer
    best = [name for name in seen if seen[name] == max(seen.values())]
    answer = replace(answer, logprobs=tuple(map(seen.get, prompt.answers)), tie_logprob=seen.get(prompt.tie or ""))
    if len(best) > 1 or best[0] == prompt.tie:
        return replace(answer, status="tie", choice=None)
    return replace(answer, status="ok", choice=prompt.answers.index(best[0]))


def _mass(tokens: list[Any], written: str | None) -> dict[str, float]:
    """The log of each name's probability, summed over its spellings, such as `A` and ` A`."""
    words = [token for token in tokens if token["token"].strip(_AROUND)]
    places = [token for token in words if token["token"].strip(_AROUND) == written]
    place = places[0] if places[0] is words[0] else places[-1]  # an answer opens a reply, or else concludes it
    mass: dict[str, float] = {}
    for candidate in place["top_logprobs"]:
        name, logprob = candidate["token"].strip(_AROUND), candidate["logprob"]
        if logprob is not None and PLACEHOLDER < logprob < math.inf:
            low, high = sorted((mass.get(name, -math.inf), logprob))
            mass[name] = high + math.log1p(math.exp(low - high))
    return mass
