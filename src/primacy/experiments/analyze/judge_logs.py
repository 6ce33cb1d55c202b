"""The logs of MT-Bench's, Arena-Hard's and AlpacaEval's judges."""

import json
import math
import random
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from primacy.data.rows import cell_text
from primacy.errors import InputError
from primacy.experiments.analyze.sources import LoggedTrial, LogNotes, Pooling, Source, Values
from primacy.tasks.prompt import Status

_Outcome = tuple[Status, int | None]  # and the slot that won

_FAILED_CALL = "$ERROR$"  # what both tools log in place of a reply
_MODELS = ("model_1", "model_2")
_MARK = re.compile(r"\[\[([ABC])\]\]")
_SIDES = ("baseline", "model")
_SCORE = re.compile(r"(A(?=.*B)|B(?=.*A))(>>?|<<?|=)[AB]")

_OUTPUTS = ("output_1", "output_2")
_DRAW = 1.5
_NEVER_SWITCHED = ("lmsys_gpt4", "aviary_gpt4")
_SLOTS = {"m": 0, "M": 1, "A": 0, "B": 1, "model_1": 0, "model_2": 1, "Output (a)": 0, "Output (b)": 1}
_RANKED_FIRST = re.compile(r"""["']model["']: *["'](\w+)["'], *["']rank["']: *1\b""")
_STRAY_SHARE = 0.02  # of replies, which may go against the order of the rest


# MT-Bench's and Arena-Hard's judges see each pair in both orders.


def is_mt_bench(source: Source) -> bool:
    return {"question_id", *_MODELS, "g1_winner", "g2_winner"} <= set(source.columns)


def is_arena_hard(source: Source) -> bool:
    return {"games", "model"} <= set(source.columns) and source.column("uid", "question_id") is not None


def read_mt_bench(source: Source, findings: LogNotes, pooling: Pooling) -> Iterator[LoggedTrial]:
    """Game 1 shows model_1 first, and game 2 shows model_2 first. Both winners name the model."""
    findings.original = _MODELS
    for line, row in source.rows():
        if cell_text(row.get("m1_score")):
            findings.skipped["each answer was scored alone, in no order"] += 1
            continue
        judge = row.get("judge")
        pooling.add({"judge": _judge_model(judge)})
        first, second = (cell_text(row.get(model)) for model in _MODELS)
        games = ("g1", "g2")
        if first != second and (second, first) in findings.contestants:  # the same two prompts, in the other sequence
            first, second, games = second, first, games[::-1]
        findings.contestants.add((first, second))
        item = f"{cell_text(row.get('question_id'))}/{cell_text(row.get('turn')) or 1}: {first} vs {second}"
        text = cell_text(row.get(f"{games[0]}_user_prompt"))
        for game, shown in zip(games, (_MODELS, _MODELS[::-1]), strict=True):
            reply = cell_text(row.get(f"{game}_judgment"))
            try:
                status, slot = _winner(cell_text(row.get(f"{game}_winner")), game, reply)
            except ValueError as error:
                raise source.error(line, error) from None
            yield LoggedTrial(line, item, shown, status, slot, None, text, reply or None)


def _judge_model(judge: object) -> str:
    """It is logged with its prompt's name, which varies from question to question."""
    return (
        cell_text(judge[0] if isinstance(judge, list | tuple) and judge else judge).partition(",")[0].strip("[]()'\"")
    )


def _winner(winner: str, game: str, reply: str) -> _Outcome:
    if reply == _FAILED_CALL:
        return "error", None
    # MT-Bench takes [[A]] wherever it stands in a reply, which would favour the first slot.
    if winner in ("error", "") or len(set(_MARK.findall(reply))) > 1:
        return "unparsed", None
    if winner == "tie":
        return "tie", None
    if winner not in _MODELS:
        raise ValueError(f"{game}_winner is {winner!r:.80}. MT-Bench writes model_1, model_2, tie or error.")
    return "ok", (_MODELS if game == "g1" else _MODELS[::-1]).index(winner)


def read_arena_hard(source: Source, findings: LogNotes, pooling: Pooling) -> Iterator[LoggedTrial]:
    """The first game shows the baseline first, and the second shows the model first. Both scores name slots."""
    findings.original = _SIDES
    for line, row in source.rows():
        games = row.get("games")
        if not isinstance(games, list) or len(games) != 2 or not all(isinstance(game, dict | None) for game in games):
            raise source.error(line, "'games' must hold two judgments. Use the file of a pairwise run, unchanged.")
        pooling.add(row)
        baseline, model = (cell_text(row.get(side)) or side for side in _SIDES)
        findings.contestants.add((baseline, model))
        item = f"{cell_text(row.get('uid')) or cell_text(row.get('question_id'))}: {baseline} vs {model}"
        text = _user_prompt(games[0] or {})
        for game, shown in zip(games, (_SIDES, _SIDES[::-1]), strict=True):
            reply = _reply(game or {})
            status, slot = ("error", None) if game is None else _score(cell_text(game.get("score")), reply)
            yield LoggedTrial(line, item, shown, status, slot, None, text, reply or None)


def _user_prompt(game: Values) -> str:
    messages: Any = game.get("prompt")
    last = messages[-1] if isinstance(messages, list) and messages else None
    return cell_text(last.get("content") if isinstance(last, dict) else game.get("user_prompt"))


def _reply(game: Values) -> str:
    judgment = game.get("judgment")
    return cell_text(judgment.get("answer") if isinstance(judgment, dict) else judgment)


def _score(score: str, reply: str) -> _Outcome:
    if not (match := _SCORE.fullmatch(score.strip("[]"))):
        return "error" if _FAILED_CALL in reply else "unparsed", None
    if match[2] == "=":
        return "tie", None
    return "ok", 0 if (match[1] == "A") == match[2].startswith(">") else 1


# AlpacaEval's `annotations.json`. It shows each pair once, in a random order, and logs it with the order undone.


class _Judged(NamedTuple):
    line: int
    text: str
    status: Status
    winner: int | None  # by output
    switched_by_seed: bool
    switched_by_reply: bool | None


def is_alpaca_eval(source: Source) -> bool:
    return {"instruction", *_OUTPUTS, "preference"} <= set(source.columns)


def read_alpaca_eval(source: Source, findings: LogNotes, pooling: Pooling, prefix: str) -> Iterator[LoggedTrial]:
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
        yield LoggedTrial(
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
