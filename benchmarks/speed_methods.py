"""The ways to choose a label that `speed.py` races. Each is opened once, and then answers prompts that share an order.

A method gives each prompt's choice, or None where its reply names no one label.
"""

import copy
import importlib.util
import math
import sys
from pathlib import Path
from typing import NamedTuple

REPLY_TOKENS = 6  # about a label's length; a longer limit would only slow `generate`
BATCH = 13


def prompts_of(name, options, **settings):
    """The model as the audit opens it, and the audit's own prompts in lists that each share an order."""
    from primacy.data.items import sample
    from primacy.experiments.audit.options import AuditOptions
    from primacy.experiments.audit.setup import set_up
    from primacy.tasks.orders import plan

    setup = set_up(AuditOptions(data="banking77", model=name, data_dir=options.data_dir, **settings))
    by_order, prompter = {}, setup.prompter
    for trial in plan(sample(setup.dataset, options.items, 0), design="balanced", orders=2, seed=0, shared=True):
        by_order.setdefault(trial.order, []).append(trial)
    orders = list(by_order.values())[: options.orders + 1]
    return setup.model, [[prompter(trial.item, trial.order) for trial in order] for order in orders]


class Choosing(NamedTuple):
    model: object

    def __call__(self, prompts):
        return [answer.choice for _, answer in sorted(self.model.answer(prompts), key=lambda pair: pair[0])]


def ours(name, options, settings, **own):
    model, orders = prompts_of(name, options, **settings, **own)
    return Choosing(model), orders


def release(name, options, settings, folder):
    """An earlier commit, unpacked in the folder, through its own benchmark's set-up."""
    sys.path.insert(0, str(Path(folder, "src")))
    spec = importlib.util.spec_from_file_location("released", Path(folder, "benchmarks", "speed.py"))
    spec.loader.exec_module(released := importlib.util.module_from_spec(spec))
    model, orders = released.prompts_of(name, options, **settings)
    assert Path(sys.modules["primacy"].__file__).is_relative_to(folder)
    return Choosing(model), orders


def stock(name):
    import transformers

    seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    auto = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    return auto.from_pretrained(name, dtype="float32")


def _named(reply, answers):
    named = [index for index, answer in enumerate(answers) if answer[: len(reply)] == tuple(reply[: len(answer)])]
    return named[0] if len(named) == 1 else None


def generate(name, options, settings):
    """transformers' own, in batches. For a decoder the list's cache is computed once an order, and copied."""
    import torch

    from primacy.models.local.packing import shared_prefix

    (opened, orders), model = prompts_of(name, options, **settings), stock(name)
    seq2seq, pad = model.config.is_encoder_decoder, opened.checkpoint.tokenizer.pad_token_id

    @torch.inference_mode()
    def work(prompts):
        requests = [opened.request(index, prompt) for index, prompt in enumerate(prompts)]
        prefix, choices = () if seq2seq else shared_prefix(requests), {}
        cache = model(torch.tensor([prefix]), use_cache=True, logits_to_keep=1).past_key_values if prefix else None
        requests.sort(key=lambda request: len(request.prompt))
        for start in range(0, len(requests), BATCH):
            batch, kept = requests[start : start + BATCH], {}
            rests = [request.prompt[len(prefix) :] for request in batch]
            gaps = [(len(rests[-1]) - len(rest), rest) for rest in rests]
            inputs = torch.tensor([prefix + (pad,) * gap + rest for gap, rest in gaps])
            mask = torch.tensor([[1] * len(prefix) + [0] * gap + [1] * len(rest) for gap, rest in gaps])
            if cache:
                kept["cache"] = copy.deepcopy(cache)
                kept["cache"].batch_repeat_interleave(len(batch))
            output = model.generate(inputs, attention_mask=mask, max_new_tokens=REPLY_TOKENS, do_sample=False, **kept)
            replies = output[:, 1 if seq2seq else inputs.shape[1] :].tolist()
            choices |= {each.index: _named(reply, each.answers) for each, reply in zip(batch, replies, strict=True)}
        return [choices[index] for index in range(len(prompts))]

    return work, orders


def llama_cpp(name, options, settings):
    """At its best: one copy of the list, an order's items in one batch, and greedy decoding held to the labels.

    Tokens that the labels force go in together, and an item stops once one label is left.
    """
    import torch

    from primacy.models.gguf.bindings import SEQUENCES, Context, steps
    from primacy.models.local.packing import common_length, shared_prefix

    opened, orders = prompts_of(name, options, **settings)
    context = Context(opened.checkpoint.weights(), 3072)

    def work(prompts):
        requests = [opened.request(0, prompt) for prompt in prompts]
        prefix = shared_prefix(requests)
        for sequence in range(SEQUENCES):
            context.cut(sequence)
        list(context.run(steps(0, 0, prefix)))
        left = [sorted(request.answers) for request in requests]  # the labels that each item may yet write
        done, waiting = [len(prefix)] * len(requests), range(len(requests))
        for item in waiting:
            context.copy(0, item + 1)
        while waiting:
            queue, forks = [], {item: common_length(left[item][0], left[item][-1]) for item in waiting}
            for item, fork in forks.items():
                tokens = requests[item].prompt + left[item][0][:fork]
                queue += steps(item + 1, done[item], tokens[done[item] :])
                done[item] = len(tokens)
            for (item, fork), logits in zip(forks.items(), torch.cat(list(context.run(queue))).numpy(), strict=True):
                best = max({answer[fork] for answer in left[item]}, key=logits.__getitem__)
                left[item] = [answer for answer in left[item] if answer[fork] == best]
            waiting = [item for item in waiting if len(left[item]) > 1]
        return [request.answers.index(labels[0]) for request, labels in zip(requests, left, strict=True)]

    return work, orders


def shortfall(name, options, settings, choices):
    """Under stock transformers, the most by which a token of these greedy choices trails the best allowed, in nats."""
    import torch

    (opened, orders), model, most = prompts_of(name, options, **settings), stock(name), -math.inf
    for prompt, choice in zip(orders[0], choices, strict=False):
        request = opened.request(0, prompt)
        chosen = request.answers[choice]
        with torch.inference_mode():
            rows = model(torch.tensor([request.prompt + chosen[:-1]]), logits_to_keep=len(chosen)).logits[0]
        for at, row in enumerate(rows):
            allowed = [answer[at] for answer in request.answers if answer[:at] == chosen[:at]]
            most = max(most, float(row[allowed].max() - row[chosen[at]]))
    return most
