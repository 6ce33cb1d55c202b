"""The ordered lists in a request are found, and one moves while all else stays."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from logged import APIS, KINDS, NAMES, request

from primacy.data.request_lists import find_lists


def asking(text, **fields):
    return {"messages": [{"role": "user", "content": text}], **fields}


def with_schema(text, schema):
    return asking(text, response_format={"type": "json_schema", "json_schema": {"name": "r", "schema": schema}})


@given(st.sampled_from(APIS), st.sampled_from(KINDS), st.permutations(range(6)))
def test_a_reordered_request_is_the_one_written_in_that_order(api, kind, order):
    body = request(api, kind, "Hi")
    (found,) = find_lists(body)
    assert found.reordered(body, order) == request(api, kind, "Hi", [NAMES[option] for option in order])
    assert body == request(api, kind, "Hi")


@given(st.lists(st.sampled_from(["- ", "1. ", "2. ", "A) ", "B) ", "<a>", "</a>", "\n", "\r\n", "  ", "x", "y z"])))
def test_no_text_is_lost_by_reordering(pieces):
    text = "".join(pieces)
    for found in find_lists(asking(text)):
        moved = found.reordered(asking(text), range(len(found.options))[::-1])
        assert sorted(moved["messages"][0]["content"]) == sorted(text)


@pytest.mark.parametrize(
    ("text", "reversed_"),
    [
        ("Pick:\n* a\n* b\nBe brief.", "Pick:\n* b\n* a\nBe brief."),
        ("- a\r\n- b\r\n\r\nGo", "- b\r\n- a\r\n\r\nGo"),
        ("- a\n  - x\n  - y\n- b\n  more\nGo", "- b\n  more\n- a\n  - x\n  - y\nGo"),
        ("A) yes\nB) no\nAnswer:", "A) no\nB) yes\nAnswer:"),
        ("[1] one\n\n[2] two\n\nQuery: q", "[1] two\n\n[2] one\n\nQuery: q"),
        ("[1] A\n\naa\n\n[2] B\n\nbb\n\nWhich?", "[1] B\n\nbb\n\n[2] A\n\naa\n\nWhich?"),
        ("[1] T: a\nC: x\n[2] T: b\nC: y\nQuery: q", "[1] T: b\nC: y\n[2] T: a\nC: x\nQuery: q"),
        ("1. sales\n\n## Rarely\n2. legal", "1. legal\n\n## Rarely\n2. sales"),
        ("Document 1: p\nDocument 2: q", "Document 1: q\nDocument 2: p"),
        ('<doc id="1">p</doc>\n<doc id="2">q</doc>', '<doc id="1">q</doc>\n<doc id="2">p</doc>'),
        ('<doc id="kb7">p</doc> <doc id="kb2">q</doc>', '<doc id="kb2">q</doc> <doc id="kb7">p</doc>'),
    ],
)
def test_a_list_in_a_message_moves_and_its_numbers_stay(text, reversed_):
    (found,) = find_lists(asking(text))
    assert found.reordered(asking(text), [1, 0]) == asking(reversed_)


def test_pydantics_enum_is_found_under_its_field_and_moves_with_its_mention():
    def body(*values):
        schema = {"$defs": {"Mood": {"enum": list(values)}}, "properties": {"mood": {"$ref": "#/$defs/Mood"}}}
        return with_schema("Is it {}, {} or {}?".format(*values), schema)

    (found,) = find_lists(body("good", "bad", "mixed"))
    assert found.field == "mood" and not found.many
    assert found.reordered(body("good", "bad", "mixed"), [2, 0, 1]) == body("mixed", "good", "bad")


def test_an_array_of_an_enum_takes_several():
    (found,) = find_lists(with_schema("Hi", {"properties": {"tags": {"type": "array", "items": {"enum": ["a", "b"]}}}}))
    assert found.many


def test_a_list_in_bold_is_joined_to_its_enum():
    text = "- **Billing:** money\n- **Sales:** offers"
    (found,) = find_lists(with_schema(text, {"properties": {"team": {"enum": ["billing", "sales"]}}}))
    assert len(found.places) == 2
