"""Simulated choosers whose true slot shares, flip rate and accuracy are known in closed form."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from primacy.stats.redraws import square_of
from primacy.stats.slots import third_weights
from primacy.stats.trials import Floats, Ints, Sharing, Trials
from primacy.tasks.orders import ENUMERATE_UP_TO, Design, showings

Rng = np.random.Generator


@dataclass(frozen=True)
class Plan:
    """One audit's trials, before anything is chosen, sorted by item and order."""

    options: int
    item: Ints
    order: Ints
    rows: Ints  # [distinct orders, slots] the option in each slot
    slots: Ints  # [distinct orders, options] the slot of each option
    gold: Ints  # by trial; uniform over the options
    sharing: Sharing

    def at(self, slot: Ints) -> Ints:
        return self.rows[self.order, slot]

    def by_item(self, values: Floats | Ints) -> Floats | Ints:
        """Random values by trial, made equal within each item."""
        return values[np.searchsorted(self.item, self.item)]

    def trials(self, choice: Ints) -> Trials:
        return Trials(
            item=self.item,
            order=self.order,
            options=np.full(len(choice), self.options),
            choice=choice,
            slot=self.slots[self.order, choice],
            gold=self.gold,
            gold_slot=self.slots[self.order, self.gold],
        )


class Decided(NamedTuple):
    choice: Ints
    shares: Floats  # this and the rest are the truth, over all items and orders
    flip_rate: float
    accuracy: float


def plan(options: int, items: int, design: Design, seed: int, rng: Rng, orders: int = 2) -> Plan:
    dealt = list(itertools.islice(showings(options, orders, design=design, seed=seed, shared=True), items))
    shown = [showing for hand in dealt for showing in hand]
    _, example, order = np.unique([hash(each.order) for each in shown], return_index=True, return_inverse=True)
    distinct = [shown[index] for index in example]
    squares: dict[int, dict[int, tuple[int, ...]]] = {}
    for number, showing in enumerate(distinct):
        if showing.square is not None:
            squares.setdefault(showing.square, {})[number] = showing.order
    rows = np.frombuffer(b"".join(bytes(each.order) for each in distinct), np.uint8).reshape(-1, options).astype(int)
    slots = np.empty_like(rows)
    np.put_along_axis(slots, rows, np.arange(options), axis=1)
    item = np.repeat(np.arange(items), len(dealt[0]))
    sharing = tuple(square_of(squares[number]) for number in sorted(squares)) or None
    gold = rng.integers(options, size=items)[item]
    return Plan(options, item, order[np.lexsort((order, item))], rows, slots, gold, sharing)


def by_slot(plan: Plan, rng: Rng, shares: Floats) -> Decided:
    """Draws a slot afresh in each trial."""
    size, same_slot = plan.options, float(np.square(shares).sum())
    alike = same_slot * _same_option(size) + (1 - same_slot) * (1 - _same_option(size)) / (size - 1)
    return Decided(plan.at(rng.choice(size, len(plan.item), p=shares)), shares, 1 - alike, 1 / size)


def uniform(plan: Plan, rng: Rng) -> Decided:
    return by_slot(plan, rng, _even(plan))


def first_third(plan: Plan, rng: Rng, share: float) -> Decided:
    """Random, but for a pull that gives the first third this share."""
    weights = third_weights(plan.options)[0]
    inside = weights / weights.sum()
    pull = (share - 1 / 3) / (inside @ weights - 1 / 3)
    return by_slot(plan, rng, (1 - pull) * _even(plan) + pull * inside)


def first_slot(plan: Plan, rng: Rng) -> Decided:
    """Takes the first slot 80% of the time, else any."""
    return by_slot(plan, rng, 0.2 * _even(plan) + 0.8 * (np.arange(plan.options) == 0))


def ignores_order(plan: Plan, rng: Rng) -> Decided:
    """Knows 70% of the items, and answers the rest with option 0, in every order."""
    known = plan.by_item(rng.random(len(plan.item))) < 0.7
    return Decided(np.where(known, plan.gold, 0), _even(plan), 0.0, 0.7 + 0.3 / plan.options)


def favourite_label(plan: Plan, rng: Rng) -> Decided:
    """Takes option 0 80% of the time, else any."""
    liking = 0.2 * _even(plan) + 0.8 * (np.arange(plan.options) == 0)
    choice = rng.choice(plan.options, len(plan.item), p=liking)
    return Decided(choice, _even(plan), 1 - float(np.square(liking).sum()), 1 / plan.options)


def item_and_order(plan: Plan, rng: Rng) -> Decided:
    """A fixed but arbitrary function of the item and the order, which is right at least half the time."""
    size = plan.options
    _, cell = np.unique(plan.item * len(plan.rows) + plan.order, return_inverse=True)
    known, guess = rng.random(len(cell))[cell] < 0.5, rng.integers(size, size=len(cell))[cell]
    return Decided(np.where(known, plan.gold, guess), _even(plan), 0.75 * (1 - 1 / size), 0.5 + 0.5 / size)


def item_slot(plan: Plan, rng: Rng) -> Decided:
    """Each item has a slot of its own that it always picks."""
    slot = plan.by_item(rng.integers(plan.options, size=len(plan.item)))
    return Decided(plan.at(slot), _even(plan), 1 - _same_option(plan.options), 1 / plan.options)


def order_slot(plan: Plan, rng: Rng, skills: tuple[float, float] = (0, 0)) -> Decided:
    """Each order has one of two chances of a right answer, and otherwise a slot of its own, for all items alike."""
    size = plan.options
    if size > ENUMERATE_UP_TO:
        slot, skill = rng.integers(size, size=len(plan.rows)), rng.choice(skills, len(plan.rows))
        mean = sum(skills) / 2
        alike = mean**2 + (1 - mean**2) / size
    else:
        # Among few orders, slots given out at random would be a real bias. So each slot gets equally many.
        every = np.array(list(itertools.permutations(range(size))))
        rank = rng.permutation(len(every))
        slot, skill = rank % size, np.array(skills)[rank // size % 2]
        mean, pick = float(skill.mean()), every[np.arange(len(every)), slot]
        both, neither = np.outer(skill, skill), np.outer(1 - skill, 1 - skill)
        pairs = both + (1 - both - neither) / size + neither * (pick[:, None] == pick)
        alike = float(pairs[~np.eye(len(every), dtype=bool)].mean())
        digits = size ** np.arange(size)[::-1]
        used = np.searchsorted(every @ digits, plan.rows @ digits)
        slot, skill = slot[used], skill[used]
    choice = np.where(rng.random(len(plan.item)) < skill[plan.order], plan.gold, plan.at(slot[plan.order]))
    return Decided(choice, _even(plan), 1 - alike, mean + (1 - mean) / size)


def _even(plan: Plan) -> Floats:
    return np.full(plan.options, 1 / plan.options)


def _same_option(size: int) -> float:
    """The chance that two distinct orders have the same option in a given slot."""
    return (math.factorial(size - 1) - 1) / (math.factorial(size) - 1)


FAIR: dict[str, Callable[[Plan, Rng], Decided]] = {
    "uniform": uniform,
    "ignores order": ignores_order,
    "favourite label": favourite_label,
    "item and order": item_and_order,
    "slot by item": item_slot,
    "slot by order": order_slot,
    "skill by order": partial(order_slot, skills=(0.3, 0.9)),
}
CHOOSERS = FAIR | {"45% first third": partial(first_third, share=0.45), "first slot": first_slot}
