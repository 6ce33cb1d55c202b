import json
import shutil

import pytest
from logged import NAMES
from typer.testing import CliRunner

import primacy
from primacy.cli.main import app

ROWS = [{"text": f"Ticket {number}", "gold": NAMES[number % 6]} for number in range(120)]


def fair(text, options):
    return NAMES[int(text.split()[1]) % 6]


def first_on_half(text, options):
    return options[0] if int(text.split()[1]) < 60 else fair(text, options)


def audit(model, out, rows=ROWS, **options):
    return primacy.audit(rows, model, labels=NAMES, out=out, progress=False, repeats=1, **options)


def command(*words):
    return CliRunner().invoke(app, ["compare", *words])


def test_a_change_is_the_second_runs_figure_less_the_firsts():
    before, after = audit(fair, "before"), audit(first_on_half, "after")
    result = primacy.compare(before, after, out="both")
    for name in ("flip_rate", "accuracy"):
        change = getattr(result.changes, name)
        assert change.value == pytest.approx(getattr(after, name).value - getattr(before, name).value)
        assert change.low < change.value < change.high and change.low * change.high > 0
    assert result.changes.spem.low > 0
    shutil.rmtree("before")
    assert primacy.report("both").to_dict() == result.to_dict()


def test_the_gate_fails_a_rise_and_passes_a_fall():
    audit(fair, "fair"), audit(first_on_half, "biased")
    assert command("fair", "biased", "--max-increase", "0.1").exit_code == 1
    assert command("biased", "fair", "--max-increase", "0.1").exit_code == 0
    assert json.loads(command("fair", "fair", "--json").stdout)["changes"]["flip_rate"]["value"] == 0


def test_a_failed_call_enters_no_change():
    def failing(text, options):
        if text.endswith("77"):
            raise TimeoutError
        return first_on_half(text, options)

    result = primacy.compare(audit(first_on_half, "before"), audit(failing, "after"))
    assert (result.left_out, result.trials, result.changes.accuracy.value) == (2, 238, 0)


@pytest.mark.parametrize(
    ("options", "said"),
    [({"seed": 1}, "same items in the same orders"), ({"rows": ROWS[::-1]}, "not audits of the same data")],
)
def test_runs_that_cannot_be_paired_are_refused(options, said):
    with pytest.raises(primacy.InputError, match=said):
        primacy.compare(audit(fair, "before"), audit(fair, "after", **options))
