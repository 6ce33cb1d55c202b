"""Simulated runs with planted effects, for the report's tests."""

import numpy as np

from primacy.data.items import Item
from primacy.runs.config import RunConfig
from primacy.runs.records import Record, Run
from primacy.tasks.orders import showings


def simulate(options=4, items=60, *, pull=0.5, unread=0.0, ties=0.0, labels=None, text=None, reply="Hmm.", **settings):
    """A chooser that takes an early slot with chance `pull`, and else the gold."""
    labels = labels or tuple(f"label_{number}" for number in range(options))
    defaults = {"data": "tickets", "data_hash": "0f" * 8, "model": {"name": "tiny"}, "design": "balanced", "orders": 2}
    config = RunConfig(**(defaults | {"labels": labels} | settings))
    rng = np.random.default_rng(0)

    def record(item, order, **keys):
        keys |= {"item": item.id, "order": order, "gold": item.gold}
        if rng.random() < unread:
            return Record(choice=None, status="unparsed", reply=reply, **keys)
        if rng.random() < ties:
            return Record(choice=None, status="tie", **keys)
        early = order[int(options * rng.random() ** 4)]
        return Record(choice=early if rng.random() < pull else item.gold, status="ok", **keys)

    plan = showings(options, config.orders or 2, design=config.design or "paper", seed=0, shared=not config.judge)
    by_id, records = {}, []
    for number, shown in zip(range(items), plan, strict=False):
        item = Item(
            id=str(number), text=f"{text or 'Ticket'} {number}", options=labels, gold=int(rng.integers(options))
        )
        by_id[item.id] = item
        for showing, (order, square) in enumerate(shown):
            records += [record(item, order, showing=showing, square=square, repeat=n) for n in range(config.repeats)]
        if config.shipped:
            records.append(record(item, tuple(range(options)), shipped=True))
    return Run(config=config, items=by_id, records=records)


def listed(trials, options=("a", "b", "c"), gold=None, **settings):
    """A log's run from (item, order, answer) triples. An answer is an option's number or a status."""
    records = [
        Record(item=item, order=order, gold=gold, choice=answer, status="ok")
        if isinstance(answer, int)
        else Record(item=item, order=order, gold=gold, choice=None, status=answer)
        for item, order, answer in trials
    ]
    items = {one.item: Item(id=one.item, text="", options=options[: len(one.order)], gold=gold) for one in records}
    return Run(config=RunConfig(command="analyze", data="log", data_hash="0", **settings), items=items, records=records)
