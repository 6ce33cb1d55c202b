"""A decoder's loss and sink rates on rows of tokens, whatever its family."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from primacy.attention.context import editing
from primacy.attention.editor import Editor
from primacy.attention.recorder import Recorder
from primacy.errors import NotApplicableError
from primacy.stats.sinks import sinks_of
from primacy.stats.trials import Floats, Ints

PASSAGE_TOKENS = 64
MOST_TOKENS = 1024  # read at once


class Vitals(NamedTuple):
    losses: Floats  # [rows, tokens - 1], in nats
    first: Floats  # [rows]: the share of heads with a sink at the first position,
    anywhere: Floats  # and at any


@torch.no_grad()
def vitals(model: Any, rows: Ints) -> Vitals:
    losses, means = [], []
    for tokens in torch.tensor(rows, dtype=torch.long, device=model.device).split(MOST_TOKENS // rows.shape[1] or 1):
        logits, recorder = _recorded(model, tokens)
        targets = tokens[:, 1:].to(logits.device)
        losses.append(torch.nn.functional.cross_entropy(logits[:, :-1].float().mT, targets, reduction="none").cpu())
        means.append(recorder.means())
    sinks = sinks_of(torch.cat(means).double().numpy(), causal=True)
    return Vitals(torch.cat(losses).double().numpy(), sinks[..., 0].mean((1, 2)), np.mean(sinks.any(-1), (1, 2)))


def _recorded(model: Any, tokens: Tensor) -> tuple[Tensor, Recorder]:
    recorder = Recorder()
    try:
        editor = Editor((), model)
    except NotApplicableError:
        return _from_own_weights(model, tokens, recorder), recorder
    with editing(model, editor, recorder=recorder):
        return model(input_ids=tokens, use_cache=False).logits, recorder


def _from_own_weights(model: Any, tokens: Tensor, recorder: Recorder) -> Tensor:
    """Another family must give its weights itself, which only eager attention does."""
    before, places = model.config._attn_implementation, torch.arange(tokens.shape[1])
    model.set_attn_implementation("eager")
    try:
        output = model(input_ids=tokens, use_cache=False, output_attentions=True)
    finally:
        model.set_attn_implementation(before)
    layers = [one for one in getattr(output, "attentions", None) or () if one is not None]
    if not layers or any(one.shape[-2:] != (len(places), len(places)) for one in layers):
        raise NotApplicableError(f"This {model.config.model_type} model does not give its attention weights.")
    for layer, weights in enumerate(layers):
        recorder.add(layer, weights, places, places, len(places), causal=True)
    logits: Tensor = output.logits
    return logits
