"""The probes that look inside a decoder. Each gives one sample's curves and maps, its control's among them."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from primacy.data.corpus import Corpus
from primacy.errors import ModelError, NotApplicableError
from primacy.experiments.probe.summary import CHANGED, ProbeSample
from primacy.models.base import Mode
from primacy.stats.trials import Floats, Ints

if TYPE_CHECKING:
    from primacy.experiments.probe.states import States
    from primacy.models.local.model import LocalModel


LENGTHS = {"collapse": (4, 16, 64, 256, 1000), "dispersion": (2, 8, 32, 128)}
TOKENS = {"squashing": 64, "mixing": 64, "rope": 128}
LEAST_TOKENS = 16  # and so many of a passage go before a run of digits
ORDINARY = 4  # the position that the control of mixing hides

Found = tuple[dict[str, dict[int, float]], dict[str, Floats]]


class Prober:
    """Making one loads no weights."""

    def __init__(self, local: "LocalModel", corpus: Corpus, seed: int) -> None:
        if local.checkpoint.config.is_encoder_decoder:
            raise NotApplicableError("it looks inside a decoder, and this model is an encoder-decoder")
        self._local, self._corpus, self._seed = local, corpus, seed
        window = getattr(local.checkpoint.config.get_text_config(), "max_position_embeddings", None)
        self.room: int = (window or 2**31) - local.edits.insertions.count

    def passages(self, tokens: int, samples: int) -> list[Ints]:
        from primacy.models.local.inspection import passages

        self._local.edits.insertions.check(tokens)
        return list(passages(self._corpus, self._local.encoder, tokens, samples, self._seed)[0].values())

    def fits(self, probe: str, length: int) -> bool:
        if probe == "collapse":
            return LEAST_TOKENS + length + 2 <= self.room
        longest = sorted(self._words, key=self._words.__getitem__)[-length:]
        return length <= len(self._words) and len(self._listed(longest, [0] * length, longest[-1])) + 2 <= self.room

    def reading(self, probe: str, sample: int, row: Ints, lengths: Sequence[int]) -> ProbeSample:
        work: Callable[[Ints, np.random.Generator, Sequence[int]], Found] = getattr(self, f"_{probe}")
        curves, maps = work(row, np.random.default_rng([self._seed, sample]), lengths)
        every = [*(np.array(list(curve.values())) for curve in curves.values()), *maps.values()]
        if not all(np.isfinite(values).all() for values in every):
            raise ModelError(f"The {probe} probe met a value that is not a number (NaN). Try --dtype float32.")
        short = {name: {x: float(f"{y:.6g}") for x, y in curve.items()} for name, curve in curves.items()}
        grids = {name: grid.round(5).tolist() for name, grid in maps.items()}
        return ProbeSample(probe=probe, sample=sample, curves=short, maps=grids)

    def _collapse(self, row: Ints, rng: np.random.Generator, lengths: Sequence[int]) -> Found:
        """A causal model's state at a token is the last state of the text up to there, so one pass serves all."""
        *digits, comma = (self._local.encoder.literal(text)[-1] for text in "0123456789,")
        size, digit = max(*lengths, 4) + 2, digits[rng.integers(10)]
        runs = {
            "repeated": np.full(size, digit),
            "separated": np.resize([digit, digit, digit, comma], size),
            "random": rng.choice(digits, size),
        }
        curves: dict[str, dict[int, float]] = {}
        for name, run in runs.items():
            # With commas, the pair is the first two digits after the last one.
            ends = np.array([max((n - 1) // 4, 1) * 4 if name == "separated" else n - 1 for n in lengths])
            before, after = self._repeating(row, run, ends)
            curves[name] = _curve(np.abs(after - before).max(1), lengths)
            if name == "repeated":
                power = 2 ** np.floor(np.log2(np.abs(before).max(1).clip(1e-30)))
                curves |= {"bfloat16": _curve(power / 2**7, lengths), "float32": _curve(power / 2**23, lengths)}
        return curves, {}

    def _repeating(self, row: Ints, run: Ints, ends: Ints) -> tuple[Floats, Floats]:
        """The state at each end, and at a repeat of its token. Neighbours take turns, or the repeats would chain."""
        turns, found = np.cumsum(np.diff(ends, prepend=ends[0]) == 1) % 2, dict[int, Floats]()
        for some in (ends[turns == turn] for turn in np.unique(turns)):
            own = run.copy()
            own[some + 1] = own[some]
            states = self._states.final([*row, *own])[len(row) :]
            found |= {end: states[end : end + 2] for end in some}
        pairs = np.stack([found[end] for end in ends])
        return pairs[:, 0], pairs[:, 1]

    def _squashing(self, row: Ints, rng: np.random.Generator, _: Sequence[int]) -> Found:
        seed, curves = int(rng.integers(2**31)), dict[str, dict[int, float]]()
        for prefix, states in (("", self._states), ("untrained_", self._untrained)):
            norms, bound = states.sensitivity(row.tolist(), seed)
            curves |= {f"{prefix}gradient": _curve(norms), f"{prefix}bound": _curve(bound)}
        return curves, {}

    def _mixing(self, row: Ints, rng: np.random.Generator, _: Sequence[int]) -> Found:
        own, other = self._states.own(len(row)), row.copy()
        others = [token for word in self._words if (token := self._single(word)) not in (None, row[CHANGED])]
        other[CHANGED] = rng.choice(others or [(row[CHANGED] + 1) % len(self._local.checkpoint.tokenizer)])
        # Queries before the word keep the sink. Otherwise it would move to the next token, or the model would break.
        hiding = f"scale:weight=0,from={own[CHANGED]},position="
        sinks = self._sinks(row)
        arms = {"sink": (), "no_sink": (f"{hiding}0,count={sinks}",), "control": (f"{hiding}{own[ORDINARY]}",)}
        curves, maps = {}, {}
        for name, edits in arms.items():
            local = self._local.variant(Mode(edits=edits))
            before, after = (_states_of(local).by_layer(tokens.tolist())[:, CHANGED + 1 :] for tokens in (row, other))
            maps[name] = np.linalg.norm(after - before, axis=-1) / np.linalg.norm(before, axis=-1).clip(1e-30)
            curves[name] = _curve(maps[name].mean(1))
            curves[f"{name}_loss"] = {0: float(local.inspector().losses(row)[CHANGED:].mean())}
        matrix = self._states.attended(row.tolist()).matrix
        curves["sink_attention"] = {0: float(matrix[own[CHANGED] :, :sinks].sum(1).mean())}
        return curves, maps

    def _dispersion(self, _: Ints, rng: np.random.Generator, lengths: Sequence[int]) -> Found:
        curves, maps = dict[str, dict[int, float]](), {}
        for length in lengths:
            words = rng.choice(list(self._words), length, replace=False).tolist()
            row = self._listed(words, rng.integers(10, size=length).tolist(), words[rng.integers(length)])
            maps[str(length)], tokens = self._states.entropies(row)
            found = {"mean": maps[str(length)].mean(), "even": math.log(tokens)}
            found |= {"sharpest": np.sort(maps[str(length)], axis=None)[: -(-maps[str(length)].size // 10)].mean()}
            if self._sharpened:
                found["adaptive"] = self._sharpened.entropies(row)[0].mean()
            for name, value in found.items():
                curves.setdefault(name, {})[length] = float(value)
        return curves, maps

    def _rope(self, row: Ints, rng: np.random.Generator, _: Sequence[int]) -> Found:
        lead, sinks = max(len(self._local.encoder.lead), 1), self._sinks(row)
        shuffled = np.r_[row[:lead], rng.permutation(row[lead:])]

        def by_distance(states: "States", tokens: Ints) -> tuple[dict[int, float], Floats | None]:
            matrix, pairs = states.attended(tokens.tolist())
            # Every distance has the same queries, and none falls on a sink.
            queries = np.arange((len(matrix) + sinks - 1) // 2, len(matrix))
            keys = queries - np.arange(queries[0] - sinks + 1)[:, None]
            return _curve((matrix[queries, keys] * (queries + 1)).mean(1)), pairs

        (attention, own), (untrained, blank) = by_distance(self._states, row), by_distance(self._untrained, row)
        curves = {"attention": attention, "shuffled": by_distance(self._states, shuffled)[0], "untrained": untrained}
        if own is None or blank is None:
            return curves, {}
        use = {"queries": own[0], "keys": own[1], "untrained_queries": blank[0]}
        maps = {name: lengths / lengths.mean(1, keepdims=True).clip(1e-30) for name, lengths in use.items()}
        return curves | {name: _curve(lengths.mean(0)) for name, lengths in maps.items()}, {"queries": maps["queries"]}

    def _sinks(self, row: Ints) -> int:
        """The first positions that are taken for the sink: any start tokens and those inserted before them, or one."""
        lead, own = len(self._local.encoder.lead), self._states.own(len(row))
        return int(own[lead - 1]) + 1 if lead else max(int(own[0]), 1)

    @cached_property
    def _states(self) -> "States":
        return _states_of(self._local)

    @cached_property
    def _untrained(self) -> "States":
        """It has the trained model's edits, in the heads that were chosen there."""
        return _states_of(self._local, self._local.untrained(self._seed).checkpoint.weights())

    @cached_property
    def _sharpened(self) -> "States | None":
        try:
            return _states_of(self._local.variant(Mode(edits=("adaptive-temperature",))))
        except NotApplicableError:
            return None

    @cached_property
    def _words(self) -> dict[str, int]:
        """The corpus's first few thousand, each with its number of tokens."""
        text = " ".join(self._corpus.texts.values())[:200_000]
        words = list(dict.fromkeys(re.findall(r"\b[^\W\d_]{3,8}\b", text.lower())))[:5000]
        return {word: len(self._local.encoder.literal(f" {word}")) for word in words}

    def _single(self, word: str) -> int | None:
        return self._local.encoder.literal(f" {word}")[0] if self._words[word] == 1 else None

    def _listed(self, words: Sequence[str], digits: Sequence[int], asked: str) -> list[int]:
        pairs = "".join(f" {word}:{digit}" for word, digit in zip(words, digits, strict=True))
        return [*self._local.encoder.lead, *self._local.encoder.literal(f"List:{pairs}\nLook up {asked}:")]


def _states_of(local: "LocalModel", weights: Any = None) -> "States":
    from primacy.experiments.probe.states import States

    model = local.checkpoint.weights() if weights is None else weights
    return States(model, local.edits.editor, local.edits.insertions, local.settings.token_budget)


def _curve(values: Floats, along: Iterable[int] | None = None) -> dict[int, float]:
    return dict(zip(range(len(values)) if along is None else along, values.tolist(), strict=True))
