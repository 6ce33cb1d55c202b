"""Time an audit and a contest on a retriever's dump, and on one ten times as long, with a model that costs nothing.

python benchmarks/answer_scale.py
"""

import json
import sys
import tempfile
from pathlib import Path

from analyze_scale import measure
from answer_calibration import questions

RUN = (
    "import sys, primacy; sys.path.insert(0, sys.argv[1]); from answer_calibration import dips, pipeline; "
    "getattr(primacy, sys.argv[2])(sys.argv[3], pipeline(dips, 0), task='answer', out=sys.argv[4], concurrency=1, "
    "template='{{ options }} {{ text }}', progress=False)"
)


def main():
    print("| command | questions | CPU, s | peak, MB |\n" + "| --- " * 4 + "|")
    for command in ("audit", "fix"):
        for count in (1000, 10_000):
            with tempfile.TemporaryDirectory() as folder:
                dump = Path(folder, "dump.jsonl")
                dump.write_text("".join(json.dumps(row) + "\n" for row in questions(count, 0)), encoding="utf-8")
                _, seconds, peak = measure(
                    [sys.executable, "-c", RUN, Path(__file__).parent, command, dump, f"{folder}/run"]
                )
            print(f"| `{command}` | {count:,} | {seconds:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
