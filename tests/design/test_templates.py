import pytest

from primacy.data.items import Item
from primacy.design.templates import Prompter, spaced
from primacy.errors import InputError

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


def test_underscores_stay_where_spaces_would_make_labels_alike():
    assert spaced(("a_b", "c")) == {"a_b": "a b", "c": "c"}
    assert spaced(("a_b", "a b")) == {}
