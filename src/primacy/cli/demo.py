"""`primacy demo`."""

from primacy.cli import flags
from primacy.cli.output import show, show_dry_run


def demo(dry_run: flags.DryRun = False, out: flags.Out = None, as_json: flags.Json = False) -> None:
    """Audit a small real model on a shipped example.

    The first run downloads SmolLM2-135M-Instruct (270 MB).
    """
    from primacy.experiments.audit import run as experiment

    if dry_run:
        show_dry_run(experiment.demo(dry_run=True), as_json=as_json)
    else:
        show(experiment.demo(out=out), as_json=as_json)
