"""`primacy summaries`."""

from typing import Annotated, Any

import typer

from primacy.cli import flags
from primacy.cli.flags import flag, with_settings
from primacy.cli.output import show, show_dry_run

_DIRECTIVES = "Also try attend-last, attend-middle, attend-equally, or all."


@with_settings(only=("text", "split", "template", *flags.OF_MODEL), leaving=(*flags.FOR_CHOICES, "generate"))
def summaries(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A file or hf:ID, with an article a row.")],
    *,
    model: flags.ModelName,
    articles: Annotated[int, flag("Articles in a list, such as 5 (default), 10 or 20.", "N")] = 5,
    max_words: Annotated[int | None, flag("Shorten every article to its first N words. Default: whole.", "N")] = None,
    directives: Annotated[str | None, flag(_DIRECTIVES, "NAME[,NAME...]")] = None,
    encoder: Annotated[str | None, flag("For BERTScore. Default: FacebookAI/roberta-base.", "MODEL")] = None,
    layer: Annotated[int | None, flag("The encoder's layer. Default: the published one.", "N")] = None,
    embed: Annotated[
        str, flag("A summary by sentences (default), or whole, which favours its start.", "sentences|whole")
    ] = "sentences",
    design: flags.Design = "balanced",
    orders: flags.Orders = 2,
    limit: Annotated[int | None, flag("Lists. Raising it extends a run. Default: each article once.", "N")] = None,
    seed: flags.Seed = 0,
    skip_unfit: flags.SkipUnfit = False,
    dry_run: flags.DryRun = False,
    out: flags.Out = None,
    as_json: flags.Json = False,
    csv: flags.Csv = None,
    **settings: Any,
) -> None:
    """Measure whether order changes what a summary covers.

    The same command again resumes the run.
    """
    from primacy.experiments.summaries import run as experiment

    settings |= {"articles": articles, "max_words": max_words, "directives": directives, "encoder": encoder}
    settings |= {"layer": layer, "design": design, "orders": orders, "limit": limit, "seed": seed}
    settings |= {"embed": embed, "skip_unfit": skip_unfit, "out": out}
    if dry_run:
        show_dry_run(experiment.summaries(data, model, dry_run=True, **settings), as_json=as_json)
    else:
        show(experiment.summaries(data, model, **settings), as_json=as_json, csv=csv)
