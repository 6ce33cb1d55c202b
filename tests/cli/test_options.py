"""Each flag is a keyword of its command's function, and a run always leaves its summary and its page."""

import inspect
import json
import resource
from pathlib import Path

import pytest
from choosers import TEMPLATE, first, rows
from commands import primacy as command
from commands import write_csv

import primacy
from primacy.experiments.table import TABLE


@pytest.mark.parametrize("name", TABLE)
def test_every_flag_is_a_keyword_with_its_help(name):
    function = getattr(primacy, name.replace(" ", "_"))
    for declared in TABLE[name].load().options.flags():
        assert declared.keyword in inspect.signature(function).parameters
        assert declared.flag.help in function.__doc__


def test_a_mistyped_keyword_is_told_every_right_one():
    with pytest.raises(primacy.InputError, match=r"no setting 'limt'.* limit, .* template, "):
        primacy.audit(rows(6), first, limt=3)


def test_a_result_lists_its_summarys_fields():
    result = primacy.audit(rows(6), first, template=TEMPLATE)
    assert {*primacy.Summary.model_fields, "to_frame"} <= set(dir(result))


def test_help_is_in_groups():
    status, printed, _ = command("--help")
    headings = [line for line in printed.splitlines() if line.endswith(":")]
    assert (status, headings) == (0, ["Options:", "Measure:", "Fix:", "Research:"])


@pytest.mark.slow
def test_a_page_is_made_under_a_limit_on_address_space():
    write_csv("log.csv", [{"item": n // 2, "order": "a|b" if n % 2 else "b|a", "choice": "a"} for n in range(40)])

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (8 * 2**30,) * 2)

    assert command("analyze", "log.csv", "--out", "run", preexec_fn=cap)[0] == 0
    assert json.loads(Path("run/summary.json").read_text())["items"] == 20
    assert "20 items" in Path("run/report.html").read_text()
