"""The named sets from their publishers' files, and from local stand-ins that have the Hub's schemas."""

import json
import os
from collections import Counter

import datasets
import pytest

from primacy.data.loader import fingerprint, load_dataset
from primacy.errors import InputError


@pytest.mark.parametrize(
    ("name", "items", "rows", "labels"),
    [
        ("banking77", 3080, 3080, 77),
        ("goemotions", 4590, 5427, 28),
        ("massive", 2974, 2974, 60),
        ("arc", 1172, 1172, 0),
    ],
)
def test_published_sizes(public_data, name, items, rows, labels):
    dataset = load_dataset(name, data_dir=public_data / name)
    assert (len(dataset.items), len(dataset.labels or ())) == (items, labels)
    assert items + sum(dataset.skipped.values()) == rows
    assert all(isinstance(item.gold, int) for item in dataset.items)


def test_banking77_keeps_the_publishers_order(public_data):
    labels = public_data / "banking77" / "categories.json"
    named = load_dataset("Banking77", data_dir=public_data)
    assert fingerprint(named) == fingerprint(load_dataset(public_data / "banking77" / "test.csv", labels=labels))
    assert Counter(item.gold for item in named.items) == dict.fromkeys(range(77), 40)


def test_mmlu_loses_no_row_uncounted(public_data):
    dataset = load_dataset("mmlu", data_dir=public_data)
    published = 135 + 152 + 100 + 378 + 100 + 198 + 223 + 234 + 306 + 272
    assert len(dataset.items) + sum(dataset.skipped.values()) == published
    assert len(dataset.skipped) == 2
    assert all(
        item.options[item.gold] == item.row["choices"]["ABCD".index(item.row["answer"])] for item in dataset.items
    )


def test_public_files_need_no_flags(public_data):
    pairs = load_dataset(public_data / "llmbar" / "natural.json", judge=True)
    assert [item.gold for item in pairs.items] == [item.row["label"] - 1 for item in pairs.items]
    relations = load_dataset(public_data / "relations" / "semeval_test.json")
    assert (len(relations.items), len(relations.labels)) == (2717, 10)
    assert relations.items[0].text.endswith('(Subject: "audits". Object: "waste".)')


def test_retacred_patches_tacred(tmp_path):
    spans = {
        "token": ["Acme", "Ltd", "-LRB-", "Oslo", "-RRB-"],
        "subj_start": 0,
        "subj_end": 1,
        "obj_start": 3,
        "obj_end": 3,
    }
    (tmp_path / "TACRED/data/json").mkdir(parents=True)
    rows = [{"id": id_, "relation": "org:city_of_headquarters", **spans} for id_ in "ab"]
    (tmp_path / "TACRED/data/json/test.json").write_text(json.dumps(rows))
    (tmp_path / "Re-TACRED").mkdir()
    (tmp_path / "Re-TACRED/test_id2label.json").write_text('{"b": "org:city_of_branch"}')
    tacred, retacred = (load_dataset(name, data_dir=tmp_path) for name in ("tacred", "retacred"))
    assert (len(tacred.labels), len(retacred.labels)) == (42, 40)
    assert tacred.items[0].text == 'Acme Ltd ( Oslo ) (Subject: "Acme Ltd". Object: "Oslo".)'
    assert [(item.id, item.options[item.gold]) for item in retacred.items] == [("b", "org:city_of_branch")]
    with pytest.raises(InputError, match="--data-dir"):
        load_dataset("tacred")


def test_the_demo_is_marked_and_a_file_of_its_name_wins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo = load_dataset("demo")
    assert (len(demo.items), len(demo.labels)) == (150, 12)
    assert "model-written" in demo.credit
    (tmp_path / "demo").write_text("text,label\na,x\nb,y\n")
    assert load_dataset("demo").labels == ("x", "y")


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Write a folder named like a Hub id, which `datasets` reads in place of the Hub."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)

    def write(repository, folder, columns, classes, config=None):
        data = datasets.Dataset.from_dict(columns)
        for column, feature in classes.items():
            data = data.cast_column(column, feature)
        (tmp_path / repository / folder).mkdir(parents=True)
        data.to_parquet(os.fspath(tmp_path / repository / folder / "test-00000-of-00001.parquet"))
        if config:
            files = [{"split": "test", "path": f"{folder}/test-*"}]
            card = f"---\n{json.dumps({'configs': [{'config_name': config, 'data_files': files}]})}\n---\n"
            (tmp_path / repository / "README.md").write_text(card)

    return write


def named(*names):
    return datasets.ClassLabel(names=list(names))


STAND_INS = {
    "banking77": (
        (
            "legacy-datasets/banking77",
            "data",
            {"text": ["q"], "label": [1]},
            {"label": named("age_limit", "card_arrival")},
        ),
        "card_arrival",
    ),
    "goemotions": (
        (
            "google-research-datasets/go_emotions",
            "simplified",
            {"text": ["r", "q"], "labels": [[0, 1], [1]], "id": ["a", "b"]},
            {"labels": datasets.List(named("admiration", "amusement"))},
            "simplified",
        ),
        "amusement",
    ),
    "massive": (
        (
            "AmazonScience/massive",
            "en-US",
            {"id": ["0"], "partition": ["test"], "scenario": [0], "intent": [1], "utt": ["q"]},
            {"scenario": named("iot"), "intent": named("datetime_query", "iot_hue_lightchange")},
        ),
        "iot_hue_lightchange",
    ),
    "mmlu": (
        (
            "cais/mmlu",
            "all",
            {"question": ["q"], "subject": ["s"], "choices": [["3", "2", "1", "0"]], "answer": [1]},
            {"answer": named(*"ABCD")},
            "all",
        ),
        "2",
    ),
    "arc": (
        (
            "allenai/ai2_arc",
            "ARC-Challenge",
            {
                "id": ["a"],
                "question": ["q"],
                "choices": [{"text": ["x", "y", "z"], "label": ["1", "2", "3"]}],
                "answerKey": ["2"],
            },
            {},
            "ARC-Challenge",
        ),
        "y",
    ),
}


@pytest.mark.parametrize("name", STAND_INS)
def test_the_hubs_schemas(stand_in, name):
    layout, right = STAND_INS[name]
    stand_in(*layout)
    assert [(item.text, item.options[item.gold]) for item in load_dataset(name).items] == [("q", right)]


def test_class_names_become_labels(stand_in):
    stand_in(
        "shop/reviews", "en", {"text": ["a", "b"], "label": [2, -1]}, {"label": named("good", "fair", "bad")}, "en"
    )
    for source in ("hf:shop/reviews:en", datasets.load_dataset("shop/reviews", "en")["test"]):
        dataset = load_dataset(source)
        assert (dataset.labels, [item.gold for item in dataset.items]) == (("good", "fair", "bad"), [2, None])
    assert load_dataset("hf:shop/reviews:en", labels=["bad", "good"]).items[0].gold == 0
    with pytest.raises(InputError, match="one of: test"):
        load_dataset("hf:shop/reviews:en", split="train")


def test_a_hub_failure_points_to_data_dir(stand_in):
    with pytest.raises(InputError, match=r"(?s)could not be loaded.*--data-dir"):
        load_dataset("banking77")
