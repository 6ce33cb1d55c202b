"""A model's hidden states at one layer. The pass stops there, so the layers above cost nothing."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from primacy.attention.families import text_config
from primacy.errors import NotApplicableError
from primacy.tasks.prompt import packed_state


class _ReachedError(Exception):
    """It ends the pass, and carries the layer's output."""


class Tap:
    """One layer of a decoder, or of an encoder where the model has one. `depth` is its share of the way up."""

    def __init__(self, model: Any, depth: float) -> None:
        config = text_config(model.config)
        stack = model.get_encoder() if config.is_encoder_decoder else model.get_decoder()
        lists = (module for module in stack.modules() if isinstance(module, nn.ModuleList))
        if (layers := next((each for each in lists if len(each) == config.num_hidden_layers), None)) is None:
            raise NotApplicableError(f"it reads one of the model's layers, which a {config.model_type} does not list")
        self._layer = layers[min(max(round(depth * len(layers)), 1), len(layers)) - 1]

    def read(self, run: Callable[[], object]) -> Tensor:
        """[tokens, width], of the one pass that `run` begins."""

        def stop(module: nn.Module, inputs: object, output: Any) -> None:
            raise _ReachedError(output if isinstance(output, Tensor) else output[0])

        try:
            with self._layer.register_forward_hook(stop):
                run()
        except _ReachedError as reached:
            states: Tensor = reached.args[0]
            return states.flatten(0, -2)
        raise NotApplicableError("it reads a layer that this model's pass never reaches")


def pooled(states: Tensor, own: int) -> str | None:
    """The mean over the item's `own` tokens, with which `states` begin, and then the prompt's last token.

    Each token is scaled alike first, since a few are a hundred times the size of the rest. None if they overflowed.
    """
    scaled = nn.functional.rms_norm(states.float(), states.shape[-1:])
    state = torch.cat([scaled[:own].mean(0), scaled[-1]]).cpu().numpy()
    return packed_state(state) if scaled.isfinite().all() else None
