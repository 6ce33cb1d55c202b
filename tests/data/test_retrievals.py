"""A retriever's dumps load as they are, with every passage in the retriever's order."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import primacy
from primacy.data.retrievals import read_retrievals

TEXTS = ("Bergen is wet.", "Oslo is the capital.", "Bergen is wet.")
ASKED = "What is the capital?"


def written(rows, name="dump.jsonl"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def only(source):
    dataset, accepted = read_retrievals(source, fields=True)
    (item,) = dataset.items
    return item, accepted.get(item.id)


@pytest.mark.parametrize("scores", [(0.9, 0.5, 0.1), (0.1, 0.5, 0.9), (0.5, 0.9, 0.1)])
def test_the_list_s_order_is_the_ranking_whatever_its_scores(scores):
    ctxs = [{"title": "Norway", "text": text, "score": score} for text, score in zip(TEXTS, scores, strict=True)]
    item, accepted = only(written([{"question": ASKED, "answers": ["Oslo"], "ctxs": ctxs}]))
    assert (item.options, item.gold, accepted) == (tuple(f"Norway: {text}" for text in TEXTS), 1, ("Oslo",))
    assert item.row["passages"][1] == ctxs[1] | {"metadata": {}}


@pytest.mark.slow
def test_langchain_s_documents_and_llamaindex_s_nodes_load_as_objects_and_in_each_of_their_dumps():
    from langchain_core.documents import Document
    from langchain_core.load import dumpd
    from llama_index.core.schema import Document as Whole
    from llama_index.core.schema import NodeWithScore, TextNode

    metadata = {"title": "Norway", "source": "a.pdf"}
    documents = [Document(page_content=text, metadata=metadata) for text in TEXTS]
    nodes = [NodeWithScore(node=TextNode(text=text, metadata=metadata), score=0.5) for text in TEXTS]
    wholes = [NodeWithScore(node=Whole(text=text, metadata=metadata)) for text in TEXTS]
    dumps = [
        ("source_documents", [each.model_dump() for each in documents]),
        ("context", dumpd(documents)),
        ("documents", dumpd([(each, 0.3) for each in documents])),
        *(("source_nodes", [each.to_dict() for each in listed]) for listed in (nodes, wholes)),
        ("nodes", [json.loads(each.node.to_json()) for each in nodes]),
    ]
    sources = [written([{"query": ASKED, name: listed}], f"{n}.jsonl") for n, (name, listed) in enumerate(dumps)]
    for source in [*sources, *([{"question": ASKED, "docs": listed}] for listed in (documents, nodes, wholes))]:
        item, accepted = only(source)
        first = item.row["passages"][0]
        assert (item.options, accepted, first["title"], first["metadata"]) == (TEXTS, None, "Norway", metadata)


def test_beside_a_ground_truth_the_answer_is_the_pipeline_s_own():
    assert only([{"question": ASKED, "contexts": TEXTS, "answer": "Bergen", "ground_truth": "Oslo"}])[1] == ("Oslo",)


@pytest.fixture
def beir():
    written(
        [{"_id": f"d{n}", "title": "", "text": text} for n, text in enumerate((*TEXTS, "Unused."))], "nq/corpus.jsonl"
    )
    written([{"_id": 7, "text": ASKED, "metadata": {"answer": "Oslo"}}, {"_id": 8, "text": "?"}], "nq/queries.jsonl")
    Path("nq/run.txt").write_text("7 Q0 d2 3 0.9 l2\n7\tQ0\td0\t1\t0.1\tl2\r\n\n7 Q0 d1 2 5e-1 l2\n")
    return Path("nq")


def test_a_trec_run_goes_by_its_ranks_with_beir_s_files_or_ms_marco_s(beir):
    for source in (beir, beir / "run.txt"):
        item, accepted = only(source)
        assert (item.id, item.text, item.options, accepted) == ("7", ASKED, TEXTS, ("Oslo",))
    (beir / "corpus.jsonl").unlink()
    (beir / "collection.tsv").write_text("".join(f"d{n}\t{text}\n" for n, text in enumerate(TEXTS)))
    assert only(beir)[0].options == TEXTS


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("run.txt", "7 Q0 d0 1 1 a\n7 Q0 d9 2 0 a\n", "names 'd9', which .*corpus.jsonl lacks"),
        ("run.txt", "7 Q0 d0 1 1 a\n7 Q0 d1 2\n", "run.txt, line 2 is not"),
        ("other.trec", "7 Q0 d0 1 1 a\n", "several runs: other.trec, run.txt"),
        ("run.txt", "", "with no run"),
    ],
)
def test_a_faulty_run_is_refused_by_name(beir, name, text, message):
    (beir / name).write_text(text)
    with pytest.raises(primacy.InputError, match=message):
        read_retrievals(beir)


def test_rows_that_cannot_be_reordered_or_graded_are_counted_and_named():
    good = {"question": ASKED, "answers": ["Oslo"], "ctxs": TEXTS}
    rows = [good, good | {"ctxs": []}, good | {"ctxs": TEXTS[:1]}, good | {"answers": []}, good | {"ctxs": None}]
    dataset, _ = read_retrievals(written(rows))
    assert len(dataset.items) == 1
    assert dataset.skipped == {
        "it has no passages (row 2, row 5)": 2,
        "it has only one passage, and so no order (row 3)": 1,
        "its list of answers is empty (row 4)": 1,
    }
    for faulty, message in zip(rows[1:4], ("no passages", "only one passage", "answers is empty"), strict=True):
        with pytest.raises(primacy.InputError, match=f"dump.jsonl, row 1: .*{message}"):
            read_retrievals(written([faulty]))


def test_a_set_that_always_has_its_answer_first_is_not_taken_for_a_retriever_s():
    rows = [{"question": f"{ASKED} {n}", "answers": ["Oslo"], "ctxs": TEXTS[1:]} for n in range(20)]
    assert "fewer passages will look better" in read_retrievals(rows)[0].notes[-1]


@given(
    st.lists(
        st.lists(st.from_regex(r"[a-zé東][a-z \"',\n]{0,9}[a-z]", fullmatch=True), min_size=2, max_size=4),
        min_size=1,
        max_size=3,
    )
)
def test_lists_of_any_lengths_come_back_whole(lists):
    dataset, _ = read_retrievals([{"question": ASKED, "passages": json.dumps(listed)} for listed in lists])
    assert [list(item.options) for item in dataset.items] == lists
