"""What a user can set of the probes."""

from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeInt

from primacy.data.config_files import comma_list, number_list
from primacy.errors import InputError
from primacy.experiments.probe.prober import LEAST_TOKENS
from primacy.experiments.probe.summary import PROBES
from primacy.models.options import AnyModel, Generate, WriterOptions
from primacy.options import CallingOptions, Flag
from primacy.tasks.options import CorpusColumn, CorpusFile

MAX_LENGTH, MAX_TOKENS = 2**17, 2048


def _names(given: object) -> list[str]:
    listed = comma_list(given)
    names = [str(name).lower() for name in listed] if isinstance(listed, list | tuple) else [str(given)]
    if unknown := [name for name in names or [""] if name not in (*PROBES, "all")]:
        raise InputError(f"There is no probe {unknown[0]!r:.60}. Give all, or some of: {', '.join(PROBES)}.")
    return [name for name in PROBES if name in names or "all" in names]


class ProbeOptions(WriterOptions, CallingOptions):
    """Probe what a model loses late in a text, and what it blurs in a long one.

    copy and count take any model, and the others a local decoder. The same command again resumes the run.
    """

    arguments = ("name", "model")
    name: Annotated[
        list[str],
        BeforeValidator(_names),
        Flag("NAME", f"{', '.join(PROBES)}, several with commas, or all.", positional=True),
    ]
    model: AnyModel
    lengths: Annotated[
        list[Annotated[int, Field(ge=2, le=MAX_LENGTH)]] | None,
        BeforeValidator(number_list),
        Flag("N[,N...]", "For copy, count, collapse and dispersion: digits or items."),
    ] = None
    tokens: Annotated[
        int | None,
        Field(ge=LEAST_TOKENS, le=MAX_TOKENS),
        Flag("N", "For the others: the tokens in each passage. Default: 64; rope 128."),
    ] = None
    corpus: CorpusFile = None
    text: CorpusColumn = None
    limit: Annotated[int, Field(ge=2, le=5000), Flag("N", "Samples at each length. Raising it extends a run.")] = 16
    seed: Annotated[NonNegativeInt, Flag("N", "Seeds the samples.")] = 0
    generate: Generate = False
