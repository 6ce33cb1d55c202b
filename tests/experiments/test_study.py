"""`study`, on grids of choosers whose effects are known."""

import csv
import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import transformers
from choosers import TEMPLATE, first, right, rows, shown, trials
from commands import primacy as command
from commands import write_csv
from firthmodels import FirthLogisticRegression
from mock_server import MockServer, error
from tiny_models import tiny, tiny_encoder

import primacy
from primacy.experiments.study.grid import read_study

ROOT = Path(__file__).parents[2]
SMALL = {"settings": {"template": TEMPLATE}, "data": [{"data": rows(60), "name": "tickets"}]}


def last(prompt):
    return shown(prompt)[-1]


def study(config, **settings):
    return primacy.study(config, progress=False, **settings)


def chooser(leaning, slot):
    return lambda prompt: shown(prompt)[slot] if zlib.crc32(prompt.encode()) % 100 < leaning else right(prompt)


@pytest.mark.slow
def test_cells_come_in_the_files_order_and_each_is_the_audit_that_it_names():
    data = [*SMALL["data"], {"data": rows(40), "name": "few", "orders": 3}]
    result = study(SMALL | {"models": [last, first, right], "data": data}, out="study")
    assert [(one.model, one.data, one.effects) for one in result.cells] == [
        (model, name, effects)
        for model, effects in (("last", ["recency"]), ("first", ["primacy"]), ("right", []))
        for name in ("tickets", "few")
    ]
    alone = primacy.audit(rows(40), first, template=TEMPLATE, orders=3, progress=False)
    assert alone.to_dict().items() <= result.to_dict()["cells"][3].items()
    assert primacy.report(Path("study/cells", result.cells[3].folder)).summary == alone.summary
    assert [(one.cells, one.corrected) for one in result.counts] == [(2, 2), (0, 0), (2, 2), (0, 0)]
    assert result.inconclusive == 2  # so few items cannot show that a model is fair
    assert all(one.p_value <= one.p_corrected <= 1 for one in result.cells)
    assert primacy.report("study").summary == result.summary


@pytest.mark.slow
def test_a_sure_effect_survives_the_correction_for_many_cells():
    """An audit's p-value stops at 0.001, and 60 times that is over 5%."""
    result = study(SMALL | {"models": [{"model": first, "name": n} for n in range(60)]}, limit=9)
    assert result.counts[0].corrected == 60 and result.regression.fits[0].withheld == "every cell has this outcome"


@pytest.mark.slow
def test_a_separated_table_is_named_and_gets_the_estimates_of_another_implementation():
    sizes = np.geomspace(1e8, 1e11, 12).round()
    leanings = np.random.default_rng(0).integers(35, 90, 12).tolist()
    models = [
        {"model": chooser(leaning, 0 if size > 3e9 else -1), "name": n, "parameters": size, "family": "ab"[n % 2]}
        for n, (size, leaning) in enumerate(zip(sizes.tolist(), leanings, strict=True))
    ]
    result = study(SMALL | {"models": models})
    fit = result.regression.fits[0]
    assert (fit.outcome, fit.events, fit.separation, fit.separated_by[0]) == ("primacy", 6, "complete", ("size",))
    table = [[c.family == "b", np.log10(c.parameters), c.accuracy.value, c.flip_rate.value] for c in result.cells]
    theirs = FirthLogisticRegression(max_iter=500).fit(np.array(table), sizes > 3e9)
    assert [term.name for term in fit.terms] == ["intercept", "family b", "size", "accuracy", "flip rate"]
    assert [term.coefficient.value for term in fit.terms] == pytest.approx([theirs.intercept_, *theirs.coef_], abs=1e-3)
    assert np.isfinite([[term.coefficient.low, term.coefficient.high] for term in fit.terms]).all()
    assert "Separation, complete: primacy is split by size" in result.report.read_text()


@pytest.mark.slow
def test_one_model_a_family_leaves_size_out_and_says_so():
    models = [{"model": chooser(70, n), "name": n, "parameters": f"{n + 2}B", "family": f"f{n}"} for n in (0, -1)]
    result = study(SMALL | {"models": models, "data": [{"data": rows(40 + n), "name": n} for n in range(4)]})
    assert result.regression.redundant == {"size": ("family",)} and result.cells[0].parameters == 2 * 10**9
    assert "Collinearity: size follows from family" in result.report.read_text()


@pytest.mark.slow
def test_the_command_goes_on_past_failed_cells_and_resumes_them():
    Path("work").mkdir()
    write_csv("work/=tickets.csv", rows(30))
    Path("work/pick.txt").write_text(TEMPLATE)
    refusing = {"down"}

    def check(received):
        return error(401, "no such key") if received.body["model"] in refusing else None

    with MockServer(first, check=check) as server:
        Path("work/study.yaml").write_text(
            f"models: [openai:down, {{model: 'openai:up', name: '<b>[/up]'}}]\ndata: [=tickets.csv, later.csv]\n"
            f"prompts: [pick.txt]\nsettings: {{base-url: '{server.openai_url}', dtype: float32, repeats: 1}}\n"
        )
        study = ("study", "work/study.yaml", "--trust", server.openai_url, "--out", "runs/study")
        status, out, _ = command(*study, "--dry-run", "--json")
        assert (status, [one["calls"] for one in json.loads(out)["cells"]], server.requests) == (2, [60, 0, 60, 0], [])
        status, out, err = command(*study, "--json", "--csv", "cells.csv")
        cells = json.loads(out)["cells"]
        assert (status, [one["effects"] for one in cells]) == (3, [[], [], ["primacy"], []])
        assert cells[0].keys() == cells[2].keys() and "later.csv does not exist" in cells[1]["error"] and "401" in err
        with Path("cells.csv").open(encoding="utf-8-sig") as file:
            row = list(csv.DictReader(file))[2]
        assert (row["data"], row["chosen_slot"]) == ("'=tickets.csv", "1")

        refusing.clear()
        write_csv("work/later.csv", rows(10))
        before = len(server.requests)
        status, out, _ = command(*study)
        assert (status, len(server.requests) - before) == (0, 60 + 20 + 20) and "<b>[/up]" in out
    (page,) = Path("runs").glob("*/report.html")
    assert "<b>[/up]" not in page.read_text() and f'href="cells/{cells[2]["folder"]}/report.html"' in page.read_text()


@pytest.mark.slow
def test_a_local_model_is_loaded_once_for_its_audits_edits_and_summaries(monkeypatch):
    model, tokenizer = tiny()
    model.save_pretrained("llama"), tokenizer.save_pretrained("llama")
    loads, load = [], transformers.AutoModelForCausalLM.from_pretrained
    monkeypatch.setattr(
        transformers.AutoModelForCausalLM, "from_pretrained", lambda *a, **k: loads.append(a) or load(*a, **k)
    )
    news = {"data": [f"Story {n}." for n in range(10)], "name": "news", "task": "summaries", "max_tokens": 4}
    result = study(
        {
            "models": "llama",
            "data": [news | {"encoder": tiny_encoder(Path("bert"))}, {"data": rows(8), "name": "tickets"}],
            "prompts": ["plain", {"name": "mine", "template": TEMPLATE, "data": "tickets"}],
            "edits": ["window:size=4", "none"],
            "settings": {"scores": "all"},
        }
    )
    assert len(loads) == 1 and not result.failed
    assert [one.title for one in result.cells[::2]] == [
        "llama, window:size=4 on news",
        "llama, window:size=4 on tickets",
        "llama, mine, window:size=4 on tickets",
    ]
    assert {(one.family, one.parameters) for one in result.cells} == {("llama", model.num_parameters())}
    edited, plain = (trials(result.folder / "cells" / one.folder) for one in result.cells[4:])
    assert edited != plain == trials(primacy.audit(rows(8), "llama", template=TEMPLATE, scores="all").folder)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models: [a]", "names no data"),
        ("models: [a]\ndata: [demo]\nlimit: 3", "the key 'limit'.*settings"),
        ("models: [a, a]\ndata: [demo]", "two of the models are called 'a'"),
        ("models: [a, {name: b}]\ndata: [demo]", "models, entry 2 names no model"),
        ("models: [a]\ndata: [{data: demo, limit: many}]", "data, entry 1: limit is 'many'"),
        ("models: [a]\ndata: [{data: demo, limt: 3}]", "no setting 'limt'"),
        ("models: [a]\ndata: [{data: demo, articles: 5}]", "articles is no setting of the task audit"),
        ("models: [a]\ndata: [{data: demo, task: [depth]}]", "the task is audit or summaries"),
        ("models: [{model: a, parameters: big}]\ndata: [demo]", "parameters is 'big'"),
        ("models: [a]\ndata: [demo]\nedits: [windw]", "edits, entry 1.*windw"),
        ("models: [a]\ndata: [demo]\nprompts: [{answer: letter}]", "prompts, entry 1 needs a `name`"),
        ("models: [a]\ndata: [demo]\nprompts: [{name: p, data: dem}]", "is for the data 'dem'"),
        ("models: [a]\ndata: [demo]\nsettings: {workers: 2}", "Give it as a flag"),
        ("models: [a]\ndata: [demo]\nsettings: [limit]", "must hold names and values"),
        ("models:\n\t- a", "line 2"),
    ],
)
def test_a_fault_in_the_file_is_named_before_anything_runs(text, message):
    Path("s.yaml").write_text(text)
    with pytest.raises(primacy.InputError, match=f"s.yaml.*{message}"):
        study("s.yaml")
    assert not Path("runs").exists()


def test_the_shipped_files_are_valid():
    sizes = {"examples/study.yaml": 4, "examples/published-study.yaml": 104, "benchmarks/study.yaml": 25}
    assert {name: len(read_study(ROOT / name, {}).cells) for name in sizes} == sizes


@pytest.mark.slow
def test_the_example_study():
    result = study(ROOT / "examples/study.yaml", limit=8)
    assert (result.tested, result.cells[0].parameters) == (4, 76_961_152)


def test_a_cell_gets_only_settings_that_it_can_use_and_none_is_the_plain_one_renamed():
    read = read_study(
        {
            "models": ["some/model"],
            "data": ["demo", {"data": "news.csv", "task": "summaries"}],
            "prompts": ["plain", {"name": "letters", "answer": "letter"}],
            "edits": ["none"],
            "settings": {"max_tokens": 64, "edit": "window:size=4"},
        },
        {},
    )
    found = [(one.listed.data, one.listed.prompt, one.settings.get("max_tokens")) for one in read.cells]
    assert found == [("demo", "plain", None), ("demo", "letters", None), ("news.csv", "plain", 64)]
    assert not any(one.settings["edit"] for one in read.cells) and "answer is no setting" in read.notes[0]


def test_any_name_can_be_stored():
    assert study(SMALL | {"models": [{"model": first, "name": "m²"}]}).tested == 1
