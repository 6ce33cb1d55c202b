"""Half precision, long prompts, and families whose forward pass has a turn of its own, against the stock model."""

import numpy as np
import pytest
import torch
from accelerate.utils import send_to_device
from tiny_models import stock_score, tiny
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import primacy
from primacy.attention import editor, kernel
from primacy.experiments.probe.states import States
from primacy.models.backends import open_model
from primacy.models.local import fast, inspection
from primacy.tasks.prompt import Prompt

LABELS = ("ab", "a longer one", "b")
TEXTS = ("The quick brown fox jumps over the lazy dog once:", "The quick brown fox jumps over a fence twice:")


def scores(model, texts=TEXTS, **settings):
    opened = open_model(model, {"scores": "all", **settings})
    answers = dict(opened.answer([Prompt(text=text, options=LABELS, answers=LABELS) for text in texts]))
    return np.array([answers[index].logprobs for index in range(len(texts))]), opened.observed()["path"]


def stock(model, texts=TEXTS):
    return np.array([[stock_score(*model, text, label) for label in LABELS] for text in texts])


@pytest.mark.parametrize("family", ["granite", "cohere2", "deepseek_v32"])
@pytest.mark.parametrize("plain", [False, True])
def test_scaled_logits_and_sparse_attention_score_as_the_stock_model_does(family, plain):
    """DeepSeek's scores for its top keys tie here, and the stock model breaks a tie by the length of the sequence."""
    model = tiny(family)
    assert scores(model, plain=plain)[0] == pytest.approx(stock(model), abs=1e-3)


@pytest.mark.parametrize("family", ["granite", "cohere2", "gemma2"])
@torch.no_grad()
def test_logits_from_states_are_the_stock_models(family):
    model, tokens = tiny(family)[0], torch.arange(5, 25)[None]
    actual = inspection.logits_of(model, model.base_model(tokens).last_hidden_state[:, 7:])
    torch.testing.assert_close(actual, model(tokens).logits[:, 7:])


def test_a_model_that_would_see_the_answer_is_not_scored():
    with pytest.raises(primacy.ModelError, match="looks at later tokens"):
        scores(tiny("bert-generation"))


def test_the_last_token_of_an_answer_need_not_fit_the_window():
    longest = len(f"_{TEXTS[0]} {LABELS[1]}\n")
    model = tiny("gpt2", n_positions=longest - 1)
    assert scores(model, plain=True)[0] == pytest.approx(scores(model)[0], abs=1e-3)


def test_the_rows_to_score_stay_usable_when_a_spread_models_inputs_are_moved():
    model = tiny()

    def move(_, args, keywords):  # as accelerate does, to a device other than the last layer's
        return args, keywords | {"logits_to_keep": send_to_device(keywords.get("logits_to_keep", 0), "meta")}

    model[0].register_forward_pre_hook(move, with_kwargs=True)
    actual, path = scores(model)
    assert path == "tuned"
    assert actual == pytest.approx(stock(model), abs=1e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("way", ["fast", "fast and edited", "written out", "edited"])
def test_half_precision_does_not_round_the_attention_scores(dtype, way, monkeypatch):
    """All keys share a large part, as trained ones do. It cancels in the softmax, unless the products were rounded."""
    model, tok = tiny("gpt2")
    for block in model.transformer.h:
        block.attn.c_attn.bias.data[0:64:8] = 40
        block.attn.c_attn.weight.data[:, 0:64:8] = 0
    exact = stock((model.to(dtype).float(), tok))
    stock_error = np.abs(stock((model.to(dtype), tok)) - exact).mean()
    if way == "written out":  # as on a GPU
        monkeypatch.setattr(kernel.LayerSettings, "fit_stock_kernel", False)
    if way == "edited":
        with primacy.edited(model, "scale:weight=1"):
            actual = stock((model, tok))
    else:
        actual, path = scores((model, tok), edit="scale:weight=1" if "edited" in way else None)
        assert path == "tuned"
    assert np.abs(actual - exact).mean() < 2 * stock_error


class Largest(TorchDispatchMode):
    """The most numbers in any tensor made."""

    most = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        made = func(*args, **(kwargs or {}))
        self.most = max([self.most, *(part.numel() for part in tree_leaves(made) if isinstance(part, torch.Tensor))])
        return made


LONG = 400


@pytest.fixture
def small_bounds(monkeypatch):
    monkeypatch.setattr(editor, "MOST_SCORES", 2**15)
    monkeypatch.setattr(kernel, "MOST_SCORES", 2**15)
    monkeypatch.setattr(fast, "MASK_WIDTH", 8)


@pytest.mark.parametrize(("family", "edit"), [("gemma2", None), ("mistral", None), ("llama", "scale:weight=1")])
def test_a_long_prompt_is_scored_without_a_whole_matrix(family, edit, small_bounds):
    model, texts = tiny(family), ["lazy dog " * (LONG // 9) + ":"]
    with Largest() as largest:
        actual, _ = scores(model, texts, edit=edit)
    assert largest.most < LONG**2 / 2
    assert actual == pytest.approx(stock(model, texts), abs=1e-3)


def test_an_edited_pass_over_a_long_prompt_keeps_no_whole_matrix_for_its_gradient(small_bounds):
    model, tokens = tiny("mistral")[0], torch.arange(LONG)[None] % 200
    weight, saved = model.model.layers[0].self_attn.k_proj.weight, []
    expected = torch.autograd.grad(model.model(tokens)[0][0, -1, 0], weight)
    with (
        Largest() as largest,
        torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda tensor: tensor),
        primacy.edited(model, "scale:weight=1,layers=0"),
    ):
        state = model.model(tokens)[0][0, -1, 0]
    assert largest.most < LONG**2 / 2
    assert not any(tensor.dim() == 4 and tensor.shape[-1] > 8 for tensor in saved)  # wider than a head
    torch.testing.assert_close(torch.autograd.grad(state, weight), expected, atol=1e-4, rtol=1e-3)


def test_a_family_that_gives_its_weights_all_at_once_is_recorded_up_to_a_bound(monkeypatch):
    monkeypatch.setattr(inspection, "MOST_WEIGHTS", 2 * 4 * 100**2)
    states = States(tiny("granite")[0])
    assert states.entropies([7] * 100)[1] == 100
    with pytest.raises(primacy.InputError, match="100 tokens at most"):
        states.entropies([7] * 101)
