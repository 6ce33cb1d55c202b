"""Fixes that fit a linear classifier: on a local model's hidden state, or on sentence embeddings."""

import math
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import ClassVar, Self

import numpy as np
from pydantic import ConfigDict, Field

from primacy.errors import NotApplicableError, require
from primacy.experiments.fix.remedies.base import Ask, AskAll, Case, Decision, Fix, Steps, best, taken, tally
from primacy.experiments.fix.remedies.shortlists import LONG_LIST
from primacy.models.embedding import DEFAULT_ENCODER, Embedder, embedder
from primacy.stats.trials import Floats
from primacy.tasks.prompt import unpacked_state

Lesson = Mapping[int, float]
"""What one item is to teach: each option's share of it."""
TEACHER_ORDERS = 6
SHARPNESS = 10  # makes a regression's scores, which run from 0 to 1, serve as logits


def _linear_models() -> ModuleType:
    return require("sklearn.linear_model", extra="local", purpose="A learned fix")


class Learned(Fix):
    """Its labels are the teacher's or the gold's. One that no lesson names is never chosen."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    labels: tuple[str, ...] = ()  # by row of the weights
    tensors: dict[str, np.ndarray] = Field(default_factory=dict, exclude=True, repr=False)  # saved as safetensors
    fitting_items, refits = 300, False
    taught: ClassVar[bool] = False  # by the model's own answers over many orders, so that it needs no gold

    def _lessons(self, cases: Sequence[Case], ask: AskAll) -> list[Lesson]:
        if not self.taught:
            return [{case.gold: 1.0} if isinstance(case.gold, int) else {} for case in cases]
        plan = [(case, case.shuffles(TEACHER_ORDERS)) for case in cases]
        answers = iter(ask([(case, Ask(order)) for case, orders in plan for order in orders]))
        votes = [tally([next(answers) for _ in orders]) for _, orders in plan]
        return [{pick: n / count.total() for pick, n in count.items() if isinstance(pick, int)} for count in votes]

    def _with_weights(self, labels: Sequence[str], weight: Floats, bias: Floats) -> Self:
        tensors = {"weight": weight.astype(np.float32, order="C"), "bias": bias.astype(np.float32)}
        return self.model_copy(update={"labels": tuple(labels), "tensors": tensors})

    def _scores(self, case: Case, features: Floats) -> Floats:
        """By the case's options, which may be others than those that it was fitted on."""
        if len(features) != self.tensors["weight"].shape[1]:
            raise NotApplicableError(f"The fix {self.name} was fitted on a model of another width. Fit it again.")
        logits = self.tensors["weight"] @ features.astype(np.float32) + self.tensors["bias"]
        by_label = dict(zip(self.labels, logits.tolist(), strict=True))
        if by_label.keys().isdisjoint(case.options):
            raise NotApplicableError(f"The fix {self.name} knows none of these options. Fit it again.")
        return np.array([by_label.get(option, -np.inf) for option in case.options])


class Head(Learned):
    """A ridge regression. It sees each item in several orders, and is held to score them alike."""

    name: str = "head"
    depth: float = 2 / 3
    orders: int = 3
    penalty: float = 0.5
    steadiness: float = 10  # the weight of a difference between an item's orders, against that of an error
    about = "a classifier on the model's hidden state, fitted on your labels; the layers above it are not run"
    needs_gold = True
    controlled_by = "embedding-alone"

    def fit(self, cases: Sequence[Case], ask: AskAll) -> Self:
        if not cases[0].shared:
            raise NotApplicableError("it needs one list of labels for all items")
        plan = [(case, [case.order, *case.shuffles(self.orders - 1)]) for case in cases]
        answers = iter(ask([(case, Ask(order, depth=self.depth)) for case, orders in plan for order in orders]))
        states = [[unpacked_state(state) for _ in orders if (state := next(answers).state)] for _, orders in plan]
        taught = [
            (np.array(own), lesson)
            for own, lesson in zip(states, self._lessons(cases, ask), strict=True)
            if own and lesson
        ]
        if len(options := sorted({option for _, lesson in taught for option in lesson})) < 2:
            raise NotApplicableError("its fitting items have fewer than two different answers")
        features = np.concatenate([own for own, _ in taught])
        targets = np.array([[lesson.get(option, 0.0) for option in options] for own, lesson in taught for _ in own])
        mean, prior = features.mean(axis=0), targets.mean(axis=0)
        # A few of a hidden state's channels are far larger than the rest. So scaled, a state's length is about one.
        scale = (features.std(axis=0) + 1e-6) * math.sqrt(features.shape[1])
        from_order = np.concatenate([own - own.mean(axis=0) for own, _ in taught]) * math.sqrt(self.steadiness)
        inputs = np.concatenate([features - mean, from_order]) / scale
        outputs = np.concatenate([targets - prior, np.zeros_like(targets)])
        weight = _linear_models().Ridge(self.penalty, fit_intercept=False).fit(inputs, outputs).coef_ / scale
        labels = [cases[0].options[option] for option in options]
        bias = (0 if self.taught else prior) - weight @ mean
        return self._with_weights(labels, SHARPNESS * weight, SHARPNESS * bias)

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [Ask(case.order, depth=self.depth)]
        if answer.state is None:
            return Decision(None)
        return best(self._scores(case, unpacked_state(answer.state)), range(len(case.options)))


class Student(Head):
    """After Liusie et al. 2024. It leaves out how often the teacher gives each label, or those few would take all."""

    name: str = "student"
    about = "the same classifier, taught to give the model's many-order answer; it needs no labels"
    taught, needs_gold = True, False
    controlled_by = "embedding-student"


class Embedded(Learned):
    """A label's name and description is one more example of it. With no shared labels, it goes by those alone."""

    encoder: str = DEFAULT_ENCODER
    revision: str | None = None
    penalty: float = 0.05

    def fit(self, cases: Sequence[Case], ask: AskAll) -> Self:
        if not all(case.text for case in cases):
            raise NotApplicableError("it needs the items' text: name its column with --text")
        encoder, first = embedder(self.encoder, None), cases[0]
        pinned = self.model_copy(update={"revision": encoder.revision})
        if not first.shared:
            return pinned
        examples = list(zip((encoder(case.text) for case in cases), self._lessons(cases, ask), strict=True))
        examples += [(meaning, {option: 1.0}) for option, meaning in enumerate(_meanings(first, encoder))]
        rows = [(features, option, share) for features, lesson in examples for option, share in lesson.items()]
        weights = "balanced" if self.taught else None  # as a student's are
        model = _linear_models().LogisticRegression(C=1 / self.penalty, class_weight=weights, max_iter=1000)
        model.fit(*map(np.array, zip(*rows, strict=True)))
        weight, bias = model.coef_, model.intercept_
        if len(model.classes_) == 2:  # it gives only the second's odds against the first
            weight, bias = np.concatenate([-weight, weight]) / 2, np.concatenate([-bias, bias]) / 2
        return pinned._with_weights([first.options[option] for option in model.classes_], weight, bias)

    def _nearness(self, case: Case) -> Floats:
        """An option that is new since the fit must not be shut out, so then all go by their meaning."""
        encoder = embedder(self.encoder, self.revision)
        if set(case.options) <= set(self.labels):
            return self._scores(case, encoder(case.text))
        return np.asarray(np.array(_meanings(case, encoder)) @ encoder(case.text) / self.penalty)


def _meanings(case: Case, encoder: Embedder) -> list[Floats]:
    named = ((option.replace("_", " "), case.descriptions.get(option)) for option in case.options)
    return [encoder(f"{name}: {description}" if description else name) for name, description in named]


class EmbeddingShortlist(Embedded):
    name: str = "embedding-shortlist"
    size: int = 5
    about = "one call, with only the five options that sentence embeddings put nearest"
    rewrites = True
    controlled_by = "embedding-alone"

    def fit(self, cases: Sequence[Case], ask: AskAll) -> Self:
        longest = max(cases, key=lambda case: len(case.options))
        if len(longest.options) <= LONG_LIST:
            raise NotApplicableError(f"it is for lists of over {LONG_LIST} options")
        return super().fit(cases, ask)

    def decide(self, case: Case) -> Steps:
        nearness = self._nearness(case)
        kept = set(sorted(case.order, key=lambda option: -nearness[option])[: self.size])
        (answer,) = yield [Ask(tuple(option for option in case.order if option in kept))]
        return taken(answer)


class EmbeddingAlone(Embedded):
    name: str = "embedding-alone"
    about = "a control: logistic regression on sentence embeddings, with the same labels and no language model"
    control = True

    def decide(self, case: Case) -> Steps:
        yield []
        return best(self._nearness(case), range(len(case.options)))


class EmbeddingStudent(EmbeddingAlone):
    name: str = "embedding-student"
    about = "a control: the same regression, taught the model's many-order answer"
    taught = True
