"""What a user can set of `graph`."""

from typing import Annotated, Any

from pydantic import Field

from primacy.graphs.patterns import MAX_NODES
from primacy.models.options import RemoteCode, Revision
from primacy.options import Flag, RunOptions

_NAMES = (
    "full, line, window, window-sinks, strided, random, expander, fs, gemma1, gemma2, gemma3 or FILE.py:FUNCTION, with "
    "any settings as in window:size=64."
)


class GraphOptions(RunOptions):
    """Measure a pattern of attention as a graph: its mixing time, fidelity, edges and paths.

    `primacy graph search` looks for a better one, and takes --candidates, --max-mixing, --max-degree and --seed. In
    Python, a graph may also be a function that tells whether a query's position sees an earlier key's, and a list of
    graphs is a schedule over the layers.
    """

    arguments = ("name",)
    name: Annotated[Any, Flag("[NAME]", _NAMES, positional=True)] = None
    nodes: Annotated[int, Field(ge=2, le=MAX_NODES), Flag("N", "Positions.")] = 256
    layers: Annotated[  # beyond 160, the paths outgrow a float
        int | None, Field(ge=1, le=160), Flag("N", "Count paths up to this depth. Default: 12, or the model's.")
    ] = None
    model: Annotated[Any, Flag("MODEL", "Take this Hub id's or folder's own pattern instead.", reads=True)] = None
    revision: Revision = None
    trust_remote_code: RemoteCode = False
