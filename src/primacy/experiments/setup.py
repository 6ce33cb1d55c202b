"""The start that experiments share: read the data, open the model, and settle the prompt."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from primacy.data.items import Dataset
from primacy.data.load import GoldAs, fingerprint, load_dataset
from primacy.data.text_files import find_encoding, reading
from primacy.design.builtin import builtin_template
from primacy.design.prompt import AnswerKind, Style
from primacy.design.templates import Prompter, spaced
from primacy.errors import InputError
from primacy.models.base import Model, Tokenising
from primacy.models.opening import ModelSettings, open_model
from primacy.runs.config import RunConfig, versions

log = logging.getLogger("primacy")
T = TypeVar("T")

MAX_TEMPLATE_BYTES = 10 * 2**20
_READING = ("text", "gold", "labels", "options", "id", "gold_as", "data_dir", "split")
_LIBRARIES = {"local": ("torch", "transformers"), "openai": ("openai",), "anthropic": ("anthropic",)}


@with_config(ConfigDict(extra="forbid"))
class Settings(ModelSettings, total=False):
    """The keywords that say how to read the data, ask the model and read its answers. Each is also a flag."""

    text: str | None
    gold: str | None
    labels: Any  # a file, or the labels themselves
    options: str | Sequence[str] | None
    id: str | None
    gold_as: GoldAs | None
    data_dir: str | Path | None
    split: str | None
    template: str | Path | None  # a file, or the template itself
    answer: AnswerKind | None
    judge: bool | None
    ties: bool | None


@dataclass(frozen=True, kw_only=True)
class Setup:
    dataset: Dataset
    model: Model
    prompter: Prompter
    config: RunConfig  # lacking the design

    @property
    def shared(self) -> bool:
        return self.dataset.labels is not None


def validated(kind: type[T], given: Mapping[str, Any]) -> T:
    try:
        return TypeAdapter(kind).validate_python(given)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            raise InputError(f"There is no setting {name!r}. There are: {', '.join(kind.__annotations__)}.") from None
        flag = "--" + name.replace("_", "-")
        raise InputError(f"{flag} is {problem['input']!r:.80}. {problem['msg']}.") from None


def set_up(data: object, model: object, given: Mapping[str, Any]) -> Setup:
    """Files are read first, so that a fault in one shows before the wait for a model."""
    settings: Mapping[str, Any] = validated(Settings, given)
    judge = bool(settings.get("judge"))
    ties = judge and settings.get("ties") is not False
    answer: AnswerKind = settings.get("answer") or ("letter" if judge else "text")
    if judge and answer == "text":
        raise InputError("A judge names its winner by letter or number. Give --answer letter or --answer number.")
    if settings.get("ties") and not judge:
        raise InputError("Only a judge can be offered a tie. Add --judge.")
    name, template = _read_template(settings.get("template"))
    dataset = load_dataset(data, judge=judge, need_text=template is None, **{k: settings.get(k) for k in _READING})
    _announce(dataset)
    if template is not None:
        first = dataset.items[0]
        Prompter(template, name=name, answer=answer, ties=ties).check(first, has_text="text" in dataset.columns)

    opened = open_model(model, settings)
    style = opened.style if isinstance(opened, Tokenising) else Style()
    shown_as = spaced(dataset.labels) if template is None and style.spaced and dataset.labels else None
    lead = ""
    if template is None:
        template, lead = builtin_template(dataset, answer=answer, style=style, judge=judge, ties=ties)
    prompter = Prompter(
        template, name=name, answer=answer, ties=ties, lead=lead, shown_as=shown_as, specials=style.specials
    )
    identity = opened.identity()
    config = RunConfig(
        data=dataset.name,
        data_hash=fingerprint(dataset, prompter.columns(dataset.items[0])),
        labels=dataset.labels,
        judge=judge,
        candidates=dataset.candidates,
        ties_offered=ties,
        model=identity,
        template=template,
        lead=lead,
        spaced_labels=any(label != shown for label, shown in (shown_as or {}).items()),
        answer=answer,
        credit=dataset.credit,
        columns=dict(dataset.columns),
        skipped=dict(dataset.skipped),
        notes=dataset.notes,
        versions=versions(*_LIBRARIES.get(str(identity["kind"]), ())),
    )
    return Setup(dataset=dataset, model=opened, prompter=prompter, config=config)


def _read_template(given: str | Path | None) -> tuple[str, str | None]:
    """What to call the template, and its text."""
    if given is None or (isinstance(given, str) and ("{{" in given or "{%" in given)):
        return "The template", given
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (never raises)
    with reading(path):
        if path.stat().st_size > MAX_TEMPLATE_BYTES:
            raise InputError(
                f"{path} is over {MAX_TEMPLATE_BYTES >> 20} MiB, too large for a template. Check --template."
            )
        return str(path), path.read_text(find_encoding(path, [])).removeprefix("\ufeff")


def _announce(dataset: Dataset) -> None:
    labels = f", {len(dataset.labels)} labels" if dataset.labels else ""
    columns = "".join(f"; {role}: {column}" for role, column in dataset.columns.items())
    log.info(f"{dataset.name}: {len(dataset.items):,} items{labels}{columns}")
    for note in dataset.notes:
        log.info(note)
    for reason, count in dataset.skipped.items():
        log.info(f"Skipped {count:,}: {reason}")
