"""Each option's log-probability, from the few likeliest tokens that a service reports."""

import math
import re
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate
from typing import Any

from primacy.design.prompt import Prompt
from primacy.errors import NotApplicableError
from primacy.models.base import Answer
from primacy.models.replies import named_at

MAX_TOP = 20
PLACEHOLDER = -9999.0  # stands for "very unlikely", and is no measurement

_AROUND = " \t\n\u0120\u2581*_`\"'()[]{}<>.:$"  # with the two marks that tokenizers write for a space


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
    if written is None or (start := named_at(answer, prompt)) is None:
        return answer
    try:
        mass = _mass(_token_at(tokens, written, (answer.reply or "")[start:]))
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


def _token_at(tokens: list[Any], written: str, rest: str) -> Any:
    """The token that begins `rest`, the end of the reply. Tokens may include reasoning, so count from the end."""
    name = re.compile(rf"(?<![A-Za-z0-9]){re.escape(written)}(?![A-Za-z0-9])")
    if not name.match(rest):
        raise LookupError("the answer was given by its text")
    texts = [token["token"] for token in tokens]
    start = list(name.finditer("".join(texts)))[-len(name.findall(rest))].start()
    token = tokens[bisect_right(list(accumulate(map(len, texts))), start)]
    if token["token"].strip(_AROUND) != written:
        raise LookupError("the answer is no token of its own")
    return token


def _mass(token: Any) -> dict[str, float]:
    """The log of each name's probability, summed over its spellings, such as `A` and ` A`."""
    mass: dict[str, float] = {}
    for candidate in token["top_logprobs"]:
        name, logprob = candidate["token"].strip(_AROUND), candidate["logprob"]
        if logprob is not None and PLACEHOLDER < logprob < math.inf:
            low, high = sorted((mass.get(name, -math.inf), logprob))
            mass[name] = high + math.log1p(math.exp(low - high))
    return mass
