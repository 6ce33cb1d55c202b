"""A saved fix, loaded and applied."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from choosers import trials
from contests import contest, leans_first
from fix_calibration import additive, labels, merit, rows
from tiny_models import CHAT, tiny

import primacy
from primacy.experiments.fix.remedies import Entry, built_in

SAMPLE = Path(__file__).parents[1] / "samples" / "contest-format-1"
BIASED = additive(8, leans_first)


class Ends(primacy.Fix):
    name: str = "ends"

    def decide(self, case):
        answers = yield [primacy.Ask(order, scores=True) for order in (case.order, case.order[::-1])]
        totals = [a + b for a, b in zip(answers[0].logprobs, answers[1].logprobs, strict=True)]
        return primacy.Decision(np.argmax(totals))


def held_out(folder, name):
    lines = (one for one in trials(folder) if (one["fix"], one["part"], one["draw"]) == (name, "held_out", 0))
    return {one["item"]: one["choice"] for one in lines}


def edit(**changes):
    path = Path("run/fix.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def saved():
    assert contest(BIASED, "slot-prior", options=8).recommended == "slot-prior"
    return "run"


def test_a_text_a_row_and_a_batch_get_the_unbiased_option(saved):
    classify = primacy.load_fix(saved, BIASED)
    texts = [f"message {number}" for number in range(1000, 1300)]
    batch = classify(texts)
    assert [one.option for one in batch] == [max(labels(8), key=lambda o: merit(o, n, 8)) for n in range(1000, 1300)]
    assert classify(texts[5]).option == classify({"text": texts[5]}).option == batch[5].option
    assert classify([]) == []
    right = sum(one.choice == number % 8 for number, one in enumerate(batch, 1000)) / len(batch)
    assert sum(one.confidence for one in batch) / len(batch) == pytest.approx(right, abs=0.12)


def test_a_fix_of_your_own_competes_and_is_loaded_with_its_class():
    result = contest(BIASED, [Ends()], options=8)
    assert result.recommended == "ends"
    with pytest.raises(primacy.InputError, match=r"kinds=\[Ends\]"):
        primacy.load_fix("run", BIASED)
    found = primacy.predict(rows(160, 8), primacy.load_fix("run", BIASED, kinds=[Ends]), progress=False)
    assert held_out(result.folder, "ends").items() <= {one.item: one.choice for one in found}.items()


def test_another_model_or_other_labels_warn(saved):
    with pytest.warns(UserWarning, match="model differs"):
        primacy.load_fix(saved, additive(8, leans_first, seed=1))
    with pytest.warns(UserWarning, match="1 new, 0 gone"):
        classify = primacy.load_fix(saved, BIASED, labels=labels(9))
    assert classify("message 3").option in labels(9)


def test_a_blank_text_in_a_batch_is_refused_and_never_shifts_the_rest(saved):
    with pytest.raises(primacy.InputError, match="1 of these items"):
        primacy.load_fix(saved, BIASED)(["message 1", " ", "message 2"])


def test_one_reply_without_scores_is_no_answer_and_spoils_no_other(saved):
    with pytest.warns(UserWarning, match="model differs"):
        classify = primacy.load_fix(saved, lambda prompt: "L01" if "message 0" in prompt else BIASED(prompt))
    assert [classify(f"message {number}").status for number in range(3)] == ["unparsed", "ok", "ok"]


def test_the_fix_of_an_earlier_contest_is_kept_with_a_warning(saved):
    with pytest.raises(primacy.InputError, match="max-calls"):
        contest(BIASED, "vote-3", options=8, max_calls=1)
    with pytest.warns(UserWarning, match="unfinished"):
        assert primacy.load_fix(saved, BIASED).name == "slot-prior"


@pytest.mark.filterwarnings("error")
def test_a_loaded_model_given_again_keeps_its_settings_and_its_held_out_choices():
    model = tiny(chat=CHAT)
    result = contest(model, "average-2", items=16, system="Be brief.", normalise="character")
    for name, kind, fields in [("none", "NoFix", {}), ("average-2", "Average", {"name": "a", "orders": 2})]:
        edit(kind=kind, fields=fields)
        found = primacy.predict(rows(16, 4), primacy.load_fix("run", model), progress=False)
        assert held_out(result.folder, name).items() <= {one.item: one.choice for one in found}.items()


def test_a_function_must_be_given_again(saved):
    with pytest.raises(primacy.InputError, match="Give that model again"):
        primacy.load_fix(saved)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 99}, "Upgrade primacy"),
        ({"config": None}, "damaged"),
        ({"fields": {"log_prior": "x"}}, "do not fit SlotPrior"),
        ({"kind": "os.system"}, "your own class"),
    ],
)
def test_a_damaged_or_later_fix_is_refused(saved, changes, message):
    edit(**changes)
    with pytest.raises(primacy.InputError, match=message):
        primacy.load_fix(saved, BIASED)


@pytest.mark.slow
def test_a_local_decoder_computes_each_order_s_list_once_and_never_cuts_an_item():
    model = tiny(max_position_embeddings=500)
    contest(model, "none", items=12, options=70, labels=labels(70))
    edit(kind="Vote", fields={"name": "vote-12", "orders": 12})
    classify = primacy.load_fix("run", model)
    engine, spent = classify.model.engine, []
    for text in ("message one", "another text"):
        before = engine.tokens
        classify(text)
        spent.append(engine.tokens - before)
    assert spent[0] - spent[1] >= 12 * len("|".join(labels(70))) * 0.9
    assert [one.status for one in classify(["long " * 100, "short"])] == ["error", "ok"]


@pytest.mark.filterwarnings("ignore:The model differs")
@pytest.mark.parametrize("sample", [SAMPLE, SAMPLE.with_name("contest-format-2"), SAMPLE.with_name("contest-format-3")])
def test_a_stored_contest_and_fix_open_whole(sample):
    shutil.copytree(sample, "run")
    stored = json.loads(Path("run/summary.json").read_text())
    assert primacy.report("run").recommendation == stored["recommendation"]
    found = primacy.predict(rows(72, 8), primacy.load_fix("run", BIASED), progress=False)
    assert held_out(sample, stored["recommended"]).items() <= {one.item: one.choice for one in found}.items()


@pytest.mark.filterwarnings("ignore:The model differs")
def test_every_kind_of_fix_saved_in_format_1_still_decides_as_it_did():
    shutil.copytree(SAMPLE, "run")
    kinds = json.loads((SAMPLE.parent / "fix-kinds-format-1.json").read_text())
    assert {one["kind"] for one in kinds} <= {type(fix).__name__ for fix in built_in(Entry(20))}
    for one in kinds:
        edit(kind=one["kind"], fields=one["fields"])
        with pytest.warns(UserWarning, match="labels differ"):
            classify = primacy.load_fix("run", additive(20, leans_first), labels=labels(20))
        if one["choices"]:  # the others need a local model
            assert [found.choice for found in classify([row["text"] for row in rows(6, 20)])] == one["choices"]
