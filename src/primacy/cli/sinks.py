"""`primacy sinks`."""

from typing import Annotated, Any

from primacy.cli import flags
from primacy.cli.flags import flag, with_settings
from primacy.cli.output import show, show_dry_run


@with_settings(only=("edit", "revision", "dtype", "device", "token_budget", "trust_remote_code"))
def sinks(
    *,
    model: flags.LocalName,
    corpus: flags.Corpus = None,
    text: flags.CorpusText = None,
    tokens: Annotated[int, flag("The tokens in each passage. Default: 64.", "N")] = 64,
    limit: Annotated[int | None, flag("Use a seeded sample of N passages. Default: all.", "N")] = None,
    seed: Annotated[int, flag("Seeds the sample and the random tokens. Default: 0.", "N")] = 0,
    stream: Annotated[int, flag("Tokens over which to take the perplexity, or 0. Default: 2048.", "N")] = 2048,
    window: Annotated[int, flag("Tokens of that stream that a query sees. Default: 256.", "N")] = 256,
    dry_run: flags.DryRun = False,
    out: flags.Out = None,
    as_json: flags.Json = False,
    csv: flags.Csv = None,
    **settings: Any,
) -> None:
    """Measure a model's attention sinks.

    The same command again resumes the run.
    """
    from primacy.experiments.sinks import run as experiment

    settings |= {"text": text, "tokens": tokens, "limit": limit, "seed": seed, "stream": stream, "window": window}
    if dry_run:
        show_dry_run(experiment.sinks(model, corpus, dry_run=True, **settings), as_json=as_json, power=False)
    else:
        show(experiment.sinks(model, corpus, out=out, **settings), as_json=as_json, csv=csv)
