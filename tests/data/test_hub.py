"""Data from the `datasets` library, as an object and saved as Parquet."""

import datasets
import pyarrow as pa
import pytest

from primacy.data.loader import load_dataset
from primacy.errors import InputError

PICTURE = {"bytes": b"\x89PNG", "path": None}


def hub_set(columns, **features):
    table = pa.table(columns)
    kinds = datasets.Features({**datasets.Features.from_arrow_schema(table.schema), **features})
    return datasets.Dataset(table.cast(kinds.arrow_schema), info=datasets.DatasetInfo(features=kinds))


def classes(*names):
    return datasets.ClassLabel(names=list(names))


@pytest.fixture(params=["object", pytest.param("parquet", marks=pytest.mark.slow)])
def load(request, tmp_path):
    def load(source, **flags):
        if request.param == "parquet":
            source.to_parquet(source := tmp_path / "saved.parquet")
        return load_dataset(source, **flags)

    return load


def right(dataset):
    return [None if item.gold is None else item.options[item.gold] for item in dataset.items]


def test_a_number_indexes_the_class_names(load):
    reviews = hub_set({"text": list("abc"), "label": [0, 1, -1]}, label=classes("neg", "pos"))
    assert (load(reviews).labels, right(load(reviews))) == (("neg", "pos"), ["neg", "pos", None])
    assert right(load(reviews, labels="Pos,Neg")) == ["Neg", "Pos", None]
    columns = {"question": list("abc"), "choices": [["x", "y", "z"]] * 3, "answer": [0, 1, 2]}
    assert right(load(hub_set(columns, answer=classes("B", "A", "C")))) == ["y", "x", "z"]


def test_other_names_for_the_classes_need_the_flag():
    reviews = hub_set({"text": list("ab"), "label": [0, 1]}, label=classes("neg", "pos"))
    with pytest.raises(InputError, match=r"neg, pos.*--gold-as index"):
        load_dataset(reviews, labels="good,bad")
    assert right(load_dataset(reviews, labels="bad,good", gold_as="index")) == ["bad", "good"]


def test_class_names_that_are_the_options():
    columns = {"question": list("ab"), "choices": [["no", "yes"], ["yes", "no"]], "answer": [0, 0]}
    assert right(load_dataset(hub_set(columns, answer=classes("yes", "no")))) == ["yes", "yes"]


def test_media_are_left_out_unless_a_question_may_need_them(load):
    calls = hub_set({"audio": [PICTURE] * 2, "text": list("ab"), "label": list("xy")}, audio=datasets.Audio())
    assert right(load(calls)) == ["x", "y"]
    columns = {"image": [None, PICTURE], "question": list("ab"), "choices": [["x", "y"]] * 2, "answer": list("xy")}
    quiz = hub_set(columns, image=datasets.Image())
    with pytest.raises(InputError, match="'image' holds pictures"):
        load(quiz)
    assert right(load(quiz.select([0]))) == ["x"]


def test_media_cannot_be_the_text():
    calls = hub_set({"audio": [PICTURE] * 2, "label": list("xy")}, audio=datasets.Audio())
    with pytest.raises(InputError, match="holds no text"):
        load_dataset(calls, text="audio")


@pytest.mark.parametrize(("hidden", "shown", "kind"), [(-1, 1, classes("A", "B")), ("", "B", datasets.Value("string"))])
def test_the_split_that_has_its_gold_is_read(hidden, shown, kind):
    def split(name, label):
        return hub_set({"question": [name], "choices": [["x", "y"]], "label": [label]}, label=kind)

    golds = {"train": shown, "validation": shown, "test": hidden}
    splits = datasets.DatasetDict({name: split(name, gold) for name, gold in golds.items()})
    assert [(item.text, item.gold) for item in load_dataset(splits).items] == [("validation", 1)]
    for flags in ({"split": "test"}, {"graded": False}):
        assert [(item.text, item.gold) for item in load_dataset(splits, **flags).items] == [("test", None)]
