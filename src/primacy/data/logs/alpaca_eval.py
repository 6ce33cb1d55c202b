"""AlpacaEval's `annotations.json`. It shows each pair once, in a random order, and logs it with the order undone."""

import json
import math
import random
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from primacy.data.logs.pooling import Pooling
from primacy.data.logs.source import Source, Values
from primacy.data.logs.trial import Findings, Status, Trial
from primacy.data.rows import cell_text
from primacy.errors import InputError

_OUTPUTS = ("output_1", "output_2")
_DRAW = 1.5
_NEVER_SWITCHED = ("lmsys_gpt4", "aviary_gpt4")
_SLOTS = {"m": 0, "M": 1, "A": 0, "B": 1, "model_1": 0, "model_2": 1, "Output (a)": 0, "Output (b)": 1}
_RANKED_FIRST = re.compile(r"""["']model["']: *["'](\w+)["'], *["']rank["']: *1\b""")
_STRAY_SHARE = 0.02  # of replies, which may go against the order of the rest


class _Judged(NamedTuple):
    line: int
    text: str
    status: Status
    winner: int | None  # by output
    switched_by_seed: bool
    switched_by_reply: bool | None


def is_alpaca_eval(source: Source) -> bool:
    return {"instruction", *_OUTPUTS, "preference"} <= set(source.columns)


def read_alpaca_eval(source: Source, findings: Findings, pooling: Pooling, prefix: str) -> Iterator[Trial]:
    findings.original, pairs = _OUTPUTS, []
    for line, row in source.rows():
        pooling.add(row)
        findings.contestants.add((cell_text(row.get("generator_1")), cell_text(row.get("generator_2"))))
        if row.get("output_1") == row.get("output_2") or cell_text(row.get("is_noisy_label")).lower() == "true":
            findings.skipped["the judge was not asked"] += 1
            continue
        try:
            pairs.append(_judged(line, row))
        except ValueError as error:
            raise source.error(line, error) from None
    pooling.check(source, findings)
    if len(findings.contestants) > 1:
        raise InputError(
            f"With {source.name}, the log compares several pairs of models. AlpacaEval gives an instruction the same "
            "order for all of them, so they are not separate evidence. Pick one with --where generator_2=NAME."
        )
    told = [pair for pair in pairs if pair.switched_by_reply is not None]
    seed_fits = sum(pair.switched_by_reply != pair.switched_by_seed for pair in told) <= _STRAY_SHARE * len(told)
    if not seed_fits and len(told) < sum(pair.status == "ok" for pair in pairs):
        raise InputError(
            f"The replies in {source.name} do not fit the orders of AlpacaEval's default seed, and some of them do not "
            "show their order. Log the order shown, in a table with item, order and choice."
        )
    findings.order_assumed |= not told
    for number, pair in enumerate(pairs):
        switched = pair.switched_by_seed if seed_fits else bool(pair.switched_by_reply)
        slot = None if pair.winner is None else pair.winner ^ switched
        yield Trial(
            pair.line, f"{prefix}{number}", _OUTPUTS[:: -1 if switched else 1], pair.status, slot, None, pair.text
        )


def _judged(line: int, row: Values) -> _Judged:
    cell = cell_text(row.get("preference")) or "nan"
    try:
        preference = float(cell) or _DRAW  # a draw was once 0
    except ValueError:
        preference = math.inf
    if not (1 <= preference <= 2 or math.isnan(preference) or preference == -1):
        raise ValueError(f"the preference is {cell!r:.80}. AlpacaEval writes a number from 1 to 2.")
    reply = row.get("raw_completion") or row.get("preference_raw_completion")
    status: Status = "tie" if preference == _DRAW else "ok" if preference >= 1 else "unparsed" if reply else "error"
    winner = int(preference > _DRAW) if status == "ok" else None
    slot = _slot_named(reply)
    by_reply = None if winner is None or slot is None else slot != winner
    text = "\n\n".join(cell_text(row.get(column)) for column in ("instruction", *_OUTPUTS))
    return _Judged(line, text, status, winner, _switched(row), by_reply)


def _switched(row: Values) -> bool:
    """AlpacaEval's own draw, at its default seed of 0."""
    if row.get("annotator") in _NEVER_SWITCHED:
        return False
    return random.Random(f"is_switched_outputs{row.get('instruction')}0").choices([False, True])[0]


def _slot_named(reply: Any) -> int | None:
    """The slot that the judge's own reply prefers: unlike the preference, the reply is logged as it came."""
    try:
        likeliest = reply["logprobs"]["content"][-1]["top_logprobs"]
        named = [(token["logprob"], _SLOTS[token["token"]]) for token in likeliest if token["token"] in _SLOTS]
        return max(named)[1] if named else None
    except (KeyError, IndexError, TypeError):
        text = reply if isinstance(reply, str) else json.dumps(reply, default=str)
    ranked = _RANKED_FIRST.findall(text)
    return _SLOTS.get(ranked[0] if len(ranked) == 1 else text.strip())
