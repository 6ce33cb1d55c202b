"""The data sets that are known by name: where each comes from, how to read it, and whom to credit."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from primacy.data import publishers
from primacy.data.build import Request, build_dataset
from primacy.data.columns import Columns
from primacy.data.hub import hub_table
from primacy.data.items import Dataset
from primacy.data.labels import read_labels
from primacy.data.relations import has_relations, with_relation_text
from primacy.data.sources import Table, file_table
from primacy.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Named:
    subject: str
    target: str
    credit: str
    read: Callable[[Path, str], Table]  # from the publisher's files: folder, split
    repository: str | None = None  # on the Hub
    config: str | None = None
    keywords: Mapping[str, Any] = field(default_factory=dict)


NAMED = {
    "banking77": Named(
        subject="Message",
        target="intent",
        credit="Banking77, by Casanueva et al. 2020 (CC BY 4.0)",
        read=publishers.read_banking77,
        repository="legacy-datasets/banking77",
    ),
    "goemotions": Named(
        subject="Comment",
        target="emotion",
        credit="GoEmotions, by Demszky et al. 2020 (CC BY 4.0)",
        read=publishers.read_goemotions,
        repository="google-research-datasets/go_emotions",
        config="simplified",
    ),
    "massive": Named(
        subject="Request",
        target="intent",
        credit="MASSIVE (en-US), by FitzGerald et al. 2022 (CC BY 4.0)",
        read=publishers.read_massive,
        repository="AmazonScience/massive",
        # The main branch holds a loading script, which `datasets` no longer runs.
        keywords={"revision": "refs/convert/parquet", "data_dir": "en-US"},
    ),
    "tacred": Named(
        subject="Sentence",
        target="relation",
        credit="TACRED, by Zhang et al. 2017 (licensed by the LDC)",
        read=publishers.read_tacred,
    ),
    "retacred": Named(
        subject="Sentence",
        target="relation",
        credit="Re-TACRED, by Stoica et al. 2021, on TACRED, by Zhang et al. 2017 (licensed by the LDC)",
        read=publishers.read_retacred,
    ),
    "mmlu": Named(
        subject="Question",
        target="answer",
        credit="MMLU, by Hendrycks et al. 2021 (MIT)",
        read=publishers.read_mmlu,
        repository="cais/mmlu",
        config="all",
    ),
    "arc": Named(
        subject="Question",
        target="answer",
        credit="ARC-Challenge, by Clark et al. 2018 (CC BY-SA 4.0)",
        read=publishers.read_arc,
        repository="allenai/ai2_arc",
        config="ARC-Challenge",
    ),
}


def load_named(name: str, request: Request, data_dir: Path | None, split: str | None) -> Dataset:
    named = NAMED[name]
    table = _read(name, named, data_dir, split or "test")
    if has_relations(table):
        table = with_relation_text(table)
    label_list = Path(__file__).with_name("label_lists") / f"{name}.txt"
    if request.columns.gold is None and label_list.is_file():
        labels = read_labels(label_list, [])
        request = replace(request, labels=request.labels or labels)
        if name == "goemotions" and not table.classes:  # its files hold class numbers too
            table = replace(table, classes={"labels": list(labels)})
    dataset = build_dataset(table, replace(request, skip_faulty=True, as_published=True))
    return replace(dataset, name=name, subject=named.subject, target=named.target, credit=named.credit)


def _read(name: str, named: Named, data_dir: Path | None, split: str) -> Table:
    if not re.fullmatch(r"\w+", split):
        raise InputError(f"--split {split!r} is not the name of a split. Try test, validation or train.")
    if data_dir is not None:
        if not data_dir.is_dir():
            raise InputError(f"--data-dir {data_dir} is not a folder. Name the folder that holds the files of {name}.")
        return named.read(data_dir, split)
    if named.repository is None:
        raise InputError(f"{name} is licensed by the LDC and is not on the Hub. Point --data-dir at your own copy.")
    remedy = f"Without the Hub, download the publisher's files of {name} and give their folder as --data-dir."
    return hub_table(named.repository, named.config, split, remedy=remedy, **named.keywords)


def demo_dataset(request: Request | None = None) -> Dataset:
    """The example that ships with primacy: messages to an online shop's support desk."""
    table = file_table(Path(__file__).with_name("demo") / "messages.csv")
    return replace(
        build_dataset(table, request or Request(columns=Columns())),
        name="demo",
        subject="Message",
        target="topic",
        credit="primacy's demo messages: model-written and model-labelled",
    )
