"""Logs that lm-eval and Inspect wrote, against their own accuracy and the chooser that make_logs.py planted."""

import json
from pathlib import Path

import pytest
from samples.logs.make_logs import QUESTIONS

from primacy.errors import InputError
from primacy.experiments.analyze.quiz_logs import find_list
from primacy.experiments.analyze.run import read_log
from primacy.experiments.audit.summary import summarise

LOGS = Path(__file__).parents[1] / "samples" / "logs"
REPORTED = json.loads((LOGS / "reported.json").read_text())


def samples(name="letters"):
    return [json.loads(line) for line in (LOGS / f"lm_eval_{name}.jsonl").read_text().splitlines()]


def shown(run):
    return [[run.items[record.item].options[option] for option in record.order] for record in run.records]


def edited(folder, name, edit):
    from inspect_ai.log import read_eval_log, write_eval_log

    log = read_eval_log(LOGS / name)
    edit(log)
    write_eval_log(log, folder / "edited.json", format="json")
    return folder / "edited.json"


@pytest.mark.parametrize("name", REPORTED)
def test_accuracy_is_the_tools_own_and_each_choice_is_the_planted_one(name):
    run = read_log(LOGS / name)
    # Both tools count an unparsed reply as wrong, and lm-eval gives a tie to the first option.
    picks = [record.order[0] if record.status == "tie" else record.choice for record in run.records]
    right = [pick == record.gold for pick, record in zip(picks, run.records, strict=True)]
    assert sum(right) / len(right) == pytest.approx(REPORTED[name])
    for record in run.records:
        item = run.items[record.item]
        number, options = list(QUESTIONS).index(item.text), QUESTIONS[item.text]
        assert (item.options[record.gold], sorted(item.options)) == (options[0], sorted(options))
        assert record.choice == (None if number == 5 else record.order[0] if number % 2 else record.gold)


@pytest.mark.parametrize("name", ["lm_eval_letters.jsonl", "inspect_epochs.eval"])
def test_one_order_a_question_gives_a_warning_and_no_verdict(name):
    summary = summarise(read_log(LOGS / name))
    assert (summary.verdict, summary.flip_rate) == ("inconclusive", None)
    assert any("separate slot from content" in warning for warning in summary.warnings)


def test_two_lm_eval_logs_are_joined_by_question_whatever_their_numbers(tmp_path):
    rotated = [sample | {"doc_id": 5 - sample["doc_id"]} for sample in samples("rotated")]
    (tmp_path / "other.jsonl").write_text("".join(json.dumps(sample) + "\n" for sample in rotated))
    summary = summarise(read_log([LOGS / "lm_eval_letters.jsonl", tmp_path / "other.jsonl"]))
    assert (summary.items, summary.trials, summary.statuses["tie"]) == (6, 12, 2)
    assert summary.flip_rate.value == pytest.approx(2 / 6)  # the two questions on which it takes the first slot


def test_sorted_keys_do_not_put_the_eleventh_option_third():
    resorted = json.loads(json.dumps(samples(), sort_keys=True))
    assert list(resorted[4]["arguments"])[2] == "gen_args_10"
    assert read_log(resorted).records == read_log(samples()).records


def test_worked_examples_change_neither_the_options_nor_the_question():
    rows = samples()
    for request in (request for sample in rows for request in sample["arguments"].values()):
        request["arg_0"] = "Is ice cold?\nA. yes\nB. no\nC. maybe\nD. never\nAnswer: A\n\n" + request["arg_0"]
    assert read_log(rows).items == read_log(samples()).items


def test_one_filter_is_read_and_where_picks_another():
    path = LOGS / "lm_eval_generated.jsonl"
    assert "'strict-match'" in read_log(path).config.notes[0]
    assert [record.status for record in read_log(path, where={"filter": "strict-match"}).records] == ["unparsed"] * 6


@pytest.mark.parametrize(("target", "acc", "gold"), [("1", 1.0, "1"), ("1", 0.0, "2"), ("6", 0.0, "6")])
def test_a_target_among_numeric_options_is_settled_by_lm_evals_mark(target, acc, gold):
    sample = {"doc_id": 0, "doc": {}, "target": target, "acc": acc}
    sample["arguments"] = [["Sides?", f" {option}"] for option in "126"]
    sample["filtered_resps"] = [[score, "False"] for score in ("-1", "-2", "-inf")]
    run = read_log([sample])
    assert run.items["0"].options[run.records[0].gold] == gold
    assert "no list of the options" in run.config.notes[0]


def test_nan_is_an_error_and_twin_options_are_skipped():
    rows = samples()
    rows[0]["filtered_resps"][1][0] = "nan"
    rows[3] = json.loads(json.dumps(rows[3]).replace("shark", "whale"))
    run = read_log(rows)
    assert (run.records[0].status, run.config.skipped) == ("error", {"two options have the same text": 1})


def test_other_tasks_and_damaged_samples_get_a_message():
    sample = {"doc_id": 0, "arguments": [["2 + 2 =", {"until": []}]], "filtered_resps": ["4"]}
    with pytest.raises(InputError, match="Only multiple-choice tasks"):
        read_log([sample])
    with pytest.raises(InputError, match="row 1: this is no sample as lm-eval writes it"):
        read_log([samples()[0] | {"filtered_resps": []}])


def test_lists_in_one_line_and_options_over_several():
    assert find_list("Q: Which?\n(A) x y (B) z\nA: Let us think.", "ABC", []).options == ("x y", "z")
    assert find_list("A) if x:\n  1\nB) if x:\n  2\nGo", "AB", ["if x:\n  1", "if x:\n  2"]).options[1] == "if x:\n  2"


def test_inspect_epochs_are_repeats_and_logs_are_joined():
    epochs = LOGS / "inspect_epochs.eval"
    assert [record.repeat for record in read_log(epochs).records] == [0] * 6 + [1] * 6
    assert len(read_log(epochs, where={"epoch": "2"}).records) == 6
    run = read_log([epochs, LOGS / "inspect_shuffled_choices.json"])
    assert (len(run.items), len(run.records)) == (6, 18)


def test_the_old_shuffle_is_recovered_from_the_event_or_the_score_or_else_refused(tmp_path):
    def drop_events(log):
        for sample in log.samples:
            sample.events = []

    def drop_both(log):
        drop_events(log)
        log.samples[1].scores["choice"].explanation = None

    name = "inspect_old_shuffle.eval"
    run = read_log(LOGS / name)
    assert len({(record.item, record.order) for record in run.records}) > 12
    assert shown(read_log(edited(tmp_path, name, drop_events))) == shown(run)
    with pytest.raises(InputError, match=r"row 2: .*shuffle=True"):
        read_log(edited(tmp_path, name, drop_both))


def test_another_model_and_a_damaged_log_are_refused(tmp_path):
    epochs = LOGS / "inspect_epochs.eval"
    other = edited(tmp_path, epochs.name, lambda log: setattr(log.eval, "model", "mockllm/other"))
    with pytest.raises(InputError, match="one model at a time"):
        read_log([epochs, other])
    (tmp_path / "cut.eval").write_bytes(epochs.read_bytes()[:5000])
    with pytest.raises(InputError, match="Inspect could not read"):
        read_log(tmp_path / "cut.eval")


def test_invalidated_samples_are_left_out_and_failed_ones_give_no_choice(tmp_path):
    from inspect_ai.log import EvalError, EvalSampleLimit, ProvenanceData

    def spoil(log):
        log.samples[0].invalidation = ProvenanceData(author="me", reason="a wrong target")
        log.samples[1].limit = EvalSampleLimit(type="time", limit=60)
        log.samples[2].limit, log.samples[2].scores = EvalSampleLimit(type="token", limit=10), None
        log.samples[3].error = EvalError(message="500", traceback="", traceback_ansi="")

    run = read_log(edited(tmp_path, "inspect_shuffled_choices.json", spoil))
    assert [record.status for record in run.records] == ["cut_off", "cut_off", "error", "ok", "unparsed"]
    assert run.config.skipped == {"the sample was invalidated": 1}


@pytest.mark.parametrize(("target", "answer"), [(["A", "C"], "A"), ("AC", "A"), ("A,C", "A"), ("A", "A, B")])
def test_several_right_answers_are_refused_whatever_the_solver_is_called(tmp_path, target, answer):
    def allow_several(log):
        log.samples[1].target, log.samples[1].scores["choice"].answer = target, answer

    with pytest.raises(InputError, match=r"row 2: .*several options"):
        read_log(edited(tmp_path, "inspect_shuffled_choices.json", allow_several))


def test_one_question_about_two_pictures_is_two_items(tmp_path):
    from inspect_ai.model import ChatMessageUser, ContentImage, ContentText

    def show_pictures(log):
        log.samples = [log.samples[0].model_copy(update={"id": number}) for number in range(3)]
        for sample, picture in zip(log.samples, ("AAAA", "AAAA", "BBBB"), strict=True):
            parts = [ContentText(text="What is it?"), ContentImage(image=f"data:image/png;base64,{picture}")]
            sample.input = [ChatMessageUser(content=parts)]

    assert len(read_log(edited(tmp_path, "inspect_shuffled_choices.json", show_pictures)).items) == 2
