"""Measure calls a second against a mock with fixed-time replies, as a share of what the concurrency allows.

The mock runs in its own process. Each repeat is timed whole: making the client, the lone first call, reading replies.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from scipy import stats

from primacy.models.base import Model
from primacy.models.hosted.anthropic import AnthropicModel
from primacy.models.hosted.openai import OpenAIModel
from primacy.tasks.prompt import Prompt
from primacy.tasks.replies import Reader

MOCK = Path(__file__).resolve().parents[1] / "tests" / "mock_server.py"
LABELS = ("A", *(f"some_longer_label_{number}" for number in range(76)))  # the mock always replies "A"


def prompts(calls: int) -> list[Prompt]:
    listed = "\n".join(LABELS)
    return [Prompt(text=f"{listed}\n\nText: message {n}\nLabel:", options=LABELS, answers=LABELS) for n in range(calls)]


def measure(model: Model, batch: list[Prompt]) -> tuple[float, float]:
    """Seconds that pass, and seconds of this process's CPU, for each call."""
    wall, cpu = time.perf_counter(), time.process_time()
    answered = sum(answer.status == "ok" for _, answer in model.answer(batch))
    if answered != len(batch):
        raise SystemExit(f"Only {answered} of {len(batch)} calls were answered.")
    return (time.perf_counter() - wall) / answered, (time.process_time() - cpu) / answered


def report(model: Model, settings: argparse.Namespace) -> None:
    measure(model, prompts(settings.concurrency))  # imports the client
    walls, cpus = zip(*(measure(model, prompts(settings.calls)) for _ in range(settings.repeats)), strict=True)
    shares = [settings.delay / settings.concurrency / wall for wall in walls]
    mean, margin = statistics.mean(shares), stats.t.ppf(0.975, len(shares) - 1) * stats.sem(shares)
    print(
        f"{model.identity()['kind']}: {mean:.1%} of {settings.concurrency / settings.delay:.0f} calls a second "
        f"(95% interval {mean - margin:.1%} to {mean + margin:.1%}; {settings.repeats} repeats of "
        f"{settings.calls} calls; {1000 * statistics.mean(cpus):.2f} ms of CPU a call)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--concurrency", type=int, default=16)
    parser.add_argument("--delay", type=float, default=0.05, help="seconds that a reply takes")
    settings = parser.parse_args()
    os.environ.update(OPENAI_API_KEY="", ANTHROPIC_API_KEY="", ANTHROPIC_AUTH_TOKEN="")  # the mock needs no real key
    command = [sys.executable, str(MOCK), str(settings.delay)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as mock:
        url = mock.stdout.readline().strip()
        for kind, base_url in ((OpenAIModel, f"{url}/v1"), (AnthropicModel, url)):
            report(kind("mock", reader=Reader(), base_url=base_url, concurrency=settings.concurrency), settings)


if __name__ == "__main__":
    main()
