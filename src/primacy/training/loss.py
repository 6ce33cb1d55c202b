"""The training loss."""

from typing import Any

import torch
from torch import Tensor


def weighted_loss(twin: Any, tokens: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of the tokens' losses. Only the positions that count are projected to the vocabulary."""
    targets, weights = tokens[:, 1:].flatten(), weights[:, 1:].flatten()
    counted = weights.nonzero()[:, 0]
    states = twin.model(input_ids=tokens[:, :-1], use_cache=False).last_hidden_state.flatten(0, 1)
    logits = twin.lm_head(states.index_select(0, counted))
    loss: Tensor = _CrossEntropy.apply(logits, targets[counted, None], weights[counted, None])  # type: ignore[no-untyped-call]
    return loss


class _CrossEntropy(torch.autograd.Function):
    """The gradient is made in the place of the log-probabilities, which saves two tensors as large as the logits."""

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        logprobs = logits.log_softmax(-1, dtype=torch.float32)
        context.save_for_backward(logprobs, targets, weights)
        return -(logprobs.gather(1, targets) * weights).sum()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, by_loss: Tensor) -> tuple[Tensor, None, None]:
        logprobs, targets, weights = context.saved_tensors
        scale = weights * by_loss
        return logprobs.exp_().mul_(scale).scatter_add_(1, targets, -scale), None, None
