"""Attention with its weights written out, as edits and recorders need. Callers give it a few queries at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from primacy.attention.editor import Editor, Site
from primacy.attention.kernel import Terms, query_slices, weigh, widened
from primacy.design.edits import PartialRope, Window

MOST_SCORES = 2**22  # at once: an edit holds several copies of them


class Keys(NamedTuple):
    """[prompts, key heads, keys, width]; a first axis of 1 serves every prompt without a copy."""

    key: Tensor
    value: Tensor


def pieces(query: Tensor, keys: int) -> list[slice]:
    return query_slices(query, keys, MOST_SCORES)


def attend_densely(
    query: Tensor, parts: Sequence[Keys], sees: Tensor, bias: Tensor | None, site: Site, terms: Terms, editor: Editor
) -> tuple[Tensor, Tensor]:
    """The output, and the weights [prompts, heads, queries, keys] over the parts' keys laid end to end.

    The parts must be `widened`, which a caller does once for all its pieces.
    """
    query = widened(query)
    scores = _products(query, [part.key for part in parts], site, editor) * terms.scale
    if terms.softcap is not None:
        scores = torch.tanh(scores / terms.softcap) * terms.softcap
    scores = editor.scores(scores if bias is None else scores + bias, sees, site)
    weights = editor.dropped(weigh(scores, query, terms), site)
    shares = weights.to(query.dtype).split([part.key.shape[2] for part in parts], dim=-1)
    outputs = [_times(share, part.value) for share, part in zip(shares, parts, strict=True)]
    return sum(outputs[1:], outputs[0]), weights


def _products(query: Tensor, keys: list[Tensor], site: Site, editor: Editor) -> Tensor:
    """Queries times keys. They arrive rotated, so an edit of rotary positions turns them back."""
    partial = list(editor.each(PartialRope, site))
    rolling = [(edit, rows) for edit, rows in editor.each(Window, site) if edit.positions == "cache" and edit.keep]
    if not partial and not rolling:
        return _dot(query, keys)
    angles = editor.frequencies(site.layer).to(query.device, torch.float32)
    pair = torch.arange(query.shape[-1], device=query.device)
    pair = torch.where(pair < 2 * len(angles), pair % len(angles), -1)  # GPT-NeoX rotates only part of a head
    still = torch.zeros_like(query, dtype=torch.bool)
    for edit, rows in partial:
        still = still | (rows & (pair >= int(edit.share * len(angles) + 1e-9)))
    scores = _dot(query * ~still, keys)
    for window, rows in rolling:  # a query in a full cache is only its length away from the first token
        excess = (site.queries - (window.keep + window.size - 1)).clamp(min=0)
        near = _dot(_turned(query, -excess, angles) * ~still, keys)
        scores = torch.where(rows & (site.keys < window.keep), near, scores)
    if not partial:
        return scores
    places = site.keys.mT.split([key.shape[2] for key in keys], dim=2)
    bare = [_turned(key, -at[: len(key)], angles) for key, at in zip(keys, places, strict=True)]
    return scores + _dot(_turned(query, -site.queries, angles) * still, bare)


def _turned(vectors: Tensor, positions: Tensor, angles: Tensor) -> Tensor:
    """Rotate as RoPE would at `positions`. A pair is a number and the one half the rotary width after it."""
    turn, half = positions.float() * angles, len(angles)
    cos, sin = turn.cos().to(vectors.dtype), turn.sin().to(vectors.dtype)
    one, other, rest = vectors[..., :half], vectors[..., half : 2 * half], vectors[..., 2 * half :]
    return torch.cat([one * cos - other * sin, other * cos + one * sin, rest], dim=-1)


def _dot(query: Tensor, keys: list[Tensor]) -> Tensor:
    products = [_times(query, key.mT) for key in keys]
    return products[0] if len(products) == 1 else torch.cat(products, dim=-1)


def _times(rows: Tensor, shared: Tensor) -> Tensor:
    """A product in which several heads share each of `shared`'s."""
    grouped = rows.unflatten(1, (shared.shape[1], -1))
    if len(shared) == 1:
        return torch.einsum("bgfqi,gio->bgfqo", grouped, shared[0]).flatten(1, 2)
    return torch.einsum("bgfqi,bgio->bgfqo", grouped, shared).flatten(1, 2)
