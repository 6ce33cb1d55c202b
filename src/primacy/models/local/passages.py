"""Cut a corpus into passages with equal numbers of tokens."""

import heapq
from array import array
from collections.abc import Iterator

import numpy as np

from primacy.data.corpus import Corpus, block_end
from primacy.data.sampling import sample_key
from primacy.errors import InputError
from primacy.models.local.tokens import Encoder
from primacy.stats.trials import Ints

PASSAGE_TOKENS = 64  # the length at which the published sink rate is defined
BLOCK = 100_000  # characters tokenised at once
LONGEST_TOKEN = 64  # characters, generously


def passages(
    corpus: Corpus, encoder: Encoder, tokens: int, limit: int | None = None, seed: int = 0
) -> tuple[dict[str, Ints], int]:
    """Passages by id, in a seeded order and with the tokenizer's own special tokens; and the texts found too short.

    Running text is cut into consecutive passages. Any other text gives its first tokens.
    """
    own, found, short = tokens - len(encoder.lead) - len(encoder.trail), dict[str, Ints](), 0
    if corpus.running:
        whole = stream(corpus, encoder)
        count = len(whole) // own
        drawn = heapq.nsmallest(limit or count, map(str, range(count)), key=lambda name: sample_key(name, seed))
        found = {name: whole[int(name) * own :][:own] for name in drawn}
    else:
        for name in sorted(corpus.texts, key=lambda name: sample_key(name, seed)):
            if len(found) == limit:
                break
            if len(first := encoder.literal(corpus.texts[name][: own * LONGEST_TOKEN])[:own]) == own:
                found[name] = np.array(first)
            short += len(first) < own
    if not found:
        raise InputError(f"{corpus.name} has no text of {tokens:,} tokens. Give longer texts, or lower --tokens.")
    return {name: np.r_[encoder.lead, row, encoder.trail].astype(np.int32) for name, row in found.items()}, short


def stream(corpus: Corpus, encoder: Encoder, most: int | None = None) -> Ints:
    """The corpus as one run of tokens, without special ones."""
    tokens = array("i")
    for block in _blocks("\n\n".join(corpus.texts.values())):
        tokens.extend(encoder.literal(block))
        if most is not None and len(tokens) >= most:
            break
    return np.frombuffer(tokens, dtype=np.int32)[:most]


def _blocks(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = block_end(text, start, BLOCK)
        yield text[start:end]
        start = end
