"""An audit that needs no data and no key: the shipped messages on a small real model."""

import os
from typing import Literal, overload

from primacy.experiments.audit import audit
from primacy.experiments.preflight import DryRun
from primacy.experiments.result import Result

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


Out = str | os.PathLike[str] | None


@overload
def demo(*, dry_run: Literal[False] = False, out: Out = None, progress: bool = True) -> Result: ...
@overload
def demo(*, dry_run: Literal[True], out: Out = None, progress: bool = True) -> DryRun: ...
def demo(*, dry_run: bool = False, out: Out = None, progress: bool = True) -> Result | DryRun:
    """Audit SmolLM2-135M-Instruct on about 150 model-written support messages with 12 labels."""
    return audit("demo", MODEL, dry_run=True) if dry_run else audit("demo", MODEL, out=out, progress=progress)
