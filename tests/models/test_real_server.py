import json
from pathlib import Path

import pytest
from choosers import trials
from commands import primacy
from real_server import MODEL, real_server

from primacy.errors import ModelError
from primacy.models.hosted.openai import OpenAIModel
from primacy.tasks.prompt import Prompt
from primacy.tasks.replies import Reader

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url():
    with real_server() as address:
        yield address


def test_the_command_audits_a_real_server(url):
    endpoint = ["--model", f"openai:{MODEL}", "--base-url", url, "--max-tokens", 16, "--concurrency", 2]
    status, out, err = primacy("audit", "demo", *endpoint, "--limit", 10, "--out", "run", "--json")
    assert status == 0, err
    summary = json.loads(out)
    assert summary["trials"] == 20 + 8  # with the sample that measures noise
    assert "error" not in summary["statuses"]
    assert summary["statuses"]["ok"] > 0
    assert all(line["reply"] for line in trials(Path("run")))


def test_a_real_server_names_capitals(url, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    cities = ("Paris", "Rome", "Tokyo")
    questions = [f"What is the capital of {country}?" for country in ("France", "Italy", "Japan")]
    prompts = [Prompt(text=question, options=cities, answers=cities) for question in questions]
    model = OpenAIModel(MODEL, reader=Reader(r"is (\w+)"), base_url=url, max_tokens=10, concurrency=2)
    answers = dict(model.answer(prompts))
    with pytest.raises(ModelError, match="404"):
        list(OpenAIModel(MODEL, reader=Reader(), base_url=f"{url}/wrong").answer(prompts))
    assert [answers[index].choice for index in range(3)] == [0, 1, 2], answers
    assert all(answer.tokens > 10 for answer in answers.values())
    assert model.observed()["sent"] == {"max_tokens": 10, "temperature": 0}
