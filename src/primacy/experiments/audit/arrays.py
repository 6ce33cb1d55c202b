"""Turn records into the arrays that the statistics take, and work out how their orders were drawn."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from primacy.data.items import Item
from primacy.runs.config import RunConfig
from primacy.runs.records import Record, names_in, shown_cells
from primacy.stats.redraws import MOST_ORDERS, find_squares, gold_is_placed, orders_are_shared, square_of
from primacy.stats.slots import in_equal_parts, in_parts
from primacy.stats.trials import MISSING, TIE, Ints, Sharing, Trials
from primacy.tasks.orders import Order


@dataclass(frozen=True, kw_only=True)
class Arrays:
    items: int
    drawn: Trials  # all but the extra trials, in the shipped order or in the sample that measures noise
    repeated: Trials  # those and that sample
    shipped: Trials  # every trial in the shipped order, extra or drawn
    others: Trials  # the drawn trials in any other order
    picked: Trials  # the drawn trials that picked a slot; for summaries, each one's parts
    choices: int  # the trials behind those
    sharing: Sharing
    sources: Ints  # for each drawn trial, its record's place
    # Whether the shared orders are a sample. Where all K! occur, but unequally, only the figures on slots suffer.
    shared: bool


def is_drawn(record: Record, config: RunConfig) -> bool:
    return not record.shipped and not _in_noise_sample(record, config)


def _in_noise_sample(record: Record, config: RunConfig) -> bool:
    return config.design is not None and record.repeat >= config.repeats


def to_arrays(records: Sequence[Record], config: RunConfig, items: Mapping[str, Item] | None = None) -> Arrays:
    """Numbers and positions depend on the records' contents alone, so their order cannot change a figure."""

    def column(values: Iterable[int], dtype: type = np.int32) -> Ints:
        return np.fromiter(values, dtype, len(records))

    same = originals(items or {}, config)
    names = [same.get(record.item, record.item) for record in records]
    # A dict keeps the ids nearly sorted, where a set would scatter them over the memory.
    numbers = {name: number for number, name in enumerate(sorted(dict.fromkeys(names)))}
    # A tuple of integers hashes alike in every process, and sorting a million hashes is far cheaper than the tuples.
    hashes, example, order = np.unique(
        column((hash(record.order) for record in records), np.int64), return_index=True, return_inverse=True
    )
    item = column(map(numbers.__getitem__, names))
    choice = column(_choice(record) for record in records)
    gold = column(MISSING if r.gold is None else TIE if r.gold == "tie" else r.gold for r in records)
    slot, gold_slot = (
        column(r.order.index(o) if o >= 0 else MISSING for r, o in zip(records, options.tolist(), strict=True))
        for options in (choice, gold)
    )
    if several := any(record.choices is not None or record.target is not None for record in records):
        choice, gold, gold_slot = _numbered(records, choice)
    extra = column(record.shipped for record in records).astype(bool)
    noise = column(_in_noise_sample(record, config) for record in records).astype(bool)
    unsorted = Trials(
        item=item,
        order=order.astype(np.int32),
        options=column(len(record.order) for record in records),
        choice=choice,
        slot=slot,
        gold=gold,
        gold_slot=gold_slot,
    )
    position = np.lexsort((gold, choice, item.astype(np.int64) * len(hashes) + order))
    trials, extra, noise = unsorted.where(position), extra[position], noise[position]
    identities = [hash(tuple(range(size))) for size in np.unique(trials.options).tolist()]
    identity = np.isin(hashes, identities)[trials.order]
    drawn, recorded = trials.where(~extra & ~noise), _recorded_squares(records, order)
    sharing = _inferred_sharing(records, config, drawn, example) if recorded is None else recorded
    picked = drawn.picked()
    choices = len(picked)
    if (scored := column(record.scores is not None for record in records).astype(bool)[position]).any():
        kept = [records[index] for index in position[scored].tolist()]
        scores, orders = np.array([record.scores for record in kept]), np.array([record.order for record in kept])
        picked, choices = in_parts(trials.where(scored), scores, orders), len(kept)
    if several and not all(record.choice is not None for record in records if record.credited):
        kept = [records[index] for index in position[~extra & ~noise].tolist()]
        credited = np.array([len(record.credited) for record in kept])
        options = np.array([option for record in kept for option in record.credited])
        slots = np.array([record.order.index(option) for record in kept for option in record.credited])
        if choices := int(np.count_nonzero(credited)):
            picked = in_equal_parts(drawn.where(credited > 0), credited[credited > 0], options, slots)
    if items and not config.labels and len(alike := originals(items, config, any_order=True)) > len(same):
        picked = _regrouped(picked, [alike.get(item, item) for item in numbers])
    return Arrays(
        items=len(numbers),
        drawn=drawn,
        repeated=trials.where(~extra),
        shipped=trials.where(identity & ~noise),
        others=trials.where(~extra & ~identity & ~noise),
        picked=picked,
        choices=choices,
        sharing=sharing,
        sources=position[~extra & ~noise],
        shared=sharing is not None and not _uses_every_order(drawn),
    )


def confounding(config: RunConfig, drawn: Trials) -> str | None:
    """Why a log made elsewhere cannot separate slot from content, if it cannot."""
    if config.design is not None or not len(drawn):
        return None
    own_options = config.labels is None and not config.judge
    distinct = [(options, len(np.unique(group.order))) for options, group in drawn.by_options()]
    single = np.count_nonzero(drawn.opens_cell & (drawn.orders == 1))
    if all(orders == 1 for _, orders in distinct) or (own_options and 2 * single > drawn.items):
        return "The log has one order an item. That cannot show flips or separate slot from content."
    if own_options and all(orders < min(options, drawn.items) for options, orders in distinct):
        return "The log's orders are too few to put each option in each slot, so it cannot separate slot from content."
    if own_options and gold_is_placed(drawn):
        return "The gold is in some slots more often than shuffling explains, so slot cannot be separated from content."
    return None


def _regrouped(trials: Trials, groups: Sequence[str]) -> Trials:
    """Items that list the same options in another order can share prompts, so their slots are one piece of evidence."""
    merged = replace(trials, item=np.unique(groups, return_inverse=True)[1][trials.item])
    return merged.where(np.lexsort((merged.order, merged.item)))


def _uses_every_order(drawn: Trials) -> bool:
    return all(len(np.unique(group.order)) == math.factorial(size) for size, group in drawn.by_options())


def _numbered(records: Sequence[Record], choice: Ints) -> tuple[Ints, Ints, Ints]:
    """The choices, golds and golds' slots, where an answer or a gold is no one option.

    An answer gets a number, and the gold is that number where it is right. A ranking's one best option has a slot.
    """
    others = sorted({repr(record.answer) for record in records if record.status == "ok" and record.choice is None})
    first = max(len(record.order) for record in records)
    numbers = {answer: number for number, answer in enumerate(others, first)}
    choice, gold, gold_slot = choice.copy(), np.full_like(choice, MISSING), np.full_like(choice, MISSING)
    for index, record in enumerate(records):
        if record.status == "ok" and record.choice is None:
            choice[index] = numbers[repr(record.answer)]
        if record.target is not None:
            gold[index] = choice[index] if record.right else first + len(others)
        if isinstance(record.gold, int):  # the one passage that holds the answer
            gold_slot[index] = record.order.index(record.gold)
        if (
            isinstance(grades := record.target, tuple)
            and record.choice is not None
            and len(grades) == len(record.order)
            and grades.count(max(grades)) == 1
        ):
            gold_slot[index] = record.order.index(grades.index(max(grades)))
    return choice, gold, gold_slot


def _choice(record: Record) -> int:
    if record.status == "ok" and record.choice is not None:
        return record.choice
    return TIE if record.status == "tie" else MISSING


def _recorded_squares(records: Sequence[Record], order: Ints) -> Sharing:
    rows: defaultdict[tuple[int, int], dict[int, Order]] = defaultdict(dict)
    for record, number in zip(records, order.tolist(), strict=True):
        if record.square is not None and not record.shipped:
            rows[len(record.order), record.square][number] = record.order
    if not rows:
        return None
    squares = [square_of(rows[key]) for key in sorted(rows)]
    # Lines pooled from several runs can reuse a square's number or its rows. Those orders are re-drawn singly.
    uses = np.bincount(np.concatenate([square.orders for square in squares]))
    return tuple(
        square
        for square in squares
        if uses[square.orders].max() == 1 and np.diff(np.sort(square.rows, axis=0), axis=0).all()
    )


def _inferred_sharing(records: Sequence[Record], config: RunConfig, drawn: Trials, example: Ints) -> Sharing:
    # Where each item has its own options, equal tuples are not the same order.
    if config.design is not None or (config.labels is None and not config.judge) or not orders_are_shared(drawn):
        return None
    numbers = np.unique(drawn.order).tolist()
    if len(numbers) == 1:
        return None  # no order was drawn at random: the figures describe this one
    return find_squares({n: records[example[n]].order for n in numbers}) if len(numbers) <= MOST_ORDERS else ()


# Rows that give a model the same prompts are one item, however often a file repeats them.


def originals(items: Mapping[str, Item], config: RunConfig, *, any_order: bool = False) -> dict[str, str]:
    """For each item that repeats another, the least of their ids. With `any_order`, their options may be rearranged.

    Items whose prompts were not stored whole, as in a log without texts, cannot be told to be the same.
    """
    names, firsts, found = names_in(config), dict[Hashable, str](), {}
    for name in sorted(name for name, item in items.items() if item.text or item.row or config.template):
        item = items[name]
        cells = shown_cells(item, names)
        lacks_cells = bool(names - {"text"}) and not cells
        if lacks_cells or not (item.text or cells or (config.template and not config.labels)):
            continue
        options = None if config.labels else frozenset(item.options) if any_order else item.options
        key = (item.text if "text" in names else None, options, *cells.items())
        if (first := firsts.setdefault(key, name)) != name:
            found[name] = first
    return found
