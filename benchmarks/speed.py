"""Race the audit on Banking77 against llama.cpp, `generate` and the last release, all in one run.

    python benchmarks/speed.py [PART ...] [--data-dir DIR] [--model NAME] [--orders 6]

The parts are built-in and plain (two prompts), t5, and until and whole (entire audits). Each method has a process of
its own, and they take turns order by order, since a machine's speed drifts. Run it in a clone, on an idle machine, with
the `gguf` extra built there: about 30 minutes on two cores. `--reopen` is for a model of which memory holds few copies.
"""

import argparse
import json
import math
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import speed_methods as methods
from analyze_scale import measure
from scipy import stats

SMOL, T5, RELEASE = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small", "8bf1187"
PLAIN = "Intents:\n{% for option in options %}{{ option }}\n{% endfor %}Message: {{ text }}\nIntent:"
PROMPTS = {"built-in": {}, "plain": {"template": PLAIN, "chat": False}}
RUNS = {"until": ("`--until decided`", ["--until", "decided"]), "whole": ("all the items", [])}
EXACT, OLD, PEER = "primacy, the exact default", f"release {RELEASE}", "llama.cpp"
T5_ITEMS, CHECKED = 13, 4  # of an order

_opened = {}  # in a method's process


def _open(method, *arguments, **keywords):
    _opened["work"], _opened["orders"] = method(*arguments, **keywords)
    _opened["work"](_opened["orders"][-1][:2])


def _turn(order, items):
    """Seconds a trial, and the choices."""
    prompts, start = _opened["orders"][order][:items], time.perf_counter()
    choices = _opened["work"](prompts)
    return (time.perf_counter() - start) / len(prompts), choices


def _against_floor(order):
    """The exact default's tokens and operations a trial, and its time over what a large product would need for them."""
    import torch

    from primacy.models.local.kernels import Product

    model = _opened["work"].model.engine.model
    config, layers, work = model.config, model.model.layers, {"tokens": 0, "operations": 0}
    body, last, head = (sum(w.numel() for w in part.parameters()) for part in (layers, layers[-1].mlp, model.lm_head))

    def count(_, args, kwargs, output):
        tokens, scored, keys = kwargs["input_ids"].numel(), output.logits.shape[1], (kwargs["position_ids"] + 1).sum()
        work["tokens"] += tokens
        work["operations"] += 2 * (body - last) * tokens + 2 * (last + head) * scored
        work["operations"] += 4 * config.hidden_size * len(layers) * int(keys)

    with model.register_forward_hook(count, with_kwargs=True):
        seconds, choices = _turn(order, None)
    inputs, weight = torch.randn(1024, config.hidden_size), torch.randn(config.intermediate_size, config.hidden_size)
    (product := Product(weight, None))(inputs)
    start = time.perf_counter()
    for _ in range(30):
        product(inputs)
    rate = 30 * 2 * inputs.numel() * len(weight) / (time.perf_counter() - start)
    tokens, operations = (total / len(choices) for total in work.values())
    return seconds, choices, (tokens, operations, rate)


def process():
    return ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))


def ratio(times, base):
    """The geometric mean over the turns, with a 95% t interval."""
    logs = [math.log(a / b) for a, b in zip(times, base, strict=True)]
    mean, margin = statistics.mean(logs), stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
    return f"{math.exp(mean):.2f} ({math.exp(mean - margin):.2f} to {math.exp(mean + margin):.2f})" if margin else "1"


def race(title, runners, options, peer, items=None):
    """`peer` starts the names of the methods whose fastest is the one to beat. Gives each one's choices."""
    times, choices, floors = {name: [] for name in runners}, {name: [] for name in runners}, []
    with ExitStack() as stack:
        pools = {}
        for order in range(options.orders):
            for name, (*arguments, keywords) in list(runners.items())[:: (-1) ** order]:
                if name not in pools:
                    pools[name] = stack.enter_context(process())
                    pools[name].submit(_open, *arguments, **keywords).result()
                turn = (_against_floor, order) if name == EXACT and items is None else (_turn, order, items)
                seconds, found, *floor = pools[name].submit(*turn).result()
                if options.reopen:
                    pools.pop(name).shutdown()
                times[name].append(seconds)
                choices[name] += found
                floors += floor
    best = min((name for name in times if name.startswith(peer)), key=lambda name: sum(times[name]))
    print(f"\n{title}: {len(choices[EXACT])} trials in {options.orders} orders; the fastest peer is {best}\n")
    print("| method | seconds a trial | speed, times the peer's | times the release's | agrees with exact, % |")
    print("| --- " * 5 + "|")
    for name, seconds in times.items():
        same = stats.binomtest(sum(map(lambda a, b: a == b, choices[name], choices[EXACT])), len(choices[name]))
        agreement = "{:.0f} ({:.0f} to {:.0f})".format(*(100 * x for x in (same.statistic, *same.proportion_ci())))
        speeds = " | ".join(ratio(times[base], seconds) for base in (best, OLD))
        print(f"| {name} | {statistics.mean(seconds):.3f} | {speeds} | {agreement} |", flush=True)
    if floors:
        tokens, operations, rate = map(statistics.mean, zip(*floors, strict=True))
        over = ratio(times[EXACT], [needed / speed for _, needed, speed in floors])
        print(f"\n{tokens:.1f} tokens and {operations / 1e9:.1f} GFLOP a trial; {rate / 1e9:.0f} GFLOP/s; floor {over}")
    return choices


def gguf_files(name, folder):
    from gguf_files import convert, quantise

    half = convert(folder / "f16.gguf", name)
    return {"F16": half, "Q8_0": quantise(half, folder / "q8_0.gguf")}


def in_transformers(name, options, settings, folder):
    import torch

    rounded = ["bfloat16"] * torch.ops.mkldnn._is_mkldnn_bf16_supported() + ["int8"]  # or it is emulated, very slowly
    return {
        EXACT: (methods.ours, name, options, settings, {}),
        **{f"primacy, `--dtype {kind}`": (methods.ours, name, options, settings, {"dtype": kind}) for kind in rounded},
        OLD: (methods.release, name, options, settings, folder, {}),
        "`generate`": (methods.generate, name, options, settings, {}),
    }


def decoders(prompt, options, folder, files):
    settings = PROMPTS[prompt]
    runners = in_transformers(options.model, options, settings, folder)
    runners["primacy, a Q8_0 file"] = (methods.ours, files["Q8_0"], options, settings, {})
    runners |= {f"{PEER} {kind}": (methods.llama_cpp, path, options, settings, {}) for kind, path in files.items()}
    choices = race(f"{options.model}, the {prompt} prompt", runners, options, PEER)
    with process() as pool:
        gap = pool.submit(methods.shortfall, options.model, options, settings, choices[f"{PEER} F16"][:CHECKED])
        print(f"On {CHECKED} prompts, no token of {PEER}'s at F16 trails transformers' best by over {gap.result():.3f}")


def whole(options, folder):
    """The command, from its start to its report."""
    command = [sys.executable, "-m", "primacy", "audit", "banking77", "--model", options.model]
    command += ["--limit", str(options.items), *(["--data-dir", options.data_dir] * bool(options.data_dir))]
    print("\n| run | trials | verdict | seconds | first trial, s | peak, GB |\n" + "| --- " * 6 + "|")
    for name, flags in (RUNS[part] for part in options.parts if part in RUNS):
        out, start = folder / f"run-{len(flags)}", time.perf_counter()
        with process() as pool:
            measured, trials = pool.submit(measure, [*command, *flags, "--out", str(out)]), out / "trials.jsonl"
            while not (measured.done() or (trials.exists() and trials.stat().st_size)):
                time.sleep(0.1)
            waited = time.perf_counter() - start
            seconds, _, megabytes = measured.result()
        first = waited - (time.perf_counter() - start - seconds)  # less the start of the process that measures
        summary = json.loads((out / "summary.json").read_text())
        verdict = ", ".join([summary["verdict"], *summary["effects"]])
        figures = f"{seconds:.0f} | {first:.0f} | {megabytes / 1000:.2f}"
        print(f"| {name} | {summary['trials']:,} | {verdict} | {figures} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=[*PROMPTS, "t5", *RUNS])
    parser.add_argument("--data-dir", help="Banking77's own files, instead of the Hub")
    parser.add_argument("--model", default=SMOL, help="a Llama with a byte-level vocabulary")
    parser.add_argument("--items", type=int, default=3000)
    parser.add_argument("--orders", type=int, default=6, help="of the audit's, that each method answers")
    parser.add_argument("--reopen", action="store_true", help="close each method after its turn")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive = subprocess.run(["git", "archive", RELEASE, "src", "benchmarks"], check=True, capture_output=True)
        subprocess.run(["tar", "-x", "-C", name], input=archive.stdout, check=True)
        if prompts := [part for part in options.parts if part in PROMPTS]:
            with process() as pool:
                files = pool.submit(gguf_files, options.model, folder).result()
        for prompt in prompts:
            decoders(prompt, options, folder, files)
        if "t5" in options.parts:
            race(T5, in_transformers(T5, options, {}, folder), options, "`generate`", T5_ITEMS)
        if RUNS.keys() & options.parts:
            whole(options, folder)


if __name__ == "__main__":
    main()
