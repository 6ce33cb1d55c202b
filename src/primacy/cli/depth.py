"""`primacy depth`."""

from typing import Annotated, Any

import typer

from primacy.cli import flags
from primacy.cli.flags import flag, with_settings
from primacy.cli.output import show, show_dry_run

_DATA = "key-value (default) or facts, which are made up; or a file or hf:ID of questions, answers and passages."
_TACTICS = "Besides plain: question-both, echo, running-summary, edges. Default: all."


@with_settings(only=("id", "split", "template", *flags.OF_MODEL), leaving=(*flags.FOR_CHOICES, "generate"))
def depth(
    data: Annotated[str, typer.Argument(metavar="[DATA]", help=_DATA, show_default=False)] = "key-value",
    *,
    model: flags.ModelName,
    lengths: Annotated[str | None, flag("Passages in a prompt. Default: 5,10,20.", "N[,N...]")] = None,
    depths: Annotated[int, flag("Places for the gold, from first to last. Default: 5.", "N")] = 5,
    tactics: Annotated[str | None, flag(_TACTICS, "NAME[,NAME...]")] = None,
    chunk: Annotated[int, flag("Passages in each step of a running summary. Default: 5.", "N")] = 5,
    text: Annotated[str | None, flag("The questions. Obvious columns are found without flags.", "COL")] = None,
    gold: Annotated[str | None, flag("The right answer, or a list of them.", "COL")] = None,
    passages: Annotated[str | None, flag("Several columns, or one of lists.", "COL[,COL...]")] = None,
    gold_passage: Annotated[str | None, flag("Its text, or index from 0. Default: by the answer.", "COL")] = None,
    limit: Annotated[int | None, flag("Use a seeded sample of N questions. Default: all, or 100 made up.", "N")] = None,
    seed: flags.Seed = 0,
    skip_unfit: flags.SkipUnfit = False,
    dry_run: flags.DryRun = False,
    out: flags.Out = None,
    as_json: flags.Json = False,
    csv: flags.Csv = None,
    **settings: Any,
) -> None:
    """Measure accuracy against the answer's place in a long prompt.

    The same command again resumes the run.
    """
    from primacy.experiments.depth import run as experiment

    settings |= {"lengths": lengths, "depths": depths, "tactics": tactics, "chunk": chunk, "limit": limit, "seed": seed}
    settings |= {"text": text, "gold": gold, "passages": passages, "gold_passage": gold_passage}
    settings |= {"skip_unfit": skip_unfit, "out": out}
    if dry_run:
        show_dry_run(experiment.depth(data, model, dry_run=True, **settings), as_json=as_json, power=False)
    else:
        show(experiment.depth(data, model, **settings), as_json=as_json, csv=csv)
