"""`primacy audit`."""

from typing import Annotated, Any

from primacy.cli import flags
from primacy.cli.flags import flag, with_settings
from primacy.cli.output import show, show_dry_run


@with_settings(only=(*flags.OF_RUN, *flags.OF_EXECUTOR))
def audit(
    data: flags.Data,
    *,
    model: flags.ModelName,
    design: flags.Design = "balanced",
    orders: flags.Orders = 2,
    limit: flags.Limit = None,
    seed: flags.Seed = 0,
    repeats: Annotated[
        int | None, flag("Ask each order N times. Default: once, and a sample twice to measure noise.", "N")
    ] = None,
    shipped: Annotated[bool | None, flag("Also ask in your own order, and compare. Default: for a judge.")] = None,
    skip_unfit: flags.SkipUnfit = False,
    dry_run: flags.DryRun = False,
    max_flip_rate: flags.MaxFlipRate = None,
    max_spem: flags.MaxSpem = None,
    out: flags.Out = None,
    as_json: flags.Json = False,
    csv: flags.Csv = None,
    **settings: Any,
) -> None:
    """Measure whether order changes a model's answers.

    The same command again resumes the run.
    """
    from primacy.experiments.audit import run as experiment
    from primacy.runs.lifecycle import refuse_old_answers

    settings |= {"design": design, "orders": orders, "limit": limit, "seed": seed, "repeats": repeats}
    settings |= {"shipped": shipped, "skip_unfit": skip_unfit, "out": out}
    if dry_run:
        show_dry_run(experiment.audit(data, model, dry_run=True, **settings), as_json=as_json)
    else:
        if out and (max_flip_rate, max_spem) != (None, None):
            refuse_old_answers(out)
        result = experiment.audit(data, model, **settings)
        show(result, as_json=as_json, csv=csv, max_flip_rate=max_flip_rate, max_spem=max_spem)
