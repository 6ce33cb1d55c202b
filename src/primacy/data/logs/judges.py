"""The logs of MT-Bench's and Arena-Hard's judges, which see each pair in both orders."""

import re
from collections.abc import Iterator
from typing import Any

from primacy.data.logs.pooling import Pooling
from primacy.data.logs.source import Source, Values
from primacy.data.logs.trial import Findings, Status, Trial
from primacy.data.rows import cell_text

_Outcome = tuple[Status, int | None]  # and the slot that won

_FAILED_CALL = "$ERROR$"  # what both tools log in place of a reply
_MODELS = ("model_1", "model_2")
_MARK = re.compile(r"\[\[([ABC])\]\]")
_SIDES = ("baseline", "model")
_SCORE = re.compile(r"(A(?=.*B)|B(?=.*A))(>>?|<<?|=)[AB]")


def is_mt_bench(source: Source) -> bool:
    return {"question_id", *_MODELS, "g1_winner", "g2_winner"} <= set(source.columns)


def is_arena_hard(source: Source) -> bool:
    return {"games", "model"} <= set(source.columns) and source.column("uid", "question_id") is not None


def read_mt_bench(source: Source, findings: Findings, pooling: Pooling) -> Iterator[Trial]:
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
            yield Trial(line, item, shown, status, slot, None, text, reply or None)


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


def read_arena_hard(source: Source, findings: Findings, pooling: Pooling) -> Iterator[Trial]:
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
            yield Trial(line, item, shown, status, slot, None, text, reply or None)


def _user_prompt(game: Values) -> str:
    messages: Any = game.get("prompt")
    last = messages[-1] if isinstance(messages, list) and messages else None
    return cell_text(last.get("content") if isinstance(last, dict) else game.get("user_prompt"))


def _reply(game: Values) -> str:
    judgment = game.get("judgment")
    return cell_text(judgment.get("answer") if isinstance(judgment, dict) else judgment)


def _score(score: str, reply: str) -> _Outcome:
    if not (found := _SCORE.fullmatch(score.strip("[]"))):
        return "error" if _FAILED_CALL in reply else "unparsed", None
    if found[2] == "=":
        return "tie", None
    return "ok", 0 if (found[1] == "A") == found[2].startswith(">") else 1
