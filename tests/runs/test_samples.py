"""Folders that `sinks` and `explain` stored in format 1 still open whole."""

import json
import shutil
from pathlib import Path

import pytest

import primacy

SAMPLES = Path(__file__).parents[1] / "samples"


def figures(stored, path=()):
    """Each number and flag, by its place. Interval ends are left out, since a better method may move them."""
    if isinstance(stored, dict | list):
        for key, value in stored.items() if isinstance(stored, dict) else enumerate(stored):
            if key not in ("low", "high"):
                yield from figures(value, (*path, key))
    elif not isinstance(stored, str):
        yield path, stored


@pytest.mark.parametrize("name", ["sinks-format-1", "explain-format-1"])
def test_a_stored_folder_gives_the_figures_that_it_did(name):
    shutil.copytree(SAMPLES / name, "run")
    stored = dict(figures(json.loads(Path("run/summary.json").read_text())))
    found = dict(figures(primacy.report("run").summary.model_dump(mode="json")))
    assert len(stored) > 50
    assert {place: found[place] for place in stored} == pytest.approx(stored, abs=1e-6)
