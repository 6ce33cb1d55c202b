"""`primacy explain`."""

from typing import Annotated, Any

from primacy.cli import flags
from primacy.cli.flags import flag, with_settings
from primacy.cli.output import show, show_dry_run


@with_settings(leaving=("scores", "base_url", "concurrency", "temperature", "timeout", "retries"))
def explain(
    data: flags.Data,
    *,
    model: flags.LocalName,
    doses: Annotated[
        str | None, flag("Weights that the sink keeps, besides 1 and 0. Default: 0.5,0.2,0.05.", "X[,X...]")
    ] = None,
    side_arms: Annotated[
        str | None, flag("Any of untrained,positions,prompts, or none. Default: all three.", "NAME[,NAME...]")
    ] = None,
    side_limit: Annotated[int | None, flag("Run those arms on only the sample's first N items.", "N")] = None,
    design: flags.Design = "balanced",
    orders: flags.Orders = 2,
    limit: flags.Limit = None,
    seed: flags.Seed = 0,
    skip_unfit: flags.SkipUnfit = False,
    dry_run: flags.DryRun = False,
    out: flags.Out = None,
    as_json: flags.Json = False,
    csv: flags.Csv = None,
    **settings: Any,
) -> None:
    """Test whether an attention sink causes the bias.

    It makes about twenty audits of the same items. The same command again resumes them.
    """
    from primacy.experiments.explain import run as experiment

    settings |= {"doses": doses, "side_arms": side_arms, "side_limit": side_limit, "design": design, "orders": orders}
    settings |= {"limit": limit, "seed": seed, "skip_unfit": skip_unfit, "out": out}
    if dry_run:
        show_dry_run(experiment.explain(data, model, dry_run=True, **settings), as_json=as_json)
    else:
        show(experiment.explain(data, model, **settings), as_json=as_json, csv=csv)
