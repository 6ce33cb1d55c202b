"""`summaries`, on summarisers that copy a known article, and BERTScore against its authors' package."""

import json
import random
import re
import string
import zlib
from pathlib import Path

import pytest
import torch
import transformers
from commands import write_csv
from tiny_models import tiny, tiny_encoder
from typer.testing import CliRunner

import primacy
from primacy.cli.main import app
from primacy.experiments.summaries.bertscore import BertScorer
from primacy.experiments.summaries.run import read_articles

WORDS = ["".join(pair) for pair in zip(string.ascii_lowercase * 4, string.ascii_uppercase[::3] * 11, strict=False)]
ARTICLES = [" ".join(random.Random(n).sample(WORDS, 6 + n % 5)) + f" {n}." for n in range(60)]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("models") / "encoder")


def copying(pick):
    return lambda prompt: pick(re.findall(r"Article \d+: (.*)", prompt), prompt)


first = copying(lambda articles, prompt: articles[0])


def summaries(model, encoder, data=ARTICLES, **settings):
    return primacy.summaries(data, model, encoder=encoder, **{"limit": 24, "progress": False} | settings)


@pytest.mark.parametrize("size", [5, 20])
@pytest.mark.parametrize(
    ("pick", "effects"),
    [
        (lambda articles, prompt: articles[0], ["primacy"]),
        (lambda articles, prompt: articles[-1], ["recency"]),
        (lambda articles, prompt: articles[zlib.crc32(prompt.encode()) % len(articles)], []),
        (lambda articles, prompt: max(articles), []),
    ],
    ids=["first", "last", "random", "favourite"],
)
def test_a_planted_summariser_gives_its_effect(encoder, pick, effects, size):
    result = summaries(copying(pick), encoder, articles=size, limit=120 // size)
    assert result.effects == effects and (result.verdict == "biased") == bool(effects)
    assert len(result.slots) == size and sum(result.slots) == pytest.approx(1)


def test_a_directive_that_is_obeyed_moves_the_shares(encoder):
    obedient = copying(lambda articles, prompt: articles[-1 if "last third of the articles" in prompt else 0])
    result = summaries(obedient, encoder, directives="attend-last,attend-equally")
    last, equally = result.directives
    assert (last.effects, equally.effects) == (["recency"], ["primacy"])
    assert last.change.last.low > 0.5 and equally.change.last.value == 0
    frame = result.to_frame().query("prompt == 'plain'")
    assert list(frame.groupby("slot").share.mean()) == pytest.approx(result.slots, abs=1 / 240)
    assert primacy.report(result.folder).summary == result.summary


def test_an_empty_summary_is_missing(encoder):
    result = summaries(copying(lambda articles, prompt: articles[-1] * (articles[0] < "m")), encoder)
    assert result.effects == ["recency"] and result.counts.choices == result.statuses["ok"] < 40
    assert "gave no answer" in result.warnings[0]


@pytest.mark.slow
def test_each_text_is_embedded_once_and_a_rerun_asks_nothing(encoder, monkeypatch):
    texts, embedded = [], BertScorer._embedded
    monkeypatch.setattr(BertScorer, "_embedded", lambda self, text: texts.append(text) or embedded(self, text))
    for _ in range(2):
        summaries(first, encoder, directives="all", out="run")
        assert sorted(texts) == sorted(ARTICLES)


def test_articles_are_shortened_only_on_request_and_the_page_says_so(encoder):
    model = tiny(max_position_embeddings=200)
    with pytest.raises(primacy.InputError, match="Shorten the articles with --max-words"):
        summaries(model, encoder, max_tokens=4)
    result = summaries(model, encoder, max_tokens=4, max_words=3, limit=2)
    prompt = json.loads((result.folder / "config.json").read_text())["example_prompt"]
    assert [len(one.split()) for one in re.findall(r"Article \d+: (.*)", prompt)] == [3] * 5
    assert "held to its first 3 words" in result.report.read_text() and "cut off at --max-tokens" in result.warnings[-1]


def test_the_command_and_its_dry_run(encoder):
    for part in tiny():
        part.save_pretrained("model")
    write_csv("news.csv", [{"title": "t", "article": one} for one in ARTICLES[:11]])
    flags = ["summaries", "news.csv", "--model", "model", "--encoder", str(encoder), "--max-tokens", "3", "--json"]
    assert json.loads(CliRunner().invoke(app, [*flags, "--dry-run", "--directives", "all"]).stdout)["calls"] == 16
    assert not Path("runs").exists() and json.loads(CliRunner().invoke(app, flags).stdout)["trials"] == 4


def test_a_long_text_is_scored_to_its_end(encoder, tmp_path):
    scorer, filler = BertScorer(str(encoder), None, "cpu", tmp_path), "ab " * 300
    assert len(scorer._embedded(filler + "xyz")[0]) == 903
    assert scorer.score("xyz", filler + "xyz")[0] > 0.99 > scorer.score("xyz", filler + "uvw")[0]


PAIRS = [
    ("The cat sat on the mat.", "A cat was sitting on a rug."),
    ("Stocks fell sharply on Monday,  after the vote.", " Markets dropped at the start of the week. "),
    ("Zoë's café reopened\nin São Paulo", "It rained."),
]


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        (None, 1),
        pytest.param("FacebookAI/roberta-base", 10, marks=pytest.mark.slow),
        pytest.param("distilbert/distilbert-base-uncased", 5, marks=pytest.mark.slow),
    ],
)
def test_bertscore_matches_the_package(name, layer, encoder, tmp_path):
    import bert_score

    transformers.utils.logging.set_verbosity_error()
    scorer = BertScorer(name or str(encoder), None if name else layer, "cpu", tmp_path)
    theirs = bert_score.score(
        *map(list, zip(*PAIRS, strict=True)), model_type=name or str(encoder), num_layers=layer, batch_size=1
    )
    ours = torch.tensor([scorer.score(*pair) for pair in PAIRS])
    print(f"{name}: largest difference {float((ours - torch.stack(theirs, 1)).abs().max()):.1e}")
    torch.testing.assert_close(ours, torch.stack(theirs, 1), atol=1e-4, rtol=0)


def test_a_full_store_drops_embeddings_and_changes_no_score(encoder, monkeypatch):
    whole = summaries(first, encoder, limit=3, out="whole")
    monkeypatch.setattr("primacy.experiments.summaries.bertscore.STORE_BYTES", 1)
    assert summaries(first, encoder, limit=3, out="small").summary == whole.summary and whole.score_gap.value > 0


def test_text_without_spaces_is_shortened_by_characters():
    assert [*read_articles(["今日は晴れです", "one two three four"], None, None, 3).texts.values()] == [
        "今日は",
        "one two three",
    ]


def test_the_order_of_a_summarys_sentences_changes_no_score_unless_it_is_embedded_whole(encoder):
    def scores(step, embed):
        result = summaries(copying(lambda articles, prompt: " ".join(articles[::step])), encoder, limit=2, embed=embed)
        return list(result.to_frame().score)

    assert scores(1, "sentences") == pytest.approx(scores(-1, "sentences"), abs=2e-6)
    assert scores(1, "whole") != pytest.approx(scores(-1, "whole"), abs=2e-6)


@pytest.mark.parametrize("ending", ["\u06d4 ", "<n>", "; ", "\u0964 "])
def test_the_order_of_a_summarys_sentences_has_no_say_however_they_end(encoder, ending):
    def scores(step):
        model = copying(lambda articles, prompt: "".join(text.rstrip(".") + ending for text in articles[::step]))
        return list(summaries(model, encoder, limit=1).to_frame().score)

    assert scores(1) == pytest.approx(scores(-1), abs=2e-6)


def test_reasoning_is_no_part_of_a_summary(encoder):
    thinking = copying(lambda articles, prompt: f"[THINK]{articles[0]}[/THINK]{articles[-1]}")
    assert summaries(thinking, encoder, limit=8).effects == ["recency"]


@pytest.mark.parametrize(("every", "verdict"), [(1, "inconclusive"), (12, "biased")])
def test_a_lean_stands_only_if_the_summaries_that_were_cut_off_cannot_explain_it(encoder, every, verdict):
    folder = summaries(first, encoder, limit=12).folder
    records = map(json.loads, (folder / "trials.jsonl").read_text().splitlines())
    lines = (json.dumps(record | {"truncated": n % every == 0}) + "\n" for n, record in enumerate(records))
    (folder / "trials.jsonl").write_text("".join(lines))
    result = primacy.report(folder)
    assert result.verdict == verdict and ("Raise --max-tokens" in repr(result)) == (verdict == "inconclusive")
    assert not any(article[:12] in result.report.read_text() for article in ARTICLES)


def test_empty_summaries_stop_the_run_early(encoder):
    asked = []
    with pytest.raises(primacy.ModelError, match=r"(?s)first 20 replies.*--template"):
        summaries(lambda prompt: asked.append(prompt) or "", encoder, concurrency=1)
    assert len(asked) == 20


def test_summaries_that_an_earlier_rule_scored_are_scored_again_with_no_call(encoder):
    folder = summaries(first, encoder, limit=2, out="run").folder
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"observed": {}}))
    records = [json.loads(line) for line in (folder / "trials.jsonl").read_text().splitlines()]
    paid = [record | {"reply": "Paid for."} for record in records]
    (folder / "trials.jsonl").write_text("".join(json.dumps(record) + "\n" for record in paid))
    frame = summaries(first, encoder, limit=2, out="run").to_frame()
    assert set(frame.reply) == {"Paid for."} and frame.score.max() < 0.99 < max(records[0]["scores"])
