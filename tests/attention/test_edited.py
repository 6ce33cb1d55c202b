"""`primacy.edited` against the stock model, changed by other means."""

import math

import pytest
import torch
from tiny_models import EDITABLE, stock_attention, tiny, with_vision

import primacy
from primacy.attention.editor import sharpening

TEXT = "The quick brown fox jumps over the lazy dog, twice."
IDLE = "scale:weight=1"  # takes the edited path, and changes nothing
MIXED = ("scale:weight=0.2,from=3", "window:size=6,keep=2,layers=1", "temperature:last=0.5,by=position,span=20")


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def logits(model, tokens, **more):
    tokens = torch.as_tensor(tokens).reshape(-1, torch.as_tensor(tokens).shape[-1])
    if model.config.is_encoder_decoder:
        more["decoder_input_ids"] = torch.tensor([[0, 7, 9]] * len(tokens))
    return model(input_ids=tokens, **more).logits


def under(model, tokens, *edits, **how):
    with primacy.edited(model, *edits, **how):
        return logits(model, tokens)


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def made(family):
    return with_vision() if family == "gemma3" else tiny(family)


@pytest.mark.parametrize("family", [*EDITABLE, "gemma3"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_without_an_edit_the_logits_are_the_stock_models(family, side):
    model, tokenizer = made(family)
    batch = tokenizer([TEXT, TEXT[:11]], padding=True, padding_side=side, return_tensors="pt")
    real = slice(None) if family == "t5" else batch.attention_mask.bool()
    stock = logits(model, batch.input_ids, attention_mask=batch.attention_mask)[real]
    for edits in ((), (IDLE,)):
        with primacy.edited(model, *edits):
            close(logits(model, batch.input_ids, attention_mask=batch.attention_mask)[real], stock)


@pytest.mark.parametrize("family", [*EDITABLE, "gemma3"])
def test_generating_in_a_padded_batch_with_a_cache_equals_each_alone_without(family):
    model, tokenizer = made(family)
    texts, edits = (
        [TEXT, TEXT[:17]],
        (*MIXED, "dropout:rate=0.2,layers=all", "filler:at=4,count=3", "sink-tokens:count=2"),
    )
    how = {"max_new_tokens": 4, "min_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
    with primacy.edited(model, *edits, tokenizer=tokenizer):
        side = "right" if family == "t5" else "left"
        batch = model.generate(**tokenizer(texts, padding=True, padding_side=side, return_tensors="pt"), **how)
        for row, text in enumerate(texts):
            alone = model.generate(**tokenizer(text, return_tensors="pt"), use_cache=False, **how)
            close(torch.stack(batch.logits)[:, row], torch.stack(alone.logits)[:, 0])


@pytest.mark.parametrize("family", EDITABLE)
def test_the_model_is_as_it_was_even_after_an_exception(family):
    model, tokenizer = tiny(family)
    tokens = tokenizer(TEXT).input_ids

    def state():
        return [
            (
                getattr(getattr(module, "config", None), "_attn_implementation", None),
                dict(module._forward_pre_hooks),
                dict(module._forward_hooks),
            )
            for module in model.modules()
        ]

    before, stock = state(), logits(model, tokens)
    with pytest.raises(KeyError), primacy.edited(model, *MIXED):
        assert not torch.allclose(logits(model, tokens), stock, atol=1e-3)
        raise KeyError
    assert state() == before
    assert torch.equal(logits(model, tokens), stock)


@pytest.mark.parametrize("family", ["gpt2", "llama", "gpt_neox"])
def test_scaling_and_windows_equal_a_mask_made_by_hand(family):
    model, tokenizer = tiny(family)
    tokens = tokenizer(TEXT).input_ids
    mask = torch.zeros(1, 4, len(tokens), len(tokens))
    for query in range(len(tokens)):
        mask[0, :, query, query + 1 :] = -math.inf
        if 10 <= query < 30:
            mask[0, [1, 3], query, 2:4] = math.log(0.1)
        mask[0, 0, query, 1 : max(query - 4, 1)] = -math.inf
    edits = "scale:position=2,count=2,weight=0.1,from=list,until=after-list,heads=1+3", "window:size=5,keep=1,heads=0"
    close(under(model, tokens, *edits, list_span=(10, 30)), logits(model, tokens, attention_mask=mask))


def test_temperature_by_layer_equals_smaller_queries():
    model, tokenizer = tiny()
    tokens = tokenizer(TEXT).input_ids
    edited = under(model, tokens, "temperature:value=2,last=0.5")
    for layer, temperature in zip(model.model.layers, (2, 0.5), strict=True):
        layer.self_attn.q_proj.weight /= temperature
    close(edited, logits(model, tokens))


@pytest.mark.parametrize("family", ["llama", "gpt_neox", "gemma3_text", "gemma3"])
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_p_rope_equals_a_model_whose_slow_pairs_do_not_turn(family, share):
    model, tokenizer = made(family)
    tokens = tokenizer(TEXT).input_ids
    edited = under(model, tokens, f"p-rope:share={share}")
    for name, angles in model.named_buffers():
        if name.endswith("inv_freq"):
            angles[int(share * len(angles)) :] = 0
    close(edited, logits(model, tokens))


def test_positions_within_the_cache_equal_reading_only_what_it_holds():
    model, tokenizer = tiny(num_hidden_layers=1)
    tokens = tokenizer(TEXT).input_ids
    for rope in ((), ("p-rope:share=0.5",)):
        edited = under(model, tokens, "window:size=6,keep=3,positions=cache", *rope)
        close(edited[0, -1], under(model, tokens[:3] + tokens[-6:], *rope)[0, -1])


def first_layer(model, tokens, *edits):
    with primacy.edited(model, *edits):
        return model(torch.tensor([tokens]), output_attentions=True).attentions[0][0]


def test_temperatures_sharpen_the_stock_weights():
    assert sharpening(torch.tensor([0.4, 1, 2, 3, 6])).tolist() == pytest.approx([1, 1.27, 2.099, 2.25, 1], abs=1e-3)
    model, tokenizer = tiny()
    tokens = tokenizer(TEXT).input_ids
    stock = stock_attention(model, tokens)[0]
    by_position = 1 / (1 + (torch.arange(len(tokens)) / 20).clamp(max=1))[:, None]
    by_entropy = sharpening(torch.special.entr(stock).sum(-1, keepdim=True))
    for edit, power in (("adaptive-temperature", by_entropy), ("temperature:last=2,by=position,span=20", by_position)):
        close(first_layer(model, tokens, edit), stock**power / (stock**power).sum(-1, keepdim=True))


def test_dropout_takes_its_share_of_the_weights_and_scales_the_rest():
    model, tokenizer = tiny()
    tokens = tokenizer(TEXT).input_ids
    stock = stock_attention(model, tokens)[0]
    dropped, other = (first_layer(model, tokens, f"dropout:rate=0.3,layers=0,seed={seed}") for seed in (0, 1))
    assert (dropped[stock > 0] == 0).float().mean() == pytest.approx(0.3, abs=0.03)
    assert ((dropped == 0) & (other == 0))[stock > 0].float().mean() == pytest.approx(0.09, abs=0.02)
    close(dropped[dropped > 0], stock[dropped > 0] / 0.7)


@pytest.mark.parametrize("family", ["gpt2", "llama", "t5"])
def test_inserted_tokens_equal_a_longer_prompt(family):
    model, tokenizer = tiny(family)
    tokens, (line, space, x) = tokenizer(TEXT).input_ids, tokenizer.encode("\n x", add_special_tokens=False)
    edits = "sink-tokens:count=2", "filler:at=list,count=3,text=x", "filler:at=after-list,count=4,text=x"
    longer = [2, 2, *tokens[:5], space, x, line, *tokens[5:9], line, space, x, space, *tokens[9:]]
    callers = slice(None) if family == "t5" else [*range(2, 7), *range(10, 14), *range(18, len(longer))]
    close(under(model, tokens, *edits, tokenizer=tokenizer, list_span=(5, 9)), logits(model, longer)[:, callers])


def test_t5s_layers_are_the_encoders_and_then_the_decoders_view_of_it():
    model, tokenizer = tiny("t5")
    tokens = torch.tensor([tokenizer(TEXT).input_ids])
    states = model.get_encoder()(input_ids=tokens).last_hidden_state
    without_end = model(encoder_outputs=(states[:, :-1],), decoder_input_ids=torch.tensor([[0, 7, 9]])).logits
    close(under(model, tokens, "scale:position=end,weight=0,layers=2-3"), without_end)
    close(under(model, tokens, "scale:position=end,weight=0"), logits(model, tokens[:, :-1]))


def test_no_edit_shows_a_token_a_later_one():
    model, tokenizer = tiny()
    tokens = tokenizer(TEXT).input_ids
    edits = "scale:weight=0,count=9", "window:size=2,keep=1", "adaptive-temperature", "p-rope:share=0.5"
    close(under(model, tokens, *edits)[:, :5], under(model, tokens[:5], *edits))


def test_gradients_pass_through_edits():
    model, tokenizer = tiny()
    with torch.enable_grad():
        under(model, tokenizer(TEXT).input_ids, *MIXED, "adaptive-temperature").sum().backward()
    gradient = model.model.layers[0].self_attn.q_proj.weight.grad
    assert gradient.isfinite().all() and gradient.any()


@pytest.mark.parametrize(
    ("family", "edit", "message"),
    [
        ("bloom", IDLE, "a bloom model cannot be edited"),
        ("bloom", IDLE, "a bloom model cannot be edited"),
        ("gpt2", "p-rope:share=0.5", "needs rotary positions"),
        ("llama", "scale:weight=0,layers=1-2", "names layers 1-2, and this model has 0 to 1"),
        ("llama", "scale:weight=0,heads=0.4", "names heads 4"),
        ("llama", "scale:weight=0,layers=0,heads=1.0", "no head"),
        ("llama", "scale:weight=0,position=end", "encoder"),
        ("llama", "scale:weight=0,from=list", "list_span"),
        ("llama", "dropout:rate=0.1", "tokenizer"),
        ("llama", "sink-tokens:count=1", "tokenizer"),
    ],
)
def test_what_cannot_be_done_is_refused(family, edit, message):
    with pytest.raises(primacy.InputError, match=message), primacy.edited(tiny(family)[0], edit):
        pass


def test_a_pass_that_would_escape_the_edit_is_refused():
    model, tokenizer = tiny()
    with pytest.raises(primacy.InputError, match="attention_mask"), primacy.edited(model, IDLE):
        logits(model, [5, 6], attention_mask=torch.zeros(1, 1, 2, 2))
    with primacy.edited(model, IDLE):
        with pytest.raises(primacy.InputError, match="one call"), primacy.edited(model, IDLE):
            pass
        with pytest.raises(primacy.InputError, match="edit="):
            primacy.audit(["a text"], (model, tokenizer), labels=["a", "b"])
