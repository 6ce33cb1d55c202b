import gzip
import json
import math
from pathlib import Path

import pytest
import torch
from planted import planted
from tiny_models import CHAT, EDITABLE, stock_attention, tiny

import primacy

TEXTS = [
    f"{word} is the first word of text {number}, which goes on." for number, word in enumerate(["A", "Be", "Cat"] * 2)
]
PROSE = " ".join(TEXTS)
QUICK = {"tokens": 24, "stream": 0, "progress": False}


@pytest.mark.parametrize("family", EDITABLE)
def test_rates_are_those_of_the_stock_weights(family, monkeypatch):
    monkeypatch.setattr("primacy.attention.editor.MOST_SCORES", 2000)
    model, tokenizer = tiny(family, **{"initializer_factor": 2.0} if family == "t5" else {})
    summary = primacy.sinks((model, tokenizer), TEXTS, **QUICK | {"tokens": 8}).summary
    rows = [tokenizer(text, truncation=True, max_length=8).input_ids for text in TEXTS]
    weights = torch.stack([stock_attention(model, row) for row in rows])
    means = weights.sum(-2) / (8 if family == "t5" else torch.arange(8, 0, -1))
    sink = means.amax(-1) if family == "t5" else means[..., 0]
    assert 0 < summary.sink_rate.value == pytest.approx(float((sink > 0.3).double().mean()))
    torch.testing.assert_close(torch.tensor(summary.attention), sink.mean(0), atol=2e-4, rtol=0)
    by_position = (means > 0.3).double().mean((0, 1, 2)).tolist()
    assert [one.value for one in summary.by_position] == pytest.approx(by_position[: 8 if family == "t5" else 5])


def test_a_planted_sink_is_found_and_needs_its_token():
    result = primacy.sinks(planted(), stream=0, progress=False)
    assert result.texts > 200 and result.sink_rate.value == 0.25
    rates = {one.kind: one.sink_rate.value for one in result.by_kind}
    assert rates == pytest.approx({"natural": 0.25, "random": 0, "repeated": 0, "swapped": 0}, abs=0.02)
    assert [one.token for one in result.by_token] == ["<s>"]
    assert "&#34;&lt;s&gt;&#34;" in result.report.read_text() and repr(result).startswith("A sink: 25.0%")
    assert result.to_frame().attention.idxmax() == 0


def test_prompts_and_requests_are_read_whole_through_the_chat_template():
    model, tokenizer = tiny(chat=CHAT)
    chats = [[{"role": "user", "content": text}] for text in ("Hi", PROSE, TEXTS[0])]
    chats[2].insert(0, {"role": "system", "content": "Be brief."})
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}]
    logged = primacy.sinks((model, tokenizer), [{"messages": chat} for chat in (*chats, picture)], stream=0)
    rows = [tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False) for chat in chats]
    assert [prompt.tokens for prompt in logged.by_prompt] == list(map(len, rows))
    first = torch.stack([stock_attention(model, row)[..., 0].mean(-1) for row in rows])
    torch.testing.assert_close(torch.tensor(logged.attention), first.mean(0), atol=2e-4, rtol=0)
    assert list(logged.skipped.values()) == [1] and "Strongest sinks" in logged.report.read_text()
    assert primacy.sinks((model, tokenizer), ["Hi", PROSE], stream=0).by_prompt == logged.by_prompt[:2]


def test_a_prompt_so_short_that_even_attention_is_a_sink_is_shown_and_not_counted():
    result = primacy.sinks(planted(), ["Hi", *TEXTS], stream=0, progress=False)
    assert (result.by_prompt[0].sink_rate, result.by_prompt[0].counted, len(result.by_prompt)) == (1, False, 7)
    assert (result.texts, result.sink_rate.value, result.by_prompt[1].spots[0].token) == (6, 0.25, "<s>")
    assert "at 0 (25.0%)" in result.report.read_text()


def test_an_edit_moves_what_is_measured():
    assert primacy.sinks(planted(), TEXTS, edit="scale:weight=0", **QUICK).sink_rate.value == 0
    moved = primacy.sinks(planted(heir=12), [f"#{text}" for text in TEXTS * 7], edit="scale:weight=0", **QUICK)
    assert repr(moved).startswith("No sink at the start") and "a sink at position 1, for 25.0%" in repr(moved)
    shared = primacy.sinks(planted(), TEXTS, edit="sink-tokens:count=1", **QUICK)
    assert (shared.tokens, [one.value for one in shared.by_position[:3]]) == (25, [0.25, 0.25, 0])


def test_a_streams_perplexity_is_the_stock_models_under_the_same_mask():
    model, tokenizer = tiny("gpt2", n_positions=200)
    result = primacy.sinks((model, tokenizer), [PROSE], **QUICK | {"stream": 999, "window": 16})
    tokens, index = torch.tensor([tokenizer(PROSE).input_ids[:200]]), torch.arange(200)
    behind = index[:, None] - index

    def perplexity(sees):
        logits = model(tokens, attention_mask=(sees & (behind >= 0))[None, None]).logits[0].detach()
        return math.exp(torch.nn.functional.cross_entropy(logits[16:144], tokens[0, 17:145]))

    expected = [perplexity(sees) for sees in (behind >= 0, behind < 16, (behind < 12) | (index < 4))]
    assert [one.perplexity.value for one in result.stream[:3]] == pytest.approx(expected, rel=1e-4)
    assert "stream ends at 200" in result.notes[0] and len(result.stream) == 4
    assert "the texts end to end" in result.notes[1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.txt", PROSE.encode("utf-8-sig") + b"\r\n\r\n"),
        ("wide.txt", PROSE.encode("utf-16")),
        ("zipped.txt.gz", gzip.compress(PROSE.encode())),
    ],
    ids=["bom", "wide", "zipped"],
)
def test_running_text_is_used_whole_however_it_was_saved(name, content):
    Path("clean.txt").write_text(PROSE)
    Path(name).write_bytes(content)
    clean, saved = (primacy.sinks(tiny(), path, out=f"{path}-run", **QUICK).summary for path in ("clean.txt", name))
    assert saved == clean and clean.texts == len(PROSE) // 23


def test_short_texts_are_counted_and_a_sample_extends():
    Path("texts.jsonl").write_text("".join(json.dumps({"Text": text}) + "\n" for text in [*TEXTS, "Short </s>"]))
    model, whole = tiny(), primacy.sinks(tiny(), "texts.jsonl", out="whole", **QUICK).summary
    assert (whole.texts, whole.skipped) == (6, {"shorter than 24 tokens": 1})
    two = primacy.sinks(model, "texts.jsonl", limit=2, out="run", **QUICK).summary
    with Path("run/measures.jsonl").open("a") as file:
        file.write('{"kind": "natu')
    assert primacy.sinks(model, "texts.jsonl", out="run", **QUICK).summary == whole == primacy.report("run").summary
    assert primacy.sinks(model, "texts.jsonl", limit=2, out="run", **QUICK).summary == two
    with pytest.raises(primacy.InputError, match="tokens was 24"):
        primacy.sinks(model, "texts.jsonl", out="run", **QUICK | {"tokens": 12})


@pytest.mark.parametrize(
    ("family", "corpus", "settings", "message"),
    [
        ("bloom", None, {}, "a bloom model"),
        ("llama", ["Too short."], {"tokens": 64}, "no text of 64 tokens"),
        ("llama", ["Too short."], {}, "under 16 tokens"),
        ("gpt2", ["x" * 2000], {}, "it has over 1,024 tokens"),
        ("llama", [{"a": "x", "b": "y"}], {}, "no column 'text'. It has: a, b"),
        ("llama", "missing.txt", {}, "missing.txt does not exist"),
        ("gpt2", None, {"tokens": 2000}, "at most 1,024"),
        ("llama", None, {"edit": "filler:at=list,count=1"}, "running text has none"),
        ("llama", None, {"orders": 2}, "no setting 'orders'"),
    ],
)
def test_bad_input_is_named(family, corpus, settings, message):
    with pytest.raises(primacy.InputError, match=message):
        primacy.sinks(tiny(family), corpus, **settings)


def test_an_endpoint_has_no_attention_to_see():
    with pytest.raises(primacy.InputError, match="only in a local model"):
        primacy.sinks("openai:any")
