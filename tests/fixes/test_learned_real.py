"""The learned fixes with a real sentence encoder and a real model."""

import pytest
from contests import standings

import primacy
from primacy.errors import NotApplicableError
from primacy.models.embedding import DEFAULT_ENCODER, embedder

pytestmark = pytest.mark.slow


def test_a_head_on_flan_t5_beats_its_plain_call_and_meets_its_control():
    result = primacy.fix("demo", "google/flan-t5-small", fixes="head", held_out=40, out="run", progress=False)
    fixes = standings(result)
    assert fixes["head"].accuracy.value > fixes["none"].accuracy.value and fixes["head"].cost < 1
    assert fixes["embedding-alone"].accuracy.value > 0.6


def test_embeddings_go_by_meaning_and_a_missing_encoder_rules_out_only_its_fixes():
    embed = embedder(DEFAULT_ENCODER, None)
    assert embed("I want my money back") @ (embed("refund") - embed("my weather")) > 0.2
    with pytest.raises(NotApplicableError, match="sentence encoder"):
        embedder("./missing", None)
