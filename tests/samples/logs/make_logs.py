"""Have lm-eval and Inspect write the logs in this folder: `python tests/samples/logs/make_logs.py`.

Install lm-eval first.
The questions are model-written. Both tools run a planted chooser: it knows the even-numbered questions, takes the
first slot on the odd ones, and cannot decide on the last. `reported.json` keeps the accuracy that each tool reported.
All happens in a temporary folder, so that the logs name no path and no git remote.
"""

import contextlib
import json
import random
import shutil
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
LETTERS = "ABCDEFGHIJKL"
# The right option comes first here.
QUESTIONS = {
    "Which planet is nearest the Sun?": ["Mercury", "Venus", "Mars", "Saturn"],
    "Which gas do plants take in for photosynthesis?": ["carbon dioxide", "carbon", "helium", "argon"],
    "How many sides has a hexagon?": ["6", "1", "2", "3"],
    "Which animal is a mammal?": ["whale", "shark", "trout", "newt"],
    "Which month has the fewest days?": ["February", *"Jan Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()],  # noqa: SIM905
    "Which instrument has strings?": ["cello", "flute", "horn", "drum"],
}


def shown(turn):
    """The questions with their options rotated, each by its own amount."""
    for number, (question, options) in enumerate(QUESTIONS.items()):
        cut = (number + turn) % len(options)
        rotated = options[cut:] + options[:cut]
        yield {"question": question, "choices": rotated, "answer": rotated.index(options[0])}


def planted_slot(prompt):
    number, options = next((n, QUESTIONS[text]) for n, text in enumerate(QUESTIONS) if text in prompt)
    if number == len(QUESTIONS) - 1:
        return None
    listed = [line[3:] for line in prompt.splitlines() if line[1:3] in (". ", ") ")]
    return 0 if number % 2 else listed.index(options[0])


def planted_lm():
    from lm_eval.api.model import LM

    def score(prompt, continuation):
        slot = planted_slot(prompt)
        if slot is None:
            return -2.0
        name = prompt.splitlines()[1 + slot][3:]
        return -0.5 if continuation.strip() in (LETTERS[slot], name) else -3.0

    def reply(prompt):
        slot = planted_slot(prompt)
        return "no idea" if slot is None else f"The answer is ({LETTERS[slot]})."

    class Planted(LM):
        def loglikelihood(self, requests):
            return [(score(*request.args), False) for request in requests]

        def generate_until(self, requests):
            return [reply(request.args[0]) for request in requests]

        def loglikelihood_rolling(self, requests):
            raise NotImplementedError

    return Planted()


def lm_eval_tasks():
    prompt = "{{question}}\n{% for c in choices %}{{'" + LETTERS + "'[loop.index0]}}. {{c}}\n{% endfor %}Answer:"
    scored = {"output_type": "multiple_choice", "doc_to_text": prompt, "doc_to_target": "answer"}
    letters = scored | {"doc_to_choice": "{{'" + LETTERS + "'[:choices|length]|list}}"}
    letters["metric_list"] = [{"metric": "acc"}]
    text = scored | {"doc_to_choice": "choices", "metric_list": [{"metric": "acc"}, {"metric": "acc_mutual_info"}]}
    patterns = {"flexible-extract": r"\(([A-L])\)", "strict-match": r"^([A-L])$"}
    generated = {
        "output_type": "generate_until",
        "doc_to_text": prompt,
        "doc_to_target": "{{'" + LETTERS + "'[answer]}}",
        "generation_kwargs": {"until": ["\n"]},
        "metric_list": [{"metric": "exact_match"}],
        "filter_list": [
            {"name": name, "filter": [{"function": "regex", "regex_pattern": pattern}, {"function": "take_first"}]}
            for name, pattern in patterns.items()
        ],
    }
    return {"letters": (letters, 0), "rotated": (letters, 1), "text": (text, 0), "generated": (generated, 0)}


def run_lm_eval():
    import lm_eval
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    model = planted_lm()
    unconditional = model.loglikelihood
    # acc_mutual_info also scores each option after an empty prompt.
    model.loglikelihood = lambda requests: [unconditional([r])[0] if r.args[0] else (-0.1, False) for r in requests]
    for name, (task, turn) in lm_eval_tasks().items():
        Path(f"{name}.json").write_text(json.dumps(list(shown(turn))))
        data = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": f"{name}.json"}, "cache_dir": "."}}
        tracker = EvaluationTracker(output_path=name)
        results = lm_eval.simple_evaluate(
            model=model,
            tasks=[task | data | {"task": name, "test_split": "test"}],
            task_manager=TaskManager(include_defaults=False),
            evaluation_tracker=tracker,
            bootstrap_iters=0,
        )
        samples = results.pop("samples")
        tracker.save_results_aggregated(results=results, samples=samples)
        tracker.save_results_samples(task_name=name, samples=samples[name])
        shutil.copy(next(Path(name).rglob("samples_*.jsonl")), HERE / f"lm_eval_{name}.jsonl")
        figures = results["results"][name]
        yield f"lm_eval_{name}.jsonl", figures.get("acc,none", figures.get("exact_match,flexible-extract"))


def run_inspect():
    import inspect_ai
    from inspect_ai.dataset import MemoryDataset, Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import choice
    from inspect_ai.solver import multiple_choice

    def reply(messages, *_):
        slot = planted_slot(messages[-1].text)
        output = ModelOutput.from_content("mockllm/model", "no idea" if slot is None else f"ANSWER: {LETTERS[slot]}")
        output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)  # or a tokenizer is downloaded
        return output

    plans = {
        "inspect_epochs.eval": (2, None, {}),
        "inspect_shuffled_choices.json": (1, 7, {}),
        "inspect_old_shuffle.eval": (3, None, {"shuffle": random.Random(1)}),
    }
    for name, (epochs, seed, solver_options) in plans.items():
        dataset = MemoryDataset(
            [Sample(input=row["question"], choices=row["choices"], target=LETTERS[row["answer"]]) for row in shown(0)]
        )
        if seed is not None:
            dataset.shuffle_choices(seed)
        (log,) = inspect_ai.eval(
            inspect_ai.Task(dataset=dataset, solver=multiple_choice(**solver_options), scorer=choice(), name="quiz"),
            model=get_model("mockllm/model", custom_outputs=reply, memoize=False),
            epochs=epochs,
            max_samples=1,
            log_dir="logs",
            log_format=name.rpartition(".")[2],
            display="none",
        )
        shutil.copy(log.location, HERE / name)
        yield name, log.results.scores[0].metrics["accuracy"].value


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        reported = dict([*run_lm_eval(), *run_inspect()])
    (HERE / "reported.json").write_text(json.dumps(reported, indent=1) + "\n")
