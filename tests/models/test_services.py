"""The refusals of real services, in their own words, and how calls adapt to them."""

import pytest
from endpoints import clock, model, no_real_settings, one_answer, prompts  # noqa: F401 (fixtures)
from mock_server import MockServer, Response, completion, error, message

from primacy.errors import InputError
from primacy.models.backends import open_model, variants
from primacy.models.base import Mode
from primacy.models.hosted.anthropic import AnthropicModel
from primacy.models.hosted.openai import OpenAIModel

OUT_OF_TOKENS = error(
    400, "Could not finish the message because max_tokens or model output limit was reached.", param=None
)
STILL_THINKING = completion(None, finish="length", reasoning_content="Hmm")


def limits(server):
    return [request.body.get("max_tokens") for request in server.requests]


def choices(endpoint, count=3):
    return [answer.choice for _, answer in endpoint.answer(prompts(count))]


def test_gpt_5_s_400_for_the_output_limit_is_a_cut_off():
    with MockServer(check=lambda received: received.body["max_tokens"] < 2000 and OUT_OF_TOKENS) as server:
        assert choices(model(server)) == [0, 0, 0]
        assert limits(server) == [256, 8192, 8192, 8192]
    assert one_answer(OUT_OF_TOKENS).status == one_answer(OUT_OF_TOKENS, max_tokens=5).status == "cut_off"


@pytest.mark.parametrize(
    ("refusal", "allowed"),
    [
        (error(403, "You are not allowed to request logprobs from this model", param=None), 0),
        (Response([{"error": {"code": 400, "message": "Logprobs is not enabled for models/gemini"}}], 400), 0),
        (error(400, "Requested sample logprobs of 20, which is greater than max allowed: 10", param="logprobs"), 10),
        (error(400, "Requested sample logprobs of 20, which is greater than max allowed: 0"), 0),
        (error(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.", param="top_logprobs"), 5),
    ],
)
def test_no_more_log_probabilities_are_asked_for_than_the_service_allows(refusal, allowed):
    with MockServer(check=lambda received: received.body.get("top_logprobs", 0) > allowed and refusal) as server:
        endpoint = model(server, logprobs=True)
        assert choices(endpoint) == [0, 0, 0]
    sent = endpoint.observed()["sent"]
    assert (sent.get("top_logprobs", 0), "logprobs" in sent, len(server.requests)) == (allowed, allowed > 0, 4)


@pytest.mark.parametrize(
    "words",
    [
        "'max_tokens' or 'max_completion_tokens' is too large: 8192. This model's maximum context length is 4096 "
        "tokens and your request has 37 input tokens (8192 > 4096 - 37).",
        "This model's maximum context length is 4096 tokens. However, you requested 8229 tokens.",
        "max_tokens is too large: 8192. This model supports at most 4096 completion tokens.",
    ],
)
def test_a_model_that_reasons_in_a_small_window_gets_the_room_that_there_is(words):
    def vllm(received):
        limit = received.body.get("max_tokens", 4000)
        return error(400, words, param="max_tokens") if limit > 4000 else limit < 1000 and STILL_THINKING

    with MockServer(check=vllm) as server:
        assert choices(model(server)) == [0, 0, 0]
    assert limits(server) == [256, 8192, None, None, None]


def test_anthropic_s_limit_is_halved_until_it_fits():
    too_many = error(400, "max_tokens: 8192 > 4096, which is the maximum allowed number of output tokens")
    with MockServer(check=lambda received: received.body["max_tokens"] > 4096 and too_many) as server:
        assert choices(model(server, AnthropicModel, max_tokens=8192)) == [0, 0, 0]
    assert limits(server) == [8192, 4096, 4096, 4096]


@pytest.mark.parametrize(
    ("kind", "response"),
    [
        (OpenAIModel, Response({"choices": [{"finish_reason": "content_filter"}]})),
        (OpenAIModel, Response({"choices": [{"finish_reason": "content_filter: OTHER", "message": None}]})),
        (OpenAIModel, completion(None, finish="PROHIBITED_CONTENT")),
        (OpenAIModel, error(403, "Your input was flagged", metadata={"flagged_input": "0"})),
        (AnthropicModel, error(400, "Output blocked by content filtering policy")),
    ],
)
def test_a_content_filter_is_a_refusal(kind, response):
    assert one_answer(response, kind).status == "refused"


def test_a_reply_that_fills_anthropic_s_window_is_cut_off():
    response = message([{"type": "text", "text": "Let me see"}], stop="model_context_window_exceeded")
    assert one_answer(response, AnthropicModel).status == "cut_off"


@pytest.mark.parametrize(("kind", "temperature"), [(AnthropicModel, 0), (AnthropicModel, 0.5), (OpenAIModel, 0.5)])
def test_the_user_s_temperature_is_sent_or_the_run_is_refused(kind, temperature):
    with MockServer() as server:
        choices(model(server, kind, temperature=temperature), 1)
    assert server.requests[0].body["temperature"] == temperature
    with pytest.raises(InputError, match="refuses --temperature"):
        one_answer(error(400, "`temperature` is deprecated for this model."), kind, temperature=temperature)


@pytest.mark.parametrize(("given", "sent"), [({}, [640, 8192, 8192]), ({"max_tokens": 16}, [640, 640])])
def test_a_fix_that_asks_for_a_long_reply_leaves_a_model_room_to_reason(given, sent):
    with MockServer(check=lambda received: received.body["max_tokens"] < 2000 and STILL_THINKING) as server:
        settings = {"base_url": server.openai_url, **given}
        choices(variants(open_model("openai:m", settings))(Mode(write=640)), 2)
    assert limits(server) == sent
