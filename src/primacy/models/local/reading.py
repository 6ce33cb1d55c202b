"""One recorded pass of a decoder, whatever its family."""

import math
from typing import Any

import torch

from primacy.attention.context import editing
from primacy.attention.editor import Editor
from primacy.attention.recorder import Recorder
from primacy.errors import NotApplicableError

MOST_WEIGHTS = 2**27


def idle_editor(model: Any) -> Editor | None:
    """None for a family whose attention cannot be edited."""
    try:
        return Editor((), model)
    except NotApplicableError:
        return None


def _check_size(model: Any, matrices: int, tokens: int) -> None:
    """Refuse to hold whole matrices of weights that would outgrow both a fixed bound and the model itself."""
    longest = math.isqrt(max(MOST_WEIGHTS, model.num_parameters()) // matrices)
    if tokens > longest:
        raise NotApplicableError(
            f"A {model.config.model_type} model gives its attention weights only all at once, so it can be recorded on "
            f"{longest:,} tokens at most, and this text has {tokens:,}. Give a shorter one."
        )


def read(model: Any, part: Any, editor: Editor | None, recorder: Recorder | None, **inputs: Any) -> Any:
    """The output of `part`, which is the model or its base."""
    if editor:
        with editing(model, editor, recorder=recorder):
            return part(**inputs, use_cache=False)
    if recorder is None:
        return part(**inputs, use_cache=False)
    config = model.config.get_text_config()
    layers, heads = (getattr(config, name, None) or 1 for name in ("num_hidden_layers", "num_attention_heads"))
    prompts, tokens = inputs["input_ids" if "input_ids" in inputs else "inputs_embeds"].shape[:2]
    _check_size(model, prompts * layers * heads, tokens)
    before = model.config._attn_implementation
    model.set_attn_implementation("eager")  # another family must give its weights itself, which only this does
    try:
        output = part(**inputs, use_cache=False, output_attentions=True)
    finally:
        model.set_attn_implementation(before)
    places = torch.arange(output[0].shape[1])
    matrices = [weights for weights in getattr(output, "attentions", None) or () if weights is not None]
    if not matrices or any(weights.shape[-2:] != (len(places), len(places)) for weights in matrices):
        raise NotApplicableError(f"This {model.config.model_type} model does not give its attention weights.")
    for layer, weights in enumerate(matrices):
        recorder.add(layer, weights, places, places, len(places), causal=True)
    return output
