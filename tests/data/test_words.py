"""Words and sentences in several scripts. The cases are model-written and model-labelled."""

# ruff: noqa: RUF001
import pytest
from hypothesis import given
from hypothesis import strategies as st

from primacy.data.words import holds, sentences, statements

SPLITS = [
    ("今天下雨了。我们在家。你呢？", 3),
    ("यह पहला है। यह दूसरा है।", 2),
    ("هل أنت هنا؟ نعم أنا هنا.", 2),
    ("- Rain fell\n- Prices rose\n- Talks ended", 3),
    ('She said "Stop." Then she left.', 2),
    ("ሰላም ነው። ደህና ነኝ።", 2),
    ("police arrested a man . he was freed on bail .", 2),
    ("یہ ایک ہے۔ یہ دو ہے۔ تین۔", 3),
    ("It rained .<n>Prices rose<n>Talks ended", 3),
    ("ฝนตก ราคาขึ้น", 2),
    ("It cost $3.50 in all.", 1),
]


@pytest.mark.parametrize(("text", "count"), SPLITS)
def test_sentences_end_in_any_script(text, count):
    assert len(sentences(text)) == count


def test_statements_that_are_strung_together_come_apart():
    clause = "the council voted on Monday to close the old bridge over the river"
    assert statements("Rain fell; prices rose • talks ended, at last") == [
        "Rain fell;",
        "prices rose",
        "talks ended, at last",
    ]
    assert len(statements(", ".join([clause] * 4))) == 4


@given(st.text(' \n.;?"1aA。ก😀', max_size=80))
def test_splitting_loses_no_text(text):
    assert "".join("".join(statements(text)).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("text", "answer", "found"),
    [
        ("e-mail came first", "email", True),
        ("in New-York's harbour", "New York", True),
        ("a run of 5km", "5 km", True),
        ("بنيت عام ١٩٨٧", "1987", True),
        ("北京市很大", "北京", True),
        ("五十个", "五", False),
        ("from 1-2 days", "12", False),
        ("in C minor", "A minor", False),
        ("Many houses", "US", False),
    ],
)
def test_an_answer_is_found_however_it_is_spaced(text, answer, found):
    assert holds(text, [answer]) == found


@given(st.lists(st.integers(-3000, 3000), max_size=6), st.integers(-3000, 3000))
def test_a_number_is_found_only_as_itself(numbers, wanted):
    assert holds(" and ".join(f"{number:,}" for number in numbers), [str(wanted)]) == (wanted in numbers)
