"""Edit or record a model's ordinary forward passes, `generate` included, and leave it as it was."""

import inspect
import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from primacy.attention.editor import Editor
from primacy.attention.edits import FILLER, NO_LIST, Edit, Filler, Insertion, Marks
from primacy.attention.families import stacks
from primacy.attention.function import Batch, UnsupportedAttentionError, using_layouts
from primacy.attention.recorder import Recorder
from primacy.errors import NotApplicableError

# The edits that put tokens into a prompt.


class Insertions:
    """Their places count the prompt's own tokens. Those at one place go in the order given."""

    def __init__(self, edits: Sequence[Edit] = (), tokenizer: Any = None) -> None:
        self._each = [(edit.at, _tokens(edit, tokenizer)) for edit in edits if isinstance(edit, Insertion)]
        self.count = sum(len(tokens) for _, tokens in self._each)

    def spliced(
        self, row: Sequence[int], marks: Marks = NO_LIST, *, fill: int | None = None, padding: int = 0
    ) -> list[int]:
        """The row, which may begin with padding, with the tokens put in; or with `fill` for each of them."""
        result = list(row)
        for at, tokens in reversed(sorted(self._each, key=lambda one: marks.at(one[0]))):  # noqa: C413 (stable)
            index = padding + marks.at(at)
            result[index:index] = tokens if fill is None else [fill] * len(tokens)
        return result

    def moved(self, position: int, marks: Marks) -> int:
        """Where one of the prompt's own tokens ends up."""
        return position + sum(len(tokens) for at, tokens in self._each if marks.at(at) <= position)

    def marks(self, marks: Marks) -> Marks:
        """Tokens put at either edge of the list stay outside it."""
        return Marks(self.moved(marks.start, marks), self.moved(marks.end - 1, marks) + 1)

    def check(self, length: int, marks: Marks = NO_LIST) -> None:
        """The last token stays last, since its output is the answer."""
        if (place := max((marks.at(at) for at, _ in self._each), default=-1)) >= length:
            raise NotApplicableError(
                f"An edit puts tokens at position {place:,}, and the prompt has only {length:,}. Give an earlier place."
            )


def _tokens(edit: Insertion, tokenizer: Any) -> list[int]:
    if tokenizer is None:
        raise NotApplicableError(f"The edit {edit.name} needs the model's tokenizer.")

    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False, verbose=False))

    edge = encode("\n") if isinstance(edit, Filler) else []  # filler stands on lines of its own
    if isinstance(edit, Filler):
        unit = encode(" " + (edit.text or FILLER))
    else:
        own = (token for token in (tokenizer.bos_token_id, tokenizer.eos_token_id) if token is not None)
        unit = encode(edit.text) if edit.text else list(itertools.islice(own, 1))
    if not unit:
        raise NotApplicableError(f"The edit {edit.name} has no token to insert. Give it a text.")
    run = itertools.cycle(unit)
    if edit.at == "after-list":
        return list(itertools.islice(itertools.chain(edge, run), edit.count))
    return [*itertools.islice(run, max(edit.count - len(edge), 0)), *edge][: edit.count]


# Edit or record a model's ordinary forward passes, `generate` included, and leave it as it was afterwards.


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
