"""The data sets that twins are audited on: held-out episodes, and label subsets that fit the trained context."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from primacy.data.items import Dataset
from primacy.data.load import load_dataset
from primacy.data.named import NAMED
from primacy.data.rows import column_key
from primacy.data.sampling import sample_key
from primacy.design.episodes import held_out, listing, question, words_of
from primacy.errors import InputError
from primacy.runs.twin_figures import POOLED
from primacy.runs.twin_records import EPISODES
from primacy.training.recipe import Recipe

SLACK = 3  # tokens: a twin's own first ones, and the line break after an answer
LEAST_ITEMS = 12

Length = Callable[[str], int]
"""A text's tokens, by whichever of the tokenizers takes the most."""


@dataclass(frozen=True)
class Rows:
    rows: list[dict[str, Any]]
    labels: list[str] | None = None  # else each row has its own options


def read_sets(recipe: Recipe, data_dir: Path | None) -> dict[str, Dataset]:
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


def episodes(recipe: Recipe, text: str, fitting: int, seed: int, length: Length) -> Rows:
    """Each seed gets its own. Those too long for the context are passed over."""
    words, rng, rows = words_of(text), np.random.default_rng([seed, fitting]), list[dict[str, Any]]()
    for _ in range(20 * recipe.limit):
        options, message = held_out(words, rng, fitting, recipe.options, *recipe.sizes)
        if _fits(options, message, recipe, length):
            shown = [options[index] for index in rng.permutation(len(options))]
            rows.append({"text": message, "options": shown} | ({"gold": options[0]} if fitting == 1 else {}))
        if len(rows) == recipe.limit:
            return Rows(rows)
    raise InputError(f"A list of {recipe.options} seldom fits a context of {recipe.context}. Lower `options`.")


def subset(dataset: Dataset, recipe: Recipe, length: Length) -> Rows:
    """The commonest labels that fill at most half the context, with equal numbers of items for each.

    So guessing one label scores chance. Labels so rare that they would halve the items are left out. The rest are
    written as words: `card_arrival` becomes `card arrival`.
    """
    spelt = [" ".join(re.sub(r"[_:/-]", " ", label).lower().split()) or label for label in dataset.labels or ()]
    graded = [(item, spelt[item.gold]) for item in dataset.items if isinstance(item.gold, int)]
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
    return Rows([row for some in zip(*map(by_label.__getitem__, kept), strict=False) for row in some], kept)


def _fits(options: Sequence[str], message: str, recipe: Recipe, length: Length) -> bool:
    longest = max(length(f" {option}") for option in options)
    return length(listing(options) + question(message)) + longest + SLACK <= recipe.context
