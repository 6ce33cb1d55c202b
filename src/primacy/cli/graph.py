"""`primacy graph`."""

from typing import Annotated, Any

import typer

from primacy.cli import flags
from primacy.cli.flags import flag, with_settings
from primacy.cli.output import show
from primacy.errors import InputError

_NAMES = (
    "full, line, window, window-sinks, strided, random, expander, fs, gemma1, gemma2, gemma3 or FILE.py:FUNCTION, with "
    "any settings as in window:size=64; or search."
)
_SEARCH = ("candidates", "max_mixing", "max_degree", "seed")


@with_settings(only=("revision", "trust_remote_code"))
def graph(
    name: Annotated[str, typer.Argument(metavar="[NAME]", help=_NAMES, show_default=False)] = "model",
    *,
    nodes: Annotated[str | None, flag("Positions. Default: 256; in a search, 256,1024,4096,16384.", "N[,N...]")] = None,
    layers: Annotated[int | None, flag("Count paths up to this depth. Default: 12, or the model's.", "N")] = None,
    model: Annotated[str | None, flag("Take this Hub id's or folder's own pattern.", "MODEL", "--model")] = None,
    candidates: Annotated[
        int | None, flag("Search: graphs to try. Raising it extends a run. Default: 1000.", "N")
    ] = None,
    max_mixing: Annotated[float | None, flag("Search: the bound, times log2(n) squared. Default: 1.", "X")] = None,
    max_degree: Annotated[float | None, flag("Search: the bound, times log2(n). Default: 5.", "X")] = None,
    seed: Annotated[int | None, flag("Search: seeds the evolution. Default: 0.", "N")] = None,
    out: flags.Out = None,
    as_json: flags.Json = False,
    csv: flags.Csv = None,
    **settings: Any,
) -> None:
    """Measure attention as a graph, or search for a better one."""
    from primacy.experiments.graph.run import graph as measure
    from primacy.experiments.graph.search import graph_search

    settings |= dict(zip(_SEARCH, (candidates, max_mixing, max_degree, seed), strict=True))
    settings |= {"layers": layers, "model": model}
    given = {key: value for key, value in settings.items() if value is not None}
    if idle := [key for key in given if (key in _SEARCH) != (name == "search")]:
        remedy = "Leave it out." if name == "search" else "A graph's own settings follow its name, as in random:seed=1."
        raise InputError(f"--{idle[0].replace('_', '-')} does not apply to `graph {name:.60}`. {remedy}")
    given |= {"out": out} | ({} if nodes is None else {"nodes": nodes})
    show(graph_search(**given) if name == "search" else measure(name, **given), as_json=as_json, csv=csv)
