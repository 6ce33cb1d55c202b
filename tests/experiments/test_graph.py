"""`graph` and `graph search`, as users call them."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import transformers
from commands import primacy as command
from tiny_models import tiny

import primacy

FIGURES = {"mixing_time", "fidelity", "edges", "max_in_degree"}


def figures(result):
    return result.summary.model_dump(include=FIGURES)


@pytest.mark.slow
def test_the_command_needs_no_torch_and_its_folder_reports_again():
    status, out, _ = command("graph", "line", "--nodes", 64, "--json", "--out", "run", "--csv", "paths.csv")
    found = json.loads(out)
    assert status == 0 and (found["mixing_time"], found["edges"], found["max_in_degree"]) == (111, 127, 2)
    assert primacy.report("run").to_dict() == found and "12,62,1.07918" in Path("paths.csv").read_text()
    assert found["reached"]["12"] == 13 and found["log_paths"]["12"][-3] == pytest.approx(math.log10(66))
    with pytest.raises(primacy.InputError, match="nodes was 64"):
        primacy.graph("line", nodes=65, out="run")
    assert command("graph", "random", "--seed", 1)[0] == 2


def test_a_function_of_arrays_of_numbers_or_in_a_file_is_the_graph_that_it_describes():
    Path("mine.py").write_text("def near(query, key):\n    return query - key < 5 or key < 2\n")
    expected = figures(primacy.graph("window+full:size=5,keep=2", nodes=40))
    assert figures(primacy.graph("mine.py:near+full", nodes=40)) == expected
    assert figures(primacy.graph([lambda q, k: (q - k < 5) | (k < 2), "full"], nodes=40)) == expected


@pytest.mark.parametrize(
    ("family", "graph"),
    [("gpt2", "full"), ("mistral", "window:size=3"), ("gemma2", "gemma2:size=9"), ("qwen2", "gemma2:size=7")],
)
def test_a_models_own_pattern_is_read_from_its_config_alone(family, graph):
    tiny(family)[0].config.save_pretrained("model")
    assert figures(primacy.graph(model="model", nodes=12)) == figures(primacy.graph(graph, nodes=12))


def test_gemma_3s_schedule_is_the_one_in_transformers():
    transformers.Gemma3TextConfig(sliding_window=4).save_pretrained("model")
    own, named = primacy.graph(model="model", nodes=20), primacy.graph("gemma3:size=4", nodes=20, layers=26)
    assert own.summary.model_dump(exclude={"graph"}) == named.summary.model_dump(exclude={"graph"})


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("wobbly", {}, "no graph 'wobbly'"),
        ("line:size=3", {}, "has no size"),
        ("window:size=0", {}, "for size"),
        ("window:size=1,size=2", {}, "each key once"),
        ("fs:fans=1/2", {}, "density/reach"),
        ("absent.py:f", {}, "absent.py"),
        (lambda query, key: None, {}, "returned None"),
        ("line", {"nodes": 10**9}, "--nodes"),
        ("line", {"model": "gpt2"}, "not both"),
        ("model", {"model": "openai:x"}, "local model"),
    ],
)
def test_bad_input_is_named(name, settings, message):
    with pytest.raises(primacy.InputError, match=message):
        primacy.graph(name, **settings)
    assert not Path("runs").exists()


@pytest.mark.slow
def test_a_search_improves_resumes_and_gives_a_graph_that_scores_as_it_says():
    how = {"nodes": [32, 128], "progress": False}
    drawn = primacy.graph_search(candidates=50, out="run", **how)
    with Path("run/measures.jsonl").open("a") as file:
        file.write('{"kind": "cand')
    resumed, whole = (primacy.graph_search(candidates=200, out=out, **how) for out in ("run", "whole"))
    assert resumed.summary == whole.summary == primacy.report("run").summary
    best = next(point for point in whole.frontier if point.graph == whole.best)
    assert sum(point not in drawn.frontier for point in whole.frontier) > len(whole.frontier) / 2
    again = [primacy.graph(whole.best, nodes=nodes) for nodes in (32, 128)]
    assert best.fidelity == pytest.approx(min(again[0].fidelity, again[1].fidelity), rel=1e-5)
    assert again[0].mixing_time <= 25 and again[1].mixing_time <= 49 and again[1].max_in_degree <= 35
    assert [(one.nodes, one.searched) for one in whole.sizes] == [(32, True), (51, False), (81, False), (128, True)]
    assert primacy.graph_search(candidates=3, max_mixing=0.01, **how).best is None


def in_blocks(query, key):
    query //= 16
    key //= 16
    return query == key or key == 0


@pytest.mark.parametrize("function", [in_blocks, lambda query, key: np.any([key == 0, query - key < 4])])
def test_a_function_for_one_pair_is_not_misread_as_one_for_arrays(function):
    edges = 64 + sum(bool(function(query, key)) for query in range(64) for key in range(query))
    assert primacy.graph(function, nodes=64).edges == edges


def test_two_graphs_of_one_name_have_their_own_folders_and_a_schedule_drops_no_default():
    folders = {primacy.graph(lambda query, key, size=size: query - key < size, nodes=8).folder for size in (2, 3)}
    assert len(folders) == 2
    with pytest.raises(primacy.InputError, match="Give keep="):
        primacy.graph("window+window-sinks")


def test_the_searchs_control_is_the_best_window_within_the_bounds():
    (checked,) = primacy.graph_search(nodes=64, candidates=60, progress=False).sizes
    windows = [primacy.graph(f"window:size={size}", nodes=64) for size in range(2, 9)]
    assert checked.window_fidelity == pytest.approx(max(one.fidelity for one in windows if one.mixing_time <= 36))
