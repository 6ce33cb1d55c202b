"""The layout of an ordinary forward pass: a padded batch, with transformers' own cache."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from primacy.attention import masks
from primacy.attention.dense import Keys, attend_densely, pieces
from primacy.attention.editor import Editor, Site, site_of
from primacy.attention.kernel import Terms
from primacy.attention.recorder import Recorder
from primacy.design.edits import Marks

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Batch:
    editor: Editor
    marks: Marks
    real: Tensor  # [prompts, tokens so far]: those that are no padding
    read: Tensor | None = None  # the same for the encoder's tokens, in T5's decoder
    recorder: Recorder | None = None
    returns_weights: bool = False
    own: Tensor | None = None  # [prompts, tokens]: where the caller's tokens lie among inserted ones
    visible: Tensor | None = None  # [prompts, tokens]: the only keys, in a chunked twin's inner layers

    def attend(
        self, module: nn.Module, query: Tensor, keys: Keys, bias: Tensor | None, terms: Terms, exact: torch.dtype
    ) -> tuple[Tensor, Tensor | None]:
        """Tensors are [prompts, heads, tokens, width]. Weights that are written out are computed in `exact`."""
        causal, layer = bool(module.is_causal), int(module.layer_idx)  # type: ignore[arg-type]
        view = _View(self, query, keys.key.shape[2], causal, terms)
        editor, recorder = self.editor, self.recorder
        if self.read is not None and causal:  # T5's attention to its own answer is neither edited nor recorded
            editor, recorder = editor.idle(), None
        elif self.read is not None:
            layer += editor.body.encoder_layers
        if not (editor.touches(layer) or recorder or self.returns_weights) and terms.are_plain:
            return _fused(query, keys, view, bias, terms), None

        if recorder:
            recorder.see(layer, query, keys.key)
        # Made once: small pieces kept between ever larger scores would stop their memory from being used again.
        outputs, matrix, total = query.new_empty(*query.shape[:3], keys.value.shape[3]), [], keys.key.shape[2]
        wide = Keys(*(part.to(exact) for part in keys))

        def attend_rows(rows: slice) -> tuple[Tensor, Tensor, Site, Tensor]:
            sees, columns = view.sees(rows), torch.arange(total, device=query.device)
            if causal:  # leave out the keys that none of these queries sees, which makes a window cheap
                hidden = editor.hidden(view.site(layer, rows, columns))
                columns = columns[(sees if hidden is None else sees & ~hidden).flatten(0, 2).any(0)]
            seen = wide if len(columns) == total else Keys(*(part[:, :, columns] for part in wide))
            site, added = view.site(layer, rows, columns), None if bias is None else bias[:, :, rows][..., columns]
            asked = query[:, :, rows].to(exact)
            return *attend_densely(asked, [seen], sees[..., columns], added, site, terms, editor), site, columns

        cut = pieces(query, total)
        for rows in cut:
            output, weights, site, columns = _recomputed(attend_rows, rows) if len(cut) > 1 else attend_rows(rows)
            outputs[:, :, rows] = output
            if recorder:
                recorder.add(layer, weights, site.queries[0, 0, :, 0], columns, total, causal=causal)
            if self.returns_weights:
                matrix.append(weights.new_zeros(*weights.shape[:3], total).index_copy(3, columns, weights))
        return outputs, torch.cat(matrix, 2).to(query.dtype) if matrix else None


class _View:
    """Who sees whom in one layer. The model's own masks go by index; edits go by position, which skips padding."""

    def __init__(self, batch: Batch, query: Tensor, keys: int, causal: bool, terms: Terms) -> None:
        real = batch.real.to(query.device)
        across = batch.read is not None and not causal
        read = batch.read.to(query.device) if batch.read is not None and across else real
        self.causal, self._window, self._marks = causal, terms.window, batch.marks
        self._graph, self._visible = terms.variant.graph, batch.visible
        self._lengths, self._real = read.sum(1), read[:, None, None, -keys:]  # a sliding cache holds only the last
        self._queries = real.cumsum(1)[:, -query.shape[2] :] - 1 + self._lengths[:, None] * across
        self._keys = read.cumsum(1)[:, -keys:] - 1
        self._key_index = torch.arange(keys, device=query.device)
        self._query_index = self._key_index[-query.shape[2] :, None]

    @property
    def needs_mask(self) -> bool:
        queries, keys = self._queries.shape[1], self._keys.shape[1]
        if self._graph is not None or self._visible is not None:
            return True
        return not self._real.all() or keys > (self._window or keys) or (self.causal and 1 < queries < keys)

    def sees(self, rows: slice) -> Tensor:
        """[prompts, 1, queries, keys]. A padding token sees itself, so that no row is empty."""
        if not self.causal:
            return self._real
        query, key = self._query_index[rows], self._key_index
        keys = self._real if self._visible is None else self._visible[:, None, None]
        if self._graph is not None:
            keys = keys & masks.sees(self._graph, self._queries[:, None, rows, None], self._keys[:, None, None])
        sees = (key <= query) & (keys | ((key == query) & ~self._real))
        return sees if self._window is None else sees & (key > query - self._window)

    def site(self, layer: int, rows: slice, columns: Tensor) -> Site:
        return site_of(layer, self._queries[:, rows], self._keys[:, columns], [self._marks], self._lengths)


def _fused(query: Tensor, keys: Keys, view: _View, bias: Tensor | None, terms: Terms) -> Tensor:
    """A layer that nothing looks into goes to the stock kernel."""
    key, value = (part.repeat_interleave(query.shape[1] // part.shape[1], dim=1) for part in keys)
    attend = partial(nn.functional.scaled_dot_product_attention, key=key, value=value, scale=terms.scale)
    if not view.needs_mask and bias is None:
        return attend(query, is_causal=view.causal and query.shape[2] > 1)

    def attend_rows(rows: slice) -> Tensor:
        mask = view.sees(rows) if bias is None else torch.where(view.sees(rows), bias[:, :, rows], -torch.inf)
        return attend(query[:, :, rows], attn_mask=mask)

    cut = pieces(query[:, :1] if bias is None else query, key.shape[2])  # heads share a mask, but not a bias
    return torch.cat([_recomputed(attend_rows, rows) for rows in cut], 2) if len(cut) > 1 else attend_rows(cut[0])


def _recomputed(attend_rows: Callable[[slice], T], rows: slice) -> T:
    """A backward pass computes a piece's scores again, since keeping every piece's would keep the whole matrix."""
    found: T = checkpoint(attend_rows, rows, use_reentrant=False) if torch.is_grad_enabled() else attend_rows(rows)
    return found
