"""`primacy twins`."""

import json
import logging
import os
from typing import Annotated, Any

import typer

from primacy.cli import flags
from primacy.cli.flags import flag, with_settings
from primacy.cli.output import show, show_dry_run
from primacy.errors import InputError

_PRESETS = "smoke, laptop (default), cures, 60m, 1b, 7b, 13b, 70b, or a YAML, JSON or TOML file. Several are compared."


@with_settings(only=("data_dir", "dtype", "device", "trust_remote_code"))
def twins(
    recipes: Annotated[list[str] | None, typer.Argument(metavar="[PRESET | CONFIG]...", help=_PRESETS)] = None,
    *,
    corpus: Annotated[
        list[str] | None, flag("Text to train on: a file, a folder or hf:ID. Repeatable.", "PATH")
    ] = None,
    data: Annotated[
        list[str] | None, flag("A labelled data set to audit the twins on too. Repeatable.", "DATA")
    ] = None,
    attentions: Annotated[str | None, flag("The twins besides softmax, such as sigmoid.", "NAME[,NAME...]")] = None,
    variants: Annotated[
        str | None,
        flag("Twins of another build: local-global, fs, p-rope, chunked or a kind of graph.", "NAME[,NAME...]"),
    ] = None,
    seeds: Annotated[int | None, flag("Training seeds. Raising it extends a run.", "N")] = None,
    limit: Annotated[int | None, flag("The most items in each audit.", "N")] = None,
    changes: Annotated[list[str] | None, flag("Change any setting. Repeatable.", "NAME=VALUE", "--set")] = None,
    pairs: Annotated[
        list[str] | None, flag("Compare existing models instead. Repeat it for each seed.", "SOFTMAX,OTHER", "--pair")
    ] = None,
    trust: flags.Trust = None,
    dry_run: Annotated[
        bool, flag("Print the parameters, memory and GPU-hours, or the calls of --pair.", None, "--dry-run")
    ] = False,
    out: flags.Out = None,
    as_json: flags.Json = False,
    csv: flags.Csv = None,
    **settings: Any,
) -> None:
    """Train matched models with and without a sink, or with a cure.

    The same command again resumes. For several processes: torchrun ... -m primacy twins ...
    """
    from primacy.data.config_files import parse_value
    from primacy.experiments.twins import run as experiment
    from primacy.runs.dry_run import DryRun

    split = (_two(change, "=", "--set takes NAME=VALUE") for change in changes or ())
    settings["set"] = {name.replace("-", "_"): parse_value(value, f"--set {name}") for name, value in split}
    settings["pair"] = pairs
    settings |= {
        "corpus": corpus or None,
        "data": data or None,
        "attentions": attentions,
        "variants": variants,
        "seeds": seeds,
        "limit": limit,
        "trust": trust,
    }
    first = os.environ.get("RANK", "0") == "0"
    logging.getLogger("primacy").setLevel(logging.INFO if first else logging.ERROR)
    if dry_run:
        costs = experiment.twins(*recipes or (), dry_run=True, **settings)
        if isinstance(costs, DryRun):
            show_dry_run(costs, as_json=as_json, power=False)
            return
        print(
            json.dumps({"sizes": [one.model_dump() for one in costs]}, indent=2)
            if as_json
            else "\n".join(map(str, costs))
        )
        return
    result = experiment.twins(*recipes or (), out=out, **settings)
    if first:
        show(result, as_json=as_json, csv=csv)


def _two(text: str, between: str, usage: str) -> tuple[str, str]:
    one, found, other = (part.strip() for part in text.partition(between))
    if not (one and found and other):
        raise InputError(f"{usage}, not {text!r:.80}.")
    return one, other
