"""Edits for users' own code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from primacy.attention.edits import Marks, parse_edits
from primacy.errors import InputError


@contextmanager
def edited(model: Any, *edits: str, tokenizer: Any = None, list_span: tuple[int, int] | None = None) -> Iterator[Any]:
    """Edit a loaded transformers model's attention within a `with` block, for forward passes and `generate` alike.

        with primacy.edited(model, "scale:position=0,weight=0.2,from=8", "window:size=64,keep=4"):
            logits = model(**inputs).logits

    The edits are written as for `--edit`. Positions count each row's tokens from 0, skipping padding. `list_span` is
    the list's first token and the first after it, for edits that go by `list` or `after-list`. `tokenizer` is needed to
    insert tokens or to find the heads with sinks. However the block ends, the model is left as it was.
    """
    parsed = parse_edits(edits)
    if not hasattr(model, "set_attn_implementation"):
        raise InputError("`edited` takes a loaded transformers model. Give its tokenizer as tokenizer=.")
    if list_span is None and any(edit.needs_list for edit in parsed):
        raise InputError("An edit goes by the list. Say where it lies, in tokens, with list_span=(start, end).")
    if list_span is not None and not (len(list_span) == 2 and 0 <= list_span[0] < list_span[1]):
        raise InputError(f"list_span is the list's first token and the first after it, not {list_span!r:.60}.")
    from primacy.attention.editor import Editor, check
    from primacy.attention.function import NAME, UnsupportedAttentionError
    from primacy.attention.hooks import Insertions, editing
    from primacy.models.local.inspection import sink_weights

    check(parsed, model.config)
    if model.config._attn_implementation == NAME:
        raise InputError("This model is already inside `edited`. Give all the edits in one call.")
    editor = Editor(parsed, model, None if tokenizer is None else lambda: sink_weights(model, tokenizer))
    marks = Marks(*map(int, list_span or ()))
    try:
        with editing(model, editor, marks, insertions=Insertions(parsed, tokenizer)):
            yield model
    except UnsupportedAttentionError as error:
        remedy = " Call model.eval() first." if model.training else ""
        raise InputError(f"This pass cannot be edited: {error}.{remedy}") from error
