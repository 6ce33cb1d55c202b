"""A twin: transformers' Llama with another kind of attention, a graph as its mask, or dynamic chunking."""

import copy
import itertools
import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.masking_utils import sdpa_mask
from transformers.modeling_outputs import BaseModelOutputWithPast
from transformers.models.llama.modeling_llama import LlamaAttention, LlamaForCausalLM, LlamaModel, LlamaRMSNorm

from primacy.attention.families import TWIN
from primacy.attention.function import NAME, PaddedBatch, UnsupportedAttentionError, attention
from primacy.attention.kernel import LayerVariant
from primacy.errors import InputError
from primacy.graphs.patterns import Band, Pattern, StoredPattern
from primacy.graphs.spec import parse_graph

FORMAT = 1
_OWN = ("twin_format", "attention", "rope_share", "sigmoid_bias", "graph", "graph_tables", "chunk_length")
# A loader that ignores the model type, as LlamaForCausalLM does, would run a twin with softmax. This makes it fail.
_GUARD = "silu, but this is a twin: load it with primacy.load_twin"


class TwinConfig(transformers.LlamaConfig):  # type: ignore[misc]
    model_type = TWIN
    twin_format: int = FORMAT
    attention: str = "softmax"
    rope_share: float = 1.0  # of the rotary pairs, the fastest; at 0 there are no positions
    sigmoid_bias: float = 0.0
    graph: str | None = None
    graph_tables: dict[str, str] | None = None  # in the place of each of its author's functions
    chunk_length: float | None = None
    qk_norm: bool = False  # each head's queries and keys are normalised, as in Qwen3
    counts_keys: bool = False  # a query also reads the log of its number of keys, which a sum of sigmoids grows with

    def __post_init__(self, **settings: Any) -> None:
        self.hidden_act = "silu"
        super().__post_init__(**settings)
        if self.twin_format > FORMAT:
            raise InputError(f"This twin is in format {self.twin_format}, from a later primacy. Upgrade primacy.")

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), **{name: getattr(self, name) for name in _OWN}, "hidden_act": _GUARD}


def graph_of(config: TwinConfig) -> list[Pattern]:
    """One round of a twin's layers; empty where it attends in full."""
    tables = {
        name: StoredPattern(text, config.max_position_embeddings) for name, text in (config.graph_tables or {}).items()
    }
    return parse_graph(config.graph).patterns(tables) if config.graph else []


class Rotation(nn.Module):
    """Rotary positions. The frequencies are no buffer, so that loading and casting a model leave them alone."""

    def __init__(self, config: TwinConfig) -> None:
        super().__init__()
        pair = torch.arange(config.head_dim // 2, device="cpu")
        usual = config.rope_parameters["rope_theta"] ** (-pair.float() / len(pair))
        self.inv_freq = usual * (pair < math.floor(config.rope_share * len(pair) + 1e-9))

    def forward(self, states: Tensor, position_ids: Tensor) -> tuple[Tensor, Tensor]:
        angles = position_ids[..., None].float() * self.inv_freq.to(states.device).repeat(2)
        return angles.cos().to(states.dtype), angles.sin().to(states.dtype)


class TwinAttention(LlamaAttention):  # type: ignore[misc]
    def __init__(self, config: TwinConfig, layer: int, graph: Pattern | None) -> None:
        super().__init__(config, layer)
        self._graph = None if graph == Band() else graph
        heads, kind = config.num_attention_heads, config.attention
        self.idle_key = nn.Parameter(torch.zeros(heads, config.head_dim)) if kind == "learned-key" else None
        self.head_gate = nn.Linear(config.hidden_size, heads, bias=False) if kind == "gated" else None
        self._sigmoid = config.sigmoid_bias if kind.startswith("sigmoid") else None
        self._normalised = self._sigmoid is None or kind == "sigmoid-normalised"
        self._softpick = kind == "softpick"
        for name in ("q_proj", "k_proj", "v_proj") if config.counts_keys else ():
            setattr(self, name, nn.Linear(config.hidden_size + 1, getattr(self, name).out_features))
        for name in ("q_proj", "k_proj") if config.qk_norm else ():
            by_head, norm = nn.Unflatten(-1, (-1, config.head_dim)), LlamaRMSNorm(config.head_dim, config.rms_norm_eps)
            setattr(self, name, nn.Sequential(getattr(self, name), by_head, norm, nn.Flatten(-2)))

    def forward(self, hidden_states: Tensor, *args: Any, **keywords: Any) -> Any:
        if (used := self.config._attn_implementation) not in (TWIN, NAME):
            raise InputError(f"A twin cannot use {used} attention, which is always softmax. Leave it as it was loaded.")
        caches = (keywords.get(name) for name in ("cache", "past_key_values"))
        if self._graph is not None and any(getattr(held, "is_compileable", False) for held in caches):
            raise InputError("A twin with a graph cannot use a static cache. Use the default one.")
        gate = None if self.head_gate is None else self.head_gate(hidden_states).sigmoid()
        variant = LayerVariant(
            sigmoid=self._sigmoid,
            normalised=self._normalised,
            softpick=self._softpick,
            key=self.idle_key,
            gate=gate,
            graph=self._graph,
        )
        if self.config.counts_keys:
            hidden_states = with_key_count(hidden_states, keywords["position_ids"])
        return super().forward(hidden_states, *args, variant=variant, **keywords)


def with_key_count(states: Tensor, places: Tensor) -> Tensor:
    """As one more channel. It is scaled to vary about as much as the others."""
    count = (places.clamp(min=0) + 1).log().to(states.dtype) / 4 - 1
    return torch.cat([states, count.expand(states.shape[:2])[..., None]], -1)


class TwinForCausalLM(LlamaForCausalLM):  # type: ignore[misc]
    config_class = TwinConfig

    def __init__(self, config: TwinConfig) -> None:
        register()
        config._attn_implementation = TWIN
        super().__init__(config)
        if config.chunk_length:
            self.model = ChunkedModel(config)
        self.model.rotary_emb, graphs = Rotation(config), itertools.cycle(graph_of(config))
        for number, layer in enumerate(self.model.layers):
            layer.self_attn = TwinAttention(config, number, next(graphs, None))
        self.post_init()

    def generate(self, *args: Any, **keywords: Any) -> Any:
        if self.config.chunk_length:
            settings = copy.deepcopy(keywords.get("generation_config"))
            if settings is None:
                keywords["use_cache"] = False
            else:
                settings.use_cache, keywords["generation_config"] = False, settings
        return super().generate(*args, **keywords)


@cache
def register() -> None:
    """Let this process's transformers load a twin's folder."""
    transformers.AttentionInterface.register(TWIN, attention)
    transformers.AttentionMaskInterface.register(TWIN, sdpa_mask)
    transformers.AutoConfig.register(TWIN, TwinConfig)
    transformers.AutoModelForCausalLM.register(TwinConfig, TwinForCausalLM)


@dataclass
class ChunkedOutput(BaseModelOutputWithPast):  # type: ignore[misc]
    ratio_losses: Tensor | None = None  # [rows]: each is 1 where a row's chunks have the wanted length
    boundaries: Tensor | None = None  # [rows, tokens]


class ChunkedModel(LlamaModel):  # type: ignore[misc]
    """Dynamic chunking (Hwang et al. 2025): the inner layers read only the tokens at which the model sees a boundary.

    Llama's layers go in three runs: some on every token, the inner ones on the boundaries, and the rest on all.
    """

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.router_before, self.router_here = (nn.Linear(width, width, bias=False) for _ in range(2))

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        layout: Any = None,
        **others: Any,
    ) -> ChunkedOutput:
        if layout is not None and not isinstance(layout, PaddedBatch):
            raise UnsupportedAttentionError("its inner layers read only the tokens that begin a chunk")
        if others.get("cache") is not None or others.get("past_key_values") is not None:
            raise InputError("A chunked twin keeps no cache. Give it the whole text, with use_cache=False.")
        states = self.embed_tokens(input_ids) if inputs_embeds is None else inputs_embeds
        marks = attention_mask if layout is None else layout.real
        real = torch.ones_like(states[..., 0], dtype=torch.bool) if marks is None else marks.to(states.device).bool()
        if real.shape != states.shape[:2]:
            raise InputError("A chunked twin's attention_mask must mark the padding, in the shape of its tokens.")
        places, outer = (real.cumsum(1) - 1).clamp(min=0), max(len(self.layers) // 4, 1)
        mask = None if layout is not None or real.all() else _causal(real)

        before = self._through(self.layers[:outer], states, places, mask, layout)
        chance = self._chance(before[-1], places, real)
        starts = chance > 0.5
        inner = self._inner(self.layers[outer:-outer], before[-1], starts, layout)
        joined = before[-1] + smoothed(inner[-1], chance * starts)
        *after, last = self._through(self.layers[-outer:], joined, places, mask, layout)
        every = (states, *before, *inner, *after, self.norm(last))

        size, tokens = self.config.chunk_length, real.sum(1)
        share, mean = starts.sum(1) / tokens, chance.sum(1) / tokens
        losses = size / (size - 1) * ((size - 1) * share * mean + (1 - share) * (1 - mean))
        kept = every if others.get("output_hidden_states") else None
        return ChunkedOutput(last_hidden_state=every[-1], hidden_states=kept, ratio_losses=losses, boundaries=starts)

    def _chance(self, states: Tensor, places: Tensor, real: Tensor) -> Tensor:
        """That each token begins a chunk. The first always does."""
        alike = nn.functional.cosine_similarity(self.router_before(states[:, :-1]), self.router_here(states[:, 1:]), -1)
        return nn.functional.pad((1 - alike) / 2, (1, 0)).masked_fill(places == 0, 1) * real

    def _inner(self, layers: Any, states: Tensor, starts: Tensor, layout: PaddedBatch | None) -> list[Tensor]:
        """For each token, each inner layer's output for its chunk."""
        chunk = (starts.cumsum(1) - 1).clamp(min=0)
        firsts = (~starts).to(torch.uint8).argsort(dim=1, stable=True)[:, : int(chunk.max()) + 1]
        states = _taken(states, firsts)  # a row with fewer chunks ends in other tokens, which none of its chunks sees
        if layout is not None:  # edits and recorders go by token, so each token repeats its chunk's work
            return self._through(layers, _taken(states, chunk), chunk, None, replace(layout, visible=starts))
        numbers = torch.arange(states.shape[1], device=states.device)[None]
        return [_taken(output, chunk) for output in self._through(layers, states, numbers, None, None)]

    def _through(self, layers: Any, states: Tensor, places: Tensor, mask: Tensor | None, layout: Any) -> list[Tensor]:
        turns, outputs = self.rotary_emb(states, places), []
        for layer in layers:
            states = layer(states, attention_mask=mask, position_ids=places, position_embeddings=turns, layout=layout)
            outputs.append(states)
        return outputs


def smoothed(values: Tensor, weights: Tensor) -> Tensor:
    """Along the tokens, `weight * value + (1 - weight) * previous`, in as many passes as their number has bits."""
    total, kept, shift = weights[..., None] * values, 1 - weights[..., None], 1
    while shift < values.shape[1]:
        earlier = [nn.functional.pad(part[:, :-shift], (0, 0, shift, 0)) for part in (total, kept)]
        total, kept, shift = total + kept * earlier[0], kept * earlier[1], 2 * shift
    return total


def _taken(states: Tensor, index: Tensor) -> Tensor:
    return states.gather(1, index[..., None].expand(-1, -1, states.shape[-1]))


def _causal(real: Tensor) -> Tensor:
    """A padding token sees itself, so that no row is empty."""
    index = torch.arange(real.shape[1], device=real.device)
    return (index <= index[:, None]) & (real[:, None, None] | (index == index[:, None]))
