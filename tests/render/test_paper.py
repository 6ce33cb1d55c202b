"""What a run gives a paper: its charts, tables and method as files, its trials as rows, and all that grades it."""

import csv
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from choosers import TEMPLATE, first, right, rows
from pinned.jobs import JOBS, command

import primacy
from primacy.data.questions import Question
from primacy.render.charts import WIDE, Axis, to_svg
from primacy.render.scatter import NamedPoint, scatter_chart
from primacy.tasks.grading import Grader
from primacy.tasks.prompt import Answer

RUNS = Path(__file__).parents[1] / "samples" / "release-8bf1187" / "runs"


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", ["audit-local", "judge", "fix-local", "depth-hosted", "study", "graph"])
def test_every_chart_and_table_of_the_page_is_exported(name):
    shutil.copytree(RUNS / name, "run")
    assert command("report run --export paper")[0] == 0
    html, paper = Path("run/report.html").read_text(), Path("paper")
    for pattern, on_the_page in (
        ("chart-*.svg", "<figure"),
        ("chart-*.pdf", "<figure"),
        ("table-*.csv", "<table"),
        ("table-*.tex", "<table"),
    ):
        assert len(list(paper.glob(pattern))) == html.count(on_the_page) > 0
    assert all(ElementTree.parse(path).getroot().tag.endswith("svg") for path in paper.glob("*.svg"))
    assert all(path.read_bytes().startswith(b"%PDF") for path in paper.glob("*.pdf"))
    method = (paper / "method.txt").read_text()
    assert method.count("\n") == 1 and "with primacy 0.1.0 (" in method and " Intervals. " in method


def test_an_exported_table_holds_the_summarys_numbers():
    result = primacy.audit(rows(30), lambda prompt: min(first(prompt), "other"), template=TEMPLATE)
    (path,) = (path for path in result.export("paper") if path.match("*which-slots*.csv"))
    exported = [[float(value) for name, value in row.items() if name.startswith("Estimate")] for row in table(path)]
    assert exported == [[third.value, third.low, third.high] for _, third in result.thirds]
    share = f"{result.thirds.first.value:.1%}".replace("%", r"\%")
    assert f"First third (fair: 33.3\\%) & {share} (" in path.with_suffix(".tex").read_text()


def test_a_name_stays_text_in_latex_and_in_a_spreadsheet():
    name = r"=\input{x} 50% & $_^~#"
    grid = {"models": [{"model": first, "name": name}], "data": [{"data": rows(12), "name": "rows"}]}
    primacy.study(grid | {"settings": {"template": TEMPLATE}}).export("paper")
    (path,) = Path("paper").glob("table-1-*.csv")
    assert table(path)[0]["Model"] == f"'{name}"
    escaped = r"=\textbackslash{}input\{x\} 50\% \& \$\_\textasciicircum{}\textasciitilde{}\# &"
    assert escaped in path.with_suffix(".tex").read_text()


def test_an_export_replaces_no_input():
    Path("method.txt").write_text("\n".join(row["label"] for row in rows(6)))
    result, before = (
        primacy.audit(rows(6), first, labels="method.txt", template=TEMPLATE),
        Path("method.txt").read_text(),
    )
    with pytest.raises(primacy.InputError, match="is an input"):
        result.export(".")
    assert Path("method.txt").read_text() == before and not list(Path().glob("*.svg"))


@pytest.mark.parametrize("name", [name for name in JOBS if not re.match("sinks|probe|graph|summaries", name)])
def test_the_rows_are_the_trials(name):
    shutil.copytree(RUNS / name, "run")
    files = Path("run").rglob("measures.jsonl" if name.startswith("depth") else "trials.jsonl")
    stored = sorted(json.loads(line)["item"] for path in files for line in path.read_text().splitlines())
    result = primacy.report("run")
    result.to_csv("rows.csv")
    assert sorted(row["item"] for row in table("rows.csv")) == sorted(result.to_frame()["item"]) == stored


def test_a_depth_run_can_be_graded_again_from_its_folder():
    primacy.depth("facts", lambda prompt: prompt.split("\n")[2], lengths=3, limit=6, tactics="plain", out="run")
    sources, trials = (
        map(json.loads, Path("run", name).read_text().splitlines()) for name in ("sources.jsonl", "measures.jsonl")
    )
    questions, grades = {source["id"]: Question(**source) for source in sources}, []
    for trial in trials:
        question = questions[trial["item"]]
        grader = Grader(question, question.others[: max(trial["length"] - 1, 0)])
        grades.append(grader.grade(Answer(status="ok", reply=trial["reply"])).right)
        assert grades[-1] == trial["right"]
    assert {True, False} <= set(grades)


def test_every_point_of_a_crowded_chart_is_named_and_no_two_names_meet():
    about = [primacy.Estimate(value=0.5 + number / 1000, low=0.4, high=0.6) for number in range(20)]
    points = [NamedPoint(f"remedy-{number}", 1 + number % 2 * 4, y, "all") for number, y in enumerate(about)]
    svg = to_svg(scatter_chart(points, Axis("Cost", "~g", log=True), Axis("Accuracy"), WIDE))
    named = re.findall(r'text-anchor="(\w+)" transform="translate\(([\d.]+),([\d.]+)\)"[^>]*>(remedy-\d+)<', svg)
    assert {name for *_, name in named} == {point.name for point in points}
    spots = [(float(x) - 50 * (anchor == "end"), float(y)) for anchor, x, y, _ in named]
    assert not any(abs(x - u) < 45 and abs(y - v) < 10 for n, (x, y) in enumerate(spots) for u, v in spots[:n])


def test_a_name_with_an_escape_character_is_drawn():
    models = [{"model": first, "name": "red\x1b[31m"}, {"model": right, "name": "plain"}]
    result = primacy.study(
        {"models": models, "data": [{"data": rows(12), "name": "rows"}], "settings": {"template": TEMPLATE}}
    )
    assert "<svg" in result.report.read_text() and "\x1b" not in result.report.read_text()
