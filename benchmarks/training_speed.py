"""Training tokens a second for both twins, beside stock `LlamaForCausalLM`, at a recipe's size and context.

    python benchmarks/training_speed.py [--recipe laptop] [--rounds 20]

The three take turns on the same batches of running text, so every position is scored. A step is the forward and
backward passes, clipping and the same fused AdamW. Making the batches is not timed.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers

from primacy.experiments.twins.recipes import recipe_of
from primacy.experiments.twins.training.corpus import Batches, Tokenised, tokenise
from primacy.experiments.twins.training.learner import BETAS, CLIP, Learner, Ranks, skeleton
from primacy.stats.paired import plain_mean

STEPS = 10  # a round


def stock_learner(twin_config):
    settings = twin_config.to_dict() | {"hidden_act": "silu", "model_type": "llama", "use_cache": False}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**settings)).train()
    optimiser = torch.optim.AdamW(model.parameters(), betas=BETAS, fused=True)

    def learn(batch, step):
        tokens = torch.from_numpy(batch.tokens)  # as many positions as a twin computes
        model(input_ids=tokens, labels=tokens).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), CLIP)
        optimiser.step()
        optimiser.zero_grad()

    return learn


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--recipe", default="laptop")
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    recipe = recipe_of(options.recipe, {"corpus": (), "mix": {"text": 1}})
    with tempfile.TemporaryDirectory() as folder:
        tokenise(recipe, Path(folder))
        batches = Batches(recipe, Tokenised(Path(folder)), 0)
        made = [batches(step, range(recipe.batch)) for step in range(STEPS)]
    twins = {name: skeleton(recipe, name, recipe.vocabulary) for name in ("softmax", "sigmoid")}
    learners = {"stock": stock_learner(twins["softmax"].config)}
    lead, ranks = [0] * recipe.start_token, Ranks(torch.device("cpu"))
    learners |= {name: Learner(twin, recipe, lead, 0, ranks).learn for name, twin in twins.items()}

    seconds = {name: [] for name in learners}
    for turn in range(options.rounds + 1):  # the first warms up
        for name in np.roll(list(learners), turn):
            began = time.perf_counter()
            for step, batch in enumerate(made):
                learners[name](batch, step)
            seconds[name] += [time.perf_counter() - began] * bool(turn)

    def shown(values, form):
        return "{} ({} to {})".format(*(format(end, form) for end in np.exp(plain_mean(np.log(values)))))

    print(f"{options.rounds} rounds of {STEPS} steps on {torch.get_num_threads()} threads, with 95% intervals\n")
    print("| model | tokens a second | time, against stock |\n| --- | --- | --- |")
    for name, own in seconds.items():
        rate = STEPS * made[0].tokens.size / np.array(own)
        print(f"| {name} | {shown(rate, ',.0f')} | {shown(np.divide(own, seconds['stock']), '.2f')} |")


if __name__ == "__main__":
    main()
