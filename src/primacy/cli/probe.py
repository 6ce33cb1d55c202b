"""`primacy probe`."""

from typing import Annotated, Any

import typer

from primacy.cli import flags
from primacy.cli.flags import flag, with_settings
from primacy.cli.output import show, show_dry_run

_NAMES = "copy, count, collapse, squashing, mixing, dispersion, rope, several with commas, or all."


@with_settings(only=flags.OF_MODEL, leaving=flags.FOR_CHOICES)
def probe(
    name: Annotated[str, typer.Argument(metavar="NAME", help=_NAMES)],
    *,
    model: flags.ModelName,
    lengths: Annotated[
        str | None, flag("For copy, count, collapse and dispersion: digits or items.", "N[,N...]")
    ] = None,
    tokens: Annotated[
        int | None, flag("For the others: the tokens in each passage. Default: 64; rope 128.", "N")
    ] = None,
    corpus: flags.Corpus = None,
    text: flags.CorpusText = None,
    limit: Annotated[int, flag("Samples at each length. Raising it extends a run. Default: 16.", "N")] = 16,
    seed: Annotated[int, flag("Seeds the samples. Default: 0.", "N")] = 0,
    dry_run: flags.DryRun = False,
    out: flags.Out = None,
    as_json: flags.Json = False,
    csv: flags.Csv = None,
    **settings: Any,
) -> None:
    """Probe what a model loses late, and blurs when long.

    copy and count take any model, and the others a local decoder. The same command again resumes the run.
    """
    from primacy.experiments.probe import run as experiment

    settings |= {"lengths": lengths, "tokens": tokens, "corpus": corpus, "text": text, "limit": limit, "seed": seed}
    if dry_run:
        show_dry_run(experiment.probe(name, model, dry_run=True, **settings), as_json=as_json, power=False)
    else:
        show(experiment.probe(name, model, out=out, **settings), as_json=as_json, csv=csv)
