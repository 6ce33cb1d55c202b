"""The start that experiments share: read the data, open the model, and settle the prompt."""

import logging
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from primacy.attention.edits import functions_in
from primacy.data.items import Dataset, Item
from primacy.data.loader import GoldAs, fingerprint, load_dataset
from primacy.data.text_files import find_encoding, reading
from primacy.errors import InputError
from primacy.models.backends import ModelSettings, kind_of, open_model
from primacy.models.base import Model, Tokenising
from primacy.models.hosted.anthropic import Messages
from primacy.models.hosted.openai import ChatCompletions
from primacy.models.redaction import Address
from primacy.runs.config import RunConfig, versions
from primacy.tasks.orders import Order, Trial
from primacy.tasks.prompt import AnswerKind, Prompt, Style
from primacy.tasks.templates import Prompter, builtin_template, spaced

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

    def prompt(self, item: Item, order: Order) -> Prompt:
        """An edit may need to know where the list lies."""
        return (self.prompter.located if "edits" in self.config.model else self.prompter)(item, order)

    def prompt_of(self, trial: Trial) -> Prompt:
        return self.prompt(trial.item, trial.order)


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def validated(kind: type[T], given: Mapping[str, Any], *, flags: bool = True) -> T:
    try:
        return cast(T, _adapter(kind).validate_python(given))
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            raise InputError(f"There is no setting {name!r}. There are: {', '.join(kind.__annotations__)}.") from None
        flag = "--" + name.replace("_", "-") if flags else name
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
    name, template = read_template(settings.get("template"))
    columns: dict[str, Any] = {name: settings.get(name) for name in _READING}
    dataset = load_dataset(data, judge=judge, need_text=template is None, **columns)
    announce_data(dataset)
    if template is not None:
        Prompter(template, name=name, answer=answer, ties=ties).check_on(dataset)

    opened = open_model(model, settings)
    style, lead = style_of(opened), ""
    respelt = template is None and style.spaced and any(a != b for a, b in spaced(dataset.labels or ()).items())
    if template is None:
        template, lead = builtin_template(dataset, answer=answer, style=style, judge=judge, ties=ties)
    config = RunConfig(
        data=dataset.name,
        data_hash=fingerprint(dataset, Prompter(template).columns(dataset.items[0])),
        labels=dataset.labels,
        judge=judge,
        candidates=dataset.candidates,
        ties_offered=ties,
        model=opened.identity(),
        template=template,
        lead=lead,
        spaced_labels=respelt,
        answer=answer,
        credit=dataset.credit,
        columns=dict(dataset.columns),
        skipped=dict(dataset.skipped),
        notes=dataset.notes,
        versions=libraries_of(opened),
    )
    return Setup(dataset=dataset, model=opened, prompter=prompter_for(config, style, name), config=config)


def libraries_of(model: Model, *more: str) -> dict[str, str]:
    return versions(*_LIBRARIES.get(str(model.identity()["kind"]), ()), *more)


def style_of(model: Model) -> Style:
    return model.style if isinstance(model, Tokenising) else Style()


def prompter_for(config: RunConfig, style: Style, name: str = "The template") -> Prompter:
    return Prompter(
        config.template or "",
        name=name,
        answer=config.answer or "text",
        ties=config.ties_offered,
        lead=config.lead if style.takes_lead else "",
        shown_as=spaced(config.labels or ()) if config.spaced_labels else None,
        specials=style.specials,
    )


def read_by(settings: Mapping[str, Any]) -> list[object]:
    """The settings that may name a file that a run reads."""
    code = [name.rpartition(":")[0] for name in functions_in(settings.get("edit"))]
    return [*code, *map(settings.get, ("template", "labels", "data_dir", "corpus", "encoder"))]


def read_template(given: str | Path | None) -> tuple[str, str | None]:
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


def announce_data(dataset: Dataset) -> None:
    labels = f", {len(dataset.labels)} labels" if dataset.labels else ""
    columns = "".join(f"; {role}: {column}" for role, column in dataset.columns.items())
    log.info(f"{dataset.name}: {len(dataset.items):,} items{labels}{columns}")
    for note in dataset.notes:
        log.info(note)
    for reason, count in dataset.skipped.items():
        log.info(f"Skipped {count:,}: {reason}")


# A file is data: only the user can name a host that gets their key and rows, or code that is run.

Trust = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
"""Hosts or URLs, files of code, and models whose repository's code may run."""

_SERVICES = {service.package: service for service in (ChatCompletions, Messages)}


def check_model(model: object, settings: Mapping[str, Any], trust: Trust, where: str) -> None:
    """For a model and settings that came from the file `where`."""
    check_code(functions_in(settings.get("edit")), trust, where)
    if settings.get("trust_remote_code") and not _names_path(trust, str(model)):
        raise _refused(where, f"would run the code that comes with the model {model!s:.200}", str(model))
    if settings.get("base_url") is not None and (service := _SERVICES.get(kind_of(model))):
        server = urlsplit(Address.parse(settings["base_url"]).url)
        usual = (service.default_url, os.environ.get(f"{service.package.upper()}_BASE_URL", ""))
        named = {"/".join(name.strip().lower().split("/")[:3]) for name in (*_listed(trust), *usual)}
        if named.isdisjoint(f"{server.scheme}://{server.netloc} {server.netloc} {server.hostname}".lower().split()):
            raise _refused(where, f"would send your key and rows to {server.netloc}", server.netloc)


def check_code(functions: Sequence[str], trust: Trust, where: str) -> None:
    """`functions` are written as FILE.py:FUNCTION."""
    for file in (function.rpartition(":")[0] for function in functions):
        if not _names_path(trust, file):
            raise _refused(where, f"would run the code in {file:.200}", file)


def _listed(trust: Trust) -> list[str]:
    return [os.fspath(name) for name in ([trust] if isinstance(trust, str | os.PathLike) else trust or ())]


def _names_path(trust: Trust, path: str) -> bool:
    wanted, *named = (os.path.realpath(os.path.expanduser(name)) for name in (path, *_listed(trust)))  # noqa: PTH111
    return wanted in named


def _refused(where: str, danger: str, name: str) -> InputError:
    return InputError(f"{where} {danger}. If you trust that, name it yourself: --trust {shlex.quote(name[:200])}")
