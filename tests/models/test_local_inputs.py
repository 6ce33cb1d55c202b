"""The tokens that a local model sees, and the prompts and models that are refused."""

import pytest
import torch
from choosers import TEMPLATE, rows, trials
from tiny_models import CHAT, tiny, tokenizer

import primacy
from primacy.data.items import Item
from primacy.models.local.tokens import Encoder
from primacy.tasks.prompt import Prompt
from primacy.tasks.templates import Prompter


def prompt(text):
    return Prompt(text=text, options=(), answers=())


def decoder(tok, chat=True):
    return Encoder(tok, seq2seq=False, chat=chat)


def test_a_chat_is_tokenised_as_a_finished_conversation_is():
    tok = tokenizer("<s> $A", CHAT)
    encoder = decoder(tok)
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "yes"}]
    stock = tok.apply_chat_template(messages, return_dict=False)
    ours = encoder.prompt(prompt("Hi")) + encoder.answer("yes")
    assert list(ours) == stock[:-1]  # less the line break after the end marker
    assert ours.count(tok.bos_token_id) == 1


def test_the_built_in_prompt_quotes_a_chat_models_answer():
    model, tok = tiny(chat=CHAT)
    result = primacy.audit([{"text": "hi"}], (model, tok), labels=["a_b", "c"], scores="all")
    shown = result._stored.run.config.example_prompt
    assert shown.endswith('assistant\nThe best option is "')
    tokens = torch.tensor(tok.encode(shown + 'a b"', add_special_tokens=False))
    logprobs = model(tokens[None]).logits[0, -5:-1].log_softmax(-1)
    assert trials(result.folder)[0]["logprobs"][0] == pytest.approx(
        logprobs[range(4), tokens[-4:]].sum().item(), abs=1e-4
    )


def test_an_answer_is_scored_after_the_templates_empty_thought():
    thinking = CHAT.replace("{{ m.content }}", "{{ '<think></think>' * (m.role == 'assistant') }}{{ m.content }}")
    assert decoder(tokenizer(chat=thinking)).shown(prompt("Hi")).endswith("assistant\n<think></think>")


@pytest.mark.parametrize(("wrap", "lead"), [("$A", []), ("<s> $A", [2]), ("<s> $A </s>", [2])])
def test_without_chat_a_decoder_gets_its_start_token_and_no_end_token(wrap, lead):
    tok = tokenizer(wrap, CHAT)
    assert list(decoder(tok, chat=False).prompt(prompt("Hi"))) == lead + tok.encode("Hi", add_special_tokens=False)


def test_a_final_space_belongs_to_the_answer():
    encoder = decoder(tokenizer())
    assert encoder.prompt(prompt("Answer: ")) == encoder.prompt(prompt("Answer:"))
    assert encoder.decode(encoder.answer("B")) == " B\n"


@pytest.mark.parametrize("chat", [True, False])
def test_special_tokens_are_text_in_data_and_special_in_a_template(chat):
    tok = tokenizer(chat=CHAT)
    encoder, end = decoder(tok, chat), tok.convert_tokens_to_ids("<|end|>")
    item = Item(id="0", text="a <|end|> {{ x }} </s>", options=("<|end|>", "b"))
    asked = Prompter(" {{ options }} {{ text }}<|end|>!", specials=tuple(encoder.specials))(item, (0, 1))
    tokens = encoder.prompt(asked)
    assert tokens.count(end) == 1 + chat
    assert tok.eos_token_id not in tokens
    assert f"{item.text}!" in encoder.decode(tokens)
    assert encoder.answer("<|end|>").count(end) == chat


def test_a_prompt_longer_than_the_window_is_refused_or_skipped_in_every_order():
    model, data = tiny("gpt2", n_positions=128), [*rows(6), {"text": "x" * 200, "label": "fund"}]
    with pytest.raises(primacy.InputError, match=r"item 6: .* take 2\d\d tokens, .* window is 128.*--skip-unfit"):
        primacy.audit(data, model, template=TEMPLATE)
    result = primacy.audit(data, model, template=TEMPLATE, skip_unfit=True)
    assert (result.items, result.trials, sum(result.skipped.values())) == (6, 12, 1)


def test_t5_past_its_trained_length_is_warned_of_and_not_cut():
    result = primacy.audit([{"text": "x" * 600}], tiny("t5"), labels=["a", "b"], template=TEMPLATE)
    assert any("past the 512" in note for note in result.notes)
    assert trials(result.folder)[0]["tokens"] > 600


def save(folder, family="llama", seed=0):
    for part in tiny(family, seed=seed):
        part.save_pretrained(folder)


def test_new_weights_at_the_same_path_are_not_answered_from_old_records():
    save("m")
    primacy.audit(rows(6), "m", out="run")
    with pytest.raises(primacy.InputError, match="dtype was 'float32'"):
        primacy.audit(rows(6), "m", out="run", dtype="bfloat16")
    save("m", seed=1)
    with pytest.raises(primacy.InputError, match="model revision changed"):
        primacy.audit(rows(6), "m", out="run")


def test_t5_in_float16_is_promoted():
    save("m", "t5")
    result = primacy.audit(rows(6), "m", dtype="float16")
    assert result._stored.run.config.model["dtype"] == "float32"
    assert any("float16" in note for note in result.notes)


def test_pickled_weights_are_not_loaded(tmp_path):
    save("m")
    (tmp_path / "m/model.safetensors").unlink()
    torch.save(tiny()[0].state_dict(), "m/pytorch_model.bin")
    with pytest.raises(primacy.ModelError, match="safetensors"):
        primacy.audit(rows(6), "m")


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("./missing", {}, "is no folder"),
        ("m", {"device": "cuda:99"}, "--device cuda:99"),
        ("m", {"dtype": "int3"}, "--dtype"),
        ("m", {"temperature": 1}, "--temperature does not apply"),
        ("m", {"reader": "x"}, "--pattern does not apply"),
        ("m", {"base_url": "http://127.0.0.1:9"}, "openai:NAME"),
    ],
)
def test_a_wrong_setting_is_named(model, settings, message):
    save("m")
    with pytest.raises(primacy.InputError, match=message):
        primacy.audit(rows(6), model, **settings)


def test_a_template_that_shares_little_is_pointed_out(caplog):
    labels = ["a" * 30, "b" * 30]
    primacy.audit(rows(20, labels), tiny(), template=TEMPLATE)
    assert "share little" not in caplog.text
    primacy.audit(rows(20, labels), tiny(), template="{{ text }} {{ options }}")
    assert "share little" in caplog.text
