"""The corpus as tokens, and the rows that twins train on."""

import hashlib
import itertools
import json
import logging
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from primacy.data.corpus import blocks
from primacy.errors import InputError
from primacy.experiments.twins.episodes import (
    Lessons,
    Piece,
    Rng,
    copying,
    episode,
    labelled,
    picking,
    quoting,
    recalling,
)
from primacy.experiments.twins.recipes import BASELINE, Recipe
from primacy.runs.files import replace_file
from primacy.stats.trials import Floats, Ints, Mask

log = logging.getLogger("primacy")

START, END, SINK = "<|start|>", "<|end|>", "<|sink|>"
TOKENIZER, TOKENS, HELD_OUT, LESSONS = "tokenizer.json", "tokens.bin", "held-out.txt", "lessons.json"
LEARNED_FROM = 50_000  # blocks that a new tokenizer is trained on
HELD_EVERY, MOST_HELD = 10, 1000  # blocks
LEAST_CHARACTERS = 10_000
ENOUGH = 2  # a corpus is read until it has so many times the tokens that a twin trains on,
FEWEST_KEPT = 2**24  # or this many if that is more

TOKENS_A_WORD = 3  # decoded to get a word, with room to spare
CHAINED = 2**24  # the first tokens of a corpus, which its bigrams are drawn from
_PROSE = ("text", "bigrams", "chat")
_SYSTEM = {"role": "system", "content": "Be exact."}  # a template's own can be long
DIGESTS = 2**40  # small enough that the sum over a step fits a float64 exactly, and over a run an int64


class Tokenised:
    """A corpus as tokens, in a file that every twin and process maps into memory."""

    def __init__(self, folder: Path, pretrained: Any = None) -> None:
        """`pretrained` is the tokenizer of a model that is being converted."""
        self._folder, self._pretrained = folder, pretrained
        self._start, self._end = _marks(pretrained)
        self._json = (folder / TOKENIZER).read_text("utf-8")
        self.tokenizer: Any = _literal(Tokenizer.from_str(self._json))
        self.tokens = np.memmap(folder / TOKENS, dtype=_dtype(self.tokenizer), mode="r").view(np.ndarray)
        self.held_out = (folder / HELD_OUT).read_text("utf-8")
        self.digest = hashlib.sha256(json.dumps(json.loads(self._json), sort_keys=True).encode()).hexdigest()

    def lead(self, recipe: Recipe, attention: str) -> list[int]:
        """The tokens before any text. A learned sink is a token that one twin always reads first.

        A pretrained model's start token holds its sink, so a twin that is converted from it goes without.
        """
        starts = recipe.start_token if self._pretrained is None else attention == BASELINE
        names = [SINK] * (attention == "sink-token") + [self._start] * starts
        return [self.tokenizer.token_to_id(name) for name in names]

    @cached_property
    def lessons(self) -> Lessons:
        lessons: Lessons = json.loads((self._folder / LESSONS).read_bytes())
        return lessons

    def chat(self, messages: list[dict[str, str]]) -> list[int]:
        """In a pretrained model's own template, if it has one, less the start token."""
        if self._pretrained is None or not self._pretrained.chat_template:
            text = "".join(f"{message['role'].title()}: {message['content']}\n" for message in messages)
            return list(self.tokenizer.encode(text, add_special_tokens=False).ids)
        text = self._pretrained.apply_chat_template([_SYSTEM, *messages], tokenize=False)
        return list(self._pretrained.encode(text.removeprefix(self._start), add_special_tokens=False))

    def for_twin(self, recipe: Recipe, attention: str) -> Any:
        """The tokenizer as it is saved beside a twin."""
        tokenizer = Tokenizer.from_str(self._json)
        lead = [(str(tokenizer.id_to_token(token)), token) for token in self.lead(recipe, attention)]
        single = " ".join([*(name for name, _ in lead), "$A"])
        tokenizer.post_processor = processors.TemplateProcessing(single=single, special_tokens=lead)
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizer, bos_token=self._start, eos_token=self._end, pad_token=self._end
        )


def _marks(pretrained: Any) -> tuple[str, str]:
    """The tokens that start and end a text."""
    return (START, END) if pretrained is None else (pretrained.bos_token or pretrained.eos_token, pretrained.eos_token)


def tokenise(recipe: Recipe, folder: Path, pretrained: Any = None) -> None:
    """Unless that was done. The tokens' file gets its name last, so a run that is killed here starts again."""
    if (folder / TOKENS).exists():
        return
    if sum(len(text) for text, _ in itertools.islice(blocks(recipe.corpus), 10**5)) < LEAST_CHARACTERS:
        raise InputError(f"The corpus has under {LEAST_CHARACTERS:,} characters. Give more text.")
    log.info(f"Tokenising the corpus into {folder}")
    if pretrained is None:
        tokenizer = _named(recipe.tokenizer) if recipe.tokenizer else _trained(recipe)
    else:
        tokenizer = _unpadded(pretrained.backend_tokenizer)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / TOKENIZER).write_text(tokenizer.to_str(), "utf-8")
    _literal(tokenizer)
    replace_file(folder / TOKENS, _token_bytes(recipe, tokenizer, _marks(pretrained)[1], folder / HELD_OUT))


def _token_bytes(recipe: Recipe, tokenizer: Tokenizer, ending: str, held_out: Path) -> Iterator[bytes]:
    """The tokens to train on. The blocks that are left out of them are written to `held_out` at the end."""
    held, count, end = list[str](), 0, [tokenizer.token_to_id(ending)]
    numbered = enumerate(blocks(recipe.corpus))
    while count < max(ENOUGH * recipe.tokens, FEWEST_KEPT) and (batch := list(itertools.islice(numbered, 4096))):
        kept = []
        for number, block in batch:
            if number % HELD_EVERY == 1 and len(held) < MOST_HELD:
                held.append(block[0].strip())
            else:
                kept.append(block)
        encoded = tokenizer.encode_batch([text for text, _ in kept], add_special_tokens=False)
        tokens = [token for text, (_, last) in zip(encoded, kept, strict=True) for token in text.ids + end * last]
        yield np.array(tokens, dtype=_dtype(tokenizer)).tobytes()
        count += len(tokens)
    if count <= 2 * recipe.context:
        raise InputError(f"The corpus has {count:,} tokens, under two contexts. Give more text, or lower `context`.")
    held_out.write_text("\n\n".join(held), "utf-8")


def _named(name: str) -> Tokenizer:
    try:
        loaded = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        tokenizer = _unpadded(loaded.backend_tokenizer)
    except Exception as error:  # the library and its HTTP clients share no base class
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"The tokenizer {name} could not be loaded: {cause}\nName another, or set tokenizer=null to train one."
        ) from error
    tokenizer.add_special_tokens([START, END, SINK])
    return tokenizer


def _unpadded(given: Tokenizer) -> Tokenizer:
    tokenizer = Tokenizer.from_str(given.to_str())
    tokenizer.no_padding()
    tokenizer.no_truncation()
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


class TrainingBatch(NamedTuple):
    tokens: Ints  # [rows, length], before any start token
    weights: Floats  # of each token in the loss; a row's sum to one
    digest: int  # the sum of its rows' hashes
    prose: Mask  # [rows]: those that ask for no choice


class Batches:
    """The rows that twins train on. Each follows from the seed, the step and its number, in whichever process."""

    def __init__(self, recipe: Recipe, data: Tokenised, seed: int) -> None:
        self._recipe, self._data, self._seed = recipe, data, seed
        self._length = recipe.context - recipe.start_token
        self._kinds = sorted(recipe.mix)
        self._edges = np.cumsum([recipe.mix[kind] for kind in self._kinds]) / sum(recipe.mix.values())

    def __call__(self, step: int, rows: Iterable[int]) -> TrainingBatch:
        made = {row: self._row(np.random.default_rng([self._seed, step, row])) for row in rows}
        hashes = (hashlib.sha256(f"{step} {row}".encode() + tokens.tobytes()) for row, (tokens, *_) in made.items())
        digest = sum(int(hashed.hexdigest(), 16) % DIGESTS for hashed in hashes)
        tokens, weights, prose = zip(*made.values(), strict=True)
        return TrainingBatch(np.stack(tokens), np.stack(weights), digest, np.array(prose))

    def prose(self, rows: int) -> Ints:
        """Rows of text and of chat in turn, which no step reads."""
        rng = np.random.default_rng([self._seed, self._recipe.steps])
        return np.stack([self._prose(("text", "chat")[row % 2], rng) for row in range(rows)])

    def _prose(self, kind: str, rng: Rng) -> Ints:
        if kind != "chat":
            return (self._window(rng, self._length) if kind == "text" else self._chain(rng)).astype("<i8")
        tokens: list[int] = []
        while len(tokens) < self._length:
            tokens += self._data.chat(quoting(self._words(rng, int(rng.integers(8, self._length // 2))), rng))
        return np.array(tokens[: self._length], dtype="<i8")

    def _row(self, rng: Rng) -> tuple[Ints, Floats, bool]:
        kind = self._kinds[int(np.searchsorted(self._edges[:-1], rng.random(), side="right"))]
        tokens, learned = np.zeros(0, "<i8"), np.zeros(0)
        if kind in _PROSE:
            tokens, learned = self._prose(kind, rng), np.ones(self._length)
        while len(tokens) < self._length:
            pieces = self._episode(kind, rng)
            encoded = self._data.tokenizer.encode_batch([piece.text for piece in pieces], add_special_tokens=False)
            ids = [encoding.ids for encoding in encoded]
            tokens = np.concatenate([tokens, *ids])
            learned = np.r_[learned, np.repeat([piece.learned for piece in pieces], list(map(len, ids)))]
        learned = learned[: self._length]
        learned[0] = 0  # without a start token nothing predicts it, and all twins must have the same loss
        return tokens[: self._length], learned / max(learned.sum(), 1), kind in _PROSE

    def check(self) -> None:
        """Refuse a recipe whose longest lists mostly leave no room for an answer."""
        rng, recipe = np.random.default_rng(0), self._recipe
        if not any(share for kind, share in recipe.mix.items() if kind not in (*_PROSE, "copy", "labelled")):
            return
        drawn = (picking(episode(self._words, rng, recipe.options, *recipe.sizes), rng)[:3] for _ in range(9))
        length = np.median([len(self._data.tokenizer.encode("".join(p.text for p in pieces)).ids) for pieces in drawn])
        if length > self._length:
            raise InputError(
                f"A list of {recipe.options} with a message takes about {length:.0f} tokens, and the context is "
                f"{recipe.context}. Raise `context`, or lower `options` or `message_words`."
            )

    def _episode(self, kind: str, rng: Rng) -> list[Piece]:
        recipe = self._recipe
        if kind == "copy":  # a digit can take two tokens
            digits = rng.integers(10, size=rng.integers(2, recipe.context // 4 + 1))
            return copying(digits.tolist(), last=rng.random() < 0.5)
        count = int(rng.integers(2, (recipe.taught_options or recipe.options) + 1))
        if kind == "pick":
            return picking(episode(self._words, rng, count, *recipe.sizes), rng)
        if kind == "labelled":
            return picking(labelled(self._data.lessons, rng, count), rng)
        words = episode(self._words, rng, count, 1, 4).options
        return recalling(words, None if kind == "free-recall" else int(rng.integers(1, count)))

    def _words(self, rng: Rng, count: int) -> list[str]:
        """The first and the last may be cut, so they are left out."""
        text = self._data.tokenizer.decode(self._window(rng, (count + 2) * TOKENS_A_WORD).tolist())
        words: list[str] = text.split()[1:-1][:count]
        return words

    def _chain(self, rng: Rng) -> Ints:
        """Each token is one that follows the last somewhere in the corpus, so nothing earlier helps to predict it."""
        following, starts = self._bigrams
        tokens = [following[rng.integers(len(following))]]
        for draw in rng.random(self._length - 1).tolist():
            start, end = starts[tokens[-1]], starts[int(tokens[-1]) + 1]
            tokens.append(following[start + int(draw * (end - start))])
        return np.array(tokens)

    @cached_property
    def _bigrams(self) -> tuple[Ints, list[int]]:
        """What follows each token, sorted by that token, and where each one's run starts. The text is a ring."""
        tokens = self._data.tokens[:CHAINED]
        return np.roll(tokens, -1)[np.argsort(tokens, kind="stable")], [0, *np.bincount(tokens).cumsum().tolist()]

    def _window(self, rng: Rng, length: int) -> Ints:
        start = int(rng.integers(max(len(self._data.tokens) - length, 0) + 1))
        return self._data.tokens[start : start + length]
