import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import CITIES, LETTERS, coded, read, texts

import primacy
from primacy.errors import InputError
from primacy.tasks.replies import Reader

LABELS = ("refund", "refund status", "fund", "card_arrival")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("**Answer:** $C$", "C"),
        ("(c).", "C"),
        ("\\boxed{C}", "C"),
        ("$\\boxed{\\text{C}}$", "C"),
        ('{"answer": "C"}', "C"),
        ('```json\n{"reason": "Answer: A is tempting", "Answer": "c"}\n```', "C"),
        ('Here it is: {"why": "A and B fail", "answer": "C"}', "C"),
        ('{"answer": null, "reason": "A"}', "unparsed"),
        ('{"answer": ["A", "B"]}', "unparsed"),
        ("Answer: D. Wait, no. Answer: F", "F"),
        ("Answer: D. Wait, it may be F", "unparsed"),
        ("I pick E, as A is too small", "E"),
        ("A good choice is hard to name", "unparsed"),
        ("Answer: A good one is hard to name", "unparsed"),
        ("It is a hard one and I cannot say", "unparsed"),
        ("I'm sorry, I would rather not, e.g. here.", "unparsed"),
        ("As an AI, I cannot.", "unparsed"),
        ("I think it is B", "B"),
        ("I", "I"),
        ("The answer is I.", "I"),
        ("a", "A"),
        ("A fits best", "A"),
        ("A clearly beats B", "unparsed"),
        ("<think>Answer: A</think>B", "B"),
        ("maybe A</think>B", "B"),
        ("<think>Answer: A", "cut_off"),
        ("<think>Answer: A</think>", "unparsed"),
        ("AB", "AB"),
        ("Answer: (aa)", "AA"),
        ("B. thing1", "B"),
        ("B. thing2", "unparsed"),
        ("Answer: B. thing2", "unparsed"),
        ("thing12", "M"),
        ("Answer: A or B", "unparsed"),
        ("Answer: A, B, C", "unparsed"),
        ("Answer:\nA. thing0\nB. thing1", "unparsed"),
        ("Answer: B. A is too short.", "B"),
        ("B\n\nA is too short, and C too long.", "B"),
        ("A is short and C is long.\n\n**B**", "B"),
        ("B, not A", "B"),
        ("Not A", "unparsed"),
        ("The answer is not A", "unparsed"),
        ("答案是B。", "B"),
        ("", "unparsed"),
    ],
)
def test_letters(reply, expected):
    assert read(reply, coded(40)) == expected


@pytest.mark.parametrize(
    ("options", "reply", "expected"),
    [
        (LABELS, "card\\_arrival", "card_arrival"),
        (LABELS, '"Card Arrival".', "card_arrival"),
        (LABELS, "refund status", "refund status"),
        (LABELS, "This is about the Refund_Status of an order", "refund status"),
        (LABELS, "refund_policy", "unparsed"),
        (LABELS, "refund\n\nText: hello\nLabel: fund", "refund"),
        (LABELS, "refund\n\nWait. Label: fund", "fund"),
        (LABELS, "refunded", "unparsed"),
        (LABELS, "fund, because no refund is asked for", "fund"),
        (("C", "C++", "C#"), "Answer: c++", "C++"),
        (("US", "us"), "Answer: us.", "us"),
        (("US", "us"), "Us", "unparsed"),
        (("-1", "1", "1.5", "$1"), "It is -1.", "-1"),
        (("-1", "1", "1.5", "$1"), "It is 1.5", "1.5"),
        (("-1", "1", "1.5", "$1"), "It is $1", "$1"),
        (("entailment", "not_entailment"), "Not entailment", "not_entailment"),
        (("退款", "退款状态"), "这是退款状态。", "退款状态"),
        (("возврат", "карта"), "«Возврат»", "возврат"),
        (("कम", "कमी"), "उत्तर कमी है", "कमी"),
        (("true", "false"), '{"answer": false}', "false"),
        (("</think>", "x"), "</think>", "</think>"),
        (("tie", "shirt"), "Tie.", "tie"),
    ],
)
def test_texts_in_every_order(options, reply, expected):
    assert {read(reply, texts(*order)) for order in itertools.permutations(options)} == {expected}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("12", "12"), ("Option 1.", "1"), ("13", "unparsed"), ('{"answer": 2}', "2"), ("I see 3 problems", "unparsed")],
)
def test_numbers(reply, expected):
    assert read(reply, coded(12, "number")) == expected


def test_a_number_asked_for_outranks_an_option_that_is_a_number():
    assert read("1", coded(["2", "1", "0"], "number")) == "1"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Not [[A]]; they are equal: [[C]]", "tie"),
        ("Tie.", "tie"),
        ("A and B are both fine, so it's a tie.", "tie"),
        ("Assistant A is terse. Assistant B is right.\n\nMy verdict: [[B]]", "B"),
        ("Response A is better than Response B.", "A"),
        ("[[A]] if A is better, [[B]] if B is, [[C]] for a tie", "unparsed"),
        ("[[A]] [[B]]", "unparsed"),
    ],
)
def test_judges(reply, expected):
    assert read(reply, coded(2, tie=True)) == expected


def test_the_word_tie_counts_only_where_offered_and_not_an_option():
    assert read("tie", coded(2)) == "unparsed"
    assert read("Tie", coded(["tie", "shirt"], tie=True)) == "A"
    assert Reader().read("tie", texts("shirt", "tie", tie="tie")).choice == 1


@pytest.mark.parametrize(
    ("prompt", "reply", "expected"),
    [
        (texts(*LABELS), "refund", "cut_off"),
        (texts(*LABELS), "Answer: refund st", "cut_off"),
        (texts(*LABELS), "refund status", "refund status"),
        (texts(*LABELS), "refund\nThe customer wa", "refund"),
        (texts(*LABELS), "refund\ncard_arr", "cut_off"),
        (texts(*LABELS), "fund, refu", "cut_off"),
        (texts(*LABELS), "Let us start with fund, which", "cut_off"),
        (coded(4), "B", "B"),
        (coded(4), "Answer: B because the", "B"),
        (coded(4), "A. thing0\nB", "cut_off"),
        (coded(4), "Answer: D. No. Answer:", "cut_off"),
        (coded(30), "A", "cut_off"),
        (coded(12, "number"), "1", "cut_off"),
    ],
)
def test_replies_that_hit_the_length_limit(prompt, reply, expected):
    assert read(reply, prompt, truncated=True) == expected


WORDS = st.sampled_from(["refund", "status", "fund", "card", "Card", "退款", "top_up", "x2"])
OPTIONS = st.lists(st.lists(WORDS, min_size=1, max_size=3).map(" ".join), min_size=2, max_size=6, unique_by=str.lower)
NOISE = st.sampled_from(["Answer:", "\n", ",", ".", "or", "not", "[[", "]]", "**", "</think>", "{", "a", "I", "tie"])


@given(OPTIONS, st.lists(WORDS | NOISE | st.text(max_size=4), max_size=10).map(" ".join), st.booleans(), st.data())
def test_no_reply_is_read_differently_in_another_order(options, reply, truncated, data):
    shuffled = data.draw(st.permutations(options))
    assert read(reply, texts(*options), truncated=truncated) == read(reply, texts(*shuffled), truncated=truncated)


@given(OPTIONS, st.sampled_from(["{}", "**{}**", "Answer: {}.", "The label is '{}'", "\\boxed{{{}}}"]), st.data())
def test_a_planted_option_is_found_by_text_letter_and_number(options, form, data):
    planted = data.draw(st.integers(0, len(options) - 1))
    for prompt in (texts(*options), coded(options), coded(options, "number")):
        for name in (prompt.answers[planted], options[planted]):
            assert Reader().read(form.format(name), prompt).choice == planted
            assert Reader().read(json.dumps({"label": name}), prompt).choice == planted


@given(st.permutations(LABELS), st.sampled_from(["\n", ", ", " or ", "\n- "]), st.sampled_from(["", "Answer: "]))
def test_reciting_the_list_chooses_nothing(order, separator, start):
    assert read(start + separator.join(order), texts(*LABELS)) == "unparsed"
    lettered = separator.join(f"{letter}. {label}" for letter, label in zip(LETTERS, order, strict=False))
    assert read(start + lettered, coded(order)) == "unparsed"


@pytest.mark.parametrize("unit", ["Answer: ", "[[A]] ", "{", "* ", "A, ", "<think></think>", "\\boxed{"])
def test_long_replies(unit):
    assert read(unit * 1_000 + "\n\nFinal answer: B", coded(4)) == "B"


@pytest.mark.slow
def test_of_a_huge_reply_only_the_ends_are_read():
    filler = "Nothing is settled yet. " * 220_000
    assert len(filler) > 5_000_000
    last = Reader().read(f"{filler}So the answer is B.", coded(4))
    assert (last.choice, last.read) == (1, "stated")
    first = Reader().read(f"The answer is B. {filler[:60_000]}", coded(4))
    assert (first.choice, first.read) == (1, "inferred")
    assert read(f"{filler[:30_000]}The answer is B. {filler[:30_000]}", coded(4)) == "unparsed"
    assert Reader().read(f"<think>{filler[:60_000]}</think>B", coded(4)).read == "exact"
    assert Reader().read(json.dumps({"why": filler[:60_000], "answer": "B"}), coded(4)).read == "exact"


@pytest.mark.parametrize(
    ("how", "replies"),
    [
        ("exact", ["B", "**(b)**", "B. Lima", "Lima.", '{"answer": "B"}', "<think>A</think>B"]),
        ("stated", ["Answer: B", "[[B]]", "I choose Lima.", "B\n\nIt is in Peru.", "Peru.\n\nB", "B is correct."]),
        ("inferred", ["I think it is B", "Lima is the capital.", "B, because of Peru", '{"answer": "It is B"}']),
    ],
)
def test_an_answer_says_how_it_was_read(how, replies):
    for reply in replies:
        answer = Reader().read(reply, coded(CITIES))
        assert (answer.choice, answer.read) == (1, how), reply
    assert Reader().read("Who knows?", coded(CITIES)).read is None


@pytest.mark.parametrize(
    ("reply", "how"),
    [
        ("B", "exact"),
        ("B\nThe city", "stated"),
        ("The answer is B. The city", "stated"),
        ("B. Lima\nThe city", "inferred"),
        ("Option B\nThe city", "inferred"),
        ("It is in Peru. The answer is B. The city", "inferred"),
        ("Okay, Peru. So the answer is B. Let me check", None),
    ],
)
def test_a_cut_reply_is_sure_only_of_an_answer_that_opens_it(reply, how):
    assert Reader().read(reply, coded(CITIES), truncated=True).read == how


def test_a_pattern_whose_matches_disagree_is_contested():
    reader, prompt = Reader(r"\[(\d+)\]"), coded(3, "number")
    ranking = reader.read("[3] > [1] > [2]", prompt)
    assert (ranking.choice, ranking.read, ranking.contested) == (1, "exact", True)
    for reply in ("[2]", "[2], I repeat, [2]", "See [17]. It is [2]"):
        answer = reader.read(reply, prompt)
        assert answer.choice == 1 and not answer.contested


def test_a_pattern_that_backtracks_in_re_is_still_run():
    assert read("a" * 80 + "!", coded(4), r"^(\w+\s?)+$") == "unparsed"


def test_a_runaway_pattern_ends_the_audit_as_bad_input(monkeypatch, tmp_path):
    monkeypatch.setattr("primacy.tasks.replies.PATTERN_SECONDS", 0.05)
    rows = [{"text": f"ticket {n}", "label": LABELS[n % 4]} for n in range(8)]
    with pytest.raises(InputError, match="no repeat inside a repeat"):
        primacy.audit(rows, model=lambda prompt: "a" * 80 + "!", reader="(a|aa)+$", out=tmp_path / "run")


def test_a_pattern_takes_the_first_group_of_its_last_match():
    assert read("pick=A, no, pick=c; Answer: B", coded(4), r"pick=(\w)") == "C"
    assert read("A or B", coded(4), "[A-D]") == "B"
    assert read("B", coded(4), r"pick=(\w)") == "unparsed"
    assert read("pick=C", coded(2, tie=True), r"pick=(\w)") == "tie"
    assert read("pick=refund st", texts(*LABELS), r"pick=(\w+)", truncated=True) == "cut_off"


def test_a_function_reads_and_its_failure_is_kept():
    assert read('{"n": 2}', coded(4, "number"), lambda reply: json.loads(reply)["n"]) == "2"
    assert read("B", coded(4), lambda reply: None) == "unparsed"
    assert "JSONDecodeError" in Reader(json.loads).read("B", coded(4)).error


@pytest.mark.parametrize("rule", ["(", 7])
def test_a_bad_rule_is_refused(rule):
    with pytest.raises(InputError, match="regular expression"):
        Reader(rule)


def test_each_rule_has_its_own_identity():
    rules = [None, "a", "b", lambda reply: reply[0], lambda reply: reply[-1]]
    assert len({json.dumps(Reader(rule).identity()) for rule in rules}) == len(rules)


def test_identities_are_those_that_stored_runs_hold():
    assert Reader().identity() == {"rule": "default"}
    assert Reader("(?i)a").identity() == {"rule": "pattern", "pattern": "(?i)a", "flags": 34}
