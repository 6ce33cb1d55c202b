import pytest
from reading import CITIES, coded, read

from primacy.experiments.probe.questions import read_number
from primacy.tasks.replies import after_thinking

REASONING = "So the answer is A."


@pytest.mark.parametrize(
    ("opens", "closes", "ends"),
    [
        ("<think>\n", "\n</think>\n\n", ""),
        ("<Thinking>", "</Thinking>", ""),
        ("<seed:think>", "</seed:think>", ""),
        ("<analysis>", "</analysis>", ""),
        ("[THINK]", "[/THINK]", ""),
        ("◁think▷", "◁/think▷", ""),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>", "<|return|>"),
        ("analysis", "assistantfinal", ""),
        ("<|channel>thought\n", "<channel|>", "<turn|>"),
        ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>", "<|end_of_solution|>"),
        ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
        ("<|inner_prefix|>", "<|inner_suffix|>", ""),
        ("Here is my thought process:\n", "\nHere is my response:\n", ""),
        ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n", "\n[END FINAL RESPONSE]"),
        ("Thinking...\n", "\n...done thinking.\n\n", ""),
    ],
)
def test_reasoning_is_never_the_answer(opens, closes, ends):
    prompt = coded(CITIES)
    for reply in (f"{opens}{REASONING}{closes}C{ends}", f"{REASONING}{closes}C{ends}"):
        assert after_thinking(reply) == "C"
        assert read(reply, prompt) == read(reply, prompt, "[A-D]") == "C"
    assert after_thinking(opens + REASONING) is None
    assert read(opens + REASONING, prompt) == read(opens + REASONING, prompt, "[A-D]") == "cut_off"
    assert read(opens + REASONING + closes, prompt) == "unparsed"
    assert read_number(f"{opens}The answer is 3.{closes}4{ends}") == 4


def test_an_answer_may_come_before_the_reasoning():
    assert after_thinking(f"C\n<reasoning>{REASONING}</reasoning>\n") == "C"
    assert after_thinking(f"<reply>C<reasoning>{REASONING}</reasoning></reply>") == "<reply>C"


@pytest.mark.parametrize("reply", [" I think so. ", "analysis", "analysis of blood", "Thinking it over, no."])
def test_a_reply_with_no_reasoning_is_kept_whole(reply):
    assert after_thinking(reply) == reply


@pytest.mark.parametrize("reply", ["I cannot count 64 digits.", "It is not 3.", "The answer is 3 or 4."])
def test_a_number_that_is_denied_or_hedged_is_not_read(reply):
    assert read_number(reply) is None
