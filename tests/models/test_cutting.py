import pytest
from mock_server import MockServer, completion

from primacy.design.prompt import Prompt
from primacy.errors import ModelError
from primacy.models.openai import OpenAIModel
from primacy.models.replies import Reader


@pytest.fixture(autouse=True)
def no_real_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


def prompts(texts):
    return [Prompt(text=text, options=("A", "B"), answers=("A", "B")) for text in texts]


def model(server, **settings):
    return OpenAIModel("mock", reader=Reader(), base_url=server.openai_url, **settings)


def counting(count):
    return MockServer(lambda text: completion("A", usage={"prompt_tokens": count(text)}))


@pytest.mark.parametrize(("window", "most_calls"), [(100, 2), (590, 6)])
def test_a_server_that_cuts_prompts_stops_the_run(window, most_calls):
    with counting(lambda text: min(window, len(text.split()))) as server, pytest.raises(ModelError, match="cuts"):
        list(model(server, concurrency=1).answer(prompts("word " * (600 + n) for n in range(50))))
    assert len(server.requests) == most_calls


def test_a_server_that_cuts_to_below_the_counts_of_shorter_prompts():
    with counting(lambda text: len(text) // 2 if len(text) < 2000 else 600) as server:
        answers = model(server, concurrency=1).answer(prompts(["word " * 300, "word " * 800]))
        assert next(answers)[1].status == "ok"
        with pytest.raises(ModelError, match="cuts"):
            next(answers)


@pytest.mark.parametrize(
    ("unit", "count"),
    [
        ("word ", lambda text: None),
        ("word ", lambda text: 0),
        ("word ", lambda text: 20 if text.startswith("word") else len(text) // 5),  # leaves out what it has cached
        ("word ", lambda text: 700 + 2 * text.count("please")),  # texts that the user trimmed to one length in tokens
        ("退款状态", lambda text: len(text) // 2),
        (" " * 50, lambda text: 20 + len(text) // 128),
        ("=" * 50, lambda text: 20 + len(text) // 64),
    ],
)
def test_honest_servers_raise_no_alarm(unit, count):
    with counting(count) as server:
        answers = dict(model(server).answer(prompts(unit * (600 + n) for n in range(12))))
    assert len(answers) == 12
    assert len(server.requests) <= 13
