"""What does a saved fix add to its model's time, alone and from 32 threads or tasks?

    python benchmarks/predictor_speed.py

The loopback mock takes 200 ms. Run it on an idle machine.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from fix_calibration import TEMPLATE, labels, rows

import primacy
from primacy.stats.paired import plain_mean

DELAY, WIDTH, ROUNDS, CALLS = 0.2, 32, 10, 300
MOCK = Path(__file__).parents[1] / "tests" / "mock_server.py"
FIXES = {"none": ("NoFix", {}), "vote-3": ("Vote", {"name": "vote-3", "orders": 3})}
TEXTS = [f"message {number}" for number in range(WIDTH)]


def instant(prompt):
    return "A"


async def awaited(prompt):
    await asyncio.sleep(DELAY)
    return "A"


def sleeping(prompt):
    time.sleep(DELAY)
    return "A"


def predictors(model, options, **settings):
    """Each of the fixes, whichever the contest chose."""
    with tempfile.TemporaryDirectory() as folder:
        names = ["A", *labels(options)[1:]]
        data = [{"text": row["text"], "label": "A"} for row in rows(12, options)]
        primacy.fix(data, model, labels=names, template=TEMPLATE, fixes="none", out=folder, progress=False, **settings)
        for name, (kind, fields) in FIXES.items():
            path = Path(folder, "fix.json")
            path.write_text(json.dumps(json.loads(path.read_text()) | {"kind": kind, "fields": fields}))
            yield name, primacy.load_fix(folder, model, **settings)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def shown(values):
    return "{:.2f} ({:.2f} to {:.2f})".format(*plain_mean(np.array(values)))


def side_by_side(classify):
    """Times one call's time, from threads and from tasks."""

    async def tasks():
        return await asyncio.gather(*map(classify.acall, TEXTS))

    with ThreadPoolExecutor(WIDTH) as threads:
        ways = (lambda: list(threads.map(classify, TEXTS)), lambda: asyncio.run(tasks()))
        assert all(found.status == "ok" for way in ways for found in way())
        return [shown([seconds(way) / seconds(lambda: classify("one")) for _ in range(ROUNDS)]) for way in ways]


def main():
    print("| options | fix | ms a call of the model |\n| --- | --- | --- |")
    for options in (4, 77):
        for name, classify in predictors(instant, options):
            calls = CALLS * FIXES[name][1].get("orders", 1)
            times = [seconds(lambda: [classify(f"text {n}") for n in range(CALLS)]) for _ in range(ROUNDS + 1)]  # noqa: B023
            print(f"| {options} | `{name}` | {shown([1000 * each / calls for each in times[1:]])} |", flush=True)
    print(f"\n| model | fix | {WIDTH} threads | {WIDTH} tasks |\n" + "| --- " * 4 + "|")
    with subprocess.Popen([sys.executable, MOCK, str(DELAY)], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as mock:
        url = mock.stdout.readline().decode().strip()
        models = {"a function": (sleeping, {}), "an async function": (awaited, {})}
        for title, (model, settings) in (models | {"`openai:`": ("openai:m", {"base_url": f"{url}/v1"})}).items():
            for name, classify in predictors(model, 4, **settings):
                print(f"| {title} | `{name}` | {' | '.join(side_by_side(classify))} |", flush=True)


if __name__ == "__main__":
    main()
