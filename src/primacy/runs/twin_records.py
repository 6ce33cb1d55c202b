"""What a comparison of twins stores beside its audits."""

from pathlib import Path

from pydantic import JsonValue

from primacy.runs.folder import SIZES
from primacy.runs.summary import Frozen

RECIPE, VARIANTS, INSIDE, AUDITS = "recipe.json", "variants", "inside.json", "audits"
LONGER = 4  # times the context: the text in which a twin is also asked to copy
EPISODES = {"one-fits": 1, "several-fit": 2, "none-fits": 0}  # each held-out set, and the options that fit an item


class Size(Frozen):
    """One recipe's twins, or some pairs of existing models."""

    name: str
    twins: list[str]  # the softmax one first
    seeds: int
    sets: list[str]
    tokens: int | None = None  # that a twin trained on
    sources: tuple[list[str], ...] = ()  # for existing models: each pair's names
    variants: tuple[str, ...] = ()  # those of the twins that are no mere kind of attention


class Plan(Frozen):
    sizes: list[Size]


class Claim(Frozen):
    """All that determines a size's models, or sets one variant apart from them."""

    settings: dict[str, JsonValue]


class Inside(Frozen):
    """One model on held-out passages."""

    revision: str
    parameters: int
    losses: list[float]  # in nats a byte, which any two tokenizers can be compared in
    first: list[float]  # the share of heads with a sink at the first position,
    anywhere: list[float]  # and at any
    recall: dict[str, list[str]]  # by task; for each list, a 1 or a 0 a slot
    # These are taken where a recipe has variants.
    collapse: tuple[float, ...] = ()  # doublings of bfloat16's resolution
    copying: tuple[float, ...] = ()  # a 1 or a 0 for each pair of digits
    long_copying: tuple[float, ...] = ()


def twin_folder(root: Path, size: str, seed: int, twin: str) -> Path:
    return root / SIZES / size / f"seed-{seed}" / twin
