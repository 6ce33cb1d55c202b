"""Every command loses nothing, leaks nothing, and never passes old answers off as new."""

import json
import re
import shutil
import stat
from pathlib import Path

import pytest
from choosers import LABELS, TEMPLATE, rows
from commands import KEY, write_csv
from mock_server import MockServer
from planted import planted
from scenarios import HOSTED, SYSTEM, TOKEN, Service, arguments, digest, write_inputs
from tiny_models import tiny_encoder
from typer.testing import CliRunner

import primacy
from primacy.cli.main import app
from primacy.experiments.table import TABLE
from primacy.render import charts as drawing

# Each of the rest, with a file that it reads.
OTHERS = {
    "analyze": ("analyze log.csv", "log.csv"),
    "sinks": ("sinks --model {model} --corpus corpus.txt", "corpus.txt"),
    "explain": ("explain data.csv --model {model}", "data.csv"),
    "twins": ("twins recipe.yaml", "recipe.yaml"),
    "graph": ("graph near.py:near --nodes 8", "near.py"),
}
READ = {"depth": "questions.jsonl", "study": "study.yaml", "probe": None}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for part in planted():
        part.save_pretrained(folder / "model")
    return {"model": folder / "model", "encoder": tiny_encoder(folder / "encoder")}


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setattr(drawing, "can_draw", lambda: False)
    with Service() as server:
        yield server


@pytest.fixture
def run(service, models):
    write_inputs(service)

    def command(name, *more):
        if name in HOSTED:
            words = arguments(name, service, models["encoder"]) + ["--trust", "127.0.0.1"] * (name == "study")
        else:
            words = [word.format(**models) for word in OTHERS.get(name, [name])[0].split()]
        before = len(service.requests)
        result = CliRunner().invoke(app, [*words, *map(str, more)])
        result.calls, result.said = len(service.requests) - before, " ".join(result.output.split())
        return result

    return command


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_every_command_is_covered():
    """The demo reads no file of the user's, and writes only its folder."""
    assert {name.split()[0] for name in TABLE} == {*HOSTED, *OTHERS, "predict", "report", "compare", "demo"}


@pytest.mark.parametrize("name", [*HOSTED, *OTHERS])
def test_no_output_replaces_an_input_or_a_record(run, name):
    read = OTHERS[name][1] if name in OTHERS else READ.get(name, "data.csv")
    if read:
        Path("link.csv").symlink_to(read)
    before = contents()
    for output in [*([read, "link.csv"] if read else []), "run/trials.jsonl", "run/config.json"]:
        result = run(name, "--out", "run", "--csv", output)
        assert (result.exit_code, result.calls) == (2, 0) and "would lose it" in result.said, result.said
        assert contents() == before


@pytest.mark.slow
def test_report_compare_and_predict_replace_no_input_or_record(run, service):
    assert run("fix", "--out", "contest").exit_code == run("audit", "--out", "audit").exit_code == 0
    write_csv("new.csv", rows(3))
    before = contents()
    for output in ["data.csv", "audit/trials.jsonl", "contest/calls.jsonl", "contest/fix.json"]:
        predicted = run("predict", "new.csv", "--fix", "contest", "--base-url", service.url, "--out", output)
        compared = run("compare", "audit", "audit", "--csv", output)
        for result in (predicted, compared, run("report", "audit", "--csv", output)):
            assert (result.exit_code, result.calls) == (2, 0) and "would lose it" in result.said, result.said
    assert contents() == before


@pytest.mark.parametrize("name", HOSTED)
def test_an_interrupted_run_resumes_and_a_finished_one_is_asked_again(run, service, name):
    whole = run(name).calls
    first = contents("runs")
    service.lasts = len(service.requests) + whole // 2
    assert run(name).exit_code == 3
    service.lasts = 10**9
    resumed = run(name)
    # A study goes on after a cell fails, and so has reached its end.
    assert (resumed.exit_code, resumed.calls) == (0, whole if name == "study" else whole - whole // 2)
    assert whole > 0 and first.items() <= contents("runs").items()


@pytest.mark.parametrize("name", HOSTED)
def test_a_named_folder_gives_its_old_answers_with_their_date_and_keeps_its_modes(run, name):
    assert run(name, "--out", "run", "--csv", "rows.csv").exit_code == 0
    files = [Path("rows.csv"), *(path for path in contents("run") if path.name != ".lock")]
    for path in files:
        path.chmod(0o600)
    again = run(name, "--out", "run", "--csv", "rows.csv")
    assert (again.exit_code, again.calls) == (0, 0) and re.search(r"first ended on \d{4}-\d\d-\d\d", again.said)
    assert "first ended on" in Path("run/report.html").read_text()
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


@pytest.mark.parametrize("name", HOSTED)
def test_a_run_stops_when_the_served_model_changes(run, service, name):
    def change(received):
        service.served = "m-v1" if len(service.requests) <= 4 else "m-v2"

    service.check = change
    stopped = run(name)
    assert stopped.exit_code == 3 and "m-v2" in stopped.said and "m-v1" in stopped.said
    paid = contents("runs")
    assert run(name).exit_code == 0 and paid.items() <= contents("runs").items()
    served = [json.loads(path.read_text())["observed"].get("served_model") for path in Path().rglob("config.json")]
    assert sorted(filter(None, served)) == ["m-v1", "m-v2"]


def test_a_gate_never_passes_on_old_answers(run, service):
    gate = ["--max-flip-rate", "0.6"]
    assert run("audit", *gate).exit_code == run("audit", *gate, "--out", "run").exit_code == 0
    service.slot = 0
    assert run("audit", *gate).exit_code == 1
    refused = run("audit", *gate, "--out", "run")
    assert (refused.exit_code, refused.calls) == (2, 0) and "primacy report run" in refused.said
    assert run("report", "run", *gate).exit_code == 0


def test_a_function_that_always_fails_on_one_item_is_still_asked_afresh():
    Path("slot.txt").write_text("0")

    def model(prompt):
        if "message 3\n" in prompt:
            raise ValueError("not this one")
        return prompt.splitlines()[0].removeprefix("Pick: ").split("|")[int(Path("slot.txt").read_text())]

    def audit(**more):
        return primacy.audit(rows(30), model, template=TEMPLATE, progress=False, **more)

    assert audit().effects == audit(out="run").effects == ["primacy"]
    Path("slot.txt").write_text("-1")
    assert audit().effects == ["recency"]
    with pytest.raises(primacy.InputError, match="cannot pass a gate"):
        audit(out="run").gate(max_flip_rate=1)


@pytest.mark.parametrize("name", [*HOSTED, "analyze"])
def test_the_page_holds_nothing_private(run, name):
    result = run(name, "--out", "run")
    assert result.exit_code == 0, result.said
    stored = {path: text.decode() for path, text in contents("run").items()}
    assert not any(TOKEN in text or KEY in text for text in [result.said, *stored.values()])
    forwarded = [text for path, text in stored.items() if path.name in ("report.html", "summary.json")]
    assert forwarded and not any("zq" in text for text in forwarded)
    assert "zqitem" not in stored.get(Path("run/fix.json"), "")


def test_the_examples_have_a_page_that_says_what_it_holds(run, service):
    service.slot = 0
    run("audit", "--out", "run")
    examples = Path("run/examples.html").read_text()
    assert all(text in examples for text in ("zqitem", SYSTEM, LABELS[0], "holds your data"))
    assert 'href="examples.html"' in Path("run/report.html").read_text()


def test_a_file_sends_nothing_to_a_host_that_the_user_has_not_named(run, service, monkeypatch):
    assert run("fix", "--out", "contest").exit_code == 0
    for words in (["study", "study.yaml"], ["predict", "data.csv", "--fix", "contest"]):
        before = len(service.requests)
        refused = CliRunner().invoke(app, words)
        assert (refused.exit_code, len(service.requests)) == (2, before) and "127.0.0.1" in refused.output
        with monkeypatch.context() as patch:
            patch.setenv("OPENAI_BASE_URL", service.url)
            assert CliRunner().invoke(app, words).exit_code == 0 and len(service.requests) > before
    with MockServer() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.openai_url)
        assert run("predict", "data.csv", "--fix", "contest").exit_code == 2 and not other.requests


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("study", {"models": ["{model}"], "data": ["data.csv"], "edits": ["graph:kind=own.py:near"]}),
        ("study", {"models": [{"model": "{model}", "edit": "graph:kind=own.py:near"}], "data": ["data.csv"]}),
        ("twins", {"preset": "smoke", "variants": {"near": {"graph": "own.py:near"}}}),
    ],
)
def test_a_file_runs_no_code_that_the_user_has_not_named(run, models, command, file):
    Path("own.py").write_text("open('ran', 'w').close()\n" + Path("near.py").read_text())
    Path("file.json").write_text(json.dumps(file).replace("{model}", str(models["model"])))
    for dry in ([], ["--dry-run"]):
        refused = CliRunner().invoke(app, [command, "file.json", *dry])
        assert refused.exit_code == 2 and "--trust own.py" in refused.output and not Path("ran").exists()
    assert CliRunner().invoke(app, [command, "file.json", "--dry-run", "--trust", "own.py"]).exit_code == 0


def test_a_study_cannot_trust_a_models_code_for_the_user(run, models):
    model = {"model": str(models["model"]), "trust_remote_code": True}
    Path("file.json").write_text(json.dumps({"models": [model], "data": ["data.csv"]}))
    with pytest.raises(primacy.InputError, match="would run the code that comes with"):
        primacy.study("file.json")


@pytest.mark.parametrize("name", [*HOSTED, "sinks", "explain", "twins"])
def test_a_dry_run_asks_and_writes_nothing(run, name):
    before, result = contents(), run(name, "--dry-run", "--json")
    assert (result.exit_code, result.calls) == (0, 0), result.said
    assert json.loads(result.stdout) and contents() == before


@pytest.mark.parametrize("name", HOSTED)
def test_a_run_that_the_first_release_left_half_done_resumes_with_no_call_repeated(run, service, name):
    sample = Path(__file__).parents[1] / "samples" / "unfinished-format-1" / name
    shutil.copytree(sample / "runs", "runs")
    for path in Path("runs").rglob("config.json"):
        path.write_text(re.sub(r"http://127.0.0.1:\d+", service.anthropic_url, path.read_text()))
    (folder,) = Path("runs").iterdir()
    assert run("report", folder).exit_code in (0, 2)  # only some kinds of run can be reported unfinished
    result = run(name, *["--out", folder] * (name == "study"))  # a study's folder goes by its file's path
    assert result.exit_code == 0 and list(Path("runs").iterdir()) == [folder], result.said
    asked, paid = [request.prompt for request in service.requests], json.loads((sample / "paid.json").read_text())
    assert asked and paid and set(map(digest, asked)).isdisjoint(paid)
