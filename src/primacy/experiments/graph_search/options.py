"""What a user can set of `graph search`."""

from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeInt

from primacy.data.config_files import number_list
from primacy.graphs.patterns import MAX_NODES
from primacy.options import Flag, RunOptions


class SearchOptions(RunOptions):
    """Evolve FS-style graphs for the best fidelity, within bounds on their mixing time and their degree.

    The same command again resumes the search.
    """

    nodes: Annotated[
        list[Annotated[int, Field(ge=16, le=MAX_NODES)]],
        BeforeValidator(number_list),
        Field(min_length=1),
        Flag("N[,N...]", "The sizes at which each graph is scored."),
    ] = [256, 1024, 4096, 16384]
    candidates: Annotated[int, Field(ge=1, le=10**6), Flag("N", "Graphs to try. Raising it extends a run.")] = 1000
    max_mixing: Annotated[float, Field(ge=0.01, le=100), Flag("X", "The bound at n nodes, times log2(n) squared.")] = (
        1.0
    )
    max_degree: Annotated[float, Field(ge=0.5, le=64), Flag("X", "The bound at n nodes, times log2(n).")] = 5.0
    seed: Annotated[NonNegativeInt, Flag("N", "Seeds the evolution.")] = 0
