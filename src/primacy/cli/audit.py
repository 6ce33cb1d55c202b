"""`primacy audit`."""

from typing import TYPE_CHECKING, Annotated, Any

from primacy.cli import flags
from primacy.cli.flags import flag, with_settings
from primacy.cli.output import show

if TYPE_CHECKING:
    from primacy.experiments.preflight import DryRun


@with_settings()
def audit(
    data: flags.Data,
    *,
    model: flags.ModelName,
    design: flags.Design = "balanced",
    orders: flags.Orders = 2,
    limit: flags.Limit = None,
    seed: flags.Seed = 0,
    repeats: Annotated[int, flag("Ask each order N times, to tell noise from order. Default: 1.", "N")] = 1,
    shipped: Annotated[bool | None, flag("Also ask in your own order, and compare. Default: for a judge.")] = None,
    skip_unfit: flags.SkipUnfit = False,
    dry_run: Annotated[
        bool, flag("Show the first prompt, the cost and the power; ask nothing.", None, "--dry-run")
    ] = False,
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
    from primacy.experiments import audit as experiment

    settings |= {"design": design, "orders": orders, "limit": limit, "seed": seed, "repeats": repeats}
    settings |= {"shipped": shipped, "skip_unfit": skip_unfit, "out": out}
    if dry_run:
        planned = experiment.audit(data, model, dry_run=True, **settings)
        print(planned.model_dump_json(indent=2) if as_json else _describe(planned))
    else:
        result = experiment.audit(data, model, **settings)
        show(result, as_json=as_json, csv=csv, max_flip_rate=max_flip_rate, max_spem=max_spem)


def _describe(planned: "DryRun") -> str:
    from primacy.report.text import plain

    tokens = (
        f"{planned.prompt_tokens:,}" if planned.tokens_exact else f"about {planned.prompt_tokens:,} (at 4 bytes each)"
    )
    where, fair = ("slot", "50%") if planned.options == 2 else ("third", "33%")
    effect = "none: there are too few items"
    if planned.detectable_share is not None:
        effect = (
            f"{planned.detectable_share:.1%} of choices in the first {where} (fair is {fair}), found 80% of the time"
        )
    return (
        f"The first prompt:\n\n{plain(planned.prompt)}\n\n"
        f"Calls: {planned.calls:,}, for {planned.items:,} items\n"
        f"Prompt tokens: {tokens}, before any cache; replies come on top\n"
        f"Smallest detectable effect: {effect}"
    )
