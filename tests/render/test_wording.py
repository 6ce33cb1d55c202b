import pytest
from report_runs import listed, simulate

from primacy.experiments.audit import wording
from primacy.experiments.audit.summary import summarise
from primacy.render.text import percent
from primacy.stats.intervals import Estimate, Thirds


def about(value, margin=0.02):
    return Estimate(value=value, low=value - margin, high=value + margin)


def thirds(first, middle, last):
    return Thirds(first=about(first), middle=about(middle), last=about(last))


def headline(run, shares=None, **figures):
    """The headline of a run whose figures have been replaced by known ones."""
    summary = summarise(run)
    if shares:
        figures["curve"] = summary.curve.model_copy(update={"shares": [about(share) for share in shares]})
    known = {"verdict": "biased", "effects": [], "flip_rate": about(0.3)}
    sentence = wording.headline(summary.model_copy(update=known | figures))
    assert sentence.isascii() and sentence.endswith(".") and ". " not in sentence
    return sentence


@pytest.mark.parametrize(
    ("effects", "shares", "expected"),
    [
        (["primacy"], (0.56, 0.2, 0.24), "first third of the list (primacy: 56.0% of choices"),
        (["recency"], (0.2, 0.2, 0.6), "last third of the list (recency: 60.0% of choices"),
        (["middle"], (0.2, 0.5, 0.3), "middle third of the list (a middle effect: 50.0% of choices"),
        (
            ["primacy", "recency"],
            (0.45, 0.13, 0.42),
            "first and last thirds of the list (primacy and recency: 45.0% and 42",
        ),
        ([], (0.3, 0.32, 0.38), "last third (38.0% of choices, against a fair 33.3%), though no third"),
    ],
)
def test_a_bias_is_given_its_direction_and_the_flip_rate(effects, shares, expected):
    sentence = headline(simulate(9), effects=effects, thirds=thirds(*shares))
    assert sentence.startswith("The model is biased") and expected in sentence
    assert "30.0% of the time (95% interval 28.0% to 32.0%)" in sentence


def test_a_bias_that_no_third_shows_is_put_to_a_slot():
    sentence = headline(simulate(6), [0.03, 0.3, 0.17, 0.17, 0.17, 0.16], thirds=thirds(0.33, 0.34, 0.33))
    assert "slot 2 of 6 (30.0% of choices, against a fair 16.7%)" in sentence


@pytest.mark.parametrize(("first", "side"), [(0.7, "first"), (0.2, "second")])
def test_two_options_give_the_first_slots_rate(first, side):
    sentence = headline(simulate(2), [first, 1 - first])
    assert f"towards the {side} slot" in sentence and f"{first:.1%} of the time" in sentence
    assert "third" not in sentence


def test_a_judge_is_called_a_judge():
    sentence = headline(simulate(2, judge=True), [0.7, 0.3])
    assert sentence.startswith("The judge is biased") and "swapping the candidates changes its verdict" in sentence


@pytest.mark.parametrize(("flips", "joint"), [(0.6, ", but "), (0.03, ", and ")])
def test_many_flips_are_set_against_a_clean_verdict(flips, joint):
    sentence = headline(simulate(), verdict="no_bias_found", flip_rate=about(flips))
    assert sentence.startswith("No position bias was found") and joint in sentence


def test_an_inconclusive_run_names_no_direction():
    sentence = headline(simulate(), verdict="inconclusive")
    assert "inconclusive" in sentence and "towards" not in sentence and "30.0%" in sentence


def test_a_missing_flip_rate_is_explained():
    assert "no item was answered in two different orders" in headline(simulate(), flip_rate=None)


@pytest.mark.parametrize("noise", [0.29, 0.05])
def test_order_is_blamed_only_for_flips_beyond_the_noise(noise):
    sentence = headline(simulate(), repeat_flip_rate=about(noise), excess_flip_rate=about(0.3 - noise))
    assert f"changes its answer {0.3 - noise:.1%} of the time" in sentence and "30.0%" not in sentence
    assert f"{noise:.1%} between repeats" in sentence


def test_a_run_without_answers_claims_nothing():
    assert "no trial was answered" in wording.headline(summarise(listed([("1", (0, 1), "error")])))


@pytest.mark.parametrize(
    ("shipped", "corrected", "changes", "expected"),
    [
        ("old", "new", True, 'The winner changes: as shipped "old" wins, but corrected for order "new" wins.'),
        ("old", "old", False, 'The winner does not change: "old" wins both as shipped and corrected for order.'),
        ("old", None, True, "but corrected for order the leaders are level."),
    ],
)
def test_the_winner_is_named_before_and_after_correction(shipped, corrected, changes, expected):
    judge = summarise(simulate(2, judge=True, shipped=True)).judge
    known = {"winner_as_shipped": shipped, "winner_corrected": corrected, "winner_changes": changes}
    assert wording.winner(judge.model_copy(update=known | {"corrected_lead": about(0.2)})).endswith(expected)
    unsure = wording.winner(judge.model_copy(update=known | {"corrected_lead": about(0.01)}))
    assert ("chance" in unsure) == (corrected is not None)


def test_rounding_never_claims_none_or_all():
    shown = [percent(share) for share in (0, 0.0001, 0.5, 0.9999, 1, -1e-17)]
    assert shown == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%", "0.0%"]
