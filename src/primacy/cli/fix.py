"""`primacy fix`."""

from typing import TYPE_CHECKING, Annotated, Any

from primacy.cli import flags
from primacy.cli.flags import flag, with_settings
from primacy.cli.output import say, show, show_dry_run

if TYPE_CHECKING:
    from primacy.runs.dry_run import DryRun


@with_settings(leaving=("scores",))
def fix(
    data: flags.Data,
    *,
    model: flags.ModelName,
    fixes: Annotated[
        str | None, flag("Try only these, such as vote-5,slot-prior. Default: all.", "NAME[,NAME...]")
    ] = None,
    budget: Annotated[float | None, flag("The most that a fix may cost, in plain calls.", "X")] = None,
    max_calls: Annotated[int | None, flag("Stop the contest rather than pass N calls in all.", "N")] = None,
    limit: flags.Limit = None,
    held_out: Annotated[int | None, flag("Items kept for the report. Default: half.", "N")] = None,
    seed: flags.Seed = 0,
    skip_unfit: flags.SkipUnfit = False,
    dry_run: flags.DryRun = False,
    out: flags.Out = None,
    as_json: flags.Json = False,
    csv: flags.Csv = None,
    **settings: Any,
) -> None:
    """Rank the remedies on held-out items, and save the best.

    The same command again resumes the contest.
    """
    from primacy.experiments.fix import run as experiment

    settings |= {"fixes": fixes, "budget": budget, "max_calls": max_calls, "limit": limit, "held_out": held_out}
    settings |= {"seed": seed, "skip_unfit": skip_unfit, "out": out}
    if dry_run:
        show_most(experiment.fix(data, model, dry_run=True, **settings), as_json=as_json)
        return
    result = experiment.fix(data, model, **settings)
    show(result, as_json=as_json, csv=csv)
    say(f"Apply it with: primacy predict DATA --fix {result.folder}")


def show_most(planned: "DryRun", *, as_json: bool) -> None:
    show_dry_run(planned, as_json=as_json, power=False)
    say("That is about the most that it can take: it counts on no fix being dropped or stopping early.")
