"""A local model is given a request through its chat template, and its tools' names are scored as a call."""

import pytest
import torch
from choosers import trials
from logged import NAMES, request
from tiny_models import CHAT, tiny

import primacy

WITH_TOOLS = (
    "{{ bos_token }}{% for tool in tools or [] %}{{ tool.function.name }}: {{ tool.function.description }}\n"
    "{% endfor %}{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls or [] %}[call {{ call.function.name }}(){% endfor %}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def audit(model, kind, text="Ticket", api="chat", **options):
    rows = [request(api, kind, f"{text} {number}", NAMES[:3]) for number in range(4)]
    return primacy.audit(rows, model, progress=False, **options)


@torch.no_grad()
def stock_score(model, tokenizer, start, answer):
    before, whole = (tokenizer(text, add_special_tokens=False).input_ids for text in (start, start + answer))
    scores = model(torch.tensor([whole])).logits[0, len(before) - 1 : -1].double().log_softmax(-1)
    return float(scores[range(len(scores)), whole[len(before) :]].sum())


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_tools_name_is_scored_inside_the_templates_own_call(api):
    model, tokenizer = pair = tiny(chat=WITH_TOOLS)
    result = audit(pair, "tools", api=api, scores="all")
    assert result._stored.run.config.observed["path"] == "tuned"
    for trial in trials(result.folder):
        body = request("chat", "tools", f"Ticket {trial['item']}", [NAMES[option] for option in trial["order"]])
        chat = tokenizer.apply_chat_template(
            body["messages"], body["tools"], add_generation_prompt=True, tokenize=False
        )
        scores = [stock_score(model, tokenizer, f"{chat}[call ", f"{name}(") for name in NAMES[:3]]
        assert trial["logprobs"] == pytest.approx(scores, abs=1e-3)


@pytest.mark.parametrize("kind", ["tools", "enum", "numbered", "examples"])
@pytest.mark.parametrize("family", ["llama", "t5"])
def test_both_paths_choose_alike(family, kind):
    model = tiny(family, chat=CHAT if family == "llama" else None)
    fast, reference = (trials(audit(model, kind, plain=plain).folder) for plain in (False, True))
    assert [(t["status"], t["choice"], t.get("label")) for t in fast] == [
        ("ok", t["choice"], t.get("label")) for t in reference
    ]


def test_a_template_with_no_place_for_tools_gets_them_as_text(caplog):
    plan = audit(tiny(chat=CHAT), "tools", dry_run=True)
    assert "Does returns." in plan.prompt and plan.prompt.endswith('{"name": "') and "added as text" in caplog.text


def test_a_special_token_in_a_request_stays_text():
    plain, special = (audit(tiny(chat=CHAT), "tools", text, dry_run=True) for text in ("<|enb|>", "<|end|>"))
    assert plain.prompt_tokens == special.prompt_tokens


def test_a_request_with_a_picture_is_refused():
    body = request("chat", "tools", [{"type": "image_url", "image_url": {"url": "data:,"}}])
    with pytest.raises(primacy.InputError, match="picture"):
        primacy.audit([body], tiny(chat=CHAT))


def test_a_ranking_is_written_and_not_scored():
    plan = primacy.audit([{"text": "Hi", "options": NAMES}], tiny(chat=CHAT), task="rank", dry_run=True)
    assert plan.prompt.endswith("Ranking:<|end|>\n<|start|>assistant\n")
