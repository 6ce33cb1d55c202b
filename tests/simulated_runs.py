"""Runs made up for tests of the summary."""

from primacy.experiments.audit.summary import summarise
from primacy.runs.config import RunConfig
from primacy.runs.records import Record, Run
from primacy.tasks.orders import showings


def record(item, order, answer, gold=None, **more):
    """`answer` is an option, or a status other than ok."""
    choice, status = (None, answer) if isinstance(answer, str) else (answer, "ok")
    return Record(item=str(item), order=tuple(order), choice=choice, status=status, gold=gold, **more)


def drawn(options, items, choose, *, orders=2, design="balanced", seed=0, gold=lambda item: None):
    """Records in the orders that the design draws, answered by `choose(item, order)`."""
    hands = showings(options, orders, design=design, seed=seed, shared=True)
    return [
        record(item, showing.order, choose(item, showing.order), gold(item), square=showing.square)
        for item in range(items)
        for showing in next(hands)
    ]


def summary_of(records, design="balanced", **config):
    return summarise(Run(config=RunConfig(data="", data_hash="", design=design, **config), items={}, records=records))
