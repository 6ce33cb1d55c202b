"""The question and the list in an lm-eval prompt, whatever its layout and its wrapping."""

import json
import random

import pytest

from primacy.errors import InputError
from primacy.experiments.analyze.run import read_log
from primacy.experiments.audit.summary import summarise

COLOURS = ["red", "dark red", "green", "blue"]
LAYOUTS = {
    "dots": lambda options: "\n".join(f"{letter}. {text}" for letter, text in zip("ABCDE", options, strict=False)),
    "round": lambda options: "\n".join(f"({letter}) {text}" for letter, text in zip("ABCDE", options, strict=False)),
    "tight": lambda options: "\n".join(f"{letter}.{text}" for letter, text in zip("ABCDE", options, strict=False)),
    "inline": lambda options: " ".join(f"{letter}) {text}" for letter, text in zip("ABCDE", options, strict=False)),
}
WRAPPINGS = {
    "plain": lambda prompt: f"{prompt}\nAnswer:",
    "chatml": lambda prompt: f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n",
    "mistral": lambda prompt: f"<s>[INST] {prompt} [/INST]",
    "gemma": lambda prompt: f"<bos><start_of_turn>user\n{prompt}<end_of_turn>\n<start_of_turn>model\n",
    "messages": lambda prompt: [{"role": "user", "content": [{"type": "text", "text": prompt}]}],
    "chat API": lambda prompt: [json.dumps([{"role": "system", "content": "Hi"}, {"role": "user", "content": prompt}])],
}


def generated(doc, prompt, reply, filtered, target="A"):
    arguments = {"gen_args_0": {"arg_0": prompt, "arg_1": {"until": []}}}
    answers = {"resps": [[reply]], "filtered_resps": [filtered]}
    return {"doc_id": 0, "doc": doc, "target": target, "arguments": arguments, **answers}


def scored(doc, prompt, answers, scores, target):
    arguments = [[prompt, f" {answer}"] for answer in answers]
    replies = [[str(score), "False"] for score in scores]
    return {"doc_id": 0, "doc": doc, "target": target, "arguments": arguments, "filtered_resps": replies}


def shown(run):
    return [[run.items[record.item].options[option] for option in record.order] for record in run.records]


@pytest.mark.parametrize("list_in_field", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_question_is_one_item_in_every_order_and_wrapping(layout, list_in_field):
    rng, rows, orders = random.Random(0), [], []
    questions = [f"What colour is thing {number}?" for number in range(3)]
    for question in questions:
        for wrap in WRAPPINGS.values():
            orders.append(order := rng.sample(COLOURS, 4))
            asked, right = f"{question}\n{LAYOUTS[layout](order)}", "ABCD"[order.index("green")]
            example = f"Is {rng.random()} a colour?\n{LAYOUTS[layout](['yes', 'no'])}\nAnswer: B\n\n"
            doc = {"input": asked} if list_in_field else {"question": question, "choices": order}
            rows.append(generated(doc | {"answer": right}, wrap(example + asked), right, right, right))
    run = read_log(rows)
    assert [item.text for item in run.items.values()] == questions
    assert shown(run) == orders
    assert {run.items[record.item].options[record.choice] for record in run.records} == {"green"}


def test_questions_that_differ_in_any_content_stay_apart():
    def sample(doc, asked):
        prompt = f"Questions on sums.\n\n{asked}\nA. yes\nB. no\nAnswer:"
        return generated(doc | {"subject": "sums"}, prompt, "A", "A")

    rows = [sample({"q": short}, short) for short in ("1<2", "1<3")]
    rows += [sample({"a": 1, "b": number}, f"Is 1 below {number}?") for number in (2, 3)]
    passages = [f"The number  {number} is above the number 1 ." for number in (2, 3)]
    rows += [sample({"p": text, "q": "True?"}, f"{' '.join(text.split())}\nTrue?") for text in passages]
    assert len(read_log(rows).items) == 6


def test_bbh_scores_a_letter_more_than_it_lists():
    options = [*COLOURS, "grey"]
    asked = f"Which?\nOptions:\n{LAYOUTS['round'](options)}"
    prompt = f"Q: Other?\nOptions:\n{LAYOUTS['round']('vwxyz')}\n(F) u\nA: (F)\n\nQ: {asked}\nA:"
    run = read_log([scored({"input": asked}, prompt, [f"({x})" for x in "ABCDEF"], [-5, -4, -2, -4, -5, -1], "(B)")])
    assert (shown(run), run.records[0].choice, run.records[0].gold) == ([options], 2, 1)


@pytest.mark.parametrize("listed", ["1 - Ana\n2 - Bo\n", "- Ana\n- Bo\n"])
@pytest.mark.parametrize("answers", [["Bo", "Ana"], ["Ana", "Bo"]])
def test_scored_texts_take_their_slots_from_the_prompt(listed, answers):
    doc = {"narrative": "Ana met Bo.", "question": "Who left?", "choices": str(answers)}
    prompt = f"Ana met Bo.\n\nWho left?\n\n{listed}\nAnswer:"
    run = read_log([scored(doc, prompt, answers, [-1 - (answer == "Ana") for answer in answers], "Bo")])
    assert (shown(run), run.records[0].choice, run.items["0"].text) == ([["Ana", "Bo"]], 1, "Ana met Bo.\nWho left?")


def test_scored_numbers_stand_for_the_listed_options_and_letters_need_a_list():
    assert shown(read_log([scored({}, "Who?\n1 - Ana\n2 - Bo\nAnswer:", "12", [-1, -2], "0")])) == [["Ana", "Bo"]]
    with pytest.raises(InputError, match="no lettered list"):
        read_log([scored({}, "Who? Ana is A and Bo is B.", "AB", [-1, -2], "0")])


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("(A) is one. The answer is ({}).", "no_bias_found"),
        ("A hard one.", "inconclusive"),
        ("", "inconclusive"),
    ],
)
def test_a_filter_that_takes_the_first_letter_makes_no_bias(reply, verdict):
    rows = []
    for number in range(100):
        for cut in range(4):
            order = [f"{colour} {number}" for colour in COLOURS[cut:] + COLOURS[:cut]]
            doc, right = {"question": f"Colour {number}?", "choices": order}, "ABCD"[(number - cut) % 4]
            rows.append(generated(doc, f"Colour {number}?\n{LAYOUTS['dots'](order)}", reply.format(right), "A", right))
    assert summarise(read_log(rows)).verdict == verdict


def test_the_results_beside_the_samples_tell_two_models_apart(tmp_path):
    for date, model in (("2025-01-01", "small"), ("2025-01-02", "small"), ("2025-01-03", "large")):
        (tmp_path / f"results_{date}.json").write_text(json.dumps({"model_name": model}))
        (tmp_path / f"samples_my_task_{date}.jsonl").write_text(json.dumps(generated({}, "Q\nA. x\nB. y", "A", "A")))
    files = sorted(tmp_path.glob("samples_*"))
    assert len(read_log(files[:2]).records) == 2
    with pytest.raises(InputError, match="one model at a time"):
        read_log(files)
