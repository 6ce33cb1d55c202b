"""`primacy study`."""

import json
from typing import Annotated, Any

import typer

from primacy.cli import flags
from primacy.cli.flags import flag, with_settings
from primacy.cli.output import say, show
from primacy.errors import InputError


@with_settings(only=("data_dir", "device", *flags.OF_EXECUTOR))
def study(
    config: Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML, JSON or TOML file of models and data.")],
    *,
    limit: Annotated[int | None, flag("Items in every cell, whatever the file says.", "N")] = None,
    seed: Annotated[int | None, flag("Seeds every cell, whatever the file says.", "N")] = None,
    trust: flags.Trust = None,
    dry_run: Annotated[bool, flag("Check every cell, and show its cost; ask nothing.", None, "--dry-run")] = False,
    out: flags.Out = None,
    as_json: flags.Json = False,
    csv: flags.Csv = None,
    **settings: Any,
) -> None:
    """Compare a grid of models, data sets, prompts and edits.

    A failed cell does not stop the rest, but sets the exit status. Run it again with --out naming its folder to make
    only those.
    """
    from primacy.experiments.study import run as experiment
    from primacy.render.text import plain

    settings |= {"limit": limit, "seed": seed, "trust": trust, "out": out}
    if dry_run:
        costs = experiment.study(config, dry_run=True, **settings)
        lines = [f"{one.title}: {one.error or _cost(one.calls, one.prompt_tokens)}" for one in costs]
        lines.append(f"In all: {_cost(sum(one.calls for one in costs), sum(one.prompt_tokens for one in costs))}")
        print(
            json.dumps({"cells": [one.model_dump() for one in costs]}, indent=2) if as_json else plain("\n".join(lines))
        )
        if failing := sum(bool(one.error) for one in costs):
            raise InputError(f"{failing:,} of {len(costs):,} cells would fail. Each gives its cause above.")
        return
    result = experiment.study(config, **settings)
    show(result, as_json=as_json, csv=csv)
    if failed := [cell for cell in result.summary.cells if cell.error]:
        say("\n".join(f"Error: {cell.title}: {cell.error}" for cell in failed))
        raise typer.Exit(max(cell.exit_status for cell in failed))


def _cost(calls: int, tokens: int) -> str:
    return f"{calls:,} calls, about {tokens:,} prompt tokens"
