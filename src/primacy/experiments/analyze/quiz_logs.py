"""Multiple-choice questions in an evaluation tool's log, and lm-eval's logs of them."""

import contextlib
import json
import math
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from primacy.data.rows import cell_text
from primacy.experiments.analyze.sources import LoggedTrial, LogNotes, Source, Values, quoted
from primacy.tasks.prompt import Status

_LABEL = r"([A-Za-z]|\d{1,4})"
# The surest layout comes first.
_MARKERS = (
    re.compile(rf"^[ \t]*[(\[]?{_LABEL}(?:[.):\]][ \t]+| - )", re.MULTILINE),  # A. one a line
    re.compile(rf"(?<!\S)\({_LABEL}\)[ \t]*"),  # (A) all (B) in (C) a line
    re.compile(rf"^[ \t]*\[?{_LABEL}[.)\]\uff0e\u3001\uff1a\uff09][ \t]*", re.MULTILINE),  # A.no space
    re.compile(rf"(?<!\S){_LABEL}[.):][ \t]+"),  # A. all B. in C. a line
)
_SPECIAL_TOKEN = re.compile(r"<[|\uff5c][^<>\s]{1,40}>|<\w{1,20}\|>|<(?:start|end)_of_turn>|\[/?INST\]|</s>")

_SHORTEST_FIELD = 4  # characters; a shorter one that turns up in the prompt may be an answer key
_SHORTEST_RESPACED = 20
_DEEPEST_FIELD = 4
_HEADING = re.compile(r"\W*(\w+ ?){1,3}[:\uff1a]\W*")  # Options:
_NOT_A_LETTER = re.compile(r"\W+")

_LETTERS = string.ascii_uppercase
_NUMBERS = [str(number) for number in range(1000)]
_LABELLINGS: tuple[Sequence[str], ...] = (_LETTERS, _LETTERS.lower(), _NUMBERS[1:], _NUMBERS)
_LETTER = re.compile(r"\W*([A-Za-z])\W*|\(?([A-Z])[.):]\s.*", re.DOTALL)


# The list of options that a logged prompt showed.


class ShownList(NamedTuple):
    start: int  # where in the prompt the list lies
    end: int
    options: tuple[str, ...]


def find_list(prompt: str, labels: Sequence[str], known: Iterable[str]) -> ShownList | None:
    """The prompt's last list with these labels: earlier ones are worked examples.

    `known` are the texts that the prompt was made from. They say where an option ends, be it after several lines or
    just before a chat template's end marker, and a list of them is preferred to one that only looks like a list.
    """
    texts = {text.strip() for text in known} - {""}
    longest_first = sorted(texts, key=len, reverse=True)
    lists = [
        (texts.issuperset(listed.options), -rank, listed)
        for rank, marker in enumerate(_MARKERS)
        for marks in _runs(marker.finditer(prompt), labels)
        if all((listed := _listed(prompt, marks, longest_first)).options)
    ]
    return max(lists)[-1] if lists else None


def find_bullets(prompt: str, options: Sequence[str]) -> ShownList | None:
    """The options as the prompt last gives them one a line, with no labels."""
    lines = re.compile(rf"^[ \t]*(?:[-*\u2022][ \t]*)?({'|'.join(map(re.escape, options))})[ \t]*(?=$|<)", re.MULTILINE)
    last = list(lines.finditer(prompt))[-len(options) :]
    shown = tuple(line[1] for line in last)
    return ShownList(last[0].start(), last[-1].end(), shown) if sorted(shown) == sorted(options) else None


def without_special_tokens(text: str) -> str:
    return _SPECIAL_TOKEN.sub("\n", text)


def _runs(marks: Iterable[re.Match[str]], labels: Sequence[str]) -> Iterator[list[re.Match[str]]]:
    runs: list[list[re.Match[str]]] = [[]]
    for mark in marks:
        if len(runs[-1]) < len(labels) and mark[1] == labels[len(runs[-1])]:
            runs[-1].append(mark)
        elif mark[1] == labels[0]:
            runs.append([mark])
    return (run for run in runs if len(run) > 1)


def _listed(prompt: str, marks: list[re.Match[str]], texts: list[str]) -> ShownList:
    start, last = marks[0].start(), marks[-1].end()
    ends = [mark.start() for mark in marks[1:]] + [len(prompt)]
    rests = [prompt[mark.end() : end].strip() for mark, end in zip(marks, ends, strict=True)]
    options = [next((text for text in texts if _opens_with(rest, text)), "") for rest in rests]
    if not all(options):
        lead = prompt[start:last].lstrip()
        holder = next((text for text in texts if lead in text), None)
        rests[-1] = (holder.rpartition(lead)[2] if holder else without_special_tokens(rests[-1])).strip()
        lines = [rest.partition("\n")[0].strip() for rest in rests]
        options = [max(line, option, key=len) for line, option in zip(lines, options, strict=True)]
    return ShownList(start, max(prompt.find(options[-1], last), last) + len(options[-1]), tuple(options))


def _opens_with(rest: str, text: str) -> bool:
    return rest.startswith(text) and not rest[len(text) : len(text) + 1].isalnum()


# What each question asks, and which are one question.


def strings_in(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple) and depth < _DEEPEST_FIELD:
        for part in value.values() if isinstance(value, dict) else value:
            yield from strings_in(part, depth + 1)


def question_in(prompt: str, listed: ShownList, fields: Iterable[str]) -> str:
    """All that the prompt asks, without the list, and without worked examples or a chat template, which may vary.

    That is the fields of the document that it shows. The line before the list is added if it is none of them, for a
    question that is very short or that the task put together.
    """
    shown = fields_shown(prompt, listed, fields)
    lines = (line.strip() for line in reversed(without_special_tokens(prompt[: listed.start]).splitlines()))
    nearest = next((line for line in lines if line and not (len(line) < 40 and _HEADING.fullmatch(line))), "")
    parts = [_squeezed(part) for text in shown for part in text.splitlines()]
    is_field = any(part and part in _squeezed(nearest) for part in parts)
    has_list = listed.end > listed.start
    return "\n".join([*shown, nearest] if not shown or (has_list and not is_field) else shown).strip()


def fields_shown(prompt: str, listed: ShownList, fields: Iterable[str]) -> list[str]:
    """The fields that the prompt shows around its list, in its order. A field may hold the list too."""
    block, around = prompt[listed.start : listed.end].strip(), f"{prompt[: listed.start]}\n{prompt[listed.end :]}"
    squeezed = _squeezed(around)
    texts = {part.strip() for field in fields for part in (field.split(block) if block else [field])}
    shown = [
        text
        for text in texts - set(listed.options)
        if (len(text) >= _SHORTEST_FIELD and text in around)
        or (len(letters := _squeezed(text)) >= _SHORTEST_RESPACED and letters in squeezed)
    ]
    return sorted(shown, key=lambda text: (squeezed.rfind(_squeezed(text)), text))


def _squeezed(text: str) -> str:
    """A task may tidy a field's spaces and punctuation."""
    return _NOT_A_LETTER.sub("", text)


class QuestionIds:
    """Gives one id to each question, known by its text and its options: logs number their questions as they like."""

    def __init__(self, findings: LogNotes) -> None:
        self._findings = findings
        self._ids: dict[tuple[str, tuple[str, ...]], str] = {}
        self._golds: dict[str, tuple[str, str | None]] = {}  # id -> the log that first had it, and its gold there

    def join(self, trial: LoggedTrial, log: str) -> LoggedTrial | None:
        """The trial under its question's id, or None if it has to be left out."""
        if len(set(trial.shown)) < len(trial.shown):
            self._findings.skipped["two options have the same text"] += 1
            return None
        key = (trial.text, tuple(sorted(trial.shown)))
        gold = trial.shown[trial.gold] if isinstance(trial.gold, int) else None
        if key not in self._ids:
            item = trial.item if trial.item not in self._golds else f"{trial.item}~{len(self._golds)}"
            self._ids[key], self._golds[item] = item, (log, gold)
        first_log, first_gold = self._golds[self._ids[key]]
        # Public test sets have such twins. Between two logs it is a fault in the shuffling, and is refused later.
        if first_log == log and first_gold != gold:
            self._findings.skipped["the same question comes earlier with another gold"] += 1
            return None
        return trial._replace(item=self._ids[key])


# lm-eval's `samples_*.jsonl`, written with `--log_samples`: multiple choice, scored or generated.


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


def read_lm_eval(source: Source, findings: LogNotes, questions: QuestionIds) -> Iterator[LoggedTrial]:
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


def _trial(line: int, sample: Values, findings: LogNotes) -> LoggedTrial:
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
        return LoggedTrial(line, item, listed.options, status, choice, gold, text, reply, lettered=len(replies) == 1)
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
    return LoggedTrial(line, item, listed.options, status, choice, gold, question_in(prompt, listed, fields))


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


def _scored_list(prompt: str, answers: list[str], fields: list[str], findings: LogNotes) -> tuple[ShownList, list[int]]:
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
    return ShownList(len(prompt), len(prompt), tuple(answers)), list(range(len(answers)))


def _best(scores: list[float], findings: LogNotes) -> tuple[Status, int | None]:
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
