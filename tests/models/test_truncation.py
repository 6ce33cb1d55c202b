"""Servers that cut prompts in every usual way are caught, and honest ones with odd counts are not."""

import random
import re
from pathlib import Path

import pytest
from choosers import LABELS, TEMPLATE, rows, trials
from endpoints import clock, model, no_real_settings, prompts  # noqa: F401 (fixtures)
from hypothesis import given
from hypothesis import strategies as st
from mock_server import MockServer, completion, error

import primacy
from primacy.errors import InputError, PromptTruncatedError
from primacy.models.hosted.truncation import ContextWindow, TruncationDetector

WINDOW = 4000  # characters
TOKENIZERS = {
    "characters": lambda text: len(text) // 4,
    "words": lambda text: len(text.split()),
    "pieces": lambda text: len(re.findall(r"\d|[^\W\d]{1,3}|\S", text)),
}


def without_middle_lines(text):
    lines = text.split("\n")
    while len("\n".join(lines)) > WINDOW:
        del lines[len(lines) // 2]
    return "\n".join(lines)


CUTS = {
    "start": lambda text: text[-WINDOW:],
    "end": lambda text: text[:WINDOW],
    "middle": lambda text: text[: WINDOW // 2] + text[-WINDOW // 2 :],
    "to half the window": lambda text: text[-WINDOW // 2 :],
    "a third of any length": lambda text: text[: len(text) // 3] + text[-len(text) // 3 :],
    "whole passages": without_middle_lines,
}


def passages(characters, seed=0):
    rng = random.Random(seed)
    words = ["the", "river", "rose", "in", "1987", "beyond", "Oslo's", "embankments,"]
    return "\n".join(" ".join(rng.choices(words, k=120))[:399] for _ in range(characters // 400 + 1))[:characters]


def run_checks(count, texts):
    """The calls that the checks made."""
    calls = []
    detector = TruncationDetector(lambda text: calls.append(text) or count(text), ContextWindow(), None)
    for text in texts:
        detector.check(text, count(text))
    return calls


def cutting(cut, tokenizer):
    return lambda text: 30 + TOKENIZERS[tokenizer](CUTS[cut](text) if len(text) > WINDOW else text)


@pytest.mark.parametrize("cut", CUTS)
@given(tokenizer=st.sampled_from(sorted(TOKENIZERS)), length=st.integers(WINDOW + 400, 6 * WINDOW), after=st.booleans())
def test_the_first_prompt_that_is_cut_stops_the_run(cut, tokenizer, length, after):
    with pytest.raises(PromptTruncatedError):
        run_checks(cutting(cut, tokenizer), [passages(WINDOW - 10)] * after + [passages(length)])


def test_a_deep_cut_is_caught_in_a_prompt_barely_longer_than_one_read_whole():
    with pytest.raises(PromptTruncatedError):
        run_checks(cutting("to half the window", "characters"), [passages(WINDOW - 10), passages(WINDOW + 10)])


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_prompts_that_fit_raise_no_alarm_and_cost_few_calls(tokenizer):
    rng = random.Random(0)
    texts = [passages(rng.randint(100, WINDOW), seed) for seed in range(300)] + [passages(WINDOW)]
    assert 0 < len(run_checks(cutting("middle", tokenizer), texts)) <= 30


def test_providers_that_wrap_a_prompt_in_different_ways_raise_no_alarm():
    wrappings = iter([20, 20, 90, 90, 90, 90, 20, 20, 90, 20])
    assert len(run_checks(lambda text: next(wrappings) + len(text) // 4, [passages(WINDOW)])) == 9


def counting(count):
    return MockServer(lambda text: completion("A", usage={"prompt_tokens": count(text)}))


@pytest.mark.parametrize(
    ("unit", "count", "checks"),
    [
        ("word ", lambda text: None, 0),
        ("word ", lambda text: 0, 0),
        ("word ", lambda text: 700, 4),
        ("word ", lambda text: 20 if text.startswith("word") else 20 + len(text) // 5, 9),  # leaves out what it cached
        ("退款状态", lambda text: 8 + len(text) // 2, 4),
        (" " * 50, lambda text: 20 + len(text) // 128, 7),
    ],
)
def test_honest_servers_raise_no_alarm(unit, count, checks):
    with counting(count) as server:
        answers = dict(model(server, concurrency=1).answer(prompts(unit * (600 + n) for n in range(12))))
    assert (len(answers), len(server.requests)) == (12, 12 + checks)


def test_a_system_message_that_fills_the_window():
    with counting(lambda text: 2048) as server, pytest.raises(PromptTruncatedError):
        list(model(server, system="rule " * 3000).answer(prompts(2)))


def test_a_check_that_fails_is_made_again_on_the_next_prompt():
    def reply(text):
        usage = {"prompt_tokens": cutting("middle", "words")(text)}
        return error(500, "down") if len(server.requests) == 2 else completion("A", usage=usage)

    with MockServer(reply) as server:
        answers = model(server, concurrency=1, retries=0).answer(prompts([passages(2 * WINDOW)] * 2))
        assert next(answers)[1].status == "ok"
        with pytest.raises(PromptTruncatedError):
            next(answers)


def test_a_gateway_that_drops_the_middle_of_equal_passages_gets_no_verdict():
    def reply(text):
        read = CUTS["middle"](text) if len(text) > WINDOW else text
        match = re.search(r"is (\d{4})", read)
        return completion(match[1] if match else "unknown", usage={"prompt_tokens": 8 + len(read) // 4})

    def question(number):
        texts = [f"The code of {number} is {1000 + number}.", *(f"Passage {other:02}." for other in range(19))]
        texts = [f"{text} {'and so on ' * 40}"[:400] for text in texts]
        return {"question": f"Code of {number}?", "answers": [str(1000 + number)], "passages": texts}

    with MockServer(reply) as server, pytest.raises(PromptTruncatedError, match="cuts prompts"):
        primacy.depth([question(n) for n in range(10, 40)], "openai:m", base_url=server.openai_url, out="run")
    assert not Path("run/summary.json").exists()
    with pytest.raises(primacy.InputError, match="give no figures"):
        primacy.report("run")


def test_answers_from_a_server_that_cut_prompts_are_never_added_to():
    def reply(text):
        read = text[-WINDOW:] if server.cuts else text
        return completion(LABELS[0], usage={"prompt_tokens": 8 + len(read) // 4})

    def audit(**options):
        return primacy.audit(data, "openai:m", base_url=server.openai_url, template=TEMPLATE, concurrency=1, **options)

    data = rows(12)
    data[4]["text"] += " and more" * 900
    with MockServer(reply) as server:
        server.cuts = True
        with pytest.raises(PromptTruncatedError):
            audit()
        (folder,) = Path("runs").iterdir()
        kept, server.cuts = trials(folder), False
        with pytest.raises(InputError, match="cut prompts"):
            audit(out=folder)
        server.requests.clear()
        audit()
    (fresh,) = set(Path("runs").iterdir()) - {folder}
    assert kept == trials(folder) != []
    assert len(server.requests) >= len(trials(fresh)) > len(kept)
