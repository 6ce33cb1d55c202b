"""LoRA adapters and pipelines, against the model as peft and transformers run it."""

import json
from pathlib import Path

import peft
import pytest
import torch
import transformers
from choosers import LABELS, TEMPLATE, rows, trials
from safetensors.torch import load_file, save_file
from tiny_models import stock_score, tiny

import primacy


def audit(model, **settings):
    return primacy.audit(rows(3), model, labels=LABELS, template=TEMPLATE, scores="all", **settings)


def assert_scores_as(result, model, tok):
    record = trials(result.folder)[0]
    shown, item = "|".join(LABELS[option] for option in record["order"]), rows(3)[int(record["item"])]["text"]
    text = f"Pick: {shown}\nText: {item}\nAnswer:"
    assert record["logprobs"] == pytest.approx([stock_score(model, tok, text, label) for label in LABELS], abs=1e-3)
    assert json.loads((result.folder / "config.json").read_text())["observed"]["path"] == "tuned"


def adapted(seed=0, targets=("q_proj", "down_proj"), added=0):
    model, tok = tiny(tie_word_embeddings=True)
    model.save_pretrained("base")
    tok.save_pretrained("base")
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_pretrained("base")
    model.resize_token_embeddings(len(tok) + added, mean_resizing=False)
    lora = peft.LoraConfig(target_modules=list(targets), init_lora_weights=False, task_type="CAUSAL_LM")
    model = peft.get_peft_model(model, lora).eval()
    model.save_pretrained("adapter")
    return model, tok


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize(("targets", "added"), [([], 0), (["lm_head"], 0), (["embed_tokens"], 0), ([], 3)])
def test_an_adapters_folder_scores_as_the_adapted_model_does(targets, added):
    model, tok = adapted(targets=["q_proj", "down_proj", *targets], added=added)
    result = audit("adapter")
    assert_scores_as(result, model, tok)
    assert trials(result.folder)[0]["logprobs"] != pytest.approx(trials(audit("base").folder)[0]["logprobs"], abs=0.1)


def test_a_loaded_adapter_and_a_pipeline_score_as_their_models_do():
    model, tok = adapted()
    assert_scores_as(audit((model, tok)), model, tok)
    model, tok = tiny(seed=1)
    assert_scores_as(audit(transformers.pipeline("text-generation", model=model, tokenizer=tok)), model, tok)


def test_an_adapter_and_a_pipeline_have_their_models_graph():
    model, tok = adapted()
    expected = primacy.graph("full", nodes=12, layers=model.config.num_hidden_layers).summary
    for given in ("adapter", model, transformers.pipeline("text-generation", model="base", tokenizer=tok)):
        found = primacy.graph(model=given, nodes=12).summary
        assert found.model_dump(exclude={"graph"}) == expected.model_dump(exclude={"graph"})


def test_an_adapter_trained_again_is_another_model():
    adapted()
    audit("adapter", out="run")
    adapted(seed=1)
    with pytest.raises(primacy.InputError, match="model revision changed"):
        audit("adapter", out="run")


@pytest.mark.filterwarnings("ignore:Found missing adapter keys")
def test_an_adapter_that_would_not_be_applied_or_could_run_code_is_refused():
    adapted()
    with pytest.raises(primacy.InputError, match="whose code"):
        audit("adapter", trust_remote_code=True)
    weights = Path("adapter/adapter_model.safetensors")
    save_file({f"other.{name}": tensor for name, tensor in load_file(weights).items()}, weights)
    with pytest.raises(primacy.ModelError, match="does not fit"):
        audit("adapter")
    weights.rename("adapter/adapter_model.bin")
    with pytest.raises(primacy.InputError, match="pickle"):
        audit("adapter")
