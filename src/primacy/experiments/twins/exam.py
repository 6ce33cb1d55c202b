"""What each twin is measured on: the unchanged audit on each data set, then its loss, sinks and recall."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from primacy.data.corpus import Corpus
from primacy.data.items import Dataset, Item, sample_key
from primacy.data.loader import load_dataset
from primacy.data.public_sets import NAMED
from primacy.data.rows import column_key
from primacy.errors import InputError, ModelError, NotApplicableError
from primacy.experiments.audit import audit
from primacy.experiments.probe.prober import LEAST_TOKENS, Prober
from primacy.experiments.twins.episodes import TEMPLATE, Lessons, held_out, listing, question, words_of
from primacy.experiments.twins.figures import AUDITS, EPISODES, INSIDE, LONGER, POOLED, TwinMeasures
from primacy.experiments.twins.recipes import Recipe
from primacy.runs.dry_run import DryRun
from primacy.runs.files import read_model, write_model
from primacy.runs.folder import CONFIG, RunFolder

if TYPE_CHECKING:
    from primacy.models.local.model import LocalModel

log = logging.getLogger("primacy")

# The data sets that twins are audited on: held-out episodes, and label subsets that fit the trained context.

SLACK = 3  # tokens: a twin's own first ones, and the line break after an answer
LEAST_ITEMS = 12
INSTRUCTION = 64  # tokens that the built-in prompt adds to a list and an item, generously
PAPER_ITEMS = 3000  # Guo and Vosoughi 2025

Length = Callable[[str], int]
"""A text's tokens, by whichever of the tokenizers takes the most."""


@dataclass(frozen=True)
class AuditSet:
    rows: list[dict[str, Any]]
    labels: list[str] | None = None  # else each row has its own options
    design: Mapping[str, Any] = field(default_factory=dict)  # where its audit departs from the recipe's


class Whole(NamedTuple):
    """Existing models are audited on whole label lists, where those fit."""

    window: int
    limit: int


def read_sets(recipe: Recipe, data_dir: str | Path | None) -> dict[str, Dataset]:
    found: dict[str, Dataset] = {}
    for source in recipe.data:
        dataset = load_dataset(source, data_dir=data_dir if column_key(source) in NAMED else None)
        name = re.sub(r"[^\w]+", "-", dataset.name).strip("-")[:40] or "data"
        if dataset.labels is None or not any(isinstance(item.gold, int) for item in dataset.items):
            raise InputError(f"{source} needs one list of labels and a gold column, for twins to be audited on it.")
        if name in (*found, *EPISODES, POOLED):
            raise InputError(f"There is already a data set named {name}. Rename {source}.")
        found[name] = dataset
    return found


def episodes(recipe: Recipe, text: str, fitting: int, seed: int, length: Length) -> AuditSet:
    """Each seed gets its own. Those too long for the context are passed over."""
    words, rng, rows = words_of(text), np.random.default_rng([seed, fitting]), list[dict[str, Any]]()
    for _ in range(20 * recipe.limit):
        options, message = held_out(words, rng, fitting, recipe.options, *recipe.sizes)
        if _fits(options, message, recipe, length):
            shown = [options[index] for index in rng.permutation(len(options))]
            rows.append({"text": message, "options": shown} | ({"gold": options[0]} if fitting == 1 else {}))
        if len(rows) == recipe.limit:
            return AuditSet(rows)
    raise InputError(f"A list of {recipe.options} seldom fits a context of {recipe.context}. Lower `options`.")


def subset(dataset: Dataset, recipe: Recipe, length: Length) -> AuditSet:
    """The commonest labels that fill at most half the context, with equal numbers of items for each.

    So guessing one label scores chance. Labels so rare that they would halve the items are left out. The rest are
    written as words: `card_arrival` becomes `card arrival`.
    """
    graded = _in_words(dataset)
    counts = Counter(label for _, label in graded)
    labels = sorted(counts, key=lambda label: (-counts[label], sample_key(label, 0)))[: recipe.options]
    while len(labels) > 2 and length(listing(labels)) > recipe.context // 2:
        labels.pop()
    by_label: dict[str, list[dict[str, Any]]] = {label: [] for label in labels}
    for item, label in sorted(graded, key=lambda pair: sample_key(pair[0].id, 0)):
        if label in by_label and _fits(labels, text := " ".join(item.text.split()), recipe, length):
            by_label[label].append({"id": item.id, "text": text, "gold": label})
    ranked = sorted(by_label, key=lambda label: -len(by_label[label]))
    sizes = {count: count * len(by_label[label]) for count, label in enumerate(ranked, 1) if count > 1}
    if (most := max(sizes.values(), default=0)) < LEAST_ITEMS:
        raise InputError(
            f"{dataset.name} has under {LEAST_ITEMS} items that fit a context of {recipe.context}, with as many for "
            "each label. Give more or shorter items, or raise `context`."
        )
    kept = sorted(ranked[: max(count for count, size in sizes.items() if size >= most / 2)])
    return AuditSet([row for some in zip(*map(by_label.__getitem__, kept), strict=False) for row in some], kept)


def _in_words(dataset: Dataset) -> list[tuple[Item, str]]:
    spelt = [" ".join(re.sub(r"[_:/-]", " ", label).lower().split()) or label for label in dataset.labels or ()]
    return [(item, spelt[item.gold]) for item in dataset.items if isinstance(item.gold, int)]


def whole_list(dataset: Dataset, whole: Whole, length: Length) -> AuditSet | None:
    """The paper's protocol: every label, the built-in prompt, and two independent orders. None if too few items fit."""
    labels = list(dataset.labels or ())
    room = whole.window - INSTRUCTION - length(listing(labels)) - max(map(length, labels))
    graded = ((item, labels[item.gold]) for item in dataset.items if isinstance(item.gold, int))
    rows = [{"id": item.id, "text": item.text, "gold": gold} for item, gold in graded if length(item.text) <= room]
    design = {"template": None, "design": "paper", "orders": 2, "limit": whole.limit}
    return AuditSet(rows, labels, design) if 2 * len(rows) >= len(dataset.items) else None


def _fits(options: Sequence[str], message: str, recipe: Recipe, length: Length) -> bool:
    longest = max(length(f" {option}") for option in options)
    return length(listing(options) + question(message)) + longest + SLACK <= recipe.context


# Measure one model of a comparison: the unchanged audit on each set, then its loss, sinks and recall.

PASSAGES, RUNS = 256, 64
LOSS_TOKENS = 512  # the longest passage whose loss is taken


@dataclass
class Exam:
    """What every model of one size is given."""

    recipe: Recipe
    text: str  # held out
    datasets: Mapping[str, Dataset]
    length: Length
    loading: Mapping[str, Any]  # the keywords that open a model
    progress: bool
    whole: Whole | None = None
    made_sets: Mapping[str, int] = field(default_factory=EPISODES.copy)

    def __post_init__(self) -> None:
        self._subsets: dict[str, AuditSet] = {}
        for name, dataset in self.datasets.items():
            entire = self.whole and whole_list(dataset, self.whole, self.length)
            self._subsets[f"{name}-whole" if entire else name] = entire or subset(dataset, self.recipe, self.length)
        for name, kept in self._subsets.items():
            log.info(f"{name}: {len(kept.labels or ())} labels and {len(kept.rows):,} items fit the twins")
        self._seed, self._episodes = -1, dict[str, AuditSet]()

    @cached_property
    def names(self) -> list[str]:
        return [*self.made_sets, *self._subsets]

    def lessons(self) -> Lessons:
        """The short items of the labels that no audit shows, so that every audited list is new to the twins."""
        audited = {label for kept in self._subsets.values() for label in kept.labels or ()}
        texts = {row["text"] for kept in self._subsets.values() for row in kept.rows}
        lessons: Lessons = [{} for _ in self.datasets]
        for by_label, dataset in zip(lessons, self.datasets.values(), strict=True):
            for item, label in _in_words(dataset):
                text = " ".join(item.text.split())
                if label not in audited and text not in texts and self.length(text) <= self.recipe.context // 6:
                    by_label.setdefault(label, []).append(text)
        if not (lessons := [by_label for by_label in lessons if len(by_label) > 1]):
            raise InputError(
                "`labelled` rows are made from the labels that are not audited, and no data set has two to spare. "
                "Lower `options`, or add a set with more labels."
            )
        return lessons

    def sets(self, seed: int) -> dict[str, AuditSet]:
        if seed != self._seed:
            self._episodes = {
                n: episodes(self.recipe, self.text, fit, seed, self.length) for n, fit in self.made_sets.items()
            }
            self._seed = seed
        return self._episodes | self._subsets

    def planned(self, source: Any, seed: int) -> list[DryRun]:
        with _without_remarks():
            sets = self.sets(seed).values()
            return [audit(data.rows, source, dry_run=True, **self._settings(data, seed)) for data in sets]

    def _settings(self, data: AuditSet, seed: int) -> dict[str, Any]:
        design = {"template": TEMPLATE, **self.recipe.model_dump(include={"limit", "orders"}), **data.design}
        return {"labels": data.labels, "chat": False, "seed": seed, **self.loading, **design}

    def measure(self, source: Any, local: "LocalModel", seed: int, folder: Path) -> None:
        """Each seed has its own sample and orders, so that the spread over seeds takes in the trials' error."""
        log.info(f"Auditing {folder} on {len(self.names)} data sets")
        for name, data in self.sets(seed).items():
            how = self._settings(data, seed)
            how["plain"] = bool(getattr(local.checkpoint.config, "chunk_length", None))
            out = RunFolder(folder / AUDITS / name)
            if name in EPISODES and (out.path / CONFIG).exists() and out.config().limit != self.recipe.limit:
                _set_aside(out, self.recipe.limit)
            with _without_remarks():
                audit(data.rows, source, out=out.path, progress=self.progress, **how)
        stored = read_model(folder / INSIDE, TwinMeasures)
        if (
            stored is None
            or stored.revision != local.checkpoint.revision
            or (self.recipe.variants and not stored.copying)
        ):
            write_model(folder / INSIDE, self._inside(local, seed))

    def _inside(self, local: "LocalModel", seed: int) -> TwinMeasures:
        from primacy.experiments.twins.training.measures import losses_and_sinks
        from primacy.models.local.engine import running
        from primacy.models.local.inspection import PASSAGE_TOKENS, passages

        model, tokenizer, lead = local.checkpoint.weights(), local.checkpoint.tokenizer, len(local.encoder.lead)
        corpus = Corpus(name="The held-out text", texts={"0": self.text}, running=True)
        short, long = (
            np.stack(list(passages(corpus, local.encoder, tokens, PASSAGES)[0].values()))
            for tokens in (PASSAGE_TOKENS, min(self.recipe.context - 1, LOSS_TOKENS) + lead)
        )
        with running(model, local.settings.token_budget):
            # A passage's first token is left out, since a model without a start token cannot predict it.
            seen, nats = losses_and_sinks(model, short), losses_and_sinks(model, long).losses[:, lead:].sum(1)
            recall = self._recall(model, tokenizer, seed)
        if not np.isfinite(nats).all():
            raise ModelError(f"The loss of {local.checkpoint.name} is not a number (NaN). Try --dtype float32.")
        sizes = [max(len(text.encode()), 1) for text in tokenizer.batch_decode(long[:, lead + 1 :].tolist())]
        return TwinMeasures(
            revision=local.checkpoint.revision,
            parameters=model.num_parameters(),
            losses=(nats / sizes).round(5).tolist(),
            first=seen.first.round(6).tolist(),
            anywhere=seen.anywhere.round(6).tolist(),
            recall=recall,
            **self._on_runs(local, corpus, seed) if self.recipe.variants else {},
        )

    def _on_runs(self, local: "LocalModel", corpus: Corpus, seed: int) -> dict[str, Any]:
        from primacy.experiments.twins.training.measures import copied

        prober, length = Prober(local, corpus, seed), self.recipe.context - LEAST_TOKENS - 2
        rows = enumerate(prober.passages(LEAST_TOKENS, RUNS))
        curves = [prober.reading("collapse", sample, row, [length]).curves for sample, row in rows]
        margins = [max(curve["repeated"][length] / curve["bfloat16"][length], 2**-16) for curve in curves]  # float32's
        model, tokenizer = local.checkpoint.weights(), local.checkpoint.tokenizer
        found = {
            "collapse": np.log2(margins).round(4).tolist(),
            "copying": copied(model, tokenizer, self.recipe.context),
        }
        if not model.config.graph_tables:  # a stored graph ends with the context
            found["long_copying"] = copied(model, tokenizer, LONGER * self.recipe.context)
        return found

    def _recall(self, model: Any, tokenizer: Any, seed: int) -> dict[str, list[str]]:
        from primacy.experiments.twins.training.measures import recalled

        found = {}
        for task in ("free-recall", "running-span"):
            for dropout in (False, True) if self.recipe.mix.get(task) else ():
                how = {"span": task == "running-span", "dropout": dropout}
                with suppress(NotApplicableError):  # it has no sink layers
                    name = task + ", with dropout" * dropout
                    found[name] = recalled(model, tokenizer, self.text, self.recipe.options, seed, **how)
        return found


def _set_aside(audited: RunFolder, limit: int) -> None:
    """The limit is the size of a set of episodes, so another makes it other data. Each size keeps its records."""
    path = audited.path
    path.rename(path.with_name(f"{path.name}.{audited.config().limit}"))
    with suppress(FileNotFoundError):
        path.with_name(f"{path.name}.{limit}").rename(path)


@contextmanager
def _without_remarks() -> Iterator[None]:
    """An audit's remarks are on columns and prompts, which here are not the user's."""

    def silent(record: logging.LogRecord) -> bool:
        return not Path(record.pathname).is_relative_to(Path(__file__).parents[1] / "audit")

    log.addFilter(silent)
    try:
        yield
    finally:
        log.removeFilter(silent)
