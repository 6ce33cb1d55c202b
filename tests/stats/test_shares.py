"""Shares of a summary, and the test of depth, where there is nothing to find."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from primacy.experiments.audit.summary import summarise
from primacy.runs.config import RunConfig
from primacy.runs.records import Record, Run
from primacy.stats.redraws import depth_p_value
from primacy.stats.slots import shares_of


@given(st.lists(st.integers(0, 50), min_size=2, max_size=20), st.integers(0, 99))
def test_shares_sum_to_one_and_ignore_the_order_and_the_level(scores, seed):
    scores, order = np.array(scores, float), np.random.default_rng(seed).permutation(len(scores))
    shares = shares_of(scores)
    assert shares.sum() == pytest.approx(1) and shares.argmax() == scores.argmax()
    assert shares_of(scores[order] / 64 + 0.5) == pytest.approx(shares[order])


def test_a_summariser_that_likes_some_articles_and_no_slot_is_seldom_called_biased():
    rng, config = np.random.default_rng(0), RunConfig(data="", data_hash="", design="paper")
    rejected = covered = 0
    for _ in range(100):
        records = [
            Record(
                item=str(item), order=tuple(rng.permutation(5).tolist()), choice=0, status="ok", scores=tuple(scores)
            )
            for item, liking in enumerate(rng.normal(size=(15, 5)))
            for scores in liking + rng.normal(size=(2, 5)) / 2
        ]
        summary = summarise(Run(config=config, items={}, records=records))
        rejected += summary.verdict == "biased"
        covered += summary.thirds.first.low <= 1 / 3 <= summary.thirds.first.high
    assert rejected <= 11 and covered >= 90 and summary.counts.choices == 30


def test_items_of_unequal_difficulty_do_not_pass_for_an_effect_of_depth():
    rng = np.random.default_rng(0)
    tables = ((rng.random((20, 5)) < rng.random((20, 1))).astype(float) for _ in range(60))
    assert sum(depth_p_value(hits, 0) <= 0.05 for hits in tables) <= 7
