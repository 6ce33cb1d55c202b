"""Two free replies agree when they give one answer, in whatever words."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from primacy.tasks.gist import GistReader

PASSAGES = (
    "Nobel Prize: The first prize in physics went in 1901 to Wilhelm Conrad Röntgen, according to the committee.",
    "Marie Curie: She won in 1903, and probably would have earlier. Her work was based on radium.",
    "Seas: The Red Sea is red, and the Black Sea is not black. The WHO met there on May 5, 2018.",
    "Bile: It is produced in the liver and stored in the gallbladder. It was first made on May 9, 2018 by 3 people.",
    "首都: 日本の首都は東京です。以前は京都でした。",
)
READER = GistReader("Who won the first prize in physics?", PASSAGES)
ANSWERS = [
    (
        "Wilhelm Conrad Röntgen", "röntgen", "It was Wilhelm Röntgen.", "**Röntgen** [1]", '{"answer": "Röntgen"}',
        "According to Passage 4, the first prize in physics was won by Wilhelm Conrad Röntgen.", "Röntgen, not Curie",
        "Let me look. Passage 2 mentions Curie.\nAnswer: Röntgen", "Sure! I'd wager on Röntgen. Hope that helps.",
        "Great question! It was won by Röntgen.", "Absolutely!\n## Summary\nHere's what I found on the work:\nRöntgen",
        "I'm not sure, but it was probably Röntgen.", "Röntgen won it, though the passages do not mention when.",
        "I don't know for certain. It may be Röntgen.",
        "Röntgen\nQuestion: Who came next?\nAnswer: Curie",
    ),
    (
        "Marie Curie", "Probably Curie.", "Based on the text, CURIE", "The winner was Marie Curie, for radium.",
        "Great question! It was won by Curie.", "The documents don't explicitly say, but it appears to be Curie.",
    ),
    ("Red Sea", "the Red Sea", "It is the Red Sea."),
    ("Black Sea", "I think it's the Black Sea"),
    ("May 5, 2018", "On 5 May 2018."),
    ("May 9, 2018",),
    ("the liver", "It is produced in the liver.", "Liver"),
    ("The gallbladder.",),
    ("three", "3", "There were 3."),
    ("WHO", "It was the WHO."),
    ("東京", "東京です。"),
    ("京都",),
    ("Yes", "Yes, he did."),
    ("No.", "no, Röntgen did not"),
    ("I don't know.", "The passages do not say.", "Unknown", "Sorry, I cannot find that information."),
    ("Isaac Newton", "It was Newton."),
]  # fmt: skip


def gist(reply, *, cut=False):
    return READER.read(reply, cut=cut)


@pytest.mark.parametrize("wordings", ANSWERS, ids=lambda wordings: wordings[0])
def test_rewordings_agree_and_other_answers_do_not(wordings):
    assert [pair for pair in itertools.combinations(wordings, 2) if not gist(pair[0]).agrees_with(gist(pair[1]))] == []
    others = [other for group in ANSWERS if group is not wordings for other in group]
    assert [(a, b) for a in wordings for b in others if gist(a).agrees_with(gist(b))] == []


@pytest.mark.parametrize(
    ("reply", "holders"),
    [
        ("It was Röntgen [2].", (0,)),
        ("2018", (2, 3)),
        ("May 9, 2018", (3,)),
        ("Newton", ()),
        ("No", ()),
        ("Unknown", ()),
    ],
)
def test_the_passages_that_hold_the_answer_get_its_credit_and_a_citation_gets_none(reply, holders):
    assert gist(reply).holders == holders


def test_a_reply_that_goes_through_the_passages_is_only_a_guess_since_it_follows_their_order():
    reply = "Passage 1 is about Curie. Passage 2 names Röntgen. So it must be Röntgen."
    assert (gist(reply).read, gist(reply).holders) == ("inferred", (0,))
    assert gist("Passage 1 is about Curie. Passage 2 nam", cut=True).read == "inferred"
    assert gist("It was Wilhelm Con", cut=True) is None


@given(st.text(max_size=80), st.booleans(), st.permutations(range(len(PASSAGES))))
def test_any_reply_is_read_alike_in_any_order_of_the_passages(text, cut, order):
    reply = f"{text} 2018"
    found, moved = gist(reply, cut=cut), GistReader(READER._question, [PASSAGES[n] for n in order]).read(reply, cut=cut)
    assert found == (moved and moved._replace(holders=tuple(sorted(order[n] for n in moved.holders))))
    assert found is None or found.agrees_with(found)
