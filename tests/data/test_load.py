import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from primacy.data.loader import fingerprint, load_dataset, sample
from primacy.errors import InputError

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def load(tmp_path):
    def load(content, name="data.csv", **flags):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return load_dataset(tmp_path / name, **flags)

    return load


def parts(dataset):
    return [(item.text, item.options, item.gold) for item in dataset.items]


def test_labels_are_the_sorted_gold_values_and_stay_strings(load):
    dataset = load("Message,Category,note\na,null,x\nb,None,\nc,NA,\nd,007,\ne,,\n")
    assert dataset.labels == ("007", "NA", "None", "null")
    assert [(item.id, item.gold) for item in dataset.items] == [("0", 3), ("1", 2), ("2", 1), ("3", 0), ("4", None)]
    assert dataset.columns == {"text": "Message", "gold": "Category"}
    assert dataset.items[0].row["note"] == "x"


def test_slips_in_typing_a_label_make_no_new_option(load):
    dataset = load("text,label\na,refund\nb,Refund.\nc,refund\nd,cancel\n")
    assert dataset.labels == ("cancel", "refund")
    assert [item.gold for item in dataset.items] == [1, 1, 1, 0]
    assert any("'Refund.'" in note for note in dataset.notes)


CHOICES = [{"text": "cat", "label": "A"}, {"text": "dog", "label": "B"}]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("question,A,B,C,answer\nWho barks?,cat,dog,,B\n", {}),
        ("Correct Answer,Option 2,Option 1,Question\ndog,dog,cat,Who barks?\n", {}),
        ("q,x,y,right\nWho barks?,cat,dog,y\n", {"text": "Q", "options": "x, y", "gold": "right"}),
        ("Who barks?,cat,dog,B\n", {}),
        ("q1,Who barks?,cat,dog,B\n", {}),
        ('question,choices,answer\nWho barks?,"[""cat"", ""dog""]",2\n', {}),
        ("question,choices,answer\nWho barks?,\"['cat', 'dog']\",(b)\n", {}),
        ("question,choices,answer\nWho barks?,['cat' 'dog'],2.0\n", {}),
        ("question,choices,answer\nWho barks?,cat | dog,1\n", {"gold_as": "index"}),
        ({"question": "Who barks?", "options": {"B": "dog", "A": "cat"}, "answer": "B"}, {}),
        ({"question": "Who barks?", "choices": {"text": ["cat", "dog"], "label": ["1", "2"]}, "answerKey": "2"}, {}),
        ({"question": {"stem": "Who barks?", "choices": CHOICES}, "answerKey": "B"}, {}),
        *[
            ({"q": {"stem": "Who barks?", "all": CHOICES}, "answer": "B"}, {"text": "q.stem", "options": path})
            for path in ("q.all", "q.all[].text", "q.all.text", ["q.all[0].text", "q.all[1].text"])
        ],
    ],
)
def test_layouts_of_one_question(load, content, flags):
    dataset = load(content if isinstance(content, str) else json.dumps(content), **flags)
    assert parts(dataset) == [("Who barks?", ("cat", "dog"), 1)]


@pytest.mark.parametrize(
    "content",
    [
        "Where is it?,card\nPay me back,refund\n",
        "card\tWhere is it?\nrefund\tPay me back\n",
        "7,Where is it?,card\n9,Pay me back,refund\n",
        "text,label,n\nWhere is it?,card,1\nPay me back,refund,2\nTotal,,3\n",
    ],
)
def test_layouts_of_a_classification(load, content):
    assert parts(load(content)) == [("Where is it?", ("card", "refund"), 0), ("Pay me back", ("card", "refund"), 1)]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("\ufeffb, c \r\n\r\n[a]\r\n", "labels.txt"),
        ('["b, c", "[a]"]', "labels.txt"),
        ('{"labels": [{"name": "b, c"}, {"name": "[a]"}]}', "labels.json"),
        ('{"id2label": {"1": "[a]", "0": "b, c"}}', "labels.json"),
        ('{"[a]": 1, "b, c": 0}', "labels.json"),
        ('label\n"b, c"\n[a]\n', "labels.csv"),
    ],
)
def test_label_files_keep_their_order(tmp_path, content, name):
    (tmp_path / name).write_bytes(content.encode())
    assert parts(load_dataset(["hello"], labels=tmp_path / name)) == [("hello", ("b, c", "[a]"), None)]


def test_a_frame_has_gaps_and_arrays():
    frame = pd.DataFrame(
        {"question": ["a", "b", "c"], "choices": [np.array(["x", "y"])] * 3, "answer": [0, np.nan, 1]},
        index=pd.Index([7, 8, 9], name="id"),
    )
    for source in (frame, frame.convert_dtypes()):
        dataset = load_dataset(source)
        assert [(item.id, item.gold) for item in dataset.items] == [("7", 0), ("8", None), ("9", 1)]
        assert dataset.labels == ("x", "y")


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("question,A,B,answer\nq,x,y,A\nr,x,x,A\n", {}, "row 3: options 1 and 2 are both 'x'"),
        ("question,A,B,C,answer\nq,x,,y,A\n", {}, "row 2: option 2 is empty"),
        ("question,A,B,answer\nq,x,,A\n", {}, "row 2: 1 option"),
        ("id,text,label\n1,a,x\n1,b,y\n", {}, "row 3: the id '1' is also that of row 2"),
        ("text,label\na,x\nb,z\n", {"labels": ["x", "y"]}, "row 3: the gold 'z'"),
        ("text,label\na,x\n", {"labels": ["x", "x"]}, "labels 1 and 2"),
        ("text,label\na,x\nb,y\n", {"gold": "truth"}, "no column 'truth', which --gold names.*text, label"),
        ("id,title,label\n1,a,x\n2,b,y\n", {}, "--text"),
        ("text\na\n", {}, "--labels"),
        ("text,label\n", {}, "no rows"),
        ("input,output_1,output_2,label\nq,a,b,1\n", {}, "--judge"),
        ("text,label\na,x\n", {"judge": True}, "--options"),
        ("text,label\na,x\n", {"split": "test"}, "--split"),
        ('{"text": {"en": "a"}, "label": "x"}', {}, "by path"),
    ],
)
def test_bad_input_names_the_row_or_the_flag(load, content, flags, message):
    with pytest.raises(InputError, match=message):
        load(content, **flags)


def test_a_template_can_do_without_a_text(load):
    dataset = load("id,title,label\n1,a,x\n2,b,y\n", need_text=False)
    assert [(item.text, item.row["title"]) for item in dataset.items] == [("", "a"), ("", "b")]


def test_skipped_rows_are_counted_and_keep_their_numbers(load):
    dataset = load("question,A,B,C,answer\nq,x,y,Both A and B,C\n,x,y,z,A\nr,x,y,vitamin A and B,C\n")
    assert [item.id for item in dataset.items] == ["2"]
    assert dataset.skipped == {"an option refers to others by position": 1, "no text": 1}


def test_the_examples_load_without_flags():
    assert Counter(item.gold for item in load_dataset(EXAMPLES / "questions.csv").items) == {0: 6, 1: 6, 2: 6, 3: 6}
    pairs = load_dataset(EXAMPLES / "judge_pairs.jsonl", judge=True)
    assert Counter(item.gold for item in pairs.items) == {0: 10, 1: 10, "tie": 4}


GROUPED = [{"text": f"item {number}", "label": f"label {number // 100}"} for number in range(400)]


@given(st.integers(1, 400), st.integers(0, 500), st.integers(0, 2**40))
def test_samples_are_nested(limit, more, seed):
    dataset = load_dataset(GROUPED[::4])
    larger = sample(dataset, limit + more, seed)
    assert sample(dataset, limit, seed) == larger[:limit] == sample(dataset, None, seed)[:limit]


def test_a_sample_spans_a_file_grouped_by_label():
    dataset = load_dataset(GROUPED)
    counts = Counter(item.gold for item in sample(dataset, 100, 0))
    assert all(13 <= counts[gold] <= 37 for gold in range(4))  # 25, give or take 3.2 standard deviations
    assert sample(dataset, 100, 0) != sample(dataset, 100, 1)


def test_the_hash_seed_changes_nothing():
    code = "from primacy.data.loader import *; from primacy.data.items import *; "
    code += "d = load_dataset('demo'); print(fingerprint(d), sample(d, 5, 0))"
    outputs = {
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1


def test_the_fingerprint_follows_the_content_not_the_form(load):
    clean = load("text,label,n\ncafé au lait,x,3\nb,y,\n")
    varied = load('{"N": 3.0, "Label": "x", "Text": " cafe\\u0301\\u00a0au lait"}\n{"Text": "b", "Label": "y"}\n')
    other = load("text,label,n\ncafé au lait,x,4\nb,y,\n")
    assert fingerprint(clean, ["n"]) == fingerprint(varied, ["n"]) != fingerprint(other, ["n"])
    assert fingerprint(clean) == fingerprint(other) != fingerprint(load("text,label\ncafé au lait,y\nb,x\n"))
