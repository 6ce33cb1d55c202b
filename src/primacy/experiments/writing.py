"""Have any model write free text. Each distinct prompt is asked once, and its reply is stored as it comes."""

import hashlib
import logging
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from primacy.design.prompt import Prompt
from primacy.errors import InputError, ModelChangedError, ModelError
from primacy.models.base import Answer, Model, Status, Tokenising
from primacy.models.opening import kind_of, open_model
from primacy.models.thinking import after_thinking
from primacy.models.unread import watch
from primacy.runs.calls import Call, Calls
from primacy.runs.execute import Answers

log = logging.getLogger("primacy")

FOR_CHOICES = ("scores", "normalise", "reader")  # settings of a model that free text has no use for
Reading = Callable[[int, Answer], Status]  # from a prompt's number and its answer: whether that could be read


def refuse_choosing(settings: Mapping[str, Any]) -> None:
    if idle := [name for name in FOR_CHOICES if settings.get(name)]:
        raise InputError(f"The setting {idle[0]} is for a choice among options, and there is none here. Leave it out.")


def writing(model: object, settings: Mapping[str, Any], tokens: int) -> dict[str, Any]:
    """The settings under which a model writes. Unless told otherwise, a local one gets so many tokens."""
    refuse_choosing(settings)
    local = {"generate": True, "max_tokens": settings.get("max_tokens") or tokens}
    return {**settings, **(local if kind_of(model) == "local" else {})}


def open_writer(model: object, settings: Mapping[str, Any]) -> Model:
    opened = open_model(model, settings)
    if any(edit.needs_list for edit in getattr(getattr(opened, "settings", None), "edits", ())):
        raise InputError("An edit goes by the list of options, and there is none here. Give it a position instead.")
    return opened


def free(prompt: Prompt) -> Prompt:
    return replace(prompt, options=(), answers=())


def written(answer: Answer) -> str:
    """What the model wrote after any thinking. Empty if it failed or refused."""
    return (after_thinking(answer.reply or "") or "").strip() if answer.status in ("ok", "cut_off") else ""


def is_blank(model: Model, reply: str | None, status: Status) -> bool:
    """A service's empty reply is a failed call, which format 1 stored as an answer."""
    empty = status in ("ok", "unparsed") and not (reply or "").strip()
    return empty and model.identity().get("kind") in ("openai", "anthropic")


def key_of(prompt: Prompt) -> str:
    return hashlib.sha256(prompt.text.encode(errors="replace")).hexdigest()[:32]


def replies(model: Model, prompts: Sequence[Prompt], calls: Calls, status: Reading | None = None) -> list[Answer]:
    """With `status`, it stops when the first new replies cannot be read."""
    keys, new, again = list(map(key_of, prompts)), list[int](), list[int]()
    for key, number in {key: number for number, key in enumerate(keys)}.items():
        if calls.has(key):
            stored = calls.get(key).answer
            again += [number] * is_blank(model, stored.reply, stored.status)
        elif isinstance(model, Tokenising) and (reason := model.unfit(prompts[number])):
            calls.add(key, Call("", (), Answer(status="error", error=reason), 0, 0.0))
        else:
            (again if key in calls.failed else new).append(number)

    def ask(numbers: Sequence[int]) -> Answers:
        calls.expect(len(numbers))
        with closing(model.answer(prompts[number] for number in numbers)) as answers:
            for index, answer in answers:
                calls.used.pop(key := keys[numbers[index]], None)
                calls.add(key, Call("", (), answer, answer.tokens or 0, 0.0))
                yield index, replace(answer, status=status(numbers[index], answer)) if status else answer

    if new:
        deque(watch(ask(new), free_text=True) if status else ask(new), maxlen=0)
    try:
        deque(ask(again) if again else (), maxlen=0)
    except ModelChangedError:
        raise
    except ModelError as error:  # those that always fail must not hold up the rest of the run
        log.warning(f"Calls that failed before have failed again. {error}")
        for key in (keys[number] for number in again if not calls.has(keys[number])):
            calls.add(key, calls.failed[key])
    return [calls.get(key).answer for key in keys]
