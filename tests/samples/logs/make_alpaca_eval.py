"""Have AlpacaEval 0.6.6 write `alpaca_eval.json`: `python tests/samples/logs/make_alpaca_eval.py`.

Its default annotator runs with a planted judge in place of GPT-4, which takes the first slot, but the second on every
fourth instruction. The first pair's outputs are the same, so the judge is not asked about it.
"""

import re
from pathlib import Path

import pandas as pd
from alpaca_eval.annotators import PairwiseAnnotator


def planted_judge(prompts, **_):
    def reply(prompt):
        tokens = "Mm" if int(re.search(r"Count to (\d+)", prompt)[1]) % 4 == 3 else "mM"
        likeliest = [{"token": token, "logprob": logprob} for token, logprob in zip(tokens, (-0.1, -2.4), strict=True)]
        return {"logprobs": {"content": [{"top_logprobs": likeliest}]}}

    return {"completions_all": list(map(reply, prompts))}


def outputs(generator):
    return [
        {
            "instruction": f"Count to {number}",
            "output": f"{generator} counts" if number else "0",
            "generator": generator,
        }
        for number in range(17)
    ]


if __name__ == "__main__":
    annotator = PairwiseAnnotator(annotators_config="weighted_alpaca_eval_gpt4_turbo", caching_path=None)
    for single in annotator.annotators.values():
        single.fn_completions = planted_judge
    annotations = annotator.annotate_head2head(outputs("base"), outputs("mine"))
    pd.DataFrame(annotations).to_json(Path(__file__).with_name("alpaca_eval.json"), orient="records")
