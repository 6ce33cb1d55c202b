"""What a failed call leads to: how long it is waited for, and whether it costs a trial or the run."""

import datetime
import email.utils
import gzip
import itertools
import queue
import re
import threading

import pytest
from endpoints import both, clock, model, no_real_settings, one_answer, prompts  # noqa: F401 (fixtures)
from mock_server import MockServer, Response, completion, error, message

from primacy.errors import InputError, ModelError
from primacy.models.base import slide
from primacy.models.hosted import failures
from primacy.models.hosted.anthropic import AnthropicModel
from primacy.models.hosted.openai import OpenAIModel
from primacy.tasks.prompt import Answer


def limited(**headers):
    return Response({"error": {"message": "slow down"}}, 429, headers)


def second_answer(response, kind=OpenAIModel, text="1", **settings):
    """After a first call that went well."""
    with MockServer(lambda prompt: "A" if prompt == "0" else response) as server:
        return dict(model(server, kind, concurrency=1, **settings).answer(prompts(["0", text])))[1], server.requests


@both
@pytest.mark.parametrize("after", [0, 2])
@pytest.mark.parametrize("headers", [{}, {"retry-after": "1"}, {"retry-after": "61"}])
def test_a_minute_s_rate_limit_is_outlasted_aloud(kind, after, headers, clock, caplog):  # noqa: F811
    with MockServer(lambda text: limited(**headers) if int(text) >= after and clock.now < 61 else "A") as server:
        answers = dict(model(server, kind, concurrency=1).answer(prompts(4)))
    assert [answer.status for answer in answers.values()] == ["ok"] * 4
    announced = sum(map(int, re.findall(r"limiting the rate of calls. Waiting (\d+) seconds", caplog.text)))
    assert clock.now - 15 < announced < 61 + 45


def test_a_rate_limit_that_never_lifts_is_given_up(clock):  # noqa: F811
    with MockServer(lambda _: limited()) as server, pytest.raises(ModelError, match="lower --concurrency"):
        list(model(server).answer(prompts(50)))
    assert 180 < clock.now < 300


@both
@pytest.mark.parametrize("as_date", [False, True])
def test_a_wait_of_an_hour_stops_the_run_and_says_when_to_resume(kind, as_date, clock):  # noqa: F811
    then = datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)
    wait = email.utils.format_datetime(then, usegmt=True) if as_date else "3600"
    with pytest.raises(ModelError, match="again after that to resume") as caught:
        second_answer(limited(**{"retry-after": wait}), kind)
    said = datetime.datetime.fromisoformat(re.search(r"until (\S+ \S+)", str(caught.value))[1]).astimezone()
    assert clock.waits == []
    assert datetime.timedelta(seconds=-2) < said - then < datetime.timedelta(minutes=10)


def test_short_waits_without_end_add_up_to_a_stop(clock):  # noqa: F811
    with pytest.raises(ModelError, match="to resume"):
        second_answer(limited(**{"retry-after": "250"}))
    assert clock.waits == [250, 250]


def test_a_server_that_restarts_is_waited_for():
    with MockServer(lambda _: Response(b"<html>Starting</html>") if len(server.requests) in (2, 3) else "A") as server:
        assert [answer.status for _, answer in model(server).answer(prompts(2))] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("kind", "response", "cause"),
    [
        (OpenAIModel, completion(""), "empty"),
        (OpenAIModel, completion(None), "empty"),
        (OpenAIModel, completion(" \n"), "empty"),
        (OpenAIModel, completion("A", finish="error"), "error"),
        (AnthropicModel, message([]), "empty"),
        (AnthropicModel, message([{"type": "text", "text": "A"}], stop="pause_turn"), "pause_turn"),
        (AnthropicModel, message([{"type": "text", "text": "A"}], stop="schema_enforcement_failed"), "schema"),
    ],
)
def test_a_response_without_the_model_s_answer_is_retried_and_then_an_error(kind, response, cause):
    with MockServer(lambda text: response if text == "0" or len(server.requests) == 4 else "B") as server:
        answers = dict(model(server, kind, retries=2).answer(prompts(2)))
    assert (answers[0].status, answers[1].choice, len(server.requests)) == ("error", 1, 3 + 2)
    assert cause in answers[0].error


ITEM = (
    "Your credit balance is too low,\nand my card was flagged by a content filter. What is the maximum context length? "
    "The temperature is not supported, and logprobs are invalid."
)


@pytest.mark.parametrize("quoted", [ITEM, f"Bad input {ITEM!r}", f"Bad input: ...{ITEM[30:110]}..."])
@pytest.mark.parametrize(("status", "calls"), [(500, 3), (429, 5), (400, 1), (422, 1), (404, 1)])
def test_words_quoted_from_an_item_decide_nothing(quoted, status, calls):
    answer, requests = second_answer(error(status, quoted), text=ITEM, retries=2, logprobs=True)
    assert (answer.status, len(requests) - 1) == ("error", calls)
    assert answer.error.startswith(f"HTTP {status}")


@pytest.mark.parametrize(
    ("response", "advice"),
    [
        (error(401, "This key was flagged by our content policy"), "Check the key"),
        (error(403, "This account was flagged"), "Check the key"),
        (error(402, "no"), "quota"),
        (error(429, "no", type="insufficient_quota"), "quota"),
        (Response({"error": {"code": 402, "message": "no"}}), "quota"),
    ],
)
def test_the_status_and_the_code_stop_a_run(response, advice):
    with pytest.raises(ModelError, match=advice):
        second_answer(response)


@both
@pytest.mark.parametrize(
    "response",
    [
        lambda: Response(itertools.repeat(b" " * 50_000)),
        lambda: Response(itertools.repeat(b" " * 50_000), 500),
        lambda: Response(gzip.compress(b" " * 2_000_000), headers={"content-encoding": "gzip"}),
    ],
)
def test_an_endless_or_swelling_response_is_refused(kind, response, monkeypatch):
    monkeypatch.setattr(failures, "MAX_RESPONSE", 1_000_000)
    with pytest.raises(InputError, match="20 MB, which is the limit"):
        one_answer(response(), kind)


def test_a_compressed_response_is_read():
    body = gzip.compress(b'{"choices": [{"message": {"content": "B"}}]}')
    assert one_answer(Response(body, headers={"content-encoding": "gzip"})).choice == 1


def test_a_response_that_drips_without_end_times_out(monkeypatch):
    monkeypatch.setattr(failures, "monotonic", itertools.count(step=100).__next__)
    assert "did not end in time" in one_answer(Response(itertools.repeat(b" " * 1000)), retries=0, timeout=300).error


@both
def test_a_redirect_is_followed_only_on_the_same_server(kind):
    def moved(received):
        return None if "?" in received.path else Response(b"", 307, {"location": f"{place}{received.path}?moved"})

    with MockServer(check=moved) as server, MockServer() as other:
        place = ""
        assert dict(model(server, kind).answer(prompts(1)))[0].status == "ok"
        place = other.anthropic_url
        with pytest.raises(ModelError, match=f"redirects to {place}\n"):
            list(model(server, kind).answer(prompts(1)))
    assert other.requests == []


def test_ctrl_c_hands_over_the_answers_that_have_arrived(monkeypatch):
    arrived, received = threading.Semaphore(0), []

    class Watched(queue.SimpleQueue):
        def put(self, entry):
            super().put(entry)
            if entry and isinstance(entry[1], Answer):
                arrived.release()

    def jobs():
        yield from enumerate("abc")
        assert all(arrived.acquire(timeout=30) for _ in range(3))
        raise KeyboardInterrupt

    monkeypatch.setattr(queue, "SimpleQueue", Watched)
    with pytest.raises(KeyboardInterrupt):
        received.extend(slide(lambda _: Answer(status="ok"), jobs(), 4))
    assert sorted(index for index, _ in received) == [0, 1, 2]
