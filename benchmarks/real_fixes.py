"""Hold the contest on public data, against the order in which each set lists its labels, and print a table.

    python benchmarks/real_fixes.py FOLDER [SET ...] [--model NAME] [--renamed] [--out runs/real-fixes]

FOLDER holds banking77, massive, goemotions, metatool and noveleval in their authors' layouts. With `--renamed` each
label becomes an unrelated word, so that no fix can gain by spelling. The same command resumes.
"""

import argparse
import random
from pathlib import Path

import real_tasks
from real_tasks import shown

import primacy
from primacy.data.loader import load_dataset

CLASSIFIED = {"limit": 1450, "held_out": 1000, "fixes": "head,student,embedding-shortlist"}
RENAMED = {"limit": 750, "held_out": 300, "fixes": "head"}
OTHERS = {
    "metatool": {"limit": 400, "held_out": 100, "fixes": "vote-3,embedding-shortlist,head"},
    "noveleval": {"held_out": 15, "fixes": "reversed,borda-5,kemeny-5"},
}
WORDS = """
    acorn anvil apron arrow badger basket beacon birch blanket bottle bramble bridge bucket cactus candle canyon carpet
    castle cedar chalk cherry cliff clover comet copper cradle crater dolphin falcon feather fern flute forest garlic
    glacier granite hammer harbor helmet island ivory jacket kettle ladder lantern lemon lizard maple marble meadow
    mirror needle olive otter oyster pebble pepper pillow pirate pumpkin rabbit ribbon river saddle salmon shovel spider
    spruce tiger timber tomato tulip tunnel velvet violin walnut willow
""".split()  # noqa: SIM905


def classified(folder, name, *, renamed):
    if not renamed:
        return {"data": name, "data_dir": folder / name, **CLASSIFIED}
    dataset = load_dataset(name, data_dir=folder / name)
    words = random.Random(0).sample(WORDS, len(dataset.labels))
    data = [{"id": item.id, "text": item.text, "label": words[item.gold]} for item in dataset.items]
    return {"data": data, "labels": words, **RENAMED}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "sets", nargs="*", default=["banking77", "massive", "goemotions"], help="also " + str([*OTHERS])
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype", default="int8")
    parser.add_argument("--fixes", help="in place of the set's usual ones")
    parser.add_argument("--renamed", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs/real-fixes"))
    args = parser.parse_args()
    print("| data | items | fix | accuracy | its change | flips | cost |\n" + "| --- " * 7 + "|")
    for name in args.sets:
        if name in OTHERS:
            options = real_tasks.CASES[name](args.folder / name) | OTHERS[name]
        else:
            options = classified(args.folder, name, renamed=args.renamed)
        options["fixes"] = args.fixes or options["fixes"]
        out = args.out / "-".join([name, Path(args.model).name, *["renamed"] * args.renamed])
        result = primacy.fix(model=args.model, dtype=args.dtype, out=out, **options)
        for fix in result.fixes:
            role = ", **recommended**" * (fix.name == result.recommended) + ", a control" * fix.control
            change = fix.accuracy_change and "{:+.1f} ({:+.1f} to {:+.1f})".format(
                *(100 * x for _, x in fix.accuracy_change)
            )
            figures = [shown(fix.accuracy), change or "", shown(fix.flip_rate), f"{fix.cost:.2f}"]
            print(f"| {name} | {fix.items:,} | `{fix.name}`{role} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
