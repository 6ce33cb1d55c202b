"""Time an audit of a log of requests and of one ten times as long, with a model that costs nothing.

python benchmarks/request_scale.py
"""

import json
import sys
import tempfile
from pathlib import Path

from analyze_scale import measure

EXAMPLE = Path(__file__).parents[1] / "examples" / "requests.jsonl"
AUDIT = (
    "import sys, primacy; "
    "primacy.audit(sys.argv[1], lambda request: 'issue_refund', out=sys.argv[2], concurrency=1, progress=False)"
)


def main() -> None:
    rows = list(map(json.loads, EXAMPLE.read_text("utf-8").splitlines()))
    print("| requests | file, MB | wall, s | CPU, s | peak, MB |\n| --- | --- | --- | --- | --- |")
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "requests.jsonl")
            with log.open("w", encoding="utf-8") as file:
                for number in range(count):
                    row = rows[number % len(rows)]
                    system, user = row["messages"]
                    numbered = user | {"content": f"Order {number}: {user['content']}"}
                    file.write(json.dumps(row | {"messages": [system, numbered]}) + "\n")
            figures = (log.stat().st_size / 1e6, *measure([sys.executable, "-c", AUDIT, str(log), f"{folder}/run"]))
        print(f"| {count:,} | {' | '.join(f'{figure:.0f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
