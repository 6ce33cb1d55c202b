"""A saved fix with its model, as an application calls it: from threads, from async code, or in another process."""

import asyncio
import contextvars
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, overload

from pydantic import JsonValue
from scipy import special

from primacy.attention.edits import functions_in
from primacy.data.fields import tidy
from primacy.data.items import Item
from primacy.data.labels import read_labels
from primacy.data.passages import passage_of
from primacy.data.requests import as_sent
from primacy.errors import InputError, NoListError
from primacy.experiments.fix import wrapping
from primacy.experiments.fix.asker import Asker, Ruling
from primacy.experiments.fix.dispatch import Dispatcher
from primacy.experiments.fix.inputs import given_directly, of_requests
from primacy.experiments.fix.prompts import task_name
from primacy.experiments.fix.remedies import kinds
from primacy.experiments.fix.remedies.base import Case, Fix, Setting
from primacy.experiments.fix.saved import SavedFix, read_fix
from primacy.models.backends import Portable, open_model, variants
from primacy.models.base import MAX_CONCURRENCY, Answers, Model
from primacy.models.function import CALLERS_LOOP
from primacy.models.options import ChooserOptions
from primacy.models.trust import check_server
from primacy.render.terminal import calls_progress
from primacy.runs.calls import Calls, written
from primacy.runs.folder import CALLS, CONTEST, FIX, WEIGHTS, differences
from primacy.tasks.answering import Answering
from primacy.tasks.prompt import Prompt
from primacy.tasks.replies import Reader
from primacy.tasks.task import Task

T = TypeVar("T")

BATCH = 128  # items decided together


@dataclass(frozen=True, kw_only=True)
class Prediction:
    item: str  # the row's id, else its number
    text: str
    option: str | None  # None unless the status is ok. For few-shot examples, the label; for a ranking, the best
    choice: int | None  # that option's number
    confidence: float | None  # the chance that it is right, as measured in the contest
    status: str  # ok, abstained, tie, unparsed or error
    options: tuple[str, ...] | None = None  # those selected, or ranked with the best first
    choices: tuple[int, ...] | None = None


class Predictor:
    """A fix with its model. Call it on a text, a row or a request as a dict, or a list of them.

    That writes nothing to disk. Calls from several threads run side by side, unless the model serves one at a time.
    """

    def __init__(
        self, saved: SavedFix, fix: Fix, source: "Portable | _AsSaved", files: list[object], progress: bool
    ) -> None:
        self.saved, self.files = saved, files  # the files that loading it may have read
        self._fix, self._source, self._progress = fix, source, progress
        self._turns: dict[int, threading.Lock] = {}  # by process: a fork may begin while its parent's is held

    @cached_property
    def model(self) -> Model:
        return self._source.open()

    @property
    def name(self) -> str:
        return self._fix.name

    @overload
    def __call__(self, items: str | Mapping[str, Any], *, progress: bool | None = None) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(
        self, items: Sequence[str] | Sequence[Mapping[str, Any]], *, progress: bool | None = None
    ) -> list[Prediction]: ...
    def __call__(self, items: Any, *, progress: bool | None = None) -> Prediction | list[Prediction]:
        single = isinstance(items, str | Mapping)
        if not len(rows := [items] if single else items):
            return []
        batch = given_directly(self.saved, rows)
        asker = self.asking(self._serving, Dispatcher(Calls(), strict=False), batch.task)
        show = self._progress if progress is None else progress
        with calls_progress(asker.calls, show=True) if show else nullcontext():
            predictions = list(self.apply(asker, batch.dataset.items, watched=False))
        return predictions[0] if single else predictions

    @overload
    async def acall(self, items: str | Mapping[str, Any]) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    async def acall(self, items: Sequence[str] | Sequence[Mapping[str, Any]]) -> list[Prediction]: ...
    async def acall(self, items: Any) -> Any:
        """The same, awaited. A model that is an async function runs on the caller's loop."""
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        context.run(CALLERS_LOOP.set, loop)
        return await loop.run_in_executor(_threads(os.getpid()), context.run, self, items)

    def arrange(self, question: str, passages: Iterable[T]) -> list[T]:
        """Your own passages, given with the best first, cut and ordered as the fix shows them. It needs no model."""
        if task_name(self.saved.config) != "answer":
            raise InputError("This fix is not for passages, so it arranges none. Find one with `fix --task answer`.")
        if isinstance(passages, str | Mapping) or not isinstance(question, str):
            raise InputError("arrange takes a question's text, and a list of its passages with the best first.")
        if self._fix.is_elaborate:
            warnings.warn(f"The gain of {self.name} needs more than an order. It is {self._fix.about}.", stacklevel=2)
        if len(listed := list(passages)) < 2:
            return listed
        reads = type(self._fix) not in kinds().values()  # a built-in fix goes by the ranks alone
        texts = (passage_of(tidy(each), "arrange").text if reads else str(rank) for rank, each in enumerate(listed))
        item = Item(id="", text=question, options=tuple(texts))
        setting = Setting(seed=self.saved.config.seed, shipped=True, shared=False, local=False, ties=False)
        first, *_ = next(self._fix.decide(Case(item, setting, content=question, descriptions={}, draw=0)))
        return [listed[option] for option in first.order]

    def rewrite(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """The request as the fix would send it, for your own client. No model is called."""
        return wrapping.rewritten(self._exchange(request))

    def wrap(self, create: Callable[..., Any]) -> Callable[..., Any]:
        """Your client's method, such as `client.chat.completions.create`, with the fix applied to every request."""
        return wrapping.wrapped(create, self._exchange)

    def __repr__(self) -> str:
        return f"<the fix {self.name} on {self.saved.config.model.get('name')}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the model anew."""
        return Predictor, (self.saved, self._fix, self._source, self.files, self._progress)

    def asker(self, dispatcher: Dispatcher) -> Asker:
        task = self.saved.task.task(self.saved.config, self.model.style)
        return Asker(variants(self.model), task, dispatcher, self.saved.config)

    def asking(self, asker: Asker, dispatcher: Dispatcher, task: Task | None) -> Asker:
        """The asker for one batch, whose `task` is that of any requests. Free answers are compared only within it."""
        if task_name(self.saved.config) == "answer":
            task = Answering(task or asker.prompts.task, {}, self._reader, local=asker.deterministic)
        return asker.through(dispatcher, task)

    def apply(self, asker: Asker, items: Sequence[Item], *, watched: bool) -> Iterator[Prediction]:
        for batch in (items[start : start + BATCH] for start in range(0, len(items), BATCH)):
            with self._turn():
                try:
                    outcomes = asker.decide(self._fix, batch, watched=watched)
                finally:
                    asker.calls.forget()
            yield from map(self._prediction, batch, outcomes)

    def row(self, prediction: Prediction) -> dict[str, Any]:
        """As a file holds it."""
        lists = () if task_name(self.saved.config) in ("select", "rank") else ("options", "choices")
        return {name: value for name, value in asdict(prediction).items() if name not in lists}

    @cached_property
    def _serving(self) -> Asker:
        self.model.stay_connected()
        return self.asker(Dispatcher(Calls(), strict=False))

    @cached_property
    def _reader(self) -> Reader:
        return Reader(str(rule) if (rule := self.saved.settings.get("reader")) else None)

    def _turn(self) -> AbstractContextManager[object]:
        return nullcontext() if self.model.reentrant else self._turns.setdefault(os.getpid(), threading.Lock())

    @cached_property
    def _rewriting(self) -> Asker:
        absent = _Absent(self.saved)
        task = self.saved.task.task(self.saved.config, absent.style)
        return Asker(variants(absent), task, Dispatcher(Calls(), strict=False), self.saved.config)

    def _exchange(self, request: Mapping[str, Any]) -> wrapping.Exchange | dict[str, Any]:
        if self.saved.max_error is not None:
            raise InputError("This fix may abstain, which no request or response can say. Call the fix itself.")
        if not self.saved.task.vary or not isinstance(request, Mapping):
            raise InputError(
                "Only a fix that was found on requests or tools applies to a request. Call the fix itself."
            )
        try:
            batch = of_requests(self.saved, [as_sent(request)])
        except NoListError:
            return dict(request)
        asker = self.asking(self._rewriting, Dispatcher(Calls(), strict=False), batch.task)
        return wrapping.Exchange(self._fix, asker, batch.dataset.items[0], self._reader)

    def _prediction(self, item: Item, outcome: Ruling) -> Prediction:
        """With a call missing, a decision is not the one whose gain and confidence were measured."""
        decision, curve = outcome.decision, self.saved.confidence
        status: str = "error" if outcome.errors else outcome.status
        support, confidence = decision.support or 0.0, None
        if status in ("ok", "tie"):
            confidence = round(float(special.expit(curve.intercept + curve.slope * support)), 4)
            status = "abstained" if self.saved.abstains(support) else status
        choice = decision.choice if status == "ok" and isinstance(decision.choice, int) else None
        choices, label = (decision.choices, decision.label) if status == "ok" else (None, None)
        if label is not None and task_name(self.saved.config) == "answer":
            label = next((written(answer) for answer in outcome.answers if answer.label == label), label)
        return Prediction(
            item=item.id,
            text=item.text,
            option=label if choice is None else item.options[choice],
            choice=choice,
            confidence=confidence,
            status=status,
            options=None if choices is None else tuple(item.options[option] for option in choices),
            choices=choices,
        )


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """A loop's own has only a few, and each call holds one while its model works."""
    return ThreadPoolExecutor(MAX_CONCURRENCY, f"primacy-{process}")


class _Absent(Model):
    """For a fix that only rewrites requests or wraps a client."""

    def __init__(self, saved: SavedFix) -> None:
        self.missing = f"This fix was fitted on {saved.config.model.get('name')}, in Python. Give that model again."

    def identity(self) -> dict[str, JsonValue]:
        return {}

    def answer(self, prompts: Iterable[Prompt]) -> Answers:
        raise InputError(self.missing)


class _AsSaved(NamedTuple):
    """The model that a fix names, for one that may never need it."""

    saved: SavedFix

    def open(self) -> Model:
        return _Absent(self.saved) if self.saved.model is None else _opened(self.saved, self.saved.model, {})[0]


def load_fix(
    path: str | os.PathLike[str],
    model: Any = None,
    *,
    labels: str | Path | Sequence[str] | None = None,
    kinds: Sequence[type[Fix]] = (),
    progress: bool = False,
    **settings: Any,
) -> Predictor:
    """Load the fix that `fix` saved, from its folder or its `fix.json`.

    `model`, `labels` and the model's settings default to those that it was fitted with, and others raise a warning.
    A function or a loaded model must be given again, and so must the class of a fix of your own, in `kinds`.
    With `progress`, the predictor shows a bar while it works.
    """
    saved = read_fix(Path(path))
    config, fitted = saved.config, saved.fix(Path(path), kinds)
    files: list[object] = [Path(path) / FIX, Path(path) / WEIGHTS] if Path(path).is_dir() else [path]
    if (Path(path) / CALLS).exists() and not (Path(path) / CONTEST).exists():
        warnings.warn(f"The contest in {path} is unfinished: this fix is an earlier contest's.", stacklevel=2)
    if model is None and not (settings or labels) and (saved.task.vary or task_name(config) == "answer"):
        return Predictor(saved, fitted, _AsSaved(saved), files, progress)
    if (model := saved.model if model is None else model) is None:
        raise InputError(_Absent(saved).missing)
    opened, options = _opened(saved, model, settings)
    if labels is not None and (now := read_labels(labels, [])) != config.labels:
        if config.labels is None or saved.task.vary or saved.task.labels:
            raise InputError("This fix takes each row's own options, or its tools or examples. Leave out --labels.")
        new, gone = set(now) - set(config.labels), set(config.labels) - set(now)
        _warn(
            f"The labels differ from those that the fix was fitted on: {len(new)} new, {len(gone)} gone, or reordered."
        )
        saved = saved.model_copy(update={"config": config.model_copy(update={"labels": now})})
    files += [model if isinstance(model, str | os.PathLike) else None, labels, *options.inputs()]
    predictor = Predictor(saved, fitted, Portable.of(opened, model, dict(options)), files, progress)
    predictor.model = opened
    return predictor


def _opened(saved: SavedFix, model: Any, settings: Mapping[str, Any]) -> tuple[Model, ChooserOptions]:
    given = {name: value for name, value in ChooserOptions.parse(settings) if settings.get(name) is not None}
    kept = saved.settings_for(model)
    if "edit" not in given and (code := functions_in(kept.get("edit"))):
        raise InputError(f"This fix's model runs the code in {code[0]}. If you trust that, give its --edit again.")
    options = ChooserOptions.parse(kept | given)
    opened = open_model(model, dict(options))
    if "base_url" not in given:
        check_server(saved.config.model, opened.identity())
    if changed := differences(saved.config.model, opened.identity()):
        _warn(f"The model differs from the one that the fix was fitted on: {'; '.join(changed)}.", stacklevel=4)
    return opened, options


def _warn(difference: str, stacklevel: int = 3) -> None:
    warnings.warn(f"{difference} Its measured gain and its confidences may not hold.", stacklevel=stacklevel)
