"""What a user can set of `sinks`."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from primacy.models.options import LoadingOptions, LocalSource
from primacy.options import CallingOptions, Flag
from primacy.tasks.options import CorpusColumn, CorpusFile

KEPT = 4  # first tokens that a stream keeps (Xiao et al. 2024)
MOST_TOKENS, LONGEST_STREAM = 2**14, 2**17


class SinksOptions(LoadingOptions, CallingOptions):
    """Measure a local model's attention sinks: where they sit, and what they do for it.

    The same command again resumes the run. In Python, the corpus may also be a list of texts.
    """

    arguments = ("model", "corpus")
    model: LocalSource
    corpus: CorpusFile = None
    text: CorpusColumn = None
    tokens: Annotated[int, Field(ge=8, le=MOST_TOKENS), Flag("N", "The tokens in each passage.")] = 64
    limit: Annotated[PositiveInt | None, Flag("N", "Use a seeded sample of N passages. Default: all.")] = None
    seed: Annotated[NonNegativeInt, Flag("N", "Seeds the sample and the random tokens.")] = 0
    stream: Annotated[
        int, Field(ge=0, le=LONGEST_STREAM), Flag("N", "Tokens over which to take the perplexity, or 0.")
    ] = 2048
    window: Annotated[int, Field(ge=2 * KEPT), Flag("N", "Tokens of that stream that a query sees.")] = 256
