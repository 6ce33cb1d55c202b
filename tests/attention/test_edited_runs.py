"""`--edit` in runs: the fast path against the reference path, and where the list is taken to lie."""

import json

import pytest
from choosers import LABELS, TEMPLATE, rows, trials
from planted import LETTER_ROWS, LETTER_SETTINGS, planted
from tiny_models import CHAT, EDITABLE, stock_score, tiny

import primacy
from primacy.experiments.audit.options import AuditOptions
from primacy.experiments.audit.setup import set_up
from primacy.tasks.orders import plan

EDITS = [
    "scale:position=0,weight=0.1,from=list,heads=0-1+1.3",
    "scale:position=list,count=2,weight=3,from=after-list",
    "window:size=30,keep=2,layers=1",
    "adaptive-temperature:until=after-list",
    "temperature:last=0.7,by=position,span=50",
    "dropout:rate=0.2,layers=0",
    "filler:at=after-list,count=5",
    "sink-tokens:count=2",
]
OWN_OPTIONS = [{"text": "why" * (n % 3 + 1), "options": [f"a{n}", "b" * (n + 1), "c"]} for n in range(3)]


def edits_for(family):
    if family == "t5":
        return [*EDITS, "scale:position=end,weight=0,layers=1-2"]
    rotary = ["p-rope:share=0.5,heads=1-2", "window:size=40,keep=3,positions=cache"] * (family != "gpt2")
    return [*EDITS, *rotary, "graph:kind=fs+strided,stride=3,heads=2-3"]


def scores(data, model, **settings):
    result = primacy.audit(data, model, scores="all", progress=False, **settings)
    assert result._stored.run.config.observed["path"] == ("plain" if settings.get("plain") else "tuned")
    return [score for record in trials(result.folder) for score in record["logprobs"]]


@pytest.mark.parametrize("family", EDITABLE)
def test_edited_scores_on_the_fast_path_are_the_reference_paths(family):
    model, how = tiny(family), {"labels": LABELS[:3], "template": TEMPLATE}
    data = rows(2, LABELS[:3])
    fast = scores(data, model, edit=edits_for(family), **how)
    assert fast == pytest.approx(scores(data, model, edit=edits_for(family), plain=True, out="plain", **how), abs=1e-3)
    assert fast != pytest.approx(scores(data, model, **how), abs=1e-2)


@pytest.mark.parametrize(("family", "budget"), [("llama", 4096), ("mistral", 40), ("t5", 4096)])
def test_the_paths_agree_when_each_prompt_has_its_list_elsewhere(family, budget, monkeypatch):
    monkeypatch.setattr("primacy.attention.editor.MOST_SCORES", 20_000)
    model, edit = tiny(family, chat=CHAT), edits_for(family)
    reference = scores(OWN_OPTIONS, model, edit=edit, plain=True, out="plain")
    assert scores(OWN_OPTIONS, model, edit=edit, token_budget=budget) == pytest.approx(reference, abs=1e-3)


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_written_replies_agree_too(family):
    def replies(plain):
        how = {"labels": LABELS, "template": TEMPLATE, "edit": edits_for(family), "generate": True, "max_tokens": 4}
        setup = set_up(AuditOptions(data=rows(2), model=tiny(family), **how | {"plain": plain}))
        planned = plan(setup.dataset.items, design="balanced", orders=2, seed=0, shared=True)
        return dict(setup.model.answer([setup.prompt_of(trial) for trial in planned]))

    assert replies(False) == replies(True)


def test_filler_in_a_run_is_filler_in_the_text():
    model, edit = tiny(), ["filler:at=list,count=3,text=x", "filler:at=after-list,count=3,text=y"]
    record = trials(primacy.audit(rows(1), model, labels=LABELS, template=TEMPLATE, scores="all", edit=edit).folder)[0]
    text = f"Pick:  x\n{'|'.join(LABELS[option] for option in record['order'])}\n y\nText: message 0\nAnswer:"
    assert record["logprobs"] == pytest.approx([stock_score(*model, text, label) for label in LABELS], abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "start", "end"),
    [
        ({}, "- ", "\n\nText"),
        ({"answer": "letter"}, "A. ", "\n\nText"),
        ({"template": "One of {{ options | join(' or ') }}. Text: {{ text }}"}, "", " Text"),
    ],
)
def test_the_list_begins_at_its_first_bullet(settings, start, end):
    model = tiny()
    setup = set_up(
        AuditOptions(data=rows(1), model=model, labels=LABELS, **{"edit": "scale:weight=0,from=list", **settings})
    )
    (trial, _) = plan(setup.dataset.items, design="balanced", orders=2, seed=0, shared=True)
    request = setup.model.request(0, setup.prompt_of(trial))
    assert model[1].decode(request.prompt[request.marks.start :]).startswith(start + LABELS[trial.order[0]])
    assert model[1].decode(request.prompt[request.marks.end :]).startswith(end)


def test_heads_with_sinks_are_found():
    def first_slot(heads):
        edit = f"scale:weight=0,from=list,heads={heads}"
        return primacy.audit(LETTER_ROWS[:12], planted(by_sink=1), edit=edit, **LETTER_SETTINGS).slots[0]

    assert (first_slot("sink"), first_slot("no-sink")) == pytest.approx((2 / 12, 7 / 12))
    with pytest.raises(primacy.InputError, match="no head"):
        primacy.audit(LETTER_ROWS[:12], planted(sink=0), edit="dropout:rate=0.5", **LETTER_SETTINGS)


def test_another_edit_is_another_run():
    model, how = tiny(), {"labels": LABELS, "template": TEMPLATE, "out": "run"}
    primacy.audit(rows(2), model, edit="window:size=9", **how)
    primacy.audit(rows(2), model, edit=["Window: keep=0, size=9"], **how)
    for other in ("window:size=8", None):
        with pytest.raises(primacy.InputError, match="edits"):
            primacy.audit(rows(2), model, edit=other, **how)


def test_inserted_tokens_count_against_the_window():
    with pytest.raises(primacy.InputError, match="window is 100"):
        primacy.audit(
            rows(1), tiny("gpt2", n_positions=100), labels=LABELS, template=TEMPLATE, edit="sink-tokens:count=20"
        )


def test_only_a_local_model_takes_an_edit():
    with pytest.raises(primacy.InputError, match="--edit does not apply to a function"):
        primacy.audit(rows(1), str, labels=LABELS, edit="window:size=9")


class WithoutSink(primacy.Fix):
    name: str = "without-sink"

    def decide(self, case):
        (answer,) = yield [primacy.Ask(case.order, edits=["scale:weight=0,from=list"])]
        return primacy.Decision(answer.choice)


def test_a_fix_can_ask_for_an_edit_and_a_saved_fix_keeps_the_runs():
    model = planted(by_sink=1)
    data = [row | {"label": "red"} for row in LETTER_ROWS]
    result = primacy.fix(data, model, fixes=[WithoutSink()], edit="window:size=999", **LETTER_SETTINGS)
    spem = {entry.name: entry.spem.value for entry in result.fixes}
    assert spem["none"] > 0.04 > spem["without-sink"]
    assert json.loads((result.folder / "fix.json").read_text())["settings"]["edit"] == "window:size=999"
    assert primacy.load_fix(result.folder, model)("0").status == "ok"
