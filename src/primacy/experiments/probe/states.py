"""What the probes take from inside a decoder, for one row of tokens. Arrays in, arrays out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from primacy.attention.editor import Editor
from primacy.attention.hooks import Insertions
from primacy.attention.recorder import MatrixRecorder, Recorder
from primacy.models.local.engine import running
from primacy.models.local.inspection import idle_editor, recorded_pass
from primacy.stats.trials import Floats, Ints

DIRECTIONS = 8  # along which a gradient is taken


class Attended(NamedTuple):
    matrix: Floats  # [queries, keys]: the mean over layers and heads, inserted tokens included
    pairs: Floats | None  # [2, layers, rotary pairs]: the mean length of each, in the queries and in the keys


class States:
    """A result that goes by position leaves out any inserted tokens, unless it says otherwise."""

    def __init__(
        self, model: Any, editor: Editor | None = None, insertions: Insertions | None = None, budget: int = 4096
    ) -> None:
        self._model, self._budget, self._insertions = model, budget, insertions or Insertions()
        self._editor = editor or idle_editor(model)

    def own(self, tokens: int) -> Ints:
        """Where the caller's tokens lie among inserted ones."""
        self._insertions.check(tokens)
        return np.flatnonzero(self._insertions.spliced([1] * tokens, fill=0))

    @torch.inference_mode()
    def final(self, row: Sequence[int]) -> Floats:
        """[tokens, width]"""
        return _array(self._read(None, input_ids=self._tokens(row)).last_hidden_state[0])[self.own(len(row))]

    @torch.inference_mode()
    def by_layer(self, row: Sequence[int]) -> Floats:
        """[layers, tokens, width]: each layer's output. The last is the final state."""
        states = self._read(None, input_ids=self._tokens(row), output_hidden_states=True).hidden_states
        return np.stack([_array(tensor[0]) for tensor in states[1:]])[:, self.own(len(row))]

    def sensitivity(self, row: Sequence[int], seed: int, directions: int = DIRECTIONS) -> tuple[Floats, Floats]:
        """For each token, the Frobenius norm of the last state's Jacobian by its embedding, and its path bound.

        The squared norm is estimated without bias along some random orthonormal directions. With as many as the state
        is wide, it is exact.
        """
        watcher, own = MatrixRecorder(by_layer=True), self.own(len(row))
        with torch.inference_mode(False), torch.enable_grad(), running(self._model, self._budget):
            embedded = self._model.get_input_embeddings()(self._tokens(row)).detach().requires_grad_()
            last = self._read(watcher, inputs_embeds=embedded).last_hidden_state[0, -1]
            basis = np.linalg.qr(np.random.default_rng(seed).normal(size=(len(last), min(directions, len(last)))))[0].T
            along = (
                torch.autograd.grad(last, embedded, last.new_tensor(tensor), retain_graph=True)[0] for tensor in basis
            )
            squares = np.mean([np.square(_array(tensor[0])).sum(-1) for tensor in along], axis=0)
        bound = (np.arange(embedded.shape[1]) == embedded.shape[1] - 1).astype(np.float64)
        for layer in sorted(watcher.matrices, reverse=True):
            bound = (bound @ _array(watcher.matrices[layer]) + bound) / 2
        return np.sqrt(len(last) * squares)[own], bound[own]

    @torch.inference_mode()
    def entropies(self, row: Sequence[int]) -> tuple[Floats, int]:
        """[layers, heads] for the last query, in nats; and the tokens that it could have attended to."""
        self._read(recorder := Recorder(), input_ids=self._tokens(row))
        weights = recorder.last()[0].double()
        return _array(torch.special.entr(weights).sum(-1)), weights.shape[-1]

    @torch.inference_mode()
    def attended(self, row: Sequence[int]) -> Attended:
        self._read(watcher := MatrixRecorder(by_layer=False), input_ids=self._tokens(row))
        matrix = _array(watcher.matrices.pop(0))
        matrix /= len(watcher.layers)
        if self._editor is None or not self._editor.anatomy.rotary:
            return Attended(matrix, None)
        lengths = []
        for layer, vectors in sorted(watcher.vectors.items()):
            half = len(self._editor.frequencies(layer))  # turning a pair leaves its length alone
            pairs = (tensor[:, 1:, : 2 * half].float().unflatten(-1, (2, half)) for tensor in vectors)
            lengths.append([_array(tensor.norm(dim=-2).mean((0, 1))) for tensor in pairs])
        return Attended(matrix, np.array(lengths).swapaxes(0, 1))

    def _tokens(self, row: Sequence[int]) -> Tensor:
        self._insertions.check(len(row))
        return torch.tensor([self._insertions.spliced(list(map(int, row)))], device=self._model.device)

    def _read(self, recorder: Recorder | None, **inputs: Any) -> Any:
        with running(self._model, self._budget):
            return recorded_pass(self._model, self._model.base_model, self._editor, recorder, **inputs)


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()
