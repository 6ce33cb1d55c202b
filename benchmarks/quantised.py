"""Audit one model in several precisions, and set each against float32, trial by trial.

    python benchmarks/quantised.py DATA [--model NAME] [--limit 150] [--out runs/quantised]

It needs the `gguf` extra. The same command resumes.
"""

import argparse
from pathlib import Path

import transformers
from gguf_files import convert, quantise
from real_tasks import shown

import primacy

DTYPES, FILES = ("float32", "int8"), ("Q8_0", "Q4_0")


def change(estimate, scale=100):
    return "{:+.0f} ({:+.0f} to {:+.0f})".format(*(scale * x for x in (estimate.value, estimate.low, estimate.high)))


def widened(path, name):
    """A control for the GGUF path: the file's rounded weights, run by transformers in float32."""
    model = transformers.AutoModelForCausalLM.from_pretrained(path.parent, gguf_file=path.name, dtype="float32")
    return model, transformers.AutoTokenizer.from_pretrained(name)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="a Llama")
    parser.add_argument("--limit", type=int, default=150)
    parser.add_argument("--out", type=Path, default=Path("runs/quantised"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    half = convert(args.out / "F16.gguf", args.model)
    models = {dtype: {"model": args.model, "dtype": dtype} for dtype in DTYPES}
    models |= {kind: {"model": quantise(half, args.out / f"{kind}.gguf", kind)} for kind in FILES}
    models["Q4_0-widened"] = {"model": widened(models["Q4_0"]["model"], args.model)}
    print("| precision | effect | first third | last third | change in slot bias | in flips | in accuracy |")
    print("| --- " * 7 + "|")
    for name, model in models.items():
        found = primacy.audit(args.data, limit=args.limit, out=args.out / name, **model)
        cells = [name, ", ".join(found.effects) or found.verdict, shown(found.thirds.first), shown(found.thirds.last)]
        if name != DTYPES[0]:
            changes = primacy.compare(args.out / DTYPES[0], found, out=args.out / f"{name}-compared").changes
            cells += [change(changes.spem, 1000), change(changes.flip_rate), change(changes.accuracy)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
