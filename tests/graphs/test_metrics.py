"""The graphs and their metrics, against the published table and dense matrix powers."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from primacy.graphs import metrics
from primacy.graphs.evolution import Score, frontier
from primacy.graphs.patterns import Band, Function
from primacy.graphs.spec import KINDS, parse_graph

small = st.integers(1, 12)
SPECS = st.one_of(
    st.sampled_from(KINDS),
    st.builds("window:size={},keep={}".format, small, st.integers(0, 50)),
    st.builds("gemma3+strided+line:size={},stride={}".format, small, small),
    st.builds("random+expander:degree={},seed={}".format, st.integers(1, 3), small),
    st.builds("fs:fans=1/{}/0.5/0.2/2/{}".format, st.integers(1, 99), small),
)


def layers_of(spec, nodes):
    return [pattern.adjacency(nodes) for pattern in parse_graph(spec).patterns()]


def dense(spec, nodes):
    return [pattern.rows(np.arange(nodes), nodes).astype(float) for pattern in parse_graph(spec).patterns()]


def by_definition(matrices, steps):
    nodes = len(matrices[0])
    walk, mean, best, time = np.eye(nodes), np.eye(nodes), np.eye(nodes)[-1], None
    for step, edges in zip(range(1, steps), itertools.cycle(matrices)):
        walk, mean = edges / edges.sum(0) @ walk, edges / edges.sum(1, keepdims=True) @ mean
        best = np.maximum(best, mean[-1])
        if time is None and np.abs(walk - np.eye(nodes)[:, -1:]).sum(0).mean() < 0.25 - 1e-12:
            time = step
    return time, nodes * best.min()


@pytest.mark.parametrize(
    ("nodes", "full", "line", "fidelity"), [(16, 6, 27, 2.3911), (64, 8, 111, 4.5765), (256, 9, 447, 9.0580)]
)
def test_the_published_table(nodes, full, line, fidelity):
    for spec, expected in (("full", (full, 1)), ("line", (line, fidelity))):
        layers = layers_of(spec, nodes)
        assert (metrics.mixing_time(layers, 10**4), round(metrics.fidelity(layers, 10**4), 4)) == expected


@given(SPECS, st.integers(2, 40))
def test_the_metrics_are_their_definitions(spec, nodes):
    matrices, layers = dense(spec, nodes), layers_of(spec, nodes)
    time, fidelity = by_definition(matrices, 400)
    assert metrics.mixing_time(layers, 400) == time
    assert metrics.fidelity(layers, 10**4) == pytest.approx(fidelity, rel=1e-6)
    paths = np.linalg.multi_dot([np.eye(nodes), *(matrices[step % len(matrices)] for step in range(7, -1, -1))])[-1]
    np.testing.assert_allclose(10 ** metrics.log_paths(layers, 8), paths, rtol=1e-9)
    np.testing.assert_array_equal(metrics.density(layers[0], nodes), matrices[0])


@given(SPECS, st.integers(1, 150), st.integers(0, 150))
def test_a_graph_runs_forward_and_is_the_start_of_every_larger_one(spec, nodes, more):
    for small, large, pattern in zip(
        dense(spec, nodes), dense(spec, nodes + more), parse_graph(spec).patterns(), strict=True
    ):
        assert np.array_equal(small, large[:nodes, :nodes]) and small.diagonal().all() and not np.triu(large, 1).any()
        assert np.array_equal(pattern.rows(np.array([nodes - 1]), nodes)[0], small[-1])


def test_the_generators_are_what_their_names_say():
    def sources(spec, query, layer=0):
        return np.flatnonzero(dense(spec, query + 1)[layer][-1]).tolist()

    assert sources("window-sinks:size=3,keep=2", 9) == [0, 1, 7, 8, 9]
    assert sources("strided:stride=3", 10) == [1, 4, 7, 8, 9, 10]
    assert [len(sources("gemma3:size=2", 9, layer)) for layer in range(6)] == [2, 2, 2, 2, 2, 10]
    assert [len(sources("gemma2:size=2", 9, layer)) for layer in range(2)] == [2, 10]
    # Stored twins depend on these.
    assert sources("random:degree=3", 99) == [15, 40, 76, 98, 99]
    assert sources("expander:degree=4", 99) == [53, 72, 88, 98, 99]
    assert sources("fs:fans=1/50/0.5/0/2/1", 99) == [83, 88, 92, 95, 97, 98, 99]
    assert sources("fs:fans=1/64/0/0/1/1/recursive", 99) == [98 - 2**power for power in range(6, 0, -1)] + [98, 99]
    assert sources("fs:fans=0.2/64/0/1/1/1/blocks", 99) == [40, 98, 99]


def test_a_fan_of_blocks_is_a_matching_between_them():
    edges = np.tril(dense("fs:fans=0.15/63/0/1/1/1/blocks", 256)[0], -2)[128:]
    targets, sources = np.nonzero(edges)
    assert sorted(sources) == list(range(64, 192)) and (sources // 16 == (targets + 64) // 16).all()
    assert len(set(targets - sources)) > 4


def test_the_expander_keeps_its_spectral_gap_as_it_grows_and_a_window_does_not():
    def gap(spec, nodes):
        edges = np.tril(dense(spec, nodes)[0], -1)
        degrees = (edges := edges + edges.T).sum(0)
        return 1 - np.linalg.eigvalsh(edges / np.sqrt(np.outer(degrees, degrees)))[-2]

    assert min(gap("expander", 64), gap("expander", 700)) > 0.2 and gap("window:size=10", 700) < 0.001


def test_the_full_graphs_paths_are_binomial_coefficients_at_any_size():
    logs = metrics.log_paths([Band().adjacency(2**17)], 160)
    assert logs[[0, -1]] == pytest.approx([math.log10(math.comb(2**17 + 158, 159)), 0], abs=1e-6)


@pytest.mark.parametrize("nodes", [256, 257, 282, 355, 511, 512, 777, 1024, 2048, 3001, 4095, 4096])
def test_fs_keeps_its_bounds_with_a_fidelity_over_one(nodes):
    layers, bits = layers_of("fs", nodes), math.log2(nodes)
    assert np.diagonal(parse_graph("fs").patterns()[0].rows(np.arange(nodes), nodes), -1).all()
    assert metrics.mixing_time(layers, 10**4) <= bits**2 / 4 and layers[0].in_degrees.max() <= 5 * bits
    assert metrics.fidelity(layers, 10**4) > 1
    assert np.isfinite(metrics.log_paths(layers, 8)[: nodes // 4]).any()  # a window that wide would be too dense


def test_a_graph_that_strands_a_node_has_no_fidelity_and_may_never_mix():
    apart = [Function(lambda query, key: (query - key) % 2 == 0, "f").adjacency(20)]
    assert (metrics.mixing_time(apart, 10**9), metrics.fidelity(apart, 10**9)) == (None, 0)
    star = [Function(lambda query, key: query == 19, "f").adjacency(20)]
    assert metrics.fidelity(star, 1000) == pytest.approx(
        by_definition([np.eye(20) + np.eye(20)[:, -1:] * (1 - np.eye(20)[-1])], 900)[1]
    )


@given(st.lists(st.none() | st.builds(Score, st.integers(1, 5), st.integers(1, 5))))
def test_the_frontier_is_what_nothing_beats(scores):
    known = {score for score in scores if score}
    unbeaten = [
        a for a in known if not any(b != a and b.slowness <= a.slowness and b.fidelity >= a.fidelity for b in known)
    ]
    assert [scores[number] for number in frontier(scores)] == sorted(unbeaten)
