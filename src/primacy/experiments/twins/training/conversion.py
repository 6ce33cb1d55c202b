"""Turn a pretrained softmax model into a sigmoid twin that has no sink to attend to.

A softmax weight is e^(s - L), L being the log of its row's sum, and a small one is near sigmoid(s - L). So each head
gets a pair of channels that do not rotate, in which the query holds an estimate of -L and every key a constant. The
original reads a start token, which takes its sink. The sigmoid twin reads none, and has that token's value as a bias.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

from primacy.errors import InputError
from primacy.experiments.twins.recipes import BASELINE, Recipe
from primacy.experiments.twins.training.corpus import Batches, Tokenised
from primacy.experiments.twins.training.learner import BETAS, Learner, Progress, Ranks, weighted_loss
from primacy.models.local.loading import Checkpoint
from primacy.models.local.twin import TwinConfig, TwinForCausalLM, with_key_count
from primacy.stats.sinks import watched

ROWS = 4  # that a step of a layer's fit reads
PASSES = 2  # of a fit, over its rows
RATE = 2.5e-4  # of a fit, for inputs of size one
RIDGE = 0.01
SINK_PENALTY, FAIR_SHARE = 0.2, 0.1
_SHAPE = {
    "num_hidden_layers": "layers", "num_attention_heads": "heads", "num_key_value_heads": "key_heads",
    "hidden_size": "width", "intermediate_size": "mlp", "vocab_size": "vocabulary", "tie_word_embeddings": "tied",
}  # fmt: skip


def shape_of(source: Checkpoint) -> dict[str, Any]:
    """As a recipe's settings. Raises InputError for a model that cannot be converted."""
    config = source.config
    if config.model_type != "llama":
        raise InputError(f"{source.name} is of the family {config.model_type}. --from takes a Llama, such as SmolLM2.")
    if config.rope_parameters["rope_type"] != "default" or config.hidden_act != "silu" or config.mlp_bias:
        raise InputError(f"{source.name} has scaled positions or another MLP. --from takes a plain Llama.")
    return {setting: getattr(config, name) for name, setting in _SHAPE.items()}


class Converter(Learner):
    """Only attention learns. It imitates the original on prose and chat, and takes every choice from a right answer,
    since the original's own choices would teach it the bias.
    """

    def __init__(self, source: Checkpoint, recipe: Recipe, attention: str, data: Tokenised, ranks: Ranks) -> None:
        self._source, self._start = source, data.lead(recipe, BASELINE)
        super().__init__(_skeleton(source.config, attention), recipe, data.lead(recipe, attention), 0, ranks)
        self._teacher = _skeleton(source.config, BASELINE).to_empty(device=ranks.device).requires_grad_(False)
        _fill(self._teacher, source.weights())

    def _initialise(self, seed: int) -> str:
        _fill(self._root.twin, self._source.weights())
        return self._source.revision

    def _started(self, tokens: Tensor) -> Tensor:
        return torch.cat([tokens.new_tensor(self._start).expand(len(tokens), -1), tokens], 1)

    def _loss(self, twin: Any, tokens: Tensor, weights: Tensor, prose: Tensor) -> Tensor:
        loss = weighted_loss(twin, tokens[~prose], weights[~prose]) if not prose.all() else weights.new_zeros(())
        for row, counted in zip(tokens[prose, None], weights[prose, len(self._lead) + 1 :], strict=True):
            own, taught = (
                model(input_ids=read[:, :-1], use_cache=False, logits_to_keep=len(counted))
                .logits[0]
                .float()
                .log_softmax(-1)
                for model, read in ((twin, row), (self._teacher, self._started(row[:, len(self._lead) :])))
            )
            loss = loss + nn.functional.kl_div(own, taught, reduction="none", log_target=True).sum(-1) @ counted
        return loss

    def fit_layers(self, batches: Batches, progress: Progress) -> None:
        """Fit each layer's attention in turn, so that from the twin's own inputs it reaches the original's state."""
        steps, layers = self._recipe.fitting_steps, self._root.twin.model.layers
        rows = self._started(torch.from_numpy(batches.prose(ROWS * (steps // PASSES or 1))).to(self._ranks.device))
        places = torch.arange(rows.shape[1], device=rows.device)[None]
        taught = self._teacher.model.embed_tokens(rows)
        own, turns = taught[:, 1:], self._teacher.model.rotary_emb(taught, places)
        with progress(0, len(layers)) as advance:
            for layer, model in zip(layers, self._teacher.model.layers, strict=True):
                read, inputs = model.input_layernorm(taught), layer.input_layernorm(own)
                log_sums = torch.cat([_scores(model.self_attn, part, turns).logsumexp(-1) for part in read.split(ROWS)])
                sink = with_key_count(read[:1], places)[0, 0]
                _estimate_sums(layer.self_attn, with_key_count(inputs, places[:, :-1]), log_sums.mT[:, 1:], sink)
                taught = taught + _attended(model.self_attn, read, turns)
                _fit(layer.self_attn, inputs, own, taught[:, 1:], turns, steps)
                with torch.no_grad():
                    own = _fed_forward(layer, own + _attended(layer.self_attn, inputs, turns))
                taught = _fed_forward(model, taught)
                advance()


def _skeleton(original: Any, attention: str) -> Any:
    pairs = original.head_dim // 2
    config = TwinConfig(
        **{name: getattr(original, name) for name in (*_SHAPE, "rms_norm_eps", "max_position_embeddings")},
        attention=attention,
        attention_bias=True,
        counts_keys=True,
        head_dim=2 * pairs + 2,
        rope_theta=original.rope_parameters["rope_theta"] ** (1 + 1 / pairs),  # which keeps the pairs' frequencies
        rope_share=pairs / (pairs + 1),
    )
    with torch.device("meta"):
        twin = TwinForCausalLM(config)
    for name, weight in twin.named_parameters():
        weight.requires_grad_(".self_attn." in name)
    return twin


@torch.no_grad()
def _fill(twin: Any, original: Any) -> None:
    """What is new is zero, so that under softmax the twin computes just what the original does."""
    weights, pairs = original.state_dict(), original.config.head_dim // 2
    twin.tie_weights()
    for name, weight in twin.named_parameters():
        given = weights[name].float() if name in weights else torch.zeros_like(weight)
        if name.endswith(("q_proj.weight", "k_proj.weight", "v_proj.weight")):
            given = nn.functional.pad(given, (0, 1))  # for the count of keys
        for axis in (axis for axis in range(weight.dim()) if given.shape[axis] != weight.shape[axis]):
            halves = given.movedim(axis, -1).unflatten(-1, (-1, pairs))  # a pair is one channel of each half of a head
            given = nn.functional.pad(halves, (0, 1)).flatten(-2).movedim(-1, axis)
        weight.copy_(given * math.sqrt(1 + 1 / pairs) if ".q_proj." in name else given)


def _fed_forward(layer: Any, states: Tensor) -> Tensor:
    return torch.cat([part + layer.mlp(layer.post_attention_layernorm(part)) for part in states.split(ROWS)])


def _attended(attention: Any, inputs: Tensor, turns: tuple[Tensor, Tensor]) -> Tensor:
    own = tuple(part[:, : inputs.shape[1]] for part in turns)
    places = torch.arange(inputs.shape[1], device=inputs.device)[None]
    return torch.cat([attention(part, own, None, position_ids=places)[0] for part in inputs.split(ROWS)])


def _scores(attention: Any, inputs: Tensor, turns: tuple[Tensor, Tensor]) -> Tensor:
    """[rows, heads, queries, keys], and minus infinity for a later key."""
    places = torch.arange(inputs.shape[1], device=inputs.device)
    query, key = (
        project(with_key_count(inputs, places[None])).unflatten(-1, (-1, attention.head_dim)).transpose(1, 2)
        for project in (attention.q_proj, attention.k_proj)
    )
    query, key = apply_rotary_pos_emb(query * attention.scaling, key, *(part[:, : len(places)] for part in turns))
    scores: Tensor = query @ key.repeat_interleave(attention.num_key_value_groups, 1).mT
    return scores.masked_fill(places > places[:, None], -math.inf)


def _sink_weight(scores: Tensor) -> Tensor:
    """How far any key's share of the later queries' attention is over what is fair."""
    weights, keys = scores.sigmoid(), scores.shape[-1]
    shares = (weights / (weights.sum(-1, keepdim=True) + 1e-9)).sum(-2) / torch.arange(
        keys, 0, -1, device=scores.device
    )
    return (shares[..., : watched(keys, 0, causal=True)] - FAIR_SHARE).relu().square().sum(-1).mean()


@torch.no_grad()
def _estimate_sums(attention: Any, inputs: Tensor, log_sums: Tensor, sink: Tensor) -> None:
    """Fill the spare channels by ridge regression, and give the weight that is left over to the sink's value."""
    width, features, targets = attention.head_dim, inputs.flatten(0, 1).double(), -log_sums.flatten(0, 1).double()
    centred = features - features.mean(0)
    gram = centred.T @ centred
    slopes = torch.linalg.solve(gram + RIDGE * gram.diag().diag(), centred.T @ targets)
    spare = slice(width - 1, None, width)
    attention.q_proj.weight[spare] = slopes.T.float()
    attention.q_proj.bias[spare] = (targets.mean(0) - features.mean(0) @ slopes).float()
    attention.k_proj.bias[spare] = 1 / attention.scaling
    value = attention.v_proj(sink)
    attention.v_proj.bias -= value
    by_head = value.view(-1, width).repeat_interleave(attention.num_key_value_groups, 0)
    attention.o_proj.bias.copy_(attention.o_proj(by_head.flatten()))


def _fit(
    attention: Any, inputs: Tensor, states: Tensor, wanted: Tensor, turns: tuple[Tensor, Tensor], steps: int
) -> None:
    """An error counts against the size of its token's state, since the next layer normalises that.

    A model may have further sinks within the text, as SmolLM2 has on its first "the". The penalty undoes those.
    """
    optimiser, rate = torch.optim.Adam(attention.parameters(), betas=BETAS, eps=1e-12), RATE / float(inputs.std())
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 5, 1) * (1 - step / steps)
        some = torch.arange(step * ROWS, (step + 1) * ROWS) % len(inputs)
        errors = states[some] + _attended(attention, inputs[some], turns) - wanted[some]
        loss = (errors.square().sum(-1) / wanted[some].square().sum(-1)).mean()
        (loss + SINK_PENALTY * _sink_weight(_scores(attention, inputs[some], turns))).backward()
        optimiser.step()
        optimiser.zero_grad()
