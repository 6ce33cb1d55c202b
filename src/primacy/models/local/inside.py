"""Look inside a model: where its attention goes, and how well it still predicts text. Arrays in, arrays out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from primacy.attention.context import editing
from primacy.attention.editor import Editor
from primacy.attention.families import stacks
from primacy.attention.insertions import Insertions
from primacy.attention.recorder import Recorder
from primacy.data.corpus import shipped_corpus
from primacy.design.edits import Marks
from primacy.models.local.engine import running
from primacy.models.local.passages import PASSAGE_TOKENS, passages
from primacy.models.local.tokens import Encoder
from primacy.stats.trials import Floats, Ints

LOGITS = 2**24  # held at once
PASSAGES = 16  # that tell which heads have a sink


class Seen(NamedTuple):
    """Each is [prompts, layers, heads, keys]."""

    mean: Floats  # the weight on a key, over the queries that do not come before it
    total: Floats  # the same, summed
    last: Floats  # from the last query


class Inside:
    def __init__(
        self, model: Any, editor: Editor | None = None, insertions: Insertions | None = None, budget: int = 4096
    ) -> None:
        self._model, self._editor, self._budget = model, editor or Editor((), model), budget
        self._insertions = insertions or Insertions()

    def attention(self, rows: Ints, marks: Marks | None = None, *, answer: bool = False) -> Seen:
        """Record prompts of one length, from their list's start on. T5's decoder takes one step only for `answer`."""
        recorder = Recorder(self._insertions.marks(marks).start if marks else 0)
        with self._pass(marks, recorder):
            tokens, (first, *others) = self._tensor(rows), stacks(self._model)
            states = first(input_ids=tokens, use_cache=False).last_hidden_state
            if others and answer:
                start = torch.full_like(tokens[:, :1], self._model.config.decoder_start_token_id)
                others[0](input_ids=start, encoder_hidden_states=states, use_cache=False)
        return Seen(*(part.double().numpy() for part in (recorder.means(), recorder.totals(), recorder.last())))

    def losses(self, row: Ints, marks: Marks | None = None) -> Floats:
        """A decoder's loss on each token after the first, in nats."""
        step = max(1, LOGITS // self._model.config.get_text_config().vocab_size)
        with self._pass(marks, None):
            tokens = self._tensor(row[None])
            states = self._model.base_model(input_ids=tokens, use_cache=False).last_hidden_state[:, :-1]
        with running(self._model, self._budget), torch.inference_mode():
            pairs = zip(states.split(step, 1), tokens[0, 1:].split(step), strict=True)
            return np.concatenate([_losses(logits_of(self._model, some)[0], targets) for some, targets in pairs])

    def continuation_losses(self, row: Ints, target: Ints, marks: Marks) -> Floats:
        """An encoder-decoder's loss on each token of a target."""
        with self._pass(marks, None):
            labels = self._tensor(target[None])
            logits = self._model(input_ids=self._tensor(row[None]), labels=labels, use_cache=False).logits
            return _losses(logits[0].float(), labels[0])

    def _tensor(self, tokens: Ints | Sequence[int]) -> Tensor:
        return torch.tensor(tokens, dtype=torch.long, device=self._model.device)

    @contextmanager
    def _pass(self, marks: Marks | None, recorder: Recorder | None) -> Iterator[None]:
        with (
            running(self._model, self._budget),
            torch.inference_mode(),
            editing(self._model, self._editor, marks, insertions=self._insertions, recorder=recorder),
        ):
            yield


def sink_weights(model: Any, tokenizer: Any) -> Tensor:
    """[layers, heads]: unedited attention on the shipped text, to the first position or an encoder's best."""
    seq2seq = model.config.is_encoder_decoder
    rows, _ = passages(shipped_corpus(), Encoder(tokenizer, seq2seq=seq2seq, chat=False), PASSAGE_TOKENS, PASSAGES)
    mean = Inside(model).attention(np.stack(list(rows.values())), answer=True).mean.mean(0)
    return torch.from_numpy(mean.max(-1) if seq2seq else mean[..., 0])


def logits_of(model: Any, states: Tensor) -> Tensor:
    """A decoder's logits for some final states. Its own forward pass makes them, as many scale or cap the head's."""

    def swap(base: Any, inputs: Any, output: Any) -> None:
        output.last_hidden_state = states

    with model.base_model.register_forward_hook(swap):
        logits: Tensor = model(
            input_ids=torch.zeros(1, 1, dtype=torch.long, device=model.device), use_cache=False
        ).logits
    return logits.float()


def _losses(logits: Tensor, targets: Tensor) -> Floats:
    losses = torch.nn.functional.cross_entropy(logits, targets.to(logits.device), reduction="none")
    return losses.cpu().double().numpy()
