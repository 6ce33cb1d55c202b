"""Check a graph's mixing time, fidelity and in-degree at every size from 256 to 16,384.

    python benchmarks/graph_sizes.py [GRAPH]

A graph on n nodes is the start of the graph on more, and a node's mean over its sources does not depend on n. So the
powers of one matrix give the fidelity at every size. They are followed for DEPTH steps, which makes it a lower bound.
"""

import math
import sys

import numpy as np
from scipy import sparse

from primacy.graphs.metrics import Sparse, mixing_time
from primacy.graphs.spec import parse_graph

SMALLEST, LARGEST, DEPTH, COLUMNS = 256, 16_384, 96, 128


def fidelities(edges):
    """By the last node."""
    means, least = sparse.diags_array(1 / edges.sum(1)) @ edges, np.ones(LARGEST)
    for start in range(0, LARGEST, COLUMNS):
        later = sparse.csr_array(means[start:, start:], dtype=np.float32)
        best = shares = np.eye(LARGEST - start, COLUMNS, dtype=np.float32)
        for _ in range(DEPTH):
            shares = later @ shares
            shares[shares < 1e-20] = 0  # far smaller numbers are slow to compute with
            best = np.maximum(best, shares)
        least[start:] = np.minimum(least[start:], np.where(np.tri(*best.shape, dtype=bool), best, 1).min(1))
    return least * np.arange(1, LARGEST + 1)


def start_of(edges, nodes):
    end = edges.indptr[nodes]
    return sparse.csr_array((edges.data[:end], edges.indices[:end], edges.indptr[: nodes + 1]), shape=(nodes, nodes))


def main():
    (pattern,) = parse_graph(sys.argv[1] if sys.argv[1:] else "fs").patterns()
    blocks = np.array_split(np.arange(LARGEST), 64)
    edges = sparse.vstack([sparse.csr_array(pattern.rows(rows, LARGEST)) for rows in blocks], "csr", dtype=np.float64)
    sizes = np.arange(SMALLEST, LARGEST + 1)
    fidelity, bits = fidelities(edges)[sizes - 1], np.log2(sizes)
    print(f"fidelity: at least {fidelity.min():.2f}, at {sizes[fidelity.argmin()]:,} nodes", flush=True)
    degree = np.maximum.accumulate(edges.sum(1))[sizes - 1] / bits
    print(f"in-degree: at most {degree.max():.2f} log2(n), at {sizes[degree.argmax()]:,} nodes", flush=True)
    mixing = np.array([mixing_time([Sparse(start_of(edges, nodes))], 1000) or math.inf for nodes in sizes]) / bits**2
    print(f"mixing time: at most {mixing.max():.3f} log2(n)², at {sizes[mixing.argmax()]:,} nodes")


if __name__ == "__main__":
    main()
