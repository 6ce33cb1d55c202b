"""Tokenise a corpus once, into a file that every twin and process maps into memory."""

import hashlib
import itertools
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from primacy.data.documents import blocks
from primacy.errors import InputError
from primacy.training.recipe import Recipe

log = logging.getLogger("primacy")

START, END, SINK = "<|start|>", "<|end|>", "<|sink|>"
TOKENIZER, TOKENS, HELD_OUT = "tokenizer.json", "tokens.bin", "held-out.txt"
LEARNED_FROM = 50_000  # blocks that a new tokenizer is trained on
HELD_EVERY, MOST_HELD = 10, 1000  # blocks
LEAST_CHARACTERS = 10_000
ENOUGH = 2  # a corpus is read until it has so many times the tokens that a twin trains on,
FEWEST_KEPT = 2**24  # or this many if that is more


class Tokenised:
    def __init__(self, folder: Path) -> None:
        self._json = (folder / TOKENIZER).read_text("utf-8")
        self.tokenizer: Any = _literal(Tokenizer.from_str(self._json))
        self.tokens = np.memmap(folder / TOKENS, dtype=_dtype(self.tokenizer), mode="r").view(np.ndarray)
        self.held_out = (folder / HELD_OUT).read_text("utf-8")
        self.digest = hashlib.sha256(json.dumps(json.loads(self._json), sort_keys=True).encode()).hexdigest()

    def lead(self, recipe: Recipe, attention: str) -> list[int]:
        """The tokens before any text. A learned sink is a token that one twin always reads first."""
        names = [SINK] * (attention == "sink-token") + [START] * recipe.start_token
        return [self.tokenizer.token_to_id(name) for name in names]

    def for_twin(self, recipe: Recipe, attention: str) -> Any:
        """The tokenizer as it is saved beside a twin."""
        own = Tokenizer.from_str(self._json)
        lead = [(str(own.id_to_token(token)), token) for token in self.lead(recipe, attention)]
        single = " ".join([*(name for name, _ in lead), "$A"])
        own.post_processor = processors.TemplateProcessing(single=single, special_tokens=lead)
        return transformers.PreTrainedTokenizerFast(tokenizer_object=own, bos_token=START, eos_token=END, pad_token=END)


def tokenise(recipe: Recipe, folder: Path) -> None:
    """Unless that was done. The tokens' file gets its name last, so a run that is killed here starts again."""
    if (folder / TOKENS).exists():
        return
    if sum(len(text) for text, _ in itertools.islice(blocks(recipe.corpus), 10**5)) < LEAST_CHARACTERS:
        raise InputError(f"The corpus has under {LEAST_CHARACTERS:,} characters. Give more text.")
    log.info(f"Tokenising the corpus into {folder}")
    tokenizer = _named(recipe.tokenizer) if recipe.tokenizer else _trained(recipe)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / TOKENIZER).write_text(tokenizer.to_str(), "utf-8")
    _literal(tokenizer)
    held, count, end = list[str](), 0, [tokenizer.token_to_id(END)]
    numbered, draft = enumerate(blocks(recipe.corpus)), folder / f".{TOKENS}.tmp"
    with draft.open("wb") as file:
        while count < max(ENOUGH * recipe.tokens, FEWEST_KEPT) and (batch := list(itertools.islice(numbered, 4096))):
            kept = []
            for number, block in batch:
                if number % HELD_EVERY == 1 and len(held) < MOST_HELD:
                    held.append(block[0].strip())
                else:
                    kept.append(block)
            encoded = tokenizer.encode_batch([text for text, _ in kept], add_special_tokens=False)
            tokens = [token for one, (_, last) in zip(encoded, kept, strict=True) for token in one.ids + end * last]
            file.write(np.array(tokens, dtype=_dtype(tokenizer)).tobytes())
            count += len(tokens)
    if count <= 2 * recipe.context:
        raise InputError(f"The corpus has {count:,} tokens, under two contexts. Give more text, or lower `context`.")
    (folder / HELD_OUT).write_text("\n\n".join(held), "utf-8")
    draft.replace(folder / TOKENS)


def _named(name: str) -> Tokenizer:
    try:
        loaded = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        tokenizer: Tokenizer = loaded.backend_tokenizer
    except Exception as error:  # the library and its HTTP clients share no base class
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"The tokenizer {name} could not be loaded: {cause}\nName another, or set tokenizer=null to train one."
        ) from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.add_special_tokens([START, END, SINK])
    return tokenizer


def _trained(recipe: Recipe) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=recipe.vocabulary,
        special_tokens=[START, END, SINK],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = [text for text, _ in itertools.islice(blocks(recipe.corpus), LEARNED_FROM)]
    prompts = ["Options:\nText:\nAnswer:\nList:\nRecall:\nLast"] * len(texts)  # so that each is one token
    tokenizer.train_from_iterator([*texts, *prompts], trainer)
    return tokenizer


def _literal(tokenizer: Tokenizer) -> Tokenizer:
    """A special token's name in a corpus stays text."""
    tokenizer.encode_special_tokens = True
    return tokenizer


def _dtype(tokenizer: Tokenizer) -> str:
    return "<u2" if tokenizer.get_vocab_size() <= 2**16 else "<u4"
