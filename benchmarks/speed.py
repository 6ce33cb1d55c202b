"""Time the audit on Banking77 against the usual ways to get the same answers, all in one run.

    python benchmarks/speed.py [--data-dir DIR] [--items 3000]

Each measurement has a process of its own, for a clean peak memory. Run it on an idle machine: about 25 minutes on
two cores. It needs the `bench` extra. The audits' run folders are left under runs/speed.
"""

import argparse
import copy
import math
import multiprocessing
import resource
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from scipy import stats

SMOL, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"
REPLY_TOKENS = 6  # about a label's length; a longer limit would only slow the baselines
RUNS = Path("runs/speed")


def timed(work, batches):
    """Seconds a trial, for each batch."""
    seconds = []
    for batch in batches:
        start = time.perf_counter()
        work(batch)
        seconds.append((time.perf_counter() - start) / len(batch))
    return seconds


def chunks(sequence, size, count):
    return [sequence[start : start + size] for start in range(0, size * count, size)]


def prompts_of(name, options, **settings):
    """The model as the audit opens it, and the audit's own prompts in lists that each share an order."""
    from primacy.data.items import sample
    from primacy.experiments.audit.options import AuditOptions
    from primacy.experiments.audit.setup import set_up
    from primacy.tasks.orders import plan

    setup = set_up(AuditOptions(data="banking77", model=name, data_dir=options.data_dir, **settings))
    by_order = {}
    for trial in plan(sample(setup.dataset, options.items, 0), design="balanced", orders=2, seed=0, shared=True):
        by_order.setdefault(trial.order, []).append(setup.prompter(trial.item, trial.order))
    return setup.model, list(by_order.values())


def stock(name):
    import transformers

    auto = transformers.AutoModelForSeq2SeqLM if name == T5 else transformers.AutoModelForCausalLM
    return auto.from_pretrained(name, dtype="float32"), transformers.AutoTokenizer.from_pretrained(name)


def audit(options, items):
    """A whole audit, from loading the model to the report. Hooks count the work, apart from the library's own count."""
    import primacy

    start, out = time.perf_counter(), RUNS / f"smollm2-{items}"
    shutil.rmtree(out, ignore_errors=True)
    model, tokenizer = stock(SMOL)
    config, work = model.config, {"tokens": 0, "scored": 0, "keys": 0}

    def count(_, args, kwargs, output):
        positions = kwargs.get("position_ids")
        work["tokens"] += kwargs["input_ids"].numel()
        work["scored"] += output.logits.shape[:-1].numel()
        work["keys"] += 0 if positions is None else int((positions + 1).sum())

    model.register_forward_hook(count, with_kwargs=True)
    result = primacy.audit("banking77", (model, tokenizer), data_dir=options.data_dir, limit=items, out=out)
    seconds, head = time.perf_counter() - start, model.lm_head.weight.numel()
    body = sum(weight.numel() for weight in model.model.layers.parameters())
    attention = 4 * config.hidden_size * config.num_hidden_layers
    return {
        "seconds": seconds / result.trials,
        "trials": result.trials,
        "tokens": work["tokens"] / result.trials,
        "flops": (2 * body * work["tokens"] + 2 * head * work["scored"] + attention * work["keys"]) / result.trials,
        "gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


def product_rates():
    """Operations a second in a product of the model's shape, by the faster of PyTorch's two libraries."""
    import torch

    from primacy.models.local import kernels

    inputs, weight = torch.randn(1024, 576), torch.randn(1536, 576)
    products = [lambda x: x @ weight.T] + [kernels.Product(weight, None)] * kernels.has_onednn()
    runs = [timed(lambda batch, f=product: [f(x) for x in batch], [[inputs] * 50] * 6)[1:] for product in products]
    return [2 * inputs.numel() * len(weight) / seconds for seconds in min(runs, key=sum)]


def ours(options, name, size, count, **settings):
    model, orders = prompts_of(name, options, **settings)
    list(model.answer(orders[-1][:2]))
    return timed(lambda batch: list(model.answer(batch)), [order[:size] for order in orders[:count]])


def generator(name, opened, warm_up):
    """Stock batched `generate`, as a function of a batch of prompts."""
    model, tokenizer = stock(name)
    tokenizer.padding_side = "right" if name == T5 else "left"

    def work(batch):
        inputs = tokenizer([opened.shown(prompt) for prompt in batch], padding=True, return_tensors="pt")
        model.generate(**inputs, max_new_tokens=REPLY_TOKENS, do_sample=False)

    work(warm_up)
    return work


def generate(options, first, count):
    opened, orders = prompts_of(SMOL, options)
    return timed(generator(SMOL, opened, orders[-1][:1]), [order[:8] for order in orders[first : first + count]])


def t5_in_turns(options, count):
    """Ours and `generate` on the same prompts. They are close, so they take turns: a machine's speed drifts."""
    opened, orders = prompts_of(T5, options)
    works = [lambda batch: list(opened.answer(batch)), generator(T5, opened, orders[-1][:8])]
    works[0](orders[-1][:8])
    return list(zip(*([timed(work, [order[:8]])[0] for work in works] for order in orders[:count]), strict=True))


def generate_from_cache(options, count):
    """The list's keys and values computed once an order, and copied for each item of a batch."""
    import torch

    from primacy.models.local.packing import shared_prefix

    opened, orders = prompts_of(SMOL, options)
    model, tokenizer = stock(SMOL)

    @torch.inference_mode()
    def work(order):
        requests = [opened.request(0, prompt) for prompt in order]
        prefix = shared_prefix(requests)
        cache = model(torch.tensor([prefix]), use_cache=True, logits_to_keep=1).past_key_values
        rests = sorted((request.prompt[len(prefix) :] for request in requests), key=len)
        for batch in chunks(rests, 13, math.ceil(len(rests) / 13)):
            gaps = [len(batch[-1]) - len(rest) for rest in batch]
            pairs = list(zip(gaps, batch, strict=True))
            inputs = torch.tensor([prefix + (tokenizer.pad_token_id,) * gap + rest for gap, rest in pairs])
            mask = torch.tensor([[1] * len(prefix) + [0] * gap + [1] * len(rest) for gap, rest in pairs])
            copied = copy.deepcopy(cache)
            copied.batch_repeat_interleave(len(batch))
            model.generate(inputs, attention_mask=mask, past_key_values=copied, max_new_tokens=REPLY_TOKENS)

    return timed(work, orders[:count])


def lm_eval(options, count):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    opened, orders = prompts_of(SMOL, options, scores="all")
    harness, gaps = HFLM(SMOL, dtype="float32", device="cpu", batch_size=4), []

    def work(batch):
        pairs = [(opened.shown(batch[0]), f'{answer}"') for answer in batch[0].answers]
        requests = [Instance("loglikelihood", {}, pair, index) for index, pair in enumerate(pairs)]
        gaps.append([score for score, _ in harness.loglikelihood(requests, disable_tqdm=True)])

    prompts = [order[0] for order in orders[:count]]
    seconds = timed(work, [[prompt] for prompt in prompts])
    scores = [(gaps[index], answer.logprobs) for index, answer in opened.answer(prompts)]
    return seconds, max(abs(a - b) for theirs, own in scores for a, b in zip(theirs, own, strict=True))


def alone(function, *arguments, **keywords):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments, **keywords).result()


def ratio(samples, base):
    """The ratio of means, with a 95% t interval. A base of one figure is a whole run, which has no sampling error."""
    value = statistics.mean(samples) / statistics.mean(base)
    variance = sum((stats.sem(part) / statistics.mean(part)) ** 2 for part in (samples, base) if len(part) > 1)
    spread = math.exp(stats.t.ppf(0.975, len(samples) - 1) * math.sqrt(variance))
    digits = 0 if value > 100 else 2
    return f"{value:,.{digits}f} ({value / spread:,.{digits}f} to {value * spread:,.{digits}f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir", help="Banking77's own files, instead of the Hub")
    parser.add_argument("--items", type=int, default=3000)
    options = parser.parse_args()

    def row(name, sample, seconds, base):
        print(f"| {name} | {sample} | {statistics.mean(seconds):.3f} | {ratio(seconds, base)} |", flush=True)

    print("| method | trials | seconds a trial | times the audit's (95% interval) |\n| --- | --- | --- | --- |")
    row_size = len(prompts_of(SMOL, options)[1][0])
    baselines = [
        ("`generate`, prefix cache reused", f"3 orders of {row_size}", alone(generate_from_cache, options, 3)),
        ("`--scores all`", "3 orders of 20", alone(ours, options, SMOL, 20, 3, scores="all")),
    ]
    # What the audit is held against is measured on both sides of it.
    generating, rates = alone(generate, options, 0, 3), alone(product_rates)
    whole = alone(audit, options, options.items)
    rates += alone(product_rates)
    baselines.insert(0, ("batched `generate`", "6 batches of 8", generating + alone(generate, options, 3, 3)))
    print(f"| `primacy audit` | {whole['trials']:,} | {whole['seconds']:.3f} | 1 |")
    for name, sample, seconds in baselines:
        row(name, sample, seconds, [whole["seconds"]])
    seconds, gap = alone(lm_eval, options, 3)
    row("lm-eval's log-likelihood", 3, seconds, [whole["seconds"]])
    t5, generating = alone(t5_in_turns, options, 12)
    print(f"| Flan-T5-small, audit's path | 12 batches of 8 | {statistics.mean(t5):.3f} | 1 |")
    row("Flan-T5-small, `generate`", "12 batches of 8", generating, t5)

    floor = ratio([rate * whole["seconds"] for rate in rates], [whole["flops"]])
    print(f"\nLargest difference from lm-eval's scores: {gap:.1e}")
    print(f"{whole['tokens']:.1f} tokens and {whole['flops'] / 1e9:.1f} GFLOP a trial;", end=" ")
    print(f"{statistics.mean(rates) / 1e9:.0f} GFLOP/s; ratio to the floor {floor}", flush=True)
    small = alone(audit, options, options.items // 10)
    print(f"Peak memory: {whole['gigabytes']:.2f} GB, and {small['gigabytes']:.2f} GB with a tenth of the items")
    command = [Path(sys.executable).with_name("primacy"), "--help"]
    helps = timed(lambda _: subprocess.run(command, check=True, capture_output=True), [[0]] * 20)
    print(f"primacy --help, seconds: {ratio(helps, [1])} over 20 runs")


if __name__ == "__main__":
    main()
