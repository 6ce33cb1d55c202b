"""No key, and no more of a URL than its host, is stored or shown. What is read is never redacted first."""

import logging
import traceback
from functools import partial
from pathlib import Path

import pytest
from choosers import LABELS, TEMPLATE, rows, trials
from endpoints import clock, no_real_settings  # noqa: F401 (fixtures)
from hypothesis import given
from hypothesis import strategies as st
from mock_server import MockServer, error

import primacy
from primacy.models.redaction import MAX_STORED_REPLY, Redactor

SECRET = "Zq7x41secretKw9"


def all_written():
    return "".join(path.read_text() for path in Path().rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("403 for url: https://h.example/v1/m:go?key={}", "403 for url: https://h.example"),
        ("Client error for url 'https://h.example:81/{}/v1'", "Client error for url 'https://h.example:81'"),
        ("cannot reach postgres://me:{}@h.example/db now", "cannot reach postgres://h.example now"),
        ("Max retries exceeded with url: /bot{}/send (refused)", "Max retries exceeded with url: [redacted] (refused)"),
        ("h.example/t/{} said no", "h.example said no"),
        ("failed: v1/m?alt=json&k={}", "failed: [redacted]"),
        ("sent {{'x-api-key': '{}'}}", "sent {{'x-api-key': '[redacted]'}}"),
        ("Authorization: Bearer {}", "Authorization: Bearer [redacted]"),
        ("KeyError: 'text', and max_tokens: 9 > 8 in a/b", "KeyError: 'text', and max_tokens: 9 > 8 in a/b"),
    ],
)
def test_a_secret_that_we_were_never_told_is_known_by_its_place(said, shown):
    assert Redactor([]).message(said.format(SECRET)) == shown.format()


@given(before=st.integers(0, 7000), filler=st.sampled_from(["x", "x ", "é\n"]))
def test_shortening_a_message_leaves_no_part_of_a_secret(before, filler):
    start = (filler * before)[:before]
    assert SECRET[:4] not in Redactor([]).message(f"{start} https://me:{SECRET}@h.example/{SECRET}")
    assert SECRET[:4] not in Redactor([SECRET]).message(start + SECRET)


def test_a_huge_reply_is_stored_by_its_start_and_end():
    stored = Redactor([]).reply("start" + "x" * 5_000_000 + "end")
    assert (stored[:5], stored[-3:], len(stored) <= MAX_STORED_REPLY) == ("start", "end", True)


@pytest.mark.parametrize(
    "command", [primacy.audit, pytest.param(partial(primacy.fix, fixes="vote-3"), marks=pytest.mark.slow)]
)
def test_a_token_in_the_url_s_path_is_sent_and_never_kept(command, caplog):
    caplog.set_level(logging.DEBUG)

    def gateway(received):
        return error(400, f"nothing at {received.path}, {SECRET}") if "message 3" in received.prompt else None

    with MockServer(lambda _: LABELS[0], check=gateway, prefix=f"/{SECRET}") as server:
        command(rows(30), "openai:m", base_url=server.openai_url, template=TEMPLATE)
        with pytest.raises(primacy.ModelError, match="404") as caught:
            command(rows(30), "openai:m", base_url=f"{server.openai_url}/wrong")
    assert "nothing at" in all_written()
    assert SECRET not in all_written() + caplog.text + "".join(traceback.format_exception(caught.value))


def test_a_function_s_exception_shows_only_the_host():
    def model(prompt, failing):
        if failing in prompt:
            raise OSError("403 for url: https://h.example/v1?key=" + SECRET)
        return LABELS[0]

    primacy.audit(rows(12), lambda prompt: model(prompt, "message 3"), template=TEMPLATE)
    with pytest.raises(primacy.ModelError, match=r"https://h.example\n") as caught:
        primacy.audit(rows(12), lambda prompt: model(prompt, ""), template=TEMPLATE)
    assert "https://h.example" in all_written()
    assert SECRET not in all_written() + "".join(traceback.format_exception(caught.value))


@pytest.mark.slow
@pytest.mark.parametrize("hosted", [False, True])
def test_a_key_that_is_also_a_word_changes_no_answer(hosted, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    passages = ["They went on a test drive.", "It rained.", "It snowed."]
    questions = [{"question": f"What {n}?", "answers": ["test drive"], "passages": passages} for n in range(4)]
    with MockServer(lambda _: "test drive") as server:
        model = {"model": "openai:m", "base_url": server.openai_url} if hosted else {"model": lambda _: "test drive"}
        primacy.audit(rows(6, ["test drive", "drive", "other"]), **model, out="audit")
        depth = primacy.depth(questions, **model, out="depth")
    assert {(trial["status"], trial["reply"]) for trial in trials(Path("audit"))} == {("ok", "test drive")}
    assert "redacted" not in all_written()
    assert depth.accuracy.value == 1
