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
from primacy.attention.function import PaddedBatch, UnsupportedAttentionError, using_layouts
from primacy.attention.recorder import Recorder
from primacy.errors import NotApplicableError


class Insertions:
    """The edits that put tokens into a prompt. Places count its own tokens; those at one place keep their order."""

    def __init__(self, edits: Sequence[Edit] = (), tokenizer: Any = None) -> None:
        self._runs = [(edit.at, _tokens(edit, tokenizer)) for edit in edits if isinstance(edit, Insertion)]
        self.count = sum(len(tokens) for _, tokens in self._runs)

    def spliced(
        self, row: Sequence[int], marks: Marks = NO_LIST, *, fill: int | None = None, padding: int = 0
    ) -> list[int]:
        """The row, which may begin with padding, with the tokens put in; or with `fill` for each of them."""
        result = list(row)
        for at, tokens in reversed(sorted(self._runs, key=lambda run: marks.at(run[0]))):  # noqa: C413 (stable)
            index = padding + marks.at(at)
            result[index:index] = tokens if fill is None else [fill] * len(tokens)
        return result

    def moved(self, position: int, marks: Marks) -> int:
        """Where one of the prompt's own tokens ends up."""
        return position + sum(len(tokens) for at, tokens in self._runs if marks.at(at) <= position)

    def marks(self, marks: Marks) -> Marks:
        """Tokens put at either edge of the list stay outside it."""
        return Marks(self.moved(marks.start, marks), self.moved(marks.end - 1, marks) + 1)

    def check(self, length: int, marks: Marks = NO_LIST) -> None:
        """The last token stays last, since its output is the answer."""
        if (place := max((marks.at(at) for at, _ in self._runs), default=-1)) >= length:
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
        specials = (token for token in (tokenizer.bos_token_id, tokenizer.eos_token_id) if token is not None)
        unit = encode(edit.text) if edit.text else list(itertools.islice(specials, 1))
    if not unit:
        raise NotApplicableError(f"The edit {edit.name} has no token to insert. Give it a text.")
    run = itertools.cycle(unit)
    if edit.at == "after-list":
        return list(itertools.islice(itertools.chain(edge, run), edit.count))
    return [*itertools.islice(run, max(edit.count - len(edge), 0)), *edge][: edit.count]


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
        arguments = dict(zip(inspect.signature(stack.forward).parameters, args, strict=False)) | kwargs
        inputs = arguments.get("inputs_embeds") if arguments.get("input_ids") is None else arguments["input_ids"]
        cache = arguments.get("past_key_values") if arguments.get("cache") is None else arguments["cache"]
        if getattr(cache, "is_compileable", False):
            raise UnsupportedAttentionError("it has a static cache. Use the default one")
        if inputs is None:
            return (), arguments  # for the model to refuse
        past, read, callers_tokens = 0 if cache is None else int(cache.get_seq_length()), None, None
        real = arguments.pop("attention_mask", None)
        if (states := arguments.get("encoder_hidden_states")) is not None:
            read = self._widened(_mask(arguments.pop("encoder_attention_mask", None), states, -self.insertions.count))
            real = _mask(real, inputs, past)
        else:
            real = _mask(real, inputs, past - self.insertions.count if past else 0)
            callers_tokens = self._insert(arguments, real, past) if self.insertions.count else None
            real = self._widened(real)
        layout = PaddedBatch(
            editor=self.editor,
            marks=self.insertions.marks(self.marks),
            real=real,
            read=read,
            recorder=self.recorder,
            returns_weights=bool(arguments.get("output_attentions")),
            callers_tokens=None if self.editor.anatomy.encoder_layers else callers_tokens,
        )
        return (), arguments | {"layout": layout}

    def after(self, stack: nn.Module, args: Any, kwargs: dict[str, Any], output: Any) -> Any:
        """A decoder's logits line up with the caller's tokens."""
        if (callers_tokens := kwargs["layout"].callers_tokens) is None:
            return output
        states = output[0].take_along_dim(callers_tokens[..., None].to(output[0].device), dim=1)
        if isinstance(output, tuple):
            return states, *output[1:]
        output.last_hidden_state = states
        return output

    def _insert(self, arguments: dict[str, Any], real: Tensor, past: int) -> Tensor | None:
        """Put the tokens into a first pass, or move a later one's positions on; return where the caller's lie."""
        if past:
            if arguments.get("position_ids") is not None:
                arguments["position_ids"] = arguments["position_ids"] + self.insertions.count
            return None
        if arguments.get("input_ids") is None:
            raise UnsupportedAttentionError("tokens can be inserted into input_ids, but not into inputs_embeds")
        self.insertions.check(int(real.sum(1).min()), self.marks)
        arguments["input_ids"] = self._spliced(arguments["input_ids"], real, None)
        if arguments.get("token_type_ids") is not None:
            arguments["token_type_ids"] = self._spliced(arguments["token_type_ids"], real, 0)
        if arguments.get("position_ids") is not None:
            arguments["position_ids"] = (self._widened(real).cumsum(1) - 1).clamp(min=0)
        return self._spliced(torch.ones_like(real), real, False).nonzero()[:, 1].view(len(real), -1)

    def _widened(self, real: Tensor) -> Tensor:
        return self._spliced(real, real, True) if self.insertions.count else real

    def _spliced(self, rows: Tensor, real: Tensor, fill: int | None) -> Tensor:
        pairs = zip(rows.tolist(), real.int().argmax(1).tolist(), strict=True)
        return rows.new_tensor([self.insertions.spliced(row, self.marks, fill=fill, padding=at) for row, at in pairs])


def _mask(mask: object, inputs: Tensor, more: int) -> Tensor:
    """Which tokens are real, among those of `inputs` and so many more."""
    shape = (inputs.shape[0], inputs.shape[1] + more)
    if mask is None:
        return torch.ones(shape, dtype=torch.bool, device=inputs.device)
    if not isinstance(mask, Tensor) or mask.shape != shape:
        raise UnsupportedAttentionError(f"its attention_mask must mark the padding, in the shape {shape}")
    return mask.bool()
