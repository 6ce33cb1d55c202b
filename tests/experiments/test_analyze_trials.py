"""A run's own trials.jsonl, read as a log."""

import dataclasses
import random

import pandas as pd
import pytest

from primacy.data.items import Item
from primacy.errors import InputError
from primacy.experiments.analyze.run import read_log
from primacy.experiments.audit.summary import summarise
from primacy.runs.config import RunConfig
from primacy.runs.records import Record, Run
from primacy.tasks.orders import showings


@pytest.fixture
def audit(tmp_path):
    rng, labels = random.Random(0), tuple("hgfedcba")
    items = {str(n): Item(id=str(n), text="", options=labels, gold=n % 8) for n in range(40)}
    records = []
    for item, shown in zip(items.values(), showings(8, 2, design="balanced", seed=3, shared=True), strict=False):
        for showing, (order, square) in enumerate(shown):
            choice = rng.choice([order[0], item.gold, item.gold, None])
            answer = {"choice": choice, "status": "refused" if choice is None else "ok", "gold": item.gold}
            records.append(Record(item=item.id, order=order, showing=showing, square=square, **answer))
        records.append(Record(item=item.id, order=tuple(range(8)), choice=0, gold=item.gold, status="ok", shipped=True))
    config = RunConfig(data="mail", data_hash="0", labels=labels, design="balanced", orders=2, shipped=True, seed=3)
    (tmp_path / "config.json").write_text(config.model_dump_json())
    (tmp_path / "trials.jsonl").write_text("".join(record.to_line() for record in records))
    return Run(config=config, items=items, records=records)


def append(folder, text):
    with (folder / "trials.jsonl").open("a") as file:
        file.write(text)


def test_the_figures_equal_the_audits(audit, tmp_path):
    run = read_log(tmp_path)
    assert (run.records, run.config.command, run.config.labels) == (audit.records, "analyze", audit.config.labels)
    assert summarise(run) == summarise(audit)


def test_without_a_configuration_the_records_are_still_whole(audit, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    frame = pd.read_json(tmp_path / "trials.jsonl", lines=True)
    for source in (tmp_path / "trials.jsonl", frame):
        run = read_log(source)
        assert (run.records, run.config.design) == (audit.records, None)


def test_a_torn_last_line_is_left_out_but_no_other(audit, tmp_path):
    append(tmp_path, '{"item": "40", "ord')
    run = read_log(tmp_path / "trials.jsonl")
    assert run.records == audit.records
    assert "cut short" in run.config.notes[-1]
    append(tmp_path, "\n" + audit.records[0].to_line())
    with pytest.raises(InputError, match="line 121"):
        read_log(tmp_path / "trials.jsonl")


def test_a_failed_call_counts_only_until_it_is_retried(audit, tmp_path):
    answered = dataclasses.replace(audit.records[0], item="new")
    append(tmp_path, dataclasses.replace(answered, choice=None, status="error").to_line())
    assert read_log(tmp_path).records[120].status == "error"
    append(tmp_path, answered.to_line())
    assert read_log(tmp_path).records[120:] == [answered]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"item": "x", "order": [0, 0], "choice": 0, "status": "ok"}', "each option's number once"),
        ('{"item": "x", "order": [1, 0], "choice": 0, "status": "ok"}', "has 8 labels"),
        ('{"item": "0", "order": [0, 1, 2, 3, 4, 5, 6, 7], "choice": 0, "gold": 5, "status": "ok"}', "another gold"),
    ],
)
def test_a_line_that_does_not_fit_is_named(audit, tmp_path, line, message):
    append(tmp_path, line + "\n")
    with pytest.raises(InputError, match=f"row 121: .*{message}"):
        read_log(tmp_path)
