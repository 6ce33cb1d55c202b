"""A finished run of a local model is used again only while the model is the same."""

import shutil
from pathlib import Path

import accelerate
import huggingface_hub
import pytest
import torch
from choosers import TEMPLATE, rows, trials
from tiny_models import CHAT, tiny

import primacy
from primacy.models.backends import open_model


def save(folder, **settings):
    for part in tiny(chat=CHAT, **settings):
        part.save_pretrained(folder)


def folder_of(model, **settings):
    return primacy.audit(rows(6), model, template=TEMPLATE, limit=1, **settings).folder


def same_weights(model, other):
    return torch.equal(model.lm_head.weight, other.lm_head.weight)


@pytest.mark.parametrize(
    "file", ["model.safetensors", "chat_template.jinja", "additional_chat_templates/default.jinja"]
)
def test_a_folder_whose_weights_or_template_were_overwritten_gets_a_new_run(file):
    save("m")
    first = folder_of("m")
    assert folder_of("m") == first
    if file.endswith("jinja"):
        Path("m", file).parent.mkdir(exist_ok=True)
        Path("m", file).write_text("Be brief." + CHAT)
    else:
        save("m", seed=1)
    assert folder_of("m") != first


def test_weights_written_after_they_were_hashed_are_refused():
    save("m")
    opened = open_model("m", {})
    save("m", seed=1)
    with pytest.raises(primacy.ModelError, match="changed while"):
        opened.load()


def test_weights_copied_over_a_loaded_folder_do_not_reach_the_run():
    save("m")
    save("other", seed=1)
    model = open_model("m", {}).checkpoint.weights()
    shutil.copyfile("other/model.safetensors", "m/model.safetensors")
    assert same_weights(model, tiny()[0])


def test_a_branch_that_moves_is_another_model_and_an_open_one_keeps_its_commit(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    def push(seed):
        save(tmp_path / "models--lab--tiny/snapshots" / (commit := str(seed) * 40), seed=seed)
        (tmp_path / "models--lab--tiny/refs").mkdir(exist_ok=True)
        (tmp_path / "models--lab--tiny/refs/main").write_text(commit)
        return open_model("lab/tiny", {})

    for seed, opened in enumerate([push(0), push(1)]):
        assert opened.identity()["revision"] == str(seed) * 40
        assert same_weights(opened.checkpoint.weights(), tiny(seed=seed)[0])


def test_a_loaded_model_is_reused_until_it_is_trained_further():
    model, tok = tiny()
    first = folder_of((model, tok))
    model(torch.tensor([[5, 6]]), labels=torch.tensor([[5, 6]]), output_hidden_states=True).loss.backward()
    assert folder_of((model, tok)) == first
    torch.optim.SGD(model.parameters(), lr=1e-3).step()
    assert folder_of((model, tok)) != first


@pytest.mark.parametrize("change", ["hook", "forward", "class", "adapter", "offloaded"])
def test_a_loaded_model_that_its_weights_do_not_pin_is_asked_again(change, monkeypatch):
    model, tok = tiny()
    first, layer = folder_of((model, tok)), model.model.layers[0].mlp
    if change == "hook":
        layer.register_forward_hook(lambda module, inputs, output: -output)
    elif change == "forward":
        layer.forward = lambda states: -states
    elif change == "class":
        monkeypatch.setattr(type(layer), "forward", lambda _, states: -states)
    elif change == "adapter":
        model.peft_config = {"default": None}  # as peft leaves it, whichever adapter is on
    else:
        accelerate.cpu_offload(layer, execution_device="cpu")
    assert len({first, folder_of((model, tok)), folder_of((model, tok))}) == 3


def test_a_hook_does_not_keep_a_named_run_from_resuming():
    model, tok = tiny()
    first = trials(folder_of((model, tok), out="run"))
    model.register_forward_hook(lambda *_: None)
    assert trials(primacy.audit(rows(6), (model, tok), template=TEMPLATE, limit=2, out="run").folder)[:2] == first
