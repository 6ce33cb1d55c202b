"""Have any model write free text. Each distinct prompt is asked once, and its reply is stored as it comes."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from primacy.design.prompt import Prompt
from primacy.errors import InputError, ModelError
from primacy.models.base import Answer, Model, Tokenising
from primacy.models.opening import kind_of, open_model
from primacy.models.thinking import after_thinking
from primacy.runs.calls import Call, Calls

log = logging.getLogger("primacy")

FOR_CHOICES = ("scores", "normalise", "reader")  # settings of a model that free text has no use for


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


def replies(model: Model, prompts: Sequence[Prompt], calls: Calls) -> list[Answer]:
    keys = [hashlib.sha256(prompt.text.encode(errors="replace")).hexdigest()[:32] for prompt in prompts]
    new = []
    for key, prompt in dict(zip(keys, prompts, strict=True)).items():
        if not calls.has(key):
            if isinstance(model, Tokenising) and (reason := model.unfit(prompt)):
                calls.add(key, Call("", (), Answer(status="error", error=reason), 0, 0.0))
            else:
                new.append((key, prompt))
    _ask(model, [one for one in new if one[0] not in calls.failed], calls)
    again = [one for one in new if one[0] in calls.failed]
    try:
        _ask(model, again, calls)
    except ModelError as error:  # those that always fail must not hold up the rest of the run
        log.warning(f"Calls that failed before have failed again. {error}")
        for key in (key for key, _ in again if not calls.has(key)):
            calls.add(key, calls.failed[key])
    return [calls.get(key).answer for key in keys]


def _ask(model: Model, keyed: Sequence[tuple[str, Prompt]], calls: Calls) -> None:
    if keyed:
        calls.expect(len(keyed))
        with closing(model.answer(prompt for _, prompt in keyed)) as answers:
            for index, answer in answers:
                calls.add(keyed[index][0], Call("", (), answer, answer.tokens or 0, 0.0))
