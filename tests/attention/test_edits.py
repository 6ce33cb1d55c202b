import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from primacy import InputError
from primacy.attention.edits import parse_edits

NAMES = ["scale", "dropout", "adaptive-temperature", "temperature", "p-rope", "window", "sink-tokens", "filler"]
KEYS = ["weight", "rate", "share", "size", "count", "at", "from", "layers", "heads", "text", "keep", "value", "x"]
VALUES = st.sampled_from(["0", "1", "0.5", "list", "0-1+3", "1.2", "sink", "nan", "-1", "", "1e99"]) | st.text(
    max_size=5
)


@given(st.sampled_from(NAMES), st.lists(st.tuples(st.sampled_from(KEYS), VALUES), max_size=3))
def test_an_edit_is_refused_or_reads_back_as_itself(name, pairs):
    try:
        (edit,) = parse_edits(f"{name}:" + ",".join(map("=".join, pairs)))
    except InputError as error:
        assert re.fullmatch(r"(?s)The edit .+ (cannot be read: \w.+|gives a key twice.+)", str(error))
    else:
        assert parse_edits(str(edit)) == (edit,)


def test_a_text_may_hold_anything():
    (edit,) = parse_edits("filler:at=list,count=3,text=a, b=c: text=d")
    assert (edit.text, edit.needs_list) == ("a, b=c: text=d", True)
    assert parse_edits(str(edit)) == (edit,)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("shrink:weight=1", "no edit 'shrink'.*scale, dropout"),
        ("scale", "needs weight="),
        ("scale:wieght=1", "no key 'wieght'"),
        ("scale:weight=1,layers=1,2", r"join a key's several numbers with \+"),
        ("scale:weight=nan", "finite"),
        ("scale:weight=1,weight=0", "twice"),
        ("scale:weight=1,from=start", "list or after-list"),
        ("dropout:rate=1", "less than 1"),
    ],
)
def test_a_slip_is_named(written, message):
    with pytest.raises(InputError, match=message):
        parse_edits(written)
