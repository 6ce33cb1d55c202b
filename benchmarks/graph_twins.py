"""Train twins that differ only in their graph to copy and to count, and test each at its own length and beyond.

    python benchmarks/graph_twins.py [--context 512] [--steps 800] [--seeds 10] [--out runs/graph-twins]

A row is random digits, of which one to eight, at uniform places, are marked. At every position a twin gives the last
marked digit (copying) and the number of marks so far (counting). It is tested at the last position of new rows. The
control is a window with as many sources as the busiest node of `fs`. The same command resumes.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from real_tasks import shown

from primacy.experiments.twins.recipes import recipe_of
from primacy.experiments.twins.training.corpus import TrainingBatch
from primacy.experiments.twins.training.learner import Learner, Ranks, skeleton
from primacy.graphs.spec import parse_graph
from primacy.stats.paired import SHARE, SIGNED, item_mean, on_same_text

DIGITS, MOST_MARKS = 10, 8  # a marked digit's token is its own plus DIGITS
START, VOCABULARY = 2 * DIGITS, 2 * DIGITS + 1
TIMES, ROWS = (1, 2, 4), 200  # the tested lengths, in contexts, and the rows at each
TASKS = ("copying", "counting")
# With six layers, every one of 512 positions has a path to the last through `fs`.
RECIPE = {"layers": 6, "heads": 2, "width": 32, "mlp": 64, "tied": False, "spread": 0.1, "batch": 4, "decay": 0.01}


def rows(rng, count, length):
    tokens = rng.integers(DIGITS, size=(count, length))
    for row in tokens:
        row[rng.choice(length, rng.integers(1, MOST_MARKS + 1), replace=False)] += DIGITS
    return tokens


def answers(tokens):
    """[task, row, position]. Before the first mark there is nothing to copy, which the loss ignores."""
    marked = (tokens >= DIGITS) & (tokens != START)
    last = (marked * torch.arange(tokens.shape[1])).cummax(1).values
    return torch.stack([torch.where(last > 0, tokens.gather(1, last) - DIGITS, -100), marked.cumsum(1)])


def scores(twin, tokens):
    """[task, row, position, answer]: each task has its own part of the vocabulary."""
    return torch.stack(twin(input_ids=tokens, use_cache=False).logits[..., :START].split(DIGITS, -1))


class Student(Learner):
    def _loss(self, twin, tokens, weights, prose):
        return torch.nn.functional.cross_entropy(scores(twin, tokens).flatten(0, 2), answers(tokens).flatten())


def trained(recipe, name, seed):
    student = Student(skeleton(recipe, name, VOCABULARY), recipe, [START], seed, Ranks(torch.device("cpu")))
    for step in range(recipe.steps):
        tokens = rows(np.random.default_rng([seed, step]), recipe.batch, recipe.context - 1)
        student.learn(TrainingBatch(tokens, np.ones(tokens.shape), 0, np.zeros(len(tokens), bool)), step)
    return student


def hits(twin, length):
    """[task, row], on the same rows for every twin."""
    tokens = torch.from_numpy(np.insert(rows(np.random.default_rng(length), ROWS, length - 1), 0, START, axis=1))
    right = [scores(twin, some)[:, :, -1].argmax(-1) == answers(some)[:, :, -1] for some in tokens.split(4)]
    return torch.cat(right, 1).int().tolist()


def print_row(title, found, bounds=SHARE):
    """`found` is [seed, length, task, row]."""
    cells = (seeds for task in found.transpose(2, 1, 0, 3) for seeds in task)
    means = (on_same_text([item_mean(seed, bounds) for seed in seeds], bounds) for seeds in cells)
    print(f"| {title} | {' | '.join(map(shown, means))} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--context", type=int, default=512)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("runs/graph-twins"))
    args = parser.parse_args()
    sources = int(parse_graph("fs").patterns()[0].adjacency(args.context).in_degrees.max())
    variants = {"fs": {"graph": "fs"}, "window": {"graph": f"window:size={sources}"}}
    recipe = recipe_of(RECIPE, {"context": args.context, "steps": args.steps, "attentions": (), "variants": variants})
    lengths = [times * args.context for times in TIMES]
    args.out.mkdir(parents=True, exist_ok=True)
    print(f"The window has {sources} sources.\n")
    print(f"| twin | {' | '.join(f'{task}, {n:,}' for task in TASKS for n in lengths)} |\n" + "| --- " * 7 + "|")
    found = {}
    for name in recipe.twins:
        paths = [args.out / f"{args.context}-{args.steps}-{name}-{seed}.json" for seed in range(args.seeds)]
        for seed, path in enumerate(paths):
            if not path.exists():
                student = trained(recipe, name, seed)
                path.write_text(json.dumps(student.use(lambda twin: [hits(twin, length) for length in lengths])))
        found[name] = np.array([json.loads(path.read_text()) for path in paths], float)
        print_row(f"`{name}`", found[name])
    for name in ("softmax", "window"):  # a seed's twins share their first weights and their batches
        print_row(f"`fs` less `{name}`", found["fs"] - found[name], SIGNED)


if __name__ == "__main__":
    main()
