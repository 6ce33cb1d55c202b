"""What a user can set of `summaries`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from primacy.data.config_files import comma_list
from primacy.models.options import AnyModel, WriterOptions
from primacy.options import CallingOptions, Flag
from primacy.tasks.options import DesignOptions, Split
from primacy.tasks.templates import DIRECTIVES

Embedding = Literal["sentences", "whole"]


def _directives(given: object) -> list[str]:
    listed = comma_list(given) or []
    assert isinstance(listed, list | tuple)
    if not set(listed) <= {*DIRECTIVES, "all"}:
        raise ValueError(f"Give all, or some of {', '.join(DIRECTIVES)}")
    return [name for name in DIRECTIVES if name in listed or "all" in listed]


class SummariesOptions(DesignOptions, WriterOptions, CallingOptions):
    """Have a model summarise lists of articles in several orders, and measure each slot's share of the summary.

    The same command again resumes the run. In Python, the data may also be a list of texts.
    """

    arguments = ("data", "model")
    data: Annotated[Any, Flag("DATA", "A file or hf:ID, with an article a row.", positional=True, reads=True)]
    model: AnyModel
    text: Annotated[str | None, Flag("COL", "The articles. An obvious column is found without this.")] = None
    split: Split = None
    template: Annotated[
        str | Path | None,
        Flag("FILE", "Your prompt, as Jinja2: options are the articles, and text any directive.", reads=True),
    ] = None
    articles: Annotated[int, Field(ge=2, le=200), Flag("N", "Articles in a list, such as 5, 10 or 20.")] = 5
    max_words: Annotated[
        PositiveInt | None, Flag("N", "Shorten every article to its first N words. Default: whole.")
    ] = None
    directives: Annotated[
        list[str], BeforeValidator(_directives), Flag("NAME[,NAME...]", f"Also try {', '.join(DIRECTIVES)}, or all.")
    ] = []
    encoder: Annotated[str | Path, Flag("MODEL", "For BERTScore.", reads=True)] = "FacebookAI/roberta-base"
    layer: Annotated[PositiveInt | None, Flag("N", "The encoder's layer. Default: the published one.")] = None
    embed: Annotated[
        Embedding, Flag("sentences|whole", "Embed a summary by sentences, or whole, which favours its start.")
    ] = "sentences"
    limit: Annotated[PositiveInt | None, Flag("N", "Lists. Raising it extends a run. Default: each article once.")] = (
        None
    )
