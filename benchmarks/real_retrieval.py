"""Rank passages for Natural Questions with a real retriever, and hold the contest on them.

    python benchmarks/real_retrieval.py nq-open-20-documents.jsonl.gz [--model NAME] [--limit N] [--out runs/retrieval]

The file of Liu et al. 2024 always has the gold passage first. So all its passages are pooled, and a sentence encoder
retrieves from the pool for each question, with the misses that it makes. The same command resumes.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from real_tasks import shown

import primacy
from primacy.data.tables import stream_rows
from primacy.models.embedding import DEFAULT_ENCODER, embedder


def retrieve(source, dump, count):
    rows, embed = [row.values for row in stream_rows(source)], embedder(DEFAULT_ENCODER, None)
    pool = sorted({(passage["title"], passage["text"]) for row in rows for passage in row["ctxs"]})
    vectors = np.array([embed(f"{title}: {text}") for title, text in pool])

    def line(row):
        scores = vectors @ embed(row["question"])
        found = [{"title": pool[n][0], "text": pool[n][1], "score": scores[n]} for n in np.argsort(-scores)[:count]]
        return json.dumps({"question": row["question"], "answers": row["answers"], "ctxs": found}) + "\n"

    dump.write_text("".join(map(line, rows)), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--passages", type=int, default=5)
    parser.add_argument("--lengths", default="1,3")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--out", type=Path, default=Path("runs/retrieval"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    if not (dump := args.out / f"top-{args.passages}.jsonl").exists():
        retrieve(args.source, dump, args.passages)
    out = args.out / f"{dump.stem}-{Path(args.model).name}"
    result = primacy.fix(dump, args.model, task="answer", lengths=args.lengths, limit=args.limit, out=out)
    print(result, "\n| fix | accuracy | its change | flips | tokens |\n" + "| --- " * 5 + "|", sep="\n")
    for fix in result.fixes:
        change = fix.accuracy_change and "{:+.1f} ({:+.1f} to {:+.1f})".format(
            *(100 * x for _, x in fix.accuracy_change)
        )
        print(f"| `{fix.name}` | {shown(fix.accuracy)} | {change or ''} | {shown(fix.flip_rate)} | {fix.tokens:,.0f} |")


if __name__ == "__main__":
    main()
