"""Hosted models on the mock server, and a clock that lets their waits pass at once."""

import pytest
from mock_server import MockServer

from primacy.models.hosted import calls
from primacy.models.hosted.anthropic import AnthropicModel
from primacy.models.hosted.openai import OpenAIModel
from primacy.tasks.prompt import Prompt
from primacy.tasks.replies import Reader

KEY = "made-up-key-0123456789"
both = pytest.mark.parametrize("kind", [OpenAIModel, AnthropicModel])


class Clock:
    def __init__(self):
        self.now = 0.0
        self.waits = []

    def sleep(self, seconds):
        self.waits.append(seconds)
        self.now += seconds
        return False


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    fake = Clock()
    monkeypatch.setattr(calls.Retrier, "_sleep", lambda _, seconds: fake.sleep(seconds))
    monkeypatch.setattr(calls, "monotonic", lambda: fake.now)
    return fake


@pytest.fixture(autouse=True)
def no_real_settings(monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "BASE_URL"):
        monkeypatch.delenv(f"OPENAI_{name}", raising=False)
        monkeypatch.delenv(f"ANTHROPIC_{name}", raising=False)


def prompts(texts, tie=None):
    texts = map(str, range(texts)) if isinstance(texts, int) else texts
    return [Prompt(text=text, options=("x", "y", "z"), answers=tuple("ABC"), kind="letter", tie=tie) for text in texts]


def model(server, kind=OpenAIModel, **settings):
    url = server.openai_url if kind is OpenAIModel else server.anthropic_url
    return kind("mock", reader=Reader(), base_url=url, **settings)


def one_answer(response, kind=OpenAIModel, **settings):
    with MockServer(lambda _: response) as server:
        return dict(model(server, kind, **settings).answer(prompts(1)))[0]
