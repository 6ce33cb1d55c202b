"""Sinks and edits on real models."""

import json
import subprocess
import sys

import pytest
import torch
import transformers
from choosers import trials
from tiny_models import stock_attention

import primacy
from primacy.data.corpus import shipped_corpus

pytestmark = pytest.mark.slow

GPT2, SMOL, PYTHIA, T5 = (
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "EleutherAI/pythia-160m",
    "google/flan-t5-small",
)
TEXTS = shipped_corpus().texts["0"].split("\n\n")[:4]

# The peak since the process began, less what it holds once the model has run.
MEMORY = """
import json, re, sys, numpy, transformers
from pathlib import Path
from primacy.models.local.inspection import Inspector
def kilobytes(name): return int(re.search(name + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])
inside = Inspector(transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype="float32"))
inside.attention(numpy.arange(8)[None])
before = kilobytes("VmRSS")
shape = inside.attention(numpy.arange(4096)[None]).mean.shape
print(json.dumps([shape, (kilobytes("VmHWM") - before) * 1024 / 1e9]))
"""


def loaded(name):
    auto = transformers.AutoModelForSeq2SeqLM if name == T5 else transformers.AutoModelForCausalLM
    return auto.from_pretrained(name, dtype="float32"), transformers.AutoTokenizer.from_pretrained(name)


@pytest.mark.parametrize("name", [GPT2, SMOL, PYTHIA, T5])
def test_real_sinks_and_edits(name):
    model, tokenizer = loaded(name)
    rows = [tokenizer(text, truncation=True, max_length=64).input_ids for text in TEXTS]
    inputs = {"input_ids": torch.tensor(rows[:1]), "labels": torch.tensor(rows[:1])}
    with torch.no_grad():
        stock = model(**inputs).logits
        with primacy.edited(model):
            torch.testing.assert_close(model(**inputs).logits, stock, atol=1e-4, rtol=0)

    result = primacy.sinks((model, tokenizer), TEXTS, stream=0, tokens=64)
    rates = {row.kind: row.sink_rate.value for row in result.by_kind}
    means = torch.stack([stock_attention(model, row) for row in rows]).mean(-2)
    sink = means.amax(-1) if name == T5 else means[..., 0]
    assert rates["natural"] == pytest.approx(float((sink > 0.3).double().mean()), abs=1e-9)
    if name != T5:
        assert rates["natural"] > 0.3
        assert rates["repeated"] > 0.4 if name == GPT2 else rates["repeated"] < 0.05

    edits = ["scale:weight=0.1,from=list", "filler:at=after-list,count=4", "window:size=30,keep=2,layers=3"]
    how = {"labels": ["card lost", "refund", "top up"], "scores": "all", "edit": edits}
    fast, reference = (
        trials(primacy.audit(["Where is my money?"], (model, tokenizer), plain=plain, out=str(plain), **how).folder)
        for plain in (False, True)
    )
    for ours, theirs in zip(fast, reference, strict=True):
        assert ours["logprobs"] == pytest.approx(theirs["logprobs"], abs=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_recording_4096_tokens_takes_under_a_gigabyte():
    done = subprocess.run([sys.executable, "-c", MEMORY, SMOL], capture_output=True, text=True, check=True)
    shape, gigabytes = json.loads(done.stdout)
    print(f"Recording 4,096 tokens: {gigabytes:.2f} GB beyond the model")
    assert shape == [1, 30, 9, 4096] and gigabytes < 1
