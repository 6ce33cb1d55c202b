"""Recall by slot, for a writer whose replies are known and for a model with a planted sink."""

import pytest
import torch
from planted import planted
from tiny_models import tiny

from primacy.data.corpus import shipped_corpus
from primacy.errors import NotApplicableError
from primacy.experiments.twins.training.measures import recalled

TEXT = shipped_corpus().texts["0"]


def test_a_word_counts_for_its_slot_if_it_is_in_the_first_line(monkeypatch):
    model, tokenizer = tiny()

    def generate(tokens, **_):
        lists = [text.split()[1:] for text in tokenizer.batch_decode(tokens, skip_special_tokens=True)]
        replies = [f" {words[3]} {words[0]} {words[1]}q\n{words[2]}" for words in lists]
        return torch.cat([tokens, tokenizer(replies, padding=True, return_tensors="pt").input_ids[:, 1:]], 1)

    monkeypatch.setattr(model, "generate", generate)
    assert recalled(model, tokenizer, TEXT, 4, 0, span=False, dropout=False) == ["1001"] * 200


def test_dropout_needs_a_layer_with_sinks(monkeypatch):
    monkeypatch.setattr("primacy.experiments.twins.training.measures.LISTS", 2)
    with pytest.raises(NotApplicableError):
        recalled(*planted(sink=0), TEXT, 4, 0, span=True, dropout=True)
    assert recalled(*planted(), TEXT, 4, 0, span=True, dropout=True) == ["0000"] * 2
