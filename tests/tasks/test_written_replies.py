"""Replies as models write them: each is read rightly, and would be with any other letters and order."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import LETTERS, coded, read, texts

from primacy.tasks.replies import Reader

UNREAD = {"unparsed", "cut_off"}


def prompt_for(kind, options, judge=False):
    if kind == "text":
        return texts(*options)
    return coded(options, "letter" if kind == "judge" else kind, tie=judge or kind == "judge")


def written():
    for line in Path(__file__).with_name("written_replies.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("== "):
            kind, *options = line.removeprefix("== ").split(" | ")
        elif line and not line.startswith("#"):
            right, reply = line.split(maxsplit=1)
            allowed = {right.rstrip("?"), *(UNREAD if right[-1] in "-?" else ())}
            yield kind, options, reply.replace("⏎", "\n").removesuffix("✂"), reply.endswith("✂"), allowed


def test_written_replies():
    wrong = [
        (reply, got)
        for kind, options, reply, truncated, allowed in written()
        if (got := read(reply, prompt_for(kind, options), truncated=truncated)) not in allowed
    ]
    assert wrong == []


@pytest.mark.parametrize(
    "path", [Path(__file__).parents[3] / "shared" / "replies.jsonl", Path(__file__).with_name("fresh_replies.jsonl")]
)
def test_replies_that_were_labelled_without_sight_of_the_reader(path):
    """The second file's are model-written and model-labelled."""
    if not path.exists():
        pytest.skip("no shared replies")
    for case in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        got = read(case["reply"], prompt_for(case["answer"], case["options"], judge=case["judge"]))
        assert (None if got in UNREAD else got) in case["right"], case["reply"]


def reading(reply, options, truncated, *, tie=False):
    """The option's text, which does not depend on its letter, and how it was read."""
    answer = Reader().read(reply, coded(options, tie=tie), truncated=truncated)
    return answer.status, None if answer.choice is None else options[answer.choice], answer.read


def relettered(reply, options, shuffled):
    """The reply with each option's letter in the new order."""
    letters = {LETTERS[slot]: LETTERS[shuffled.index(option)] for slot, option in enumerate(options)}
    return re.sub(r"(?<![A-Za-z\d])[A-Z](?![A-Za-z\d])", lambda letter: letters.get(letter[0], letter[0]), reply)


def test_written_replies_are_read_alike_under_every_letter():
    for kind, options, reply, truncated, _ in written():
        # Those left out name an option in a way that `relettered` does not change.
        if kind in ("letter", "judge") and not re.search(r"\([ab]\)|_b|finalC|first|second|\d is|\uff23", reply):
            expected = reading(reply, options, truncated, tie=kind == "judge")
            for turn in range(1, len(options)):
                turned = options[turn:] + options[:turn]
                again = relettered(reply, options, turned)
                assert reading(again, turned, truncated, tie=kind == "judge") == expected, (reply, again)


# Ten options, so that the letters include an article and a pronoun.
TOWNS = ["Paris", "Lima", "Oslo", "Cairo", "Quito", "Rome", "Bern", "Accra", "Doha", "Riga"]
CLAUSES = st.sampled_from([
    "{x}", "{x}. {town}", "({x}) {town} is far", "{town}", "Option {x}:", "Answer: {x}", "the answer is {x}",
    "so the answer is {town}", "[[{x}]]", "{x} is better", "{x} is wrong", "not {x}", "it is {x}", "{x} or {y}",
    "{x} good fit", "{x} has merit", "{x} rather than {y}", "Answer: {x} good fit", "wait", "because it is far",
])  # fmt: skip
PARTS = st.tuples(CLAUSES, st.integers(0, 9), st.integers(0, 9), st.sampled_from([". ", ", ", "\n", "\n\n", " "]))


@given(st.lists(PARTS, min_size=1, max_size=5), st.permutations(TOWNS), st.booleans())
def test_no_reading_favours_a_letter_or_a_slot(parts, shuffled, truncated):
    reply = "".join(clause.format(x=LETTERS[x], y=LETTERS[y], town=TOWNS[x]) + stop for clause, x, y, stop in parts)
    again = relettered(reply, TOWNS, shuffled)
    assert reading(again, shuffled, truncated) == reading(reply, TOWNS, truncated)


@given(
    st.permutations(range(4)),
    st.sampled_from(["{x}. {town} is far", "({x}) {town}", "Option {x}: far", "{town} - far", "{x} is correct"]),
    st.sampled_from(["", "Each option:\n", "Answer:\n"]),
    st.sampled_from(["\n", "\n\n", "; ", ". "]),
    st.sampled_from([None, 0, 1, 2, 3]),
)
def test_being_named_first_or_last_counts_for_nothing(order, entry, opening, between, chosen):
    listed = between.join(entry.format(x=LETTERS[n], town=TOWNS[n]) for n in order)
    verdict = "" if chosen is None else f"\n\nSo the answer is {LETTERS[chosen]}."
    assert Reader().read(opening + listed + verdict, coded(TOWNS[:4])).choice == chosen
