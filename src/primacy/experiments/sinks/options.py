"""What a user can set of `sinks`."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt

from primacy.models.options import LoadingOptions, LocalSource
from primacy.options import CallingOptions, Flag
from primacy.tasks.options import CorpusColumn

KEPT = 4  # first tokens that a stream keeps (Xiao et al. 2024)
PASSAGE = 64  # tokens, at which the published sink rate is defined
MOST_TOKENS, LONGEST_STREAM = 2**14, 2**17


class SinksOptions(LoadingOptions, CallingOptions):
    """Measure a local model's attention sinks: where they sit, and what they do for it.

    The same command again resumes the run. In Python, the corpus may also be a list of texts.
    """

    arguments = ("model", "corpus")
    model: LocalSource
    corpus: Annotated[
        Any, Flag("FILE", "Running text, a table of prompts or a log of requests. Default: a shipped text.", reads=True)
    ] = None
    text: CorpusColumn = None
    tokens: Annotated[
        Annotated[int, Field(ge=8, le=MOST_TOKENS)] | None,
        Flag("N", "Cut to passages of N tokens, without chat. Default: whole prompts, or 64 of running text."),
    ] = None
    limit: Annotated[PositiveInt | None, Flag("N", "Use a seeded sample of N texts. Default: all.")] = None
    seed: Annotated[NonNegativeInt, Flag("N", "Seeds the sample and the random tokens.")] = 0
    stream: Annotated[
        int, Field(ge=0, le=LONGEST_STREAM), Flag("N", "Tokens over which to take the perplexity, or 0.")
    ] = 2048
    window: Annotated[int, Field(ge=2 * KEPT), Flag("N", "Tokens of that stream that a query sees.")] = 256
