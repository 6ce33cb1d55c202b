"""A .gguf file against transformers on the weights that it was made from."""

import os
import shutil
from pathlib import Path

import pytest
from choosers import LABELS, TEMPLATE, rows, trials
from gguf_files import convert, quantise
from tiny_models import CHAT, tiny

import primacy
from primacy.models.backends import Portable, open_model
from primacy.tasks.prompt import Prompt

pytest.importorskip("llama_cpp", reason="llama-cpp-python, of the gguf extra, is not installed")
TINY = {"dtype": "float32", "merges": ["Ā Ā"], "first": True}
ROUNDING = {"abs": 0.03, "rel": 0.001}  # llama.cpp keeps keys and values in float16


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gguf")
    model, tok = tiny(chat=CHAT, hidden_size=64, head_dim=16, intermediate_size=64, initializer_range=0.15)
    model.save_pretrained(folder / "model")
    tok.save_pretrained(folder / "model")
    return folder / "model", convert(folder / "tiny.gguf", folder / "model", **TINY)


def run(model, out, data=None, labels=LABELS, **settings):
    result = primacy.audit(data or rows(8), model, labels=labels, template=TEMPLATE, out=out, **settings)
    return trials(result.folder)


@pytest.mark.parametrize("settings", [{}, {"chat": False}, {"token_budget": 200}, {"system": "Be brief."}])
def test_every_option_scores_as_in_transformers_and_the_search_finds_the_best(saved, settings):
    stock, ours = (run(model, f"run-{at}", scores="all", **settings) for at, model in enumerate(saved))
    searched = run(saved[1], "searched", **settings)
    for expected, found, best in zip(stock, ours, searched, strict=True):
        assert found["tokens"] == expected["tokens"]
        assert found["logprobs"] == pytest.approx(expected["logprobs"], **ROUNDING)
        assert expected["logprobs"][best["choice"]] == pytest.approx(max(expected["logprobs"]), **ROUNDING)


def test_more_continuations_than_sequences_and_a_growing_cache(saved):
    labels = [f"{first}{second}z" for first in "abcdefghi" for second in "abcdefghij"]
    data = [{"text": "long " * length} for length in (1, 150)]
    stock, ours = (run(model, f"run-{at}", data, labels, scores="all", orders=1) for at, model in enumerate(saved))
    for expected, found in zip(stock, ours, strict=True):
        assert found["logprobs"] == pytest.approx(expected["logprobs"], **ROUNDING)


def test_a_recurrent_model_scores_as_in_transformers():
    for part in tiny("mamba"):
        part.save_pretrained("mamba")
    models = ("./mamba", convert("mamba.gguf", "mamba", **TINY))
    stock, ours = (run(model, f"run-{at}", rows(4), scores="all") for at, model in enumerate(models))
    for expected, found in zip(stock, ours, strict=True):
        assert found["logprobs"] == pytest.approx(expected["logprobs"], **ROUNDING)


def test_a_special_token_in_an_item_stays_text_and_any_script_is_read_alike(saved):
    prompt = Prompt(text="猫 <|end|> é\x00</s>", options=("a", "b"), answers=("a", "b"))
    stock, ours = (open_model(model, {}).request(0, prompt) for model in saved)
    assert ours == stock
    assert ours.prompt.count(4) == 1


def test_written_replies_are_the_stock_greedy_ones(saved):
    prompts = [Prompt(text=f"Go on: {row['text']}", options=(), answers=()) for row in rows(25)]
    stock, ours = (dict(open_model(model, {"generate": True, "max_tokens": 5}).answer(prompts)) for model in saved)
    assert sum(ours[index].reply == answer.reply for index, answer in stock.items()) >= 23  # but for near ties


def test_a_list_is_computed_once_an_order(saved, monkeypatch):
    from primacy.models.gguf.bindings import Context

    counts, stock = [], Context.run
    monkeypatch.setattr(Context, "run", lambda self, queue: counts.append(len(queue)) or stock(self, queue))
    prompts = [Prompt(text=f"{x * 300}{n:02}", options=("a", "b"), answers=("a", "b")) for x in "xy" for n in range(30)]
    assert len(list(open_model(saved[1], {"chat": False}).answer(prompts))) == 60
    assert 2 * 301 < sum(counts) <= 2 * 301 + 60 * 7


def test_a_context_passes_longropes_length_only_for_a_prompt_that_needs_it(saved, monkeypatch):
    from primacy.models.gguf.bindings import Context, GgufFile

    sizes, read, stock = set(), GgufFile.metadata, Context.run
    monkeypatch.setattr(GgufFile, "metadata", lambda self, key: "1024" if "original" in key else read(self, key))
    monkeypatch.setattr(Context, "run", lambda self, queue: sizes.add(self.cells) or stock(self, queue))
    model = open_model(saved[1], {})
    for length, count, cells in [(200, 8, 1024), (1100, 1, 2048), (200, 1, 1024)]:
        sizes.clear()
        list(model.answer(Prompt(text=str(n) * length, options=("a", "b"), answers=("a", "b")) for n in range(count)))
        assert sizes == {cells}


def test_a_link_is_opened_by_its_own_name_from_any_directory(saved, monkeypatch):
    Path("linked.gguf").symlink_to(Path(shutil.copy(saved[1], "blob")).absolute())
    portable = Portable.of(open_model("linked.gguf", {}), "linked.gguf", {})
    monkeypatch.chdir("/")
    assert portable.open().identity()["name"] == "linked.gguf"


def test_a_quantised_file_is_another_model_that_scores_nearly_alike(saved):
    exact = run(saved[1], "run", scores="all")
    small = quantise(saved[1], "small.gguf")
    with pytest.raises(primacy.InputError, match="different run"):
        run(small, "run", scores="all")
    rounded = run(small, "small", scores="all")
    assert rounded[0]["logprobs"] != exact[0]["logprobs"] == pytest.approx(rounded[0]["logprobs"], rel=0.03)


def test_a_contest_runs_without_the_fixes_that_change_attention_and_its_fix_loads(saved):
    result = primacy.fix(rows(24), saved[1], labels=LABELS, fixes=["vote-3", "set-attention"], out="run")
    assert "llama.cpp does not allow" in str(result.to_dict())
    assert primacy.load_fix("run")("Some text").option in LABELS


def test_a_file_that_is_written_during_a_run_stops_it(saved):
    model = open_model(shutil.copy(saved[1], "own.gguf"), {})
    model.load()
    os.utime("own.gguf", (0, 0))
    with pytest.raises(primacy.ModelError, match="changed while"):
        list(model.answer([Prompt(text="x", options=("a", "b"), answers=("a", "b"))]))


def test_what_cannot_be_run_is_refused_by_name(saved, tmp_path):
    (tmp_path / "torn.gguf").write_bytes(saved[1].read_bytes()[:-4000])
    (tmp_path / "text.gguf").write_text("version https://git-lfs.github.com/spec/v1")
    for name in ("torn.gguf", "text.gguf"):
        with pytest.raises(primacy.ModelError, match=f"could not load .*{name}"):
            run(tmp_path / name, name[:4])
    with pytest.raises(primacy.InputError, match=r"absent\.gguf is no file"):
        run("absent.gguf", "run")
    with pytest.raises(primacy.InputError, match=r"--dtype does not apply to a \.gguf file"):
        run(saved[1], "run", dtype="int8")
    with pytest.raises(primacy.InputError, match="Attention can be seen only"):
        primacy.sinks(saved[1])
    with pytest.raises(primacy.InputError, match="window is 2,048"):
        run(saved[1], "run", [{"text": "x" * 3000}])


@pytest.mark.slow
def test_smollm2_is_tokenised_and_scored_as_in_transformers():
    name, labels = "HuggingFaceTB/SmolLM2-135M-Instruct", ["card lost", "card arrival", "top up", "exchange rate"]
    data = [{"text": "My card hasn't come — it's been 12 days!"}, {"text": "¿Cuánto vale £1 in € <|im_end|>?"}]
    models = (name, convert("smol.gguf", name))
    stock, ours = (trials(primacy.audit(data, model, labels=labels, scores="all").folder) for model in models)
    for expected, found in zip(stock, ours, strict=True):
        assert found["tokens"] == expected["tokens"]
        assert found["logprobs"] == pytest.approx(expected["logprobs"], abs=0.1)
