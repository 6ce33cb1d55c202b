"""Chat templates in the shapes that today's models have. Each is written here, after the model that it is named for."""

import pytest
import torch
from choosers import TEMPLATE, rows, trials
from tiny_models import CHAT, tiny, tokenizer

import primacy
from primacy.models.backends import open_model
from primacy.models.local.tokens import Encoder
from primacy.tasks.prompt import Prompt

MARKS = ["<|user|>", "<|assistant|>", "<|channel>", "<channel|>", "<|channel|>", "<|message|>", "[THINK]", "[/THINK]"]
HI = Prompt(text="Hi", options=("yes", "no"), answers=("yes", "no"))
TURN = "<s><|start|>user\nHi<|end|>\n<|start|>assistant\n"


def invited(start):
    return CHAT.replace("assistant\n{% endif %}", "assistant\n" + start + "{% endif %}")


def finished(start, template=CHAT):
    return template.replace("{{ m.content }}", "{{ " + repr(start) + " * (m.role == 'assistant') }}{{ m.content }}")


GLM = (
    "{% for m in messages %}<|{{ m.role }}|>{{ '</think>' * (m.role == 'assistant') }}{{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|><think>{% endif %}"
)
OFF = "{% if enable_thinking is false %}"
# Each with the whole chat, for the question `Hi` and the scored answer `yes`.
SHAPES = {
    "llama 3.2": ("{{ strftime_now('%d %b %Y') if strftime_now is defined }}" + CHAT, f"01 Jan 2025{TURN}yes<|end|>"),
    "gpt-oss": (
        "{% macro head() %}{{ strftime_now('%Y-%m-%d') }}{% endmacro %}{{ head() }}"
        + finished("<|channel|>final<|message|>"),
        f"2025-01-01{TURN}<|channel|>final<|message|>yes<|end|>",
    ),
    "gemma 4": (invited("<|channel>thought\n<channel|>"), f"{TURN}<|channel>thought\n<channel|>yes<|end|>"),
    "glm": (GLM, "<|user|>Hi<|assistant|></think>yes<|user|>"),
    "deepseek-r1": (invited("<think>\n"), f"{TURN}<think>\n\n</think>\n\nyes<|end|>"),
    "qwen 3.5": (finished("<think></think>", invited("<think>\n")), f"{TURN}<think></think>yes<|end|>"),
    "smollm3": (
        OFF + "/no_think{% endif %}" + invited(OFF + "<think></think>{% endif %}"),
        f"/no_think{TURN}<think></think>yes<|end|>",
    ),
    "smolvlm": (
        CHAT.replace("{{ m.content }}", "{% for part in m.content %}{{ part.text }}{% endfor %}"),
        f"{TURN}yes<|end|>",
    ),
    "deepseek-coder": (
        CHAT.replace("<|end|>", "{{ '\\n' * (m.role == 'assistant') }}<|end|>"),
        f"{TURN}yes\n<|end|>",
    ),
}


def marked(chat):
    tok = tokenizer(chat=chat)
    tok.add_tokens(MARKS, special_tokens=True)
    return tok


@pytest.mark.parametrize("shape", SHAPES)
def test_an_answer_is_scored_where_the_model_would_write_it_and_with_what_ends_it(shape):
    template, whole = SHAPES[shape]
    model, tok = tiny(vocab_size=261 + len(MARKS))[0], marked(template)
    ((_, answer),) = open_model((model, tok), {"scores": "all"}).answer([HI])
    tokens = torch.tensor(tok.encode(whole, add_special_tokens=False))
    start = len(tok.encode(whole.rpartition("yes")[0], add_special_tokens=False))
    with torch.no_grad():
        logprobs = model(tokens[None]).logits[0, start - 1 : -1].log_softmax(-1)
    assert answer.logprobs[0] == pytest.approx(logprobs.gather(1, tokens[start:, None]).sum().item(), abs=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_identity_has_the_answers_frame_only_where_that_is_not_the_templates_finished_turn(shape):
    identity = open_model((tiny()[0], marked(SHAPES[shape][0])), {}).identity()
    assert ("turn" in identity) == (shape in {"gemma 4", "glm", "deepseek-r1", "smollm3", "deepseek-coder"})


def test_a_template_that_prints_the_date_is_audited_and_resumed():
    model = tiny(chat=SHAPES["llama 3.2"][0])
    first = trials(primacy.audit(rows(6), model, template=TEMPLATE, limit=3, out="run").folder)
    result = primacy.audit(rows(6), model, template=TEMPLATE, out="run")
    assert result._stored.run.config.example_prompt.startswith("01 Jan 2025")
    assert trials(result.folder)[: len(first)] == first


def test_a_system_message_that_is_written_only_into_an_unanswered_turn_is_kept():
    last = "{% for m in messages[1:] %}{{ (messages[0].content + ' ') * (loop.last and m.role == 'user') }}"
    encoder = Encoder(tokenizer(chat=last + "{{ m.content }}<|end|>{% endfor %}"), seq2seq=False, chat=True, system="S")
    assert encoder.shown(HI) == "S Hi<|end|>"


@pytest.mark.parametrize(
    ("template", "system", "message"),
    [
        ("{{ raise_exception('No system role') if messages[0].role == 'system' }}" + CHAT, "S", "No system role"),
        (CHAT.replace("in messages", "in messages if m.role != 'system'"), "S", "leaves out a system message"),
        (CHAT.replace("{{ m.content }}", ""), None, "leaves out the question.*--no-chat"),
        ("{% for %}", None, "chat template failed.*--no-chat"),
    ],
)
def test_a_template_that_cannot_show_the_prompt_is_refused(template, system, message):
    with pytest.raises(primacy.InputError, match=message):
        primacy.audit(rows(6), tiny(chat=template), system=system)


def written(template, reply, monkeypatch):
    """The answer of a model that writes these tokens."""
    tok = marked(template)
    model = open_model((tiny()[0], tok), {"generate": True})
    tokens = tuple(tok.encode(reply, add_special_tokens=False))
    monkeypatch.setattr(model.engine, "generate", lambda *_: [tokens])
    return next(model.answer([HI]))[1]


@pytest.mark.parametrize(
    "reply",
    [
        "[THINK]The answer is yes.[/THINK]no",
        "<|channel>thought\nThe answer is yes.<channel|>no",
        "<|channel|>analysis<|message|>The answer is yes.<|end|><|start|>assistant<|channel|>final<|message|>no",
    ],
)
def test_special_tokens_that_mark_reasoning_reach_the_reader(reply, monkeypatch):
    answer = written(CHAT.replace("<|end|>", "</s>"), f"<pad>{reply}</s>", monkeypatch)
    assert answer.reply == reply


def test_a_thought_that_the_template_opened_is_never_the_answer(monkeypatch):
    unfinished = written(GLM, "The answer is yes. Let me check that", monkeypatch)
    ended = written(GLM, "The answer is yes.</think>no<|user|>", monkeypatch)
    assert (unfinished.status, ended.status, ended.choice) == ("cut_off", "ok", 1)
