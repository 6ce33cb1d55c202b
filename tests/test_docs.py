"""The manual's commands are ones that primacy takes, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from primacy.cli.commands import build
from primacy.experiments.table import TABLE

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("examples/*.md")), *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = {name: build(row.load()) for name, row in TABLE.items()}


def commands(page):
    text = page.read_text("utf-8").replace("\\\n", " ")
    lines = re.findall(r"^ *(?:torchrun .*-m )?primacy ([a-z].*)$", text, re.MULTILINE)
    return [shlex.split(line.replace("graph search", "'graph search'"), comments=True) for line in lines]


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_documented_command_parses_and_every_command_is_documented():
    documented = [words for page in PAGES for words in commands(page)]
    for name, *arguments in documented:
        COMMANDS[name].make_context(name, arguments)
    assert {name for name, *_ in documented} >= COMMANDS.keys() - {"demo", "report"}


def test_every_flag_is_in_the_manual():
    manual = " ".join(page.read_text("utf-8") for page in PAGES)
    named = set(re.findall(r"--[a-z][a-z-]*", manual))
    assert [
        one.opts
        for command in COMMANDS.values()
        for one in command.params
        if one.opts[0].startswith("--") and not named & {*one.opts, *one.secondary_opts}
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)
