"""Time `primacy graph` on large sparse graphs, and a step of its walks against the same step on a dense matrix.

python benchmarks/graph_speed.py [--nodes 16384] [--rounds 3]
"""

import argparse
import tempfile
import time

import numpy as np

import primacy
from primacy.graphs.spec import parse_graph
from primacy.stats.paired import plain_mean

GRAPHS = ("line", "window", "window-sinks", "strided", "random", "expander", "fs", "gemma3")


def seconds(work, *arguments, **keywords):
    began = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=16384)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in GRAPHS:
        times = []
        for _ in range(options.rounds):
            with tempfile.TemporaryDirectory() as out:
                times.append(seconds(primacy.graph, name, nodes=options.nodes, out=out))
        print(f"{name}: {np.median(times):.1f} s ({min(times):.1f} to {max(times):.1f} in {len(times)} runs)")

    (pattern,) = parse_graph("fs").patterns()
    sparse, walk = pattern.adjacency(options.nodes), np.full(options.nodes, 1 / options.nodes)
    dense = pattern.rows(np.arange(options.nodes), options.nodes).astype(np.float64)
    ratios = [seconds(np.matmul, dense, walk) / seconds(sparse.from_sources, walk) for _ in range(20)]
    ratio, low, high = np.exp(plain_mean(np.log(ratios)))
    print(f"A step of fs is {ratio:.0f} times as fast as a dense one ({low:.0f} to {high:.0f}; 20 pairs)")


if __name__ == "__main__":
    main()
