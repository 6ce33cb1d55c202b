import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from primacy.experiments.fix.remedies import learned
from primacy.render import html

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    """A run without `out` goes under the working folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _pages_without_charts(request, monkeypatch):
    """Drawing is most of a small audit's time. The report's own tests and real models still draw."""
    if request.path.parent.name != "render" and not request.path.stem.endswith("_real"):
        monkeypatch.setattr(html, "_svg", lambda chart, wide: "")


class BagOfWords:
    revision = "1"

    def __call__(self, text):
        total = sum(np.array([rng.gauss(0, 1) for _ in range(64)]) for rng in map(random.Random, text.lower().split()))
        return total / np.linalg.norm(total)


@pytest.fixture(autouse=True)
def _encoder_without_a_download(request, monkeypatch):
    if not request.path.stem.endswith("_real"):
        monkeypatch.setattr(learned, "embedder", lambda name, revision: BagOfWords())
