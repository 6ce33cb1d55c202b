import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from report_runs import listed

from primacy.errors import InputError
from primacy.experiments.audit.examples import trial_rows
from primacy.render.export import write_csv


def round_trip(folder, *values):
    path = folder / "trials.csv"
    write_csv([{"value": value} for value in values], path)
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row["value"] for row in csv.DictReader(file)]


def test_a_row_names_options_and_counts_slots_from_one():
    run = listed([("7", (2, 0, 1), 2), ("7", (1, 2, 0), 1), ("7", (0, 1, 2), "refused")], gold=1)
    columns = ("order", "choice", "chosen_slot", "gold", "gold_slot", "correct", "status")
    assert [tuple(row[column] for column in columns) for row in trial_rows(run)] == [
        (["c", "a", "b"], "c", 1, "b", 3, False, "ok"),
        (["b", "c", "a"], "b", 1, "b", 1, True, "ok"),
        (["a", "b", "c"], None, None, "b", 2, None, "refused"),
    ]


def test_a_judges_rows_name_candidates_and_credit_a_right_tie():
    (row,) = trial_rows(listed([("1", (1, 0), "tie")], gold="tie", judge=True, candidates=("old", "new")))
    assert (row["order"], row["choice"], row["chosen_slot"], row["correct"]) == (["new", "old"], "tie", None, True)


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\rx", " =1+1"]
    assert round_trip(tmp_path, *formulas) == [f"'{text}" for text in formulas]
    assert round_trip(tmp_path, -1.5, -3, None, "a=b") == ["-1.5", "-3", "", "a=b"]


def test_awkward_text_is_written(tmp_path):
    broken, order, long = round_trip(tmp_path, "a\0b\ud800", ["a|b", '猫"'], "x" * 40_000)
    assert broken == r"a\x00b\ud800"
    assert json.loads(order) == ["a|b", '猫"']
    assert len(long) <= 32_767 and "[...]" in long


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from('=+-@\t\r\n",; ')))
def test_any_text_survives_and_none_starts_a_formula(tmp_path_factory, text):
    (cell,) = round_trip(tmp_path_factory.getbasetemp(), text)
    assert cell in (text, f"'{text}") and not cell.startswith(tuple("=+-@\t\r"))


def test_an_unwritable_path_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file/trials"):
        write_csv([{"a": 1}], tmp_path / "file" / "trials.csv")
