"""Real models: the fast path against the reference path and the stock model, and their tokenizers' traps."""

import re

import pytest
import torch
import transformers
from choosers import TEMPLATE, rows, trials
from tiny_models import stock_score

import primacy
from primacy.data.public_sets import demo_dataset
from primacy.models.backends import open_model
from primacy.tasks.prompt import Prompt

pytestmark = pytest.mark.slow

SMOL, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"
GPT2, PYTHIA = "openai-community/gpt2", "EleutherAI/pythia-160m"


@pytest.mark.parametrize("name", [GPT2, SMOL, PYTHIA, T5])
def test_fast_and_reference_paths_agree(name):
    data = [{"text": item.text, "label": item.options[item.gold]} for item in demo_dataset().items]
    settings = {"labels": demo_dataset().labels, "limit": 2}
    fast = primacy.audit(data, name, scores="all", out="tuned", **settings)
    reference = trials(primacy.audit(data, name, scores="all", plain=True, out="plain", **settings).folder)
    searched = trials(primacy.audit(data, name, **settings).folder)
    assert fast._stored.run.config.observed["path"] == "tuned"
    pairs = zip(trials(fast.folder), reference, strict=True)
    worst = max(abs(a - b) for x, y in pairs for a, b in zip(x["logprobs"], y["logprobs"], strict=True))
    print(f"{name}: largest difference {worst:.1e} over {len(reference) * 12} scores")
    assert worst < 1e-3
    assert (
        [r["choice"] for r in searched]
        == [r["choice"] for r in reference]
        == [r["choice"] for r in trials(fast.folder)]
    )


@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_a_trained_model_keeps_the_fast_path_when_rounded(dtype):
    """On a start of odd tokens, this one's two paths differ by 8%."""
    (model := open_model("HuggingFaceTB/SmolLM2-360M-Instruct", {"dtype": dtype})).load()
    assert model.observed()["path"] == "tuned"


@pytest.mark.parametrize("name", [GPT2, SMOL, PYTHIA, T5])
def test_packed_scores_equal_the_stock_model_in_float64(name):
    labels = ["refund", "refund status", "card lost"]
    data = rows(6, labels)
    result = primacy.audit(data, name, labels=labels, template=TEMPLATE + " ", chat=False, scores="all")
    auto = transformers.AutoModelForSeq2SeqLM if name == T5 else transformers.AutoModelForCausalLM
    stock = auto.from_pretrained(name, dtype=torch.float64), transformers.AutoTokenizer.from_pretrained(name)
    for record in trials(result.folder)[::6]:
        text = (
            f"Pick: {'|'.join(labels[o] for o in record['order'])}\nText: {data[int(record['item'])]['text']}\nAnswer:"
        )
        assert record["logprobs"] == pytest.approx([stock_score(*stock, text, label) for label in labels], abs=1e-3)


@pytest.mark.parametrize("labels", [["x < 3", "x ~ 3"], ["猫", "犬"]])
def test_t5_refuses_options_that_it_reads_alike(labels):
    with pytest.raises(primacy.InputError, match=f"{labels[0]}.*{labels[1]}.*same tokens"):
        primacy.audit([{"text": "which?"}], T5, labels=labels)


def test_t5_gets_punctuation_between_options_and_warns_of_unknown_tokens():
    result = primacy.audit([{"text": "a 猫"}], T5, labels=["cat", "dog"])
    assert any(pair in result._stored.run.config.example_prompt for pair in ("cat, dog", "dog, cat"))
    assert any("unknown" in note for note in result.notes)


@pytest.mark.parametrize(("name", "special"), [(T5, "</s>"), (SMOL, "<|im_end|>"), (GPT2, "<|endoftext|>")])
def test_a_special_token_in_an_item_stays_text(name, special):
    encoder = open_model(name, {}).encoder
    clean, marked = (encoder.prompt(Prompt(text=text, options=(), answers=())) for text in ("a b", f"a {special} b"))
    assert marked.count(encoder.specials[special]) == clean.count(encoder.specials[special])
    assert len(marked) > len(clean) + 1


def test_the_demo_ends_with_a_report():
    result = primacy.demo()
    assert result.verdict == "biased" and result.statuses["ok"] >= 0.99 * result.trials
    assert result.accuracy.low > 1 / 12
    page = result.report.read_text(encoding="utf-8")
    assert "SmolLM2" in page and re.search(r"(?s)<svg.*?<text.*?</svg>", page)
