"""lm-eval's `samples_*.jsonl`, written with `--log_samples`: multiple choice, scored or generated."""

import math
import re
import string
from collections.abc import Iterator, Sequence
from typing import Any

from primacy.data.logs.questions import Listed, Questions, find_list
from primacy.data.logs.source import Source, Values
from primacy.data.logs.trial import Findings, Status, Trial, quoted
from primacy.data.rows import cell_text

_LETTERS = string.ascii_uppercase
_NUMBERS = [str(number) for number in range(1000)]
_LABELLINGS: tuple[Sequence[str], ...] = (_LETTERS, _LETTERS.lower(), _NUMBERS[1:], _NUMBERS)
_LETTER = re.compile(r"\W*([A-Za-z])\W*|\(?([A-Z])[.):]\s.*", re.DOTALL)
_SHORTEST_QUESTION = 4  # characters; a shorter field that turns up in the prompt is an answer key
_DEEPEST_FIELD = 4


class _UnfitError(Exception):
    """The sample is no choice among listed options."""


def is_lm_eval(source: Source) -> bool:
    return {"doc_id", "arguments", "filtered_resps"} <= set(source.columns)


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
    requests, fields = _requests(sample["arguments"]), list(_strings(sample.get("doc")))
    prompt = requests[0][0]
    reply = None
    if isinstance(requests[0][1], str):
        # acc_mutual_info adds a request for each option after an empty prompt.
        answers = [continuation.strip() for context, continuation in requests if context == prompt]
        if len(answers) < 2:
            raise _UnfitError("the prompt is not scored with several options")
        listed, scored = _scored_list(prompt, answers, fields, findings)
        scores = [float(sample["filtered_resps"][request][0]) for request in range(len(answers))]
        status, best = _best(scores, findings)
        gold = _gold(sample, answers, scores.index(max(scores)) if status != "error" else None)
        choice, gold = (None if request is None else scored[request] for request in (best, gold))
        if "acc_norm" in sample:
            findings.note("The choice is the option with the highest summed log-likelihood, as in acc, not acc_norm.")
    else:
        if not (found := find_list(prompt, _LETTERS, fields)):
            raise _UnfitError("the prompt has no lettered list of options")
        listed, reply = found, next(_strings(sample.get("resps")), None)
        choice = _named(next(_strings(sample["filtered_resps"]), ""), listed.options)
        status, gold = "unparsed" if choice is None else "ok", _named(cell_text(sample.get("target")), listed.options)
    text = _question(prompt[: listed.start], fields, listed.options)
    return Trial(line, cell_text(sample["doc_id"]), listed.options, status, choice, gold, text, reply)


def _requests(arguments: Any) -> list[tuple[str, Any]]:
    if isinstance(arguments, list):  # as older versions wrote them
        return [(request[0], request[1]) for request in arguments]
    # By number: once the keys have been sorted, gen_args_10 stands before gen_args_2.
    numbered = (arguments[f"gen_args_{number}"] for number in range(len(arguments)))
    return [(request["arg_0"], request.get("arg_1", "")) for request in numbered]


def _strings(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list) and depth < _DEEPEST_FIELD:
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part, depth + 1)


def _scored_list(prompt: str, answers: list[str], fields: list[str], findings: Findings) -> tuple[Listed, list[int]]:
    """The options as the prompt lists them, and the slot of each answer that was scored."""
    lists = [found for labels in _LABELLINGS if (found := find_list(prompt, labels[: len(answers)], fields + answers))]
    for listed in lists:
        if sorted(listed.options) == sorted(answers):
            return listed, [listed.options.index(answer) for answer in answers]
    bare, slots = [answer.strip("().:") for answer in answers], list(range(len(answers)))
    if any(bare == list(labels[: len(bare)]) for labels in _LABELLINGS):
        labelled = find_list(prompt, bare, fields)
        if labelled and len(labelled.options) == len(answers):
            return labelled, slots
    findings.note(
        "Some prompts have no lettered or numbered list of the options, so their slots are the order in which lm-eval "
        "scored them. A model that was shown no list cannot favour a slot: what it favours there is the content."
    )
    return Listed(len(prompt), tuple(answers)), slots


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


def _question(before: str, fields: list[str], options: tuple[str, ...]) -> str:
    """The fields of the document that the prompt shows before its list. Worked examples may differ between logs."""
    texts = {field.strip() for field in fields} - set(options)
    shown = [text for text in texts if len(text) >= _SHORTEST_QUESTION and text in before]
    return "\n".join(sorted(shown, key=lambda text: (before.rindex(text), text))) or before.strip()
