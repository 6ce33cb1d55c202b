"""Logs in the long format, and what any table goes through: sources, filters and detection."""

import csv
import gc
import gzip
import json
import random

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from primacy.errors import InputError
from primacy.experiments.analyze.run import read_log
from primacy.experiments.audit.summary import summarise


def row(item, order, choice, gold=None, **more):
    return {"item": item, "order": order, "choice": choice, "gold": gold, **more}


def by_name(run):
    """Each record as the log gave it, whatever numbers the options got."""

    def name(record, option):
        return run.items[record.item].options[option] if isinstance(option, int) else option

    return [
        (r.item, [name(r, option) for option in r.order], name(r, r.choice) or r.status, name(r, r.gold))
        for r in run.records
    ]


def write_csv(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


@st.composite
def logs(draw):
    name = st.text('ab1 ,"|[é=', min_size=1, max_size=5).map(str.strip).filter(bool)
    lists = draw(st.lists(st.lists(name, min_size=2, max_size=5, unique=True), min_size=1, max_size=3))
    rows = []
    for item in range(draw(st.integers(1, 5))):
        options = draw(st.sampled_from(lists))
        gold = draw(st.sampled_from([*options, "tie", None]))
        for _ in range(draw(st.integers(1, 3))):
            choice = draw(st.sampled_from([*options, "tie", None]))
            rows.append(row(str(item), list(draw(st.permutations(options))), choice, gold))
    return draw(st.permutations(rows))


@given(logs())
def test_every_trial_keeps_its_names_in_every_format(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("log")
    (folder / "log.jsonl").write_text("".join(json.dumps(one) + "\n" for one in rows))
    write_csv(folder / "log.csv", [one | {"order": json.dumps(one["order"])} for one in rows])
    pd.DataFrame(rows).to_csv(folder / "pandas.csv")
    expected = [(one["item"], one["order"], one["choice"] or "unparsed", one["gold"]) for one in rows]
    for source in (rows, pd.DataFrame(rows), *folder.iterdir()):
        assert by_name(read_log(source)) == expected


@given(st.lists(st.fixed_dictionaries(dict.fromkeys(row(0, 0, 0), st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text("ab|[],'", max_size=6), st.lists, max_leaves=4
))), min_size=1, max_size=3))  # fmt: skip
def test_any_cells_give_a_run_or_a_message_with_the_row(rows):
    try:
        outcome = len(read_log(rows).records) == len(rows)
    except InputError as error:
        outcome = str(error).startswith("the log, row ")
    assert outcome


def test_one_list_is_numbered_alike_for_all_items():
    run = read_log([row(1, "c|a|b", "a"), row(2, "b | c | a", "c"), row(3, "c|a|b", "b")], judge=True)
    assert run.config.labels == run.config.candidates == ("a", "b", "c")
    assert [record.order for record in run.records] == [(2, 0, 1), (1, 2, 0), (2, 0, 1)]
    assert (run.config.command, run.config.design, run.config.ties_offered) == ("analyze", None, True)


def test_shared_lists_are_sorted_and_an_items_own_is_as_first_shown():
    run = read_log([row(1, "b|a", "a"), row(2, "b|a", "a"), row(3, "z|x|y", "x", "y"), row(3, "x|y|z", "z", "y")])
    assert run.config.labels is None
    assert [item.options for item in run.items.values()] == [("a", "b"), ("a", "b"), ("z", "x", "y")]
    assert [(r.order, r.choice, r.gold) for r in run.records[2:]] == [((0, 1, 2), 1, 2), ((1, 2, 0), 0, 2)]


def test_numbers_are_names_and_never_slots(tmp_path):
    pd.DataFrame([row(1, [10, 2, 1], 2, 1), row(1, [1, 10, 2], None, 1)]).to_csv(tmp_path / "log.csv", index=False)
    run = read_log(tmp_path / "log.csv")  # pandas wrote the choice as 2.0
    assert run.config.labels == ("1", "2", "10")
    assert by_name(run) == [("1", ["10", "2", "1"], "2", "1"), ("1", ["1", "10", "2"], "unparsed", "1")]


def test_an_option_named_tie_is_that_option():
    run = read_log([row(1, "scarf|tie", "tie", "tie"), row(2, "a|b", "Tie", "tie"), row(3, "None|NA", "None")])
    assert [(r.status, r.choice, r.gold) for r in run.records] == [("ok", 1, 1), ("tie", None, "tie"), ("ok", 0, None)]


def test_repeats_are_numbered_and_a_late_gold_and_text_reach_the_item():
    run = read_log([row(1, "a|b", "a"), row(1, "b|a", "a"), row(1, ["a", "b"], "b", "b", text="Hi"), row(1, "a|b", "")])
    assert [(record.repeat, record.gold) for record in run.records] == [(0, 1), (0, 1), (1, 1), (2, 1)]
    assert (run.items["1"].text, run.config.repeats) == ("Hi", 3)


def test_a_status_column_says_why_there_is_no_choice():
    run = read_log([row(1, "a|b", "", status="refused"), row(2, "a|b", "", status="200")])
    assert [record.status for record in run.records] == ["refused", "unparsed"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (row(1, "b|a", "c", "a"), "choice 'c' is not in the order"),
        (row(1, "b|a", "0", "a"), "name rather than its slot"),
        (row(1, "b|a", "a", "z"), "gold 'z' is not in the order"),
        (row(1, "b|a", "a", "b"), "has the gold 'b', but 'a' on an earlier row"),
        (row(1, "c|a", "a", "a"), "other options .* 'b', 'c'"),
        (row(1, "a|a", "a", "a"), "'a' twice"),
        (row(1, "a, b", "a", "a"), r"has 1 options.*a\|b\|c"),
        (row(1, "a||b", "a", "a"), "without a name"),
        (row(1, "[" * 5000 + "]" * 5000, "a", "a"), "has 1 options"),
        (row("", "a|b", "a", "a"), "'item' is empty"),
    ],
)
def test_a_bad_row_is_named(tmp_path, second, message):
    with pytest.raises(InputError, match=f"log.csv, row 3: .*{message}"):
        read_log(write_csv(tmp_path / "log.csv", [row(1, "a|b", "a", "a"), second]))
    assert gc.isenabled()


def test_a_log_saved_by_a_spreadsheet_and_split_in_two(tmp_path):
    (tmp_path / "1.txt").write_text("Export\r\n\r\nItem ID;Order;CHOICE\r\n1;é|b;é\r\n", encoding="utf-16")
    (tmp_path / "2.gz").write_bytes(gzip.compress(json.dumps(row(1, ["b", "é"], "b")).encode()))
    run = read_log([tmp_path / "1.txt", tmp_path / "2.gz", tmp_path / "2.gz"])
    assert by_name(run) == [("1", ["é", "b"], "é", None), ("1", ["b", "é"], "b", None)]


def test_where_picks_one_model_or_all():
    rows = [row(1, "a|b", "a", Model="small"), row(1, "a|b", "b", Model="large")]
    pooled, large = read_log(rows, where={"model": "*"}), read_log(rows, where={"model": "large"})
    assert [record.choice for record in pooled.records] == [0, 1]
    assert [record.choice for record in large.records] == [1]
    assert pooled.config.data_hash != large.config.data_hash
    with pytest.raises(InputError, match=r"No row .* 'large', 'small'"):
        read_log(rows, where={"model": "tiny"})
    with pytest.raises(InputError, match="no column 'seed'"):
        read_log(rows, where={"seed": "1"})


def test_what_is_no_log_gets_a_message(tmp_path):
    empty, long = tmp_path / "empty.csv", write_csv(tmp_path / "long.csv", [row(1, "a|b", "a")])
    empty.write_text("item,order,choice\n")
    table = write_csv(tmp_path / "table.csv", [{"winner_original": 1, "winner_swapped": 2}])
    cases = {
        "does not exist": tmp_path / "missing.csv",
        "has no rows": empty,
        "folder without": tmp_path,
        "no log to read": [],
        "without 'order'": [{"item": 1, "choice": "a"}],
        "Analyse them separately": [long, table],
    }
    for message, source in cases.items():
        with pytest.raises(InputError, match=message):
            read_log(source)
    with pytest.raises(InputError, match="are for verdict tables"):
        read_log(long, verdicts="slot")


def test_the_summary_finds_a_planted_bias_and_notices_shared_orders():
    rng, names = random.Random(0), list("hgfedcba")
    orders = [rng.sample(names, 8) for _ in range(40)]
    shown = [(item, order) for item in range(300) for order in rng.sample(orders, 2)]
    summary = summarise(read_log([row(item, order, order[0]) for item, order in shown]))
    assert (summary.verdict, summary.effects, summary.resampling) == ("biased", ["primacy"], "items_and_orders")
    flips = [shown[at][1][0] != shown[at + 1][1][0] for at in range(0, 600, 2)]
    assert summary.flip_rate.value == pytest.approx(sum(flips) / 300)
