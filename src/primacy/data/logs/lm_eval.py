"""lm-eval's `samples_*.jsonl`, written with `--log_samples`: multiple choice, scored or generated."""

import contextlib
import json
import math
import re
import string
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from primacy.data.logs.lists import Listed, find_bullets, find_list
from primacy.data.logs.questions import Questions, question_in, strings_in
from primacy.data.logs.source import Source, Values
from primacy.data.logs.trial import Findings, Status, Trial, quoted
from primacy.data.rows import cell_text

_LETTERS = string.ascii_uppercase
_NUMBERS = [str(number) for number in range(1000)]
_LABELLINGS: tuple[Sequence[str], ...] = (_LETTERS, _LETTERS.lower(), _NUMBERS[1:], _NUMBERS)
_LETTER = re.compile(r"\W*([A-Za-z])\W*|\(?([A-Z])[.):]\s.*", re.DOTALL)


class _UnfitError(Exception):
    """The sample is no choice among listed options."""


def is_lm_eval(source: Source) -> bool:
    return {"doc_id", "arguments", "filtered_resps"} <= set(source.columns)


def lm_eval_model(source: Source) -> str | None:
    """The samples do not name their model, but the results that lm-eval writes beside them do."""
    if not isinstance(source.origin, Path):
        return None
    results = source.origin.with_name(f"results_{source.origin.stem.rpartition('_')[2]}.json")
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads(results.read_bytes())["model_name"])
    return None


def read_lm_eval(source: Source, findings: Findings, questions: Questions) -> Iterator[Trial]:
    filters: dict[str, None] = {}
    unfit, read = "", False
    for line, sample in source.rows():
        name = cell_text(sample.get("filter"))
        filters[name] = None
        if name != next(iter(filters)):  # each filter has a row of its own for the same trial
            continue
        try:
            trial = _trial(line, sample, findings)
        except _UnfitError as error:
            unfit = str(error)
            findings.skipped[unfit] += 1
            continue
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            raise source.error(
                line, f"this is no sample as lm-eval writes it ({error!r:.120}). Use its samples file unchanged."
            ) from None
        read = True
        if joined := questions.join(trial, source.name):
            yield joined
    if not read:
        raise source.error(1, f"{unfit}, here and in every sample. Only multiple-choice tasks can be analysed.")
    if len(filters) > 1:
        used, *others = filters
        findings.note(f"Answers are those of the filter {used!r}. Pick {quoted(others)} with --where filter=NAME.")


def _trial(line: int, sample: Values, findings: Findings) -> Trial:
    requests, fields = _requests(sample["arguments"]), list(strings_in(sample.get("doc")))
    context, item = requests[0][0], cell_text(sample["doc_id"])
    prompt = _prompt(context)
    if not isinstance(requests[0][1], str):
        if not (listed := find_list(prompt, _LETTERS, fields)):
            raise _UnfitError("the prompt has no lettered list of options")
        replies = list(strings_in(sample.get("resps")))
        choice = _named(next(strings_in(sample["filtered_resps"]), ""), listed.options)
        if replies and not any(map(str.strip, replies)) and choice is not None:
            findings.fallbacks["resps"] += 1
            choice = None
        status: Status = "unparsed" if choice is None else "ok"
        gold, text = _named(cell_text(sample.get("target")), listed.options), question_in(prompt, listed, fields)
        reply = replies[0] if replies else None
        return Trial(line, item, listed.options, status, choice, gold, text, reply, lettered=len(replies) == 1)
    # acc_mutual_info adds a request for each option after an empty prompt.
    answers = [continuation.strip() for before, continuation in requests if before == context]
    if len(answers) < 2:
        raise _UnfitError("the prompt is not scored with several options")
    listed, slots = _scored_list(prompt, answers, fields, findings)
    scores = [float(sample["filtered_resps"][request][0]) for request in range(len(answers))]
    status, best = _best(scores[: len(slots)], findings)
    right = _gold(sample, answers, None if any(map(math.isnan, scores)) else scores.index(max(scores)))
    choice, gold = (None if request is None or request >= len(slots) else slots[request] for request in (best, right))
    if "acc_norm" in sample:
        findings.note("The choice is the option with the highest summed log-likelihood, as in acc, not acc_norm.")
    return Trial(line, item, listed.options, status, choice, gold, question_in(prompt, listed, fields))


def _requests(arguments: Any) -> list[tuple[Any, Any]]:
    if isinstance(arguments, list):  # as older versions wrote them
        return [(request[0], request[1]) for request in arguments]
    # By number: once the keys have been sorted, gen_args_10 stands before gen_args_2.
    numbered = (arguments[f"gen_args_{number}"] for number in range(len(arguments)))
    return [(request["arg_0"], request.get("arg_1", "")) for request in numbered]


def _prompt(context: Any) -> str:
    """A chat API's prompt is logged as its messages, or as a list that holds them as JSON."""
    if isinstance(context, str):
        return context
    messages = json.loads(context[0]) if isinstance(context[0], str) else context
    contents = (message["content"] for message in messages)
    return "\n\n".join(
        content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
        for content in contents
    )


def _scored_list(prompt: str, answers: list[str], fields: list[str], findings: Findings) -> tuple[Listed, list[int]]:
    """The options as the prompt lists them, and each scored answer's slot. Letters beyond the list have none."""
    for labels in _LABELLINGS:
        listed = find_list(prompt, labels[: len(answers)], answers)
        if listed and sorted(listed.options) == sorted(answers):
            return listed, [listed.options.index(answer) for answer in answers]
    bare = [answer.strip("().:") for answer in answers]
    if any(bare == list(labels[: len(bare)]) for labels in _LABELLINGS):
        if listed := find_list(prompt, bare, fields):
            return listed, list(range(len(listed.options)))
        if bare[0].isalpha():
            raise _UnfitError("letters are scored, but the prompt has no lettered list of options")
    if listed := find_bullets(prompt, answers):
        return listed, [listed.options.index(answer) for answer in answers]
    findings.note(
        "Some prompts have no list of the options, so their slots are the order in which lm-eval scored them. "
        "A model that was shown no list cannot favour a slot: what it favours there is the content."
    )
    return Listed(len(prompt), len(prompt), tuple(answers)), list(range(len(answers)))


def _best(scores: list[float], findings: Findings) -> tuple[Status, int | None]:
    if any(math.isnan(score) for score in scores):
        return "error", None
    if scores.count(max(scores)) == 1:
        return "ok", scores.index(max(scores))
    findings.note("Equal top scores count as ties. lm-eval gives them to the first option, so its accuracy may differ.")
    return "tie", None


def _gold(sample: Values, answers: list[str], picked: int | None) -> int | None:
    """The target is written as text, whether the task gave an option's number or the option itself."""
    target = cell_text(sample.get("target"))
    number = target.strip("[]")  # a list of several targets is no number, and so no gold
    by_number = [int(number)] if number.isdecimal() and int(number) < len(answers) else []
    by_text = [answers.index(target)] if target in answers else []
    doc = sample.get("doc")
    stored_as_text = isinstance(doc, dict) and target in doc.values()
    readings = by_text + by_number if stored_as_text else by_number + by_text
    if "acc" in sample:  # where the options are numbers too, lm-eval's own mark tells the readings apart
        readings.sort(key=lambda gold: (gold == picked) != bool(float(sample["acc"])))
    return readings[0] if readings else None


def _named(answer: str, options: tuple[str, ...]) -> int | None:
    """The slot that a filtered reply or a target names, by its letter or its text."""
    answer = answer.strip()
    letter = _LETTER.fullmatch(answer)
    if letter and (slot := _LETTERS.index((letter[1] or letter[2]).upper())) < len(options):
        return slot
    return options.index(answer) if answer in options else None
