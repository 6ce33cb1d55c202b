"""Edit or record a model's ordinary forward passes, `generate` included, and leave it as it was afterwards."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from primacy.attention.batch import Batch
from primacy.attention.editor import Editor
from primacy.attention.families import stacks
from primacy.attention.function import UnsupportedAttentionError, using_layouts
from primacy.attention.insertions import Insertions
from primacy.attention.recorder import Recorder
from primacy.design.edits import Marks


@contextmanager
def editing(
    model: Any,
    editor: Editor,
    marks: Marks | None = None,
    *,
    insertions: Insertions | None = None,
    recorder: Recorder | None = None,
) -> Iterator[None]:
    """`marks` count the caller's tokens, before any are inserted."""
    hooks = _Hooks(editor, marks or Marks(), insertions or Insertions(), recorder)
    with using_layouts(model), ExitStack() as undo:
        for stack in stacks(model):
            undo.enter_context(stack.register_forward_pre_hook(hooks.before, with_kwargs=True))
            undo.enter_context(stack.register_forward_hook(hooks.after, with_kwargs=True))
        yield


@dataclass(frozen=True)
class _Hooks:
    editor: Editor
    marks: Marks
    insertions: Insertions
    recorder: Recorder | None

    def before(self, stack: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[()], Any]:
        """Give the pass its layout, which takes over the mask."""
        given = dict(zip(inspect.signature(stack.forward).parameters, args, strict=False)) | kwargs
        inputs = given.get("inputs_embeds") if given.get("input_ids") is None else given["input_ids"]
        cache = given.get("past_key_values") if given.get("cache") is None else given["cache"]
        if getattr(cache, "is_compileable", False):
            raise UnsupportedAttentionError("it has a static cache. Use the default one")
        if inputs is None:
            return (), given  # for the model to refuse
        past, read, own = 0 if cache is None else int(cache.get_seq_length()), None, None
        real = given.pop("attention_mask", None)
        if (states := given.get("encoder_hidden_states")) is not None:
            read = self._widened(_mask(given.pop("encoder_attention_mask", None), states, -self.insertions.count))
            real = _mask(real, inputs, past)
        else:
            real = _mask(real, inputs, past - self.insertions.count if past else 0)
            own = self._insert(given, real, past) if self.insertions.count else None
            real = self._widened(real)
        layout = Batch(
            editor=self.editor,
            marks=self.insertions.marks(self.marks),
            real=real,
            read=read,
            recorder=self.recorder,
            returns_weights=bool(given.get("output_attentions")),
            own=None if self.editor.body.encoder_layers else own,
        )
        return (), given | {"layout": layout}

    def after(self, stack: nn.Module, args: Any, kwargs: dict[str, Any], output: Any) -> Any:
        """A decoder's logits line up with the caller's tokens."""
        if (own := kwargs["layout"].own) is None:
            return output
        states = output[0].take_along_dim(own[..., None].to(output[0].device), dim=1)
        if isinstance(output, tuple):
            return states, *output[1:]
        output.last_hidden_state = states
        return output

    def _insert(self, given: dict[str, Any], real: Tensor, past: int) -> Tensor | None:
        """Put the tokens into a first pass, or move a later one's positions on; return where the caller's lie."""
        if past:
            if given.get("position_ids") is not None:
                given["position_ids"] = given["position_ids"] + self.insertions.count
            return None
        if given.get("input_ids") is None:
            raise UnsupportedAttentionError("tokens can be inserted into input_ids, but not into inputs_embeds")
        self.insertions.check(int(real.sum(1).min()), self.marks)
        given["input_ids"] = self._spliced(given["input_ids"], real, None)
        if given.get("token_type_ids") is not None:
            given["token_type_ids"] = self._spliced(given["token_type_ids"], real, 0)
        if given.get("position_ids") is not None:
            given["position_ids"] = (self._widened(real).cumsum(1) - 1).clamp(min=0)
        return self._spliced(torch.ones_like(real), real, False).nonzero()[:, 1].view(len(real), -1)

    def _widened(self, real: Tensor) -> Tensor:
        return self._spliced(real, real, True) if self.insertions.count else real

    def _spliced(self, rows: Tensor, real: Tensor, fill: int | None) -> Tensor:
        pairs = zip(rows.tolist(), real.int().argmax(1).tolist(), strict=True)
        return rows.new_tensor([self.insertions.spliced(row, self.marks, fill=fill, padding=at) for row, at in pairs])


def _mask(given: object, inputs: Tensor, more: int) -> Tensor:
    """Which tokens are real, among those of `inputs` and so many more."""
    shape = (inputs.shape[0], inputs.shape[1] + more)
    if given is None:
        return torch.ones(shape, dtype=torch.bool, device=inputs.device)
    if not isinstance(given, Tensor) or given.shape != shape:
        raise UnsupportedAttentionError(f"its attention_mask must mark the padding, in the shape {shape}")
    return given.bool()
