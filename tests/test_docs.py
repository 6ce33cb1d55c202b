"""The manual's commands are ones that primacy takes, its examples run, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import primacy
from primacy.cli.commands import build
from primacy.experiments.table import TABLE

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("examples/*.md")), *sorted(DOCS.rglob("*.md"))]
COMMANDS = {name: build(row.load()) for name, row in TABLE.items()}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language):
    return [body for kind, body in FENCED.findall(page.read_text("utf-8")) if kind == language]


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def commands(page):
    """Those in a shell block, and those that are indented as code."""
    indented = re.findall(r"^    (.*)$", prose(page), re.MULTILINE)
    text = "\n".join([*blocks(page, "sh"), *indented]).replace("\\\n", " ")
    lines = re.findall(r"^(?:torchrun .*-m )?primacy ([a-z].*)$", text, re.MULTILINE)
    return [shlex.split(line.replace("graph search", "'graph search'"), comments=True) for line in lines]


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def with_examples():
    for page in PAGES:
        if examples := blocks(page, "python"):
            is_slow = any("from_pretrained" in example or "llama_index" in example for example in examples)
            yield pytest.param(page, id=name_of(page), marks=[pytest.mark.slow] * is_slow)


def test_every_documented_command_parses_and_every_command_is_documented():
    documented = [words for page in PAGES for words in commands(page)]
    for name, *arguments in documented:
        COMMANDS[name].make_context(name, arguments)
    assert {name for name, *_ in documented} == COMMANDS.keys()


def test_the_reference_for_flags_is_current():
    script = runpy.run_path(str(DOCS / "tools" / "write_commands.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "Run: python docs/tools/write_commands.py"


def test_every_flag_is_in_the_reference():
    named = set(re.findall(r"--[a-z][a-z-]*", prose(DOCS / "reference" / "commands.md")))
    flags = {flag for command in COMMANDS.values() for parameter in command.params for flag in parameter.opts}
    assert {flag for flag in flags if flag.startswith("--")} - named == set()


def test_every_public_name_is_in_the_reference():
    code = " ".join(re.findall(r"`([^`]+)`", prose(DOCS / "reference" / "python.md")))
    assert set(primacy.__all__) - set(re.findall(r"\w+", code)) - TABLE.keys() - {"__version__"} == set()


@pytest.mark.parametrize("page", list(with_examples()))
def test_python_examples_run(page):
    """A page's examples run in order and share their names, as for a reader in a clone."""
    shutil.copytree(ROOT / "examples", "examples")
    names = {"__name__": "example"}
    for number, example in enumerate(blocks(page, "python"), 1):
        exec(compile(example, f"{name_of(page)}, example {number}", "exec"), names)


@pytest.mark.parametrize("page", sorted(DOCS.glob("guides/*.md")), ids=name_of)
def test_a_guide_begins_with_a_command_and_its_output(page):
    assert [kind for kind, _ in FENCED.findall(page.read_text("utf-8"))][:2] == ["sh", "text"]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_named_files_of_the_repository_exist(page):
    named = re.findall(
        r"\b(?:src|benchmarks|examples|docs|tests)/[\w/.-]+\.(?:py|yaml|j2|jsonl|csv)\b", page.read_text("utf-8")
    )
    assert [path for path in named if not (ROOT / path).exists()] == []
