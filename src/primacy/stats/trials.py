"""Trials as parallel arrays: what every estimate is computed from."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

TIE = -1  # as a choice or a gold
MISSING = -2  # the choice of a failed trial, an unknown gold, or the slot of either or of a tie


@dataclass(frozen=True, kw_only=True)
class Trials:
    """One entry a trial, sorted by item and then by order. A cell is one item in one order: its trials are repeats."""

    item: Ints
    order: Ints  # a number for each distinct order
    options: Ints  # how many the item has
    choice: Ints  # an option, TIE or MISSING
    slot: Ints  # where the choice was shown
    gold: Ints  # an option, TIE or MISSING
    gold_slot: Ints

    def __len__(self) -> int:
        return len(self.item)

    def where(self, keep: Mask | Ints) -> "Trials":
        """The trials under a mask, or at ascending positions."""
        if keep.dtype == np.bool_ and keep.all():
            return self
        return Trials(**{field.name: getattr(self, field.name)[keep] for field in fields(self)})

    def by_options(self) -> Iterator[tuple[int, "Trials"]]:
        """The trials of each number of options in turn."""
        for options in np.flatnonzero(np.bincount(self.options)).tolist():
            yield options, self.where(self.options == options)

    def answered(self) -> "Trials":
        return self.where(self.choice != MISSING)

    def picked(self) -> "Trials":
        return self.where(self.slot >= 0)

    def graded(self) -> "Trials":
        return self.where((self.choice != MISSING) & (self.gold != MISSING))

    @cached_property
    def item_number(self) -> Ints:
        """Each trial's item, numbered from 0 without gaps."""
        return np.cumsum(_starts(self.item)) - 1

    @cached_property
    def cell(self) -> Ints:
        """Each trial's cell, numbered from 0 without gaps."""
        return np.cumsum(self.opens_cell) - 1

    @cached_property
    def opens_cell(self) -> Mask:
        return _starts(self.item) | _starts(self.order)

    @property
    def items(self) -> int:
        return int(self.item_number[-1]) + 1 if len(self) else 0

    @cached_property
    def repeats(self) -> Ints:
        """For each trial, the number of trials in its cell."""
        return np.bincount(self.cell)[self.cell]

    @cached_property
    def orders(self) -> Ints:
        """For each trial, the number of distinct orders that its item has here."""
        return np.bincount(self.item_number[self.opens_cell])[self.item_number]

    @cached_property
    def weight(self) -> Floats:
        """Weights under which items count equally, and so do the orders of an item."""
        return 1.0 / (self.repeats * self.orders)

    def item_mean(self, values: Floats | Mask) -> Floats:
        """For each item, the mean of `values` over its orders."""
        return sums(self.item_number, self.weight * values)


@dataclass(frozen=True, kw_only=True)
class Square:
    """The rows of a Latin square that were shown, which need not be all of them."""

    orders: Ints  # [rows] each row's number in `Trials.order`, ascending
    rows: Ints  # [rows, slots] the option in each slot


Sharing = tuple[Square, ...] | None
"""None where each item has its own orders. Else items share orders, and those in no square were drawn singly."""


def sums(group: Ints, values: Floats | Mask | Ints, groups: int = 0) -> Floats:
    """The sum of `values` in each group."""
    return np.bincount(group, weights=values, minlength=groups).astype(np.float64, copy=False)


def _starts(values: Ints) -> Mask:
    starts = np.ones(len(values), dtype=bool)
    starts[1:] = values[1:] != values[:-1]
    return starts
