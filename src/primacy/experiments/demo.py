"""An audit that needs no data and no key: the shipped messages on a small real model."""

import os

from primacy.experiments.audit import audit
from primacy.experiments.result import Result

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def demo(*, out: str | os.PathLike[str] | None = None, progress: bool = True) -> Result:
    """Audit SmolLM2-135M-Instruct on about 150 model-written support messages with 12 labels."""
    return audit("demo", MODEL, out=out, progress=progress)
