"""What twins are audited on must be new to them."""

from pathlib import Path

import pytest

import primacy
from primacy.experiments.twins.recipes import recipe_of
from primacy.experiments.twins.sets import audit_sets, lessons_of, read_sets

TAUGHT = {"mix": {"labelled": 1}, "taught_labels": True, "options": 3}


def rows(word, counts):
    return "".join(f"{word} {n} of l{label},l{label}\n" for label, count in enumerate(counts) for n in range(count))


def audited_and_taught(source, data_dir=None):
    recipe = recipe_of("smoke", TAUGHT | {"data": source})
    datasets = read_sets(recipe, data_dir)
    audited = audit_sets(datasets, recipe, len, None)
    return audited, lessons_of(datasets, audited, recipe, len)[0]


def test_one_list_is_taught_on_other_items_and_the_next_is_never_seen():
    Path("own.csv").write_text("text,label\n" + rows("item", [90, 90, 90, 40, 40, 40, 10]))
    audited, lessons = audited_and_taught("own.csv")
    assert {name: kept.labels for name, kept in audited.items()} == {
        "own-taught": ["l0", "l1", "l2"],
        "own-unseen": ["l3", "l4", "l5"],
    }
    assert sorted(lessons) == ["l0", "l1", "l2", "l6"]
    asked = {row["text"] for kept in audited.values() for row in kept.rows}
    assert all(text.endswith(label) and text not in asked for label, texts in lessons.items() for text in texts)


def test_a_named_set_is_taught_from_its_training_split_less_any_text_that_is_audited():
    names = ["Refund_not_showing_up", "age_limit", "atm_support", "change_pin", "exchange_rate", "pin_blocked"]
    asked = [f"asked {n} {slot},{name}\n" for slot, name in enumerate(names) for n in range(9 if slot < 3 else 5)]
    taught = [f"taught {slot},{name}\n" for slot, name in enumerate(names)]
    Path("test.csv").write_text("".join(["text,category\n", *asked]))
    Path("train.csv").write_text("".join(["text,category\n", *taught, asked[0]]))
    audited, lessons = audited_and_taught("banking77", ".")
    assert [len(kept.rows) for kept in audited.values()] == [27, 15]
    assert lessons == {"refund not showing up": ["taught 0"], "age limit": ["taught 1"], "atm support": ["taught 2"]}


def test_a_set_with_no_labels_to_spare_has_only_the_taught_list():
    Path("own.csv").write_text("text,label\n" + rows("item", [30, 30, 30]))
    assert list(audited_and_taught("own.csv")[0]) == ["own-taught"]


def test_taught_labels_need_rows_that_teach_them():
    with pytest.raises(primacy.InputError, match="needs `labelled` rows"):
        recipe_of("smoke", {"taught_labels": True})
