from dataclasses import replace

import pytest
from choosers import first, rows

import primacy
from primacy.data.items import Item
from primacy.errors import InputError
from primacy.tasks.templates import Prompter, spaced

ITEM = Item(id="7", text="{{ x }} <b>", options=("a_1", "b", "c"), row={"topic": "cards", "two words": 2})


def test_a_template_sees_the_row_and_the_options_as_shown():
    template = "{{ topic }} {{ row['two words'] }} {{ options | join(',') }} {{ marks | join }} {{ text }}\n\n"
    prompt = Prompter(template, answer="letter")(ITEM, (2, 0, 1))
    assert prompt.text == "cards 2 c,a_1,b ABC {{ x }} <b>\n"
    assert prompt.answers == ("B", "C", "A")


def test_marks_go_on_past_z():
    item = Item(id="0", text="", options=tuple(map(str, range(30))))
    assert Prompter("", answer="letter")(item, tuple(range(30))).answers[25:28] == ("Z", "AA", "AB")
    assert Prompter("", answer="number", ties=True)(item, tuple(range(30))).tie == "31"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ options }} {{ topc }}", "item 7: 'topc' is undefined.*topic"),
        ("{{ options }}\n{% for %}", "line 2"),
        ("{{ options.__class__.__mro__ }}", "unsafe"),
        ("{{ options }} {{ 1 / 0 }}", "item 7"),
        ("{{ text }}", "same prompt in different orders"),
        ("{{ options | sort }}", "same prompt in different orders"),
    ],
)
def test_a_faulty_template_is_explained(template, message):
    with pytest.raises(InputError, match=message):
        Prompter(template).check(ITEM, has_text=True)


LIST = "{{ options | join('|') }} "
QUESTION = Item(
    id="1", text="Who?", options=("Ann", "Bo"), row={"question": "Who?", "the passage": "Ann left.", "answer": "A"}
)


@pytest.mark.parametrize(
    ("template", "remedy"),
    [
        (LIST + "{text}", "{{ text }}"),
        (LIST + "{ question }", "{{ question }}"),
        (LIST + "{the passage} {{ text }}", '{{ row["the passage"] }}'),
    ],
)
def test_a_part_of_the_item_in_single_braces_is_refused(template, remedy):
    with pytest.raises(InputError, match="single braces") as refusal:
        Prompter(template).check(QUESTION, has_text=True)
    assert f"Write {remedy}" in str(refusal.value)


@pytest.mark.parametrize(
    ("ending", "shown"),
    [
        ("{{ text }} Reply as {answer}", "Reply as {answer}"),
        ('{{ question }} {"text": 1} {text}', '{"text": 1} {text}'),
        ("{{ text }} {{ '{the passage}' }}", "{the passage}"),
    ],
)
def test_braces_that_are_meant_to_be_shown_stay(ending, shown):
    (prompter := Prompter(LIST + ending)).check(QUESTION, has_text=True)
    assert prompter(QUESTION, (0, 1)).text == f"Ann|Bo Who? {shown}"


def test_an_audit_with_text_in_single_braces_makes_no_call():
    with pytest.raises(InputError, match="single braces"):
        primacy.audit(rows(6), lambda prompt: pytest.fail("called"), template="Pick: " + LIST + "\nText: {text}")


@pytest.mark.parametrize("ending", ["", "{{ topic }}", "{% if false %}{{ text }}{% endif %}", "{# {{ text }} #}"])
@pytest.mark.parametrize("has_text", [True, False])
def test_a_prompt_that_no_item_changes_is_refused(ending, has_text):
    items = [replace(ITEM, text=f"text {n}", row={"topic": "cards", "message": n}) for n in range(3)]
    with pytest.raises(InputError, match="every item the same prompt"):
        Prompter(LIST + ending).check(items[0], has_text=has_text, among=items)


@pytest.mark.parametrize(
    ("ending", "change"),
    [
        ("{{ text[:6] }}", {"text": "another"}),
        ("{{ topic }}", {"row": {"topic": "loans"}}),
        ("", {"options": ("d", "e")}),
    ],
)
def test_one_item_with_a_prompt_of_its_own_is_enough(ending, change):
    items = [ITEM, replace(ITEM, text=ITEM.text + "!"), replace(ITEM, **{"text": ITEM.text + "?"} | change)]
    with pytest.raises(InputError, match="every item"):
        Prompter(LIST + ending).check(ITEM, has_text=True, among=items[:2])
    Prompter(LIST + ending).check(ITEM, has_text=True, among=items)


def test_a_template_that_runs_away_on_one_item_stops_the_audit_and_names_it():
    template = "Pick: {{ options | join('|') }}\n{{ text * (2000000000 if text == 'message 9' else 1) }}"
    with pytest.raises(InputError, match="item 9: it makes over 20,000,000 characters"):
        primacy.audit(rows(12), first, template=template)


def test_underscores_stay_where_spaces_would_make_labels_alike():
    assert spaced(("a_b", "c")) == {"a_b": "a b", "c": "c"}
    assert spaced(("a_b", "a b")) == {}
