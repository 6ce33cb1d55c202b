"""Audit a local model on public data with tools, few-shot examples, a selection and a ranking, and print a table.

    python benchmarks/real_tasks.py FOLDER [CASE ...] [--model NAME] [--out runs/real-tasks]

FOLDER holds bfcl, metatool, nlupp, noveleval and banking77 in their authors' layouts. The same command resumes.
"""

import argparse
import csv
import json
import random
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import primacy

SHOTS, SHOT_LABELS = 12, 6
PASSAGE_WORDS = 40
# With the built-in prompt, a small model answers the question and ranks nothing. So this one has a worked example.
RANKING = """Rank the passages by how well they answer the query.

Query: What colour is the sky?
[1] Cats sleep for most of the day.
[2] Clouds drift across the sky.
[3] The sky is blue.
[4] Rome is in Italy.
[5] Blue is a colour.
Ranking: [3] > [2] > [5] > [1] > [4]

Query: {{ text }}
{% for option in options %}[{{ marks[loop.index0] }}] {{ option }}
{% endfor %}Ranking:"""


def lines(path: Path) -> list[str]:
    return path.read_text("utf-8").rstrip("\n").split("\n")


def table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def bfcl(folder: Path) -> dict[str, Any]:
    """Each request has its own tools."""
    answers = map(json.loads, lines(folder / "live_multiple_answers.jsonl"))
    golds = {answer["id"]: next(iter(answer["ground_truth"][0])) for answer in answers}
    requests = [
        {
            "id": row["id"],
            "messages": row["question"][0],
            "tools": [{"type": "function", "function": function} for function in row["function"]],
            "gold": golds[row["id"]],
        }
        for row in map(json.loads, lines(folder / "live_multiple.jsonl"))
    ]
    return {"data": requests, "vary": "tools", "limit": 80}


def metatool(folder: Path) -> dict[str, Any]:
    tools = json.loads((folder / "tools_47.json").read_text("utf-8"))
    queries = [row for row in table(folder / "queries.csv") if row["Tool"] in tools]
    return {"data": queries, "tools": tools, "limit": 188}


def nlupp(folder: Path) -> dict[str, Any]:
    return {"data": folder / "banking.jsonl", "task": "select", "limit": 96}


def noveleval(folder: Path) -> dict[str, Any]:
    """Every second passage of each question's twenty, cut short."""
    passages = dict(csv.reader(lines(folder / "corpus.tsv"), delimiter="\t"))
    graded = defaultdict[str, dict[str, int]](dict)
    for query, _, passage, grade in map(str.split, lines(folder / "qrels.txt")[::2]):
        graded[query].setdefault(" ".join(passages[passage].split()[:PASSAGE_WORDS]), int(grade))
    queries = (line.split("\t", 1) for line in lines(folder / "queries.tsv"))
    rows = [{"text": text, "options": list(graded[id]), "gold": list(graded[id].values())} for id, text in queries]
    return {"data": rows, "task": "rank", "template": RANKING, "chat": False, "max_tokens": 40}


def banking77(folder: Path) -> dict[str, Any]:
    """A few of its labels, so that every label has examples."""
    train, rng = table(folder / "train.csv"), random.Random(0)
    labels = rng.sample(sorted({row["category"] for row in train}), SHOT_LABELS)
    by_label = ([row for row in train if row["category"] == label] for label in labels)
    examples = [row for rows in by_label for row in rng.sample(rows, SHOTS // SHOT_LABELS)]
    items = [row for row in table(folder / "test.csv") if row["category"] in labels]
    return {"data": items, "labels": labels, "examples": examples}


CASES: dict[str, Callable[[Path], dict[str, Any]]] = {
    case.__name__: case for case in (bfcl, metatool, banking77, nlupp, noveleval)
}


def shown(estimate: Any) -> str:
    return f"{100 * estimate.value:.0f} ({100 * estimate.low:.0f} to {100 * estimate.high:.0f})" if estimate else ""


def main() -> None:
    parser = argparse.ArgumentParser(description="Audit a local model on tools, examples, selections and rankings.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--out", type=Path, default=Path("runs/real-tasks"))
    args = parser.parse_args()
    print("| data | items | answered | verdict | first third | last third | flips | accuracy, F1 or nDCG |")
    print("| --- " * 8 + "|")
    for name in args.cases or CASES:
        options = CASES[name](args.folder / name)
        try:
            result = primacy.audit(model=args.model, dtype=args.dtype, out=args.out / name, **options)
        except primacy.ModelError as error:
            print(f"| {name} | {str(error).splitlines()[0]} |", flush=True)
            continue
        thirds = (result.thirds.first, result.thirds.last) if result.thirds else (None, None)
        figures = map(shown, (*thirds, result.flip_rate, result.ndcg or result.f1 or result.accuracy))
        answered = f"{result.counts.answered} of {result.trials}"
        print(f"| {name} | {result.items} | {answered} | {result.verdict} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
