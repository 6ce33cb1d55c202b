import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils import get_column_letter

from primacy.data.loader import load_dataset
from primacy.data.options import refers_by_position
from primacy.errors import InputError


def golds(options, values, **flags):
    rows = [{"question": "q", "choices": options, "gold": value} for value in values]
    return [item.gold for item in load_dataset(rows, **flags).items]


SPELLINGS = {
    "text": lambda option: f"thing {option}",
    "letter": lambda option: get_column_letter(option + 1),
    "index": lambda option: option,
    "number": lambda option: str(option + 1),
}


@given(st.integers(2, 60), st.sampled_from(list(SPELLINGS)), st.lists(st.integers(0, 1000), max_size=5))
def test_planted_gold_is_found_in_every_spelling(count, rule, draws):
    planted = [0, count - 1, *(draw % count for draw in draws)]
    values = [SPELLINGS[rule](option) for option in planted]
    assert golds([f"thing {option}" for option in range(count)], [*values, None]) == [*planted, None]


@pytest.mark.parametrize(
    ("options", "values"), [(["2", "1", "0"], [1]), (["x", "y", "z"], [1, 2]), (["B", "A"], ["A"])]
)
def test_rules_that_disagree_are_not_guessed_between(options, values):
    with pytest.raises(InputError, match=r"ambiguous.*--gold-as"):
        golds(options, values)


def test_gold_as_settles_it():
    assert [golds(["2", "1", "0"], [2], gold_as=rule) for rule in ("text", "number", "index")] == [[0], [1], [2]]


def test_a_scale_is_its_own_text():
    assert golds(["1", "2", "3", "4", "5"], [1, 3]) == [0, 2]


def test_one_rule_serves_the_whole_column():
    assert golds(["1", "7", "9"], [1, 0]) == [1, 0]  # not the text 1 in one row and an index in the next
    with pytest.raises(InputError, match="row 3: the gold 'y'"):
        golds(["x", "y"], ["A", "B", "y"])


@pytest.mark.parametrize(
    "option",
    ["Both A and B", "None of the above", "all the above.", "A, B and C", "(a) or (c)", "Neither A nor B", "A & C only",
     "Options 1 and 3", "A and B are correct", "Moons do all of the above", "the first two answers", "Same as B"],
)  # fmt: skip
def test_options_that_point_at_slots(option):
    assert refers_by_position(option, 4)


@pytest.mark.parametrize(
    "option",
    ["vitamin A and B", "above sea level", "Both are soft", "None", "I and II", "x and y", "2 and 3", "B, A, C", "A",
     "both above and below the water", "It has both A and B antigens", "all below freezing", "Option B"],
)  # fmt: skip
def test_options_that_only_seem_to(option):
    assert not refers_by_position(option, 4)


@pytest.mark.parametrize(
    "values",
    [(1, 2, "tie"), ("A", "b", "Draw"), ("model_a", "model_b", "tie (bothbad)"), ("response_a", "Response B", "equal")],
)
def test_a_judges_gold(values):
    rows = [{"prompt": "q", "response_a": "None of the above", "response_b": "", "winner": value} for value in values]
    dataset = load_dataset(rows, judge=True)
    assert [item.gold for item in dataset.items] == [0, 1, "tie"]
    assert dataset.candidates == ("response_a", "response_b")
    assert dataset.items[0].options == ("None of the above", "")


def test_a_judges_candidates_may_be_identical_and_count_from_one():
    dataset = load_dataset([{"input": "q", "responses": ["same"] * 3, "label": 1}], judge=True)
    assert (dataset.candidates, dataset.labels, dataset.items[0].gold) == (("1", "2", "3"), None, 0)


def test_an_option_named_tie_is_that_option():
    assert golds(["shirt", "tie"], ["tie", "shirt"]) == golds(["shirt", "tie"], ["tie", "shirt"], judge=True) == [1, 0]
