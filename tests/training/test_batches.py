"""The corpus, and the rows and episodes that are made from it."""

import gzip
import json
import re
from collections import Counter
from pathlib import Path

import jinja2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats

from primacy.data.corpus import blocks, shipped_corpus
from primacy.errors import InputError
from primacy.experiments.twins.episodes import TEMPLATE, episode, held_out, listing, question, words_of
from primacy.experiments.twins.recipes import recipe_of
from primacy.experiments.twins.training.corpus import Batches, Tokenised, tokenise

TEXT = shipped_corpus().texts["0"]
WORDS = words_of(TEXT)


def tokenised(name="tokens", **changes):
    recipe = recipe_of("smoke", changes)
    tokenise(recipe, Path(name))
    return recipe, Tokenised(Path(name))


def rows_of(count, **changes):
    recipe, data = tokenised(**changes)
    batch = Batches(recipe, data, 0)(0, range(count))
    decode = data.tokenizer.decode
    return [(decode(row.tolist()), decode(row[weights > 0].tolist())) for row, weights in zip(*batch[:2], strict=True)]


@given(st.integers(0, 999), st.integers(2, 8), st.integers(0, 2))
def test_exactly_the_stated_options_fit_a_message(seed, count, fitting):
    options, message = held_out(WORDS, np.random.default_rng(seed), fitting, count, 2, 10)
    held = set(re.findall(r"\w+", message))
    assert [bool(held & set(option.split())) for option in options] == [True] * fitting + [False] * (count - fitting)
    assert jinja2.Template(TEMPLATE).render(options=options, text=message) == listing(options) + question(message)


def test_nothing_about_an_option_depends_on_its_slot():
    rng = np.random.default_rng(0)
    lengths = [[len(option) for option in episode(WORDS, rng, 6, 2, 10).options] for _ in range(600)]
    assert stats.kruskal(*np.transpose(lengths)).pvalue > 0.01


def test_the_right_slot_is_uniform_and_only_answers_are_learned():
    slots = Counter()
    for text, learned in rows_of(900, mix={"pick": 1}, options=3, context=96):
        options = text.partition("Text:")[0].splitlines()[1:]
        answer = re.search(r"Answer:(.*)", text)[1]
        assert learned.startswith(answer + "\n") and "Text:" not in learned
        slots[len(options), options.index(answer)] += 1
    for size in (2, 3):
        assert stats.chisquare([slots[size, slot] for slot in range(size)]).pvalue > 0.01


def test_recall_asks_for_the_whole_list_and_a_span_for_its_end():
    for text, _ in rows_of(30, mix={"free-recall": 1, "running-span": 1}):
        shown, count, answer = re.match(r"List: (.*)\n(?:Recall|Last (\d)): (.*)\n", text).groups()
        assert answer.split() == shown.split()[-int(count or 0) :]


def test_a_chain_holds_only_the_corpus_s_bigrams_and_few_of_its_trigrams():
    recipe, data = tokenised(mix={"bigrams": 1})
    rows, ring = Batches(recipe, data, 0)(0, range(4)).tokens, np.tile(data.tokens, 2)

    def known(size):
        seen = set(map(tuple, sliding_window_view(ring, size).tolist()))
        return np.mean([tuple(run) in seen for row in rows for run in sliding_window_view(row, size).tolist()])

    assert known(2) == 1 and known(3) < 0.5


def test_a_row_is_the_same_whichever_process_makes_it():
    batches = Batches(*tokenised(), seed=3)
    whole, even, odd = batches(5, range(8)), batches(5, range(0, 8, 2)), batches(5, range(1, 8, 2))
    assert np.array_equal(whole.tokens[1::2], odd.tokens) and whole.digest == even.digest + odd.digest
    assert whole.digest != batches(6, range(8)).digest and whole.weights.sum(1) == pytest.approx(1)


def test_held_out_text_is_not_trained_on_and_a_special_token_stays_text():
    Path("corpus.txt").write_text("<|sink|> " + TEXT)
    _, data = tokenised(corpus="corpus.txt")
    trained = data.tokenizer.decode(data.tokens.tolist())
    assert trained.startswith("<|sink|>") and data.held_out[:60] in TEXT and data.held_out[:60] not in trained


@given(st.lists(st.text("ab \n", max_size=3000), min_size=1, max_size=4))
def test_blocks_lose_no_text(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("corpus") / "texts.jsonl"
    path.write_text("".join(json.dumps({"text": text * 9}) + "\n" for text in texts))
    joined = "".join(text + "|" * last for text, last in blocks([str(path)]))
    assert joined == "".join(f"{(text * 9).strip()}|" for text in texts if text.strip())


def test_a_corpus_is_the_same_however_it_was_saved():
    Path("folder").mkdir()
    Path("folder/a.txt.gz").write_bytes(gzip.compress(TEXT.replace("\n", "\r\n").encode("utf-16")))
    Path("folder/manifest.csv").write_text("file\na.txt.gz\n")
    assert "".join(text for text, _ in blocks(["folder"])) == TEXT


@pytest.mark.parametrize(
    ("content", "message"),
    [("Too short.", "under 10,000 characters"), ('{"a": 1}\n{"a": 2}\n', "record 1, has no text")],
)
def test_a_corpus_that_cannot_serve_is_refused(content, message):
    Path("corpus.txt").write_text(content)
    with pytest.raises(InputError, match=message):
        tokenised(corpus="corpus.txt")
