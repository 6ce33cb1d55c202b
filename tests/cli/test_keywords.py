"""Each flag is a keyword of its command's function, and a run always leaves its summary and its page."""

import inspect
import json
import resource
import typing
from pathlib import Path

import pytest
import typer
from choosers import TEMPLATE, first, right, rows
from commands import primacy as command
from commands import write_csv

import primacy
from primacy.cli.main import app

COMMANDS = typer.main.get_command(app).commands
OUTPUT_AND_GATES = {"json", "csv", "max_flip_rate", "max_spem"}


def keywords(function):
    hints, names = typing.get_type_hints(function), set()
    for name, parameter in inspect.signature(function).parameters.items():
        spread = parameter.kind == parameter.VAR_KEYWORD
        names |= set(typing.get_args(hints[name])[0].__annotations__) if spread else {name}
    return names


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_a_keyword(name):
    flags = {param.opts[0][2:].replace("-", "_") for param in COMMANDS[name].params if param.opts[0].startswith("--")}
    taken = keywords(getattr(primacy, name)) | (keywords(primacy.graph_search) if name == "graph" else set())
    taken |= {"pattern"} if "reader" in taken else set()  # which also takes a function
    assert (flags | {"progress"}) - OUTPUT_AND_GATES - taken == set()


def test_a_name_with_an_escape_character_is_drawn():
    models = [{"model": first, "name": "red\x1b[31m"}, {"model": right, "name": "plain"}]
    result = primacy.study(
        {"models": models, "data": [{"data": rows(12), "name": "rows"}], "settings": {"template": TEMPLATE}}
    )
    assert "<svg" in result.report.read_text() and "\x1b" not in result.report.read_text()


@pytest.mark.slow
def test_a_page_is_made_under_a_limit_on_address_space():
    write_csv("log.csv", [{"item": n // 2, "order": "a|b" if n % 2 else "b|a", "choice": "a"} for n in range(40)])

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (8 * 2**30,) * 2)

    assert command("analyze", "log.csv", "--out", "run", preexec_fn=cap)[0] == 0
    assert json.loads(Path("run/summary.json").read_text())["items"] == 20
    assert "20 items" in Path("run/report.html").read_text()
