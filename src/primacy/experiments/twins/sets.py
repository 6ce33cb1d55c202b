"""The data sets that twins are audited on, and the labelled items that they may train on."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from primacy.data.items import Dataset, Item, sample, sample_key
from primacy.data.loader import load_dataset
from primacy.data.public_sets import NAMED
from primacy.data.rows import column_key
from primacy.errors import InputError
from primacy.experiments.twins.episodes import Lessons, held_out, listing, question, words_of
from primacy.experiments.twins.figures import EPISODES, POOLED
from primacy.experiments.twins.recipes import Recipe

log = logging.getLogger("primacy")

SLACK = 3  # tokens: a twin's own first ones, and the line break after an answer
LEAST_ITEMS = 12
INSTRUCTION = 64  # tokens that the built-in prompt adds to a list and an item, generously
PAPER_ITEMS = 3000  # Guo and Vosoughi 2025
TAUGHT = "-taught"  # ends the name of a list whose labels the twins train on, with other items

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


class LabelledSet(NamedTuple):
    audited: Dataset
    taught: Dataset  # the same, unless the recipe has `taught_labels`


def read_sets(recipe: Recipe, data_dir: str | Path | None) -> dict[str, LabelledSet]:
    found: dict[str, LabelledSet] = {}
    for source in recipe.data:
        dataset = load_dataset(source, data_dir=data_dir if column_key(source) in NAMED else None)
        name = re.sub(r"[^\w]+", "-", dataset.name).strip("-")[:40] or "data"
        if dataset.labels is None or not any(isinstance(item.gold, int) for item in dataset.items):
            raise InputError(f"{source} needs one list of labels and a gold column, for twins to be audited on it.")
        if name in (*found, *EPISODES, POOLED):
            raise InputError(f"There is already a data set named {name}. Rename {source}.")
        found[name] = _parted(source, dataset, data_dir) if recipe.taught_labels else LabelledSet(dataset, dataset)
    return found


def _parted(source: str, dataset: Dataset, data_dir: str | Path | None) -> LabelledSet:
    """A named set's training split is taught. A set without one is halved."""
    if column_key(source) in NAMED:
        with suppress(InputError):
            return LabelledSet(dataset, load_dataset(source, data_dir=data_dir, split="train"))
    log.info(f"{source} has no training split at hand, so half of its items are taught and the other half audited")
    items = sample(dataset, None, 0)
    return LabelledSet(replace(dataset, items=items[::2]), replace(dataset, items=items[1::2]))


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


def audit_sets(
    datasets: Mapping[str, LabelledSet], recipe: Recipe, length: Length, whole: Whole | None
) -> dict[str, AuditSet]:
    """Each labelled set's whole list, or its commonest labels. Where those are taught, the next commonest are not."""
    found = {}
    for name, (dataset, _) in datasets.items():
        if entire := whole and whole_list(dataset, whole, length):
            found[f"{name}-whole"] = entire
        elif recipe.taught_labels:
            found[name + TAUGHT] = first = subset(dataset, recipe, length)
            if len(dataset.labels or ()) > len(first.labels or ()) + 1:
                found[f"{name}-unseen"] = subset(dataset, recipe, length, first.labels or ())
        else:
            found[name] = subset(dataset, recipe, length)
    return found


def lessons_of(
    datasets: Mapping[str, LabelledSet], audited: Mapping[str, AuditSet], recipe: Recipe, length: Length
) -> Lessons:
    """The short items that no audit shows, less those of any label that is to be new to the twins."""
    unseen = (kept for name, kept in audited.items() if not (recipe.taught_labels and name.endswith(TAUGHT)))
    labels = {label for kept in unseen for label in kept.labels or ()}
    texts = {row["text"] for kept in audited.values() for row in kept.rows}
    lessons: Lessons = [{} for _ in datasets]
    for by_label, (_, dataset) in zip(lessons, datasets.values(), strict=True):
        for item, label in _in_words(dataset):
            text = " ".join(item.text.split())
            if label not in labels and text not in texts and length(text) <= recipe.context // 6:
                by_label.setdefault(label, []).append(text)
    if not (lessons := [by_label for by_label in lessons if len(by_label) > 1]):
        raise InputError(
            "`labelled` rows are made from the labels that are not audited, and no data set has two to spare. "
            "Lower `options`, or add a set with more labels."
        )
    return lessons


def subset(dataset: Dataset, recipe: Recipe, length: Length, but: Collection[str] = ()) -> AuditSet:
    """The commonest labels that fill at most half the context, with equal numbers of items for each.

    So guessing one label scores chance. Labels so rare that they would halve the items are left out. The rest are
    written as words: `card_arrival` becomes `card arrival`.
    """
    graded = _in_words(dataset)
    counts = Counter(label for _, label in graded if label not in but)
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
