"""The fast path against the reference path, and both against the stock model."""

import json
import math
from pathlib import Path

import pytest
import torch
from choosers import LABELS, TEMPLATE, rows, trials
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import CACHED, CHAT, FAMILIES, MULTIMODAL, stock_score, tiny, with_vision

import primacy
from primacy.models.backends import open_model
from primacy.models.local.packing import BestFirstSearch, Request, Trie, packs, shared_prefix
from primacy.tasks.prompt import TIE_TOLERANCE, Prompt

PATHS = dict.fromkeys(CACHED, "cached") | {"bart": "plain"}


def run(model, template=TEMPLATE, count=8, **settings):
    result = primacy.audit(rows(count), model, labels=LABELS, template=template, design="balanced", **settings)
    return trials(result.folder), result._stored.run.config.observed["path"]


def expected(model, record, count=8):
    text = f"Pick: {'|'.join(LABELS[o] for o in record['order'])}\nText: {rows(count)[int(record['item'])]['text']}"
    return [stock_score(*model, text + "\nAnswer:", label) for label in LABELS]


@pytest.mark.parametrize("family", FAMILIES | CACHED)
def test_every_family_scores_as_the_stock_model_does(family):
    model = tiny(family)
    count = 3 if family in FAMILIES else 1
    fast, path = run(model, count=count, scores="all")
    reference, _ = run(model, count=count, scores="all", plain=True, out="plain")
    searched, _ = run(model, count=count)
    assert path == PATHS.get(family, "tuned")
    for ours, theirs in zip(fast, reference, strict=True):
        assert ours["logprobs"] == pytest.approx(theirs["logprobs"], abs=1e-3)
    assert fast[0]["logprobs"] == pytest.approx(expected(model, fast[0], count), abs=1e-3)
    assert [r["choice"] for r in searched] == [r["choice"] for r in reference] == [r["choice"] for r in fast]


@pytest.mark.parametrize("family", ["gpt2", "mistral", "gemma3_text", "t5", "lfm2"])
@pytest.mark.parametrize("budget", [1, 300, 4096])
def test_scores_do_not_depend_on_what_shares_a_pack(family, budget):
    model, labels = tiny(family), ["ab", "abc", "b"]
    data = rows(2 if budget == 1 else 18, labels)
    result = primacy.audit(data, model, labels=labels, template=TEMPLATE, scores="all", token_budget=budget)
    for record in trials(result.folder)[::5]:
        text = (
            f"Pick: {'|'.join(labels[o] for o in record['order'])}\nText: {data[int(record['item'])]['text']}\nAnswer:"
        )
        assert record["logprobs"] == pytest.approx([stock_score(*model, text, label) for label in labels], abs=1e-4)


@pytest.mark.parametrize("family", MULTIMODAL)
def test_the_text_side_of_a_multimodal_checkpoint_scores_as_the_whole_model_does(family):
    model = with_vision(family)
    for part in model:
        part.save_pretrained("saved")
    records, path = run("./saved", scores="all")
    assert path == ("cached" if family in ("qwen3_5", "llama4") else "tuned")
    assert records[3]["logprobs"] == pytest.approx(expected(model, records[3]), abs=1e-3)


def test_a_chat_template_that_only_the_processor_has_is_used():
    for part in with_vision("mistral3"):
        part.save_pretrained("saved")
    Path("saved/chat_template.json").write_text(json.dumps({"chat_template": CHAT}))
    assert "<|start|>user\nhello" in open_model("./saved", {}).shown(Prompt(text="hello", options=(), answers=()))


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_a_model_at_rest_holds_no_keys_of_its_last_pack_and_then_scores_alike(family):
    for part in tiny(family):
        part.save_pretrained("saved")
    model = open_model("./saved", {"scores": "all"})
    prompts = [Prompt(text=f"Pick one: {text}", options=("ab", "b"), answers=("ab", "b")) for text in "xyz"]
    before = [answer.logprobs for _, answer in model.answer(prompts)]
    assert model.engine.fast.packer.pool.layers
    model.rest()
    assert not model.engine.fast.packer.pool.layers
    for (_, answer), logprobs in zip(model.answer(prompts), before, strict=True):
        assert answer.logprobs == pytest.approx(logprobs, abs=1e-4)


def test_scores_hold_without_the_cpu_kernels(monkeypatch):
    monkeypatch.setattr("primacy.models.local.kernels.has_onednn", lambda: False)
    model = tiny()
    records, path = run(model, scores="all")
    assert path == "tuned"
    assert records[3]["logprobs"] == pytest.approx(expected(model, records[3]), abs=1e-3)


def test_bfloat16_takes_the_fast_path_within_its_rounding():
    model = tiny()
    exact, _ = run(model, scores="all")
    rounded, path = run((model[0].bfloat16(), model[1]), scores="all")
    assert path == "tuned"
    assert rounded[0]["logprobs"] == pytest.approx(exact[0]["logprobs"], rel=0.03)


def test_a_model_spread_by_a_device_map_scores_alike(tmp_path):
    model, tok = tiny()
    model.save_pretrained("m")
    places = dict.fromkeys(["model.embed_tokens", "model.layers.0", "model.norm", "model.rotary_emb", "lm_head"], "cpu")
    spread = type(model).from_pretrained("m", device_map=places | {"model.layers.1": "disk"}, offload_folder="off")
    records, path = run((spread, tok), scores="all")
    assert path == "tuned"
    assert records[0]["logprobs"] == pytest.approx(expected((model, tok), records[0]), abs=1e-3)


@pytest.mark.parametrize("family", ["llama", "mistral", "t5", "qwen3_next", "mamba"])
def test_generated_replies_equal_stock_greedy_ones(family):
    model = tiny(family)
    model[0].generation_config.repetition_penalty = 5.0
    prompts = [Prompt(text=f"Go on: {row['text']}", options=(), answers=()) for row in rows(8)]
    fast, reference = (
        dict(open_model(model, {"generate": True, "max_tokens": 6, "plain": plain}).answer(prompts))
        for plain in (False, True)
    )
    assert fast == reference


def test_the_callers_model_is_left_as_it_was():
    model, tok = tiny("gpt2")
    before = model.config._attn_implementation
    quiet, _ = run((model, tok), scores="all")
    model.train()
    training, _ = run((model, tok), scores="all", out="training")
    assert training == quiet
    assert model.config._attn_implementation == before
    assert all(module.training and "forward" not in vars(module) for module in model.modules())


def test_a_model_that_scores_every_option_alike_ties():
    model, tok = tiny()
    torch.nn.init.zeros_(model.lm_head.weight)
    result = primacy.audit(rows(12), (model, tok), answer="letter")
    assert result.statuses == {"tie": 24}
    assert (result.verdict, result.effects) == ("inconclusive", [])


def test_nan_is_an_error():
    model, tok = tiny()
    torch.nn.init.constant_(model.lm_head.weight, math.nan)
    with pytest.raises(primacy.ModelError, match="NaN"):
        primacy.audit(rows(6), (model, tok), out="run")
    assert primacy.report("run").statuses == {"error": 12}


@pytest.mark.parametrize(("unit", "lengths"), [("token", [4, 8]), ("character", [2, 2]), ("byte", [2, 6])])
def test_length_normalisation_uses_and_records_its_unit(unit, lengths):
    labels = ["ab", "猫犬"]
    result = primacy.audit(rows(10, labels), tiny(), labels=labels, template=TEMPLATE, scores="all", normalise=unit)
    assert result._stored.run.config.model["normalise"] == unit
    for record in trials(result.folder):
        first, second = (score / length for score, length in zip(record["logprobs"], lengths, strict=True))
        assert record["choice"] == int(second > first)


@pytest.mark.parametrize("family", ["llama", "t5"])
@pytest.mark.parametrize("settings", [{}, {"plain": True}, {"scores": "all"}, {"normalise": "byte"}])
def test_an_answer_has_the_probability_of_its_own_tokens_without_the_end_marker(family, settings):
    model, tok = tiny(family, **({"initializer_factor": 0.3} if family == "t5" else {}))
    labels, lift = ["a", "ab", "b"], torch.zeros(len(tok))
    lift[tok.encode(" ab", add_special_tokens=False)] = 9  # it writes labels, and never stops after one
    model.lm_head.register_forward_hook(lambda module, inputs, logits: logits + lift)
    data = rows(3, labels)
    for record in trials(primacy.audit(data, (model, tok), labels=labels, template=TEMPLATE, **settings).folder):
        text = (
            f"Pick: {'|'.join(labels[o] for o in record['order'])}\nText: {data[int(record['item'])]['text']}\nAnswer:"
        )
        free = math.exp(stock_score(model, tok, text, labels[record["choice"]], marker=False))
        assert record["probability"] == pytest.approx(free, abs=1e-4)
        assert free > 2e-4 > math.exp(stock_score(model, tok, text, labels[record["choice"]]))


@pytest.mark.parametrize("lifted", [False, True])
def test_the_verdict_says_when_the_model_would_write_no_option(lifted):
    model, tok = tiny("llama")
    labels, lift = ["a", "b"], torch.zeros(len(tok))
    lift[tok.encode(" a", add_special_tokens=False)] = 9 * lifted
    model.lm_head.register_forward_hook(lambda module, inputs, logits: logits + lift)
    result = primacy.audit(rows(4, labels), (model, tok), labels=labels, template=TEMPLATE)
    assert ("The choice was forced" in result.report.read_text(encoding="utf-8")) != lifted


answers = st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=9).map(tuple), min_size=2, max_size=12, unique=True)


@given(answers, st.randoms(use_true_random=False))
def test_best_first_search_finds_the_winner_and_its_ties(sequences, rng):
    trie = Trie(sequences)
    logprob = [-rng.choice([0.0, 0.5, 1.0, 4.0]) for _ in trie.parent]
    search, wanted = BestFirstSearch(trie), [0]
    while wanted:
        for node in wanted:
            search.opened(node, [logprob[child] for child in trie.children[node].values()])
        wanted = search.next_nodes()

    def total(node):
        return logprob[node] + total(trie.parent[node]) if node else 0.0

    exact = [total(end) for end in trie.ends]
    assert all(score in (truth, -math.inf) for score, truth in zip(search.scores(), exact, strict=True))
    winners = [index for index, score in enumerate(exact) if score >= max(exact) - TIE_TOLERANCE]
    assert [search.scores()[index] for index in winners] == [exact[index] for index in winners]


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=9).map(tuple), max_size=40), st.integers(1, 60))
def test_packs_keep_every_prompt_in_order_within_the_budget(prompts, budget):
    requests = [Request(index, prompt, (), 2) for index, prompt in enumerate(prompts)]
    cut = list(packs(requests, budget, share=True))
    assert [request for pack in cut for request in pack] == requests
    for pack in cut:
        prefix = shared_prefix(pack)
        assert all(r.prompt[: len(prefix)] == prefix and len(r.prompt) > len(prefix) for r in pack)
        assert len(pack) == 1 or sum(len(r.prompt) - len(prefix) for r in pack) <= budget


@pytest.mark.parametrize("family", ["llama", *CACHED])
def test_a_list_is_computed_once_an_order(family):
    model = open_model(tiny(family), {})
    lists = ["x" * 200, "y" * 200]
    prompts = [
        Prompt(text=f"{listed}{n}", options=("a", "b"), answers=("a", "b")) for listed in lists for n in range(10)
    ]
    before = model.engine.tokens
    assert len(list(model.answer(prompts))) == 20
    assert model.engine.tokens - before <= 2 * 201 + 20 * (4 if family == "llama" else 7)
