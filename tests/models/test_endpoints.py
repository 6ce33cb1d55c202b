import json
import logging
import math
import socket
import threading
import traceback

import pytest
from endpoints import KEY, both, clock, model, no_real_settings, one_answer, prompts  # noqa: F401 (fixtures)
from mock_server import FAULTS, MockServer, Response, completion, error, message

from primacy.errors import InputError, ModelError
from primacy.models.hosted.anthropic import AnthropicModel
from primacy.models.hosted.endpoint import find_key
from primacy.models.hosted.openai import ChatCompletions, OpenAIModel
from primacy.models.redaction import Address
from primacy.tasks.prompt import Prompt
from primacy.tasks.replies import Reader


@both
def test_faults_change_no_answer(kind):
    with MockServer(lambda text: "ABC"[int(text) % 3], fault_rate=0.2, hang=0.05) as server:
        answers = dict(model(server, kind, concurrency=32).answer(prompts(120)))
    assert {index: answer.choice for index, answer in answers.items()} == {n: n % 3 for n in range(120)}
    assert set(server.faults_served) == set(FAULTS)
    assert answers[0].tokens == 9


@both
def test_each_answer_names_the_model_that_gave_it(kind):
    def reply(name):
        response = completion("A") if kind is OpenAIModel else message([{"type": "text", "text": "A"}])
        return Response(response.body | {"model": name})

    with MockServer(reply) as server:
        answers = dict(model(server, kind).answer(prompts(["m-v1", "m-v2", ""])))
    assert [answers[index].served_model for index in range(3)] == ["m-v1", "m-v2", None]


def test_a_call_that_times_out_is_a_failed_trial():
    with MockServer(lambda text: server.closing.wait(30) if text == "1" else "A") as server:
        answers = dict(model(server, timeout=1, retries=0).answer(prompts(2)))
    assert answers[1].status == "error"
    assert "Timeout" in answers[1].error


def test_closing_leaves_hung_calls_behind():
    finished = threading.Event()
    with MockServer(lambda text: (server.closing.wait(30), finished.set()) if text == "1" else "A") as server:
        answers = model(server).answer(prompts(3))
        assert [next(answers)[0], next(answers)[0]] == [0, 2]
        answers.close()
        assert not finished.is_set()


@both
@pytest.mark.parametrize(
    ("response", "advice"),
    [
        (error(401, "bad key"), "_API_KEY"),
        (error(404, "no such model"), "model's name"),
        (error(429, "pay up", code="insufficient_quota"), "quota"),
        (error(400, "Your credit balance is too low"), "quota"),
        (Response(b"<html>Welcome</html>"), "--base-url"),
    ],
)
def test_a_wrong_setting_costs_one_call(kind, response, advice):
    with MockServer(lambda _: response) as server, pytest.raises(ModelError, match=advice):
        list(model(server, kind).answer(prompts(50)))
    assert len(server.requests) == 1


@both
def test_a_server_that_is_not_listening(kind):
    with socket.socket() as ours, pytest.raises(ModelError, match="server is running"):
        ours.bind(("127.0.0.1", 0))
        list(kind("m", reader=Reader(), base_url=f"http://127.0.0.1:{ours.getsockname()[1]}").answer(prompts(1)))


@both
def test_the_first_call_is_retried_until_the_service_is_plainly_down(kind):
    with MockServer(check=lambda _: error(429, "slow down") if len(server.requests) < 3 else None) as server:
        assert dict(model(server, kind).answer(prompts(1)))[0].status == "ok"
    with MockServer(lambda _: error(503, "down")) as server, pytest.raises(ModelError, match="503"):
        list(model(server, kind).answer(prompts(50)))
    assert {request.prompt for request in server.requests} == {"0"}


@pytest.mark.parametrize(("status", "cause"), [(401, "401"), (500, "in a row")])
def test_a_revoked_key_or_an_outage_stops_the_run(status, cause):
    received = []
    with MockServer(lambda text: "A" if int(text) < 10 else error(status, "no")) as server:  # noqa: SIM117
        with pytest.raises(ModelError, match=cause):
            received.extend(model(server, retries=0, concurrency=1).answer(prompts(500)))
    assert sum(answer.status == "ok" for _, answer in received) == 10
    assert len(server.requests) < 50


@both
def test_no_secret_leaks_even_when_echoed(kind, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    caplog.set_level(logging.DEBUG)

    def echo(text):
        said = f"{server.requests[-1].headers} {server.requests[-1].path} {KEY} pass/word"
        return {"0": said, "1": error(500, said), "2": Response(said.encode()), "3": error(401, said)}[text]

    received = []
    with MockServer(echo) as server, pytest.raises(ModelError) as caught:
        base = server.openai_url if kind is OpenAIModel else server.anthropic_url
        url = base.replace("//", "//user:pass%2Fword@") + "?token=query-secret"
        endpoint = kind("mock", reader=Reader(), base_url=url, retries=0, concurrency=1)
        received.extend(endpoint.answer(prompts(4)))
    assert server.requests[0].path.endswith("?token=query-secret")
    assert server.requests[0].headers["authorization"] == "Basic dXNlcjpwYXNzL3dvcmQ="
    assert len(received) == 3
    assert caught.value.__context__ is None
    shown = f"{received} {endpoint.identity()} {endpoint.observed()} {caplog.text}"
    shown += "".join(traceback.format_exception(caught.value))
    assert [part for part in (KEY, "query-secret", "pass/word", "pass%2F", "dXNlcjpw") if part in shown] == []


@both
def test_the_key_and_the_url_come_from_the_environment(kind, monkeypatch):
    service = kind.__name__.removesuffix("Model").upper()
    with MockServer() as server:
        url = server.openai_url if kind is OpenAIModel else server.anthropic_url
        monkeypatch.setenv(f"{service}_BASE_URL", url + "/")
        monkeypatch.setenv(f"{service}_API_KEY", KEY + "\n")
        assert kind("mock", reader=Reader()).identity() == model(server, kind).identity()
        assert server.requests == []
        list(model(server, kind, system="Be brief.").answer(prompts(1)))
    assert KEY in str(server.requests[0].headers)
    assert "Be brief." in str(server.requests[0].body)


def test_the_hosted_service_needs_a_key():
    with pytest.raises(ModelError, match="OPENAI_API_KEY"):
        find_key(ChatCompletions, Address.parse(ChatCompletions.default_url))


def test_identity_follows_what_changes_answers_and_nothing_else():
    def identity(query="", **settings):
        return json.dumps(OpenAIModel("m", reader=Reader(), base_url=server.openai_url + query, **settings).identity())

    with MockServer() as server:
        assert identity("?key=other", concurrency=2, timeout=1, retries=0, temperature=0) == identity()
        changed = [identity("/b"), identity("?v=2"), identity(system="s"), identity(temperature=1)]
        assert len({identity(), identity(max_tokens=1), identity(logprobs=True), *changed}) == 7


@pytest.mark.parametrize("url", ["localhost:8000", "", "http://user:pa/ss@127.0.0.1", "http://["])
def test_a_malformed_url_is_refused(url):
    with pytest.raises(InputError, match="base URL"):
        Address.parse(url)


@pytest.mark.parametrize(
    ("bad", "advice"),
    [
        ({"max_tokens": 0}, "--max-tokens must be"),
        ({"timeout": 0}, "--timeout must be"),
        ({"temperature": math.nan}, "--temperature must be"),
        ({"logprobs": True}, "Use --scores choice"),
    ],
)
def test_bad_settings_are_refused(bad, advice):
    with MockServer() as server, pytest.raises(InputError, match=advice):
        model(server, AnthropicModel, **bad)


@pytest.mark.parametrize("accepted", [0, 3])
def test_refused_parameters_are_adapted_also_in_mid_run(accepted):
    def strict(received):
        for name in ("max_tokens", "temperature", "logprobs"):
            if name in received.body and len(server.requests) > accepted:
                return error(400, f"Unsupported parameter: '{name}'", param=name if accepted else None)
        return None

    with MockServer(check=strict) as server:
        endpoint = model(server, logprobs=True)
        assert endpoint.observed()["deterministic"]
        assert [answer.status for _, answer in endpoint.answer(prompts(60))] == ["ok"] * 60
    sent = {"max_completion_tokens": 256}
    assert endpoint.observed() == {"deterministic": False, "sent": sent, "served_model": "mock-1"}


def test_a_model_that_reasons_gets_room_unless_the_user_set_the_limit():
    def think(received):
        return completion(None, finish="length", reasoning_content="B") if received.body["max_tokens"] < 2000 else None

    with MockServer(check=think) as server:
        assert [answer.choice for _, answer in model(server).answer(prompts(5))] == [0] * 5
        assert len(server.requests) == 6
        assert dict(model(server, max_tokens=5).answer(prompts(1)))[0].status == "cut_off"


@pytest.mark.parametrize(
    ("kind", "response", "status"),
    [
        (OpenAIModel, completion(None, finish="length"), "cut_off"),
        (OpenAIModel, completion(None, refusal="I will not pick A"), "refused"),
        (OpenAIModel, completion("A", finish="content_filter"), "refused"),
        (OpenAIModel, error(400, "blocked", code="content_filter"), "refused"),
        (OpenAIModel, completion(None, reasoning="Answer: A"), "unparsed"),
        (OpenAIModel, completion([{"type": "thinking"}, {"type": "text", "text": "A"}]), "ok"),
        (AnthropicModel, message([], stop="refusal"), "refused"),
        (AnthropicModel, message([{"type": "thinking", "thinking": "A"}], stop="max_tokens"), "cut_off"),
        (AnthropicModel, message([{"type": "thinking", "thinking": "B"}, {"type": "text", "text": "A"}]), "ok"),
    ],
)
def test_statuses(kind, response, status):
    assert one_answer(response, kind).status == status


def test_prompts_beyond_the_context_fail_alone_and_say_why():
    too_long = error(400, "'max_tokens' is invalid: this model's maximum context length is 8 tokens")
    with MockServer(lambda text: too_long if int(text) < 40 else "A") as server:
        answers = dict(model(server).answer(prompts(41)))
    assert "too long for the model's context" in answers[0].error
    assert answers[40].status == "ok"


def scored(text, *tops):
    tokens = [
        {"token": top[0][0], "top_logprobs": [{"token": token, "logprob": logprob} for token, logprob in top]}
        for top in tops
    ]
    return one_answer(completion(text, logprobs={"content": tokens}), logprobs=True)


def test_top_log_probabilities_are_summed_over_spellings():
    top = [("B", math.log(0.4)), (" A", math.log(0.3)), ("A", math.log(0.25)), ("C", -9999)]
    for answer in (scored("B", top), scored("Answer: B", [("Answer", -0.1), ("C", -3)], [(":", 0)], top)):
        assert answer.choice == 0
        assert answer.logprobs == (pytest.approx(math.log(0.55)), pytest.approx(math.log(0.4)), None)
    assert scored("A", [("A", -1), ("B", -1)]).status == "tie"
    assert (scored("B").choice, scored("B").logprobs) == (1, None)


def test_log_probabilities_need_short_answers():
    with MockServer() as server, pytest.raises(InputError, match="--answer letter"):
        list(model(server, logprobs=True).answer([Prompt(text="?", options=("x", "y"), answers=("x", "y"))]))
    assert server.requests == []


def test_anthropic_marks_each_shared_list_at_one_place():
    lists = [f"{name}\n" * 600 for name in ("first", "second")]
    items = ["Text: a\nb\nLabel:", "Text: a\nb\nLabel:", "Text: c\nd\nLabel:", "Text: c\ne\nLabel:"]
    texts = [start + item for start in lists for item in items] + ["short\none", "short\ntwo"]
    with MockServer(lambda _: message([{"type": "text", "text": "A"}])) as server:
        endpoint = model(server, AnthropicModel, concurrency=1)
        list(endpoint.answer(prompts(texts)))
    contents = [request.body["messages"][0]["content"] for request in server.requests]
    assert [request.prompt for request in server.requests] == texts
    assert [blocks[0]["text"] for blocks in contents[:8]] == [lists[0]] * 4 + [lists[1]] * 4
    assert all("cache_control" in blocks[0] for blocks in contents[:8])
    assert contents[8:] == texts[8:]
    assert endpoint.observed()["deterministic"] is False
