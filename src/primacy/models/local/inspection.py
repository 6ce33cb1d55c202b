"""Look inside a model: where its attention goes, and how well it still predicts text."""

import heapq
import math
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from primacy.attention.editor import Editor
from primacy.attention.edits import Marks
from primacy.attention.families import stacks
from primacy.attention.hooks import Insertions, editing
from primacy.attention.recorder import Recorder, normalised
from primacy.data.corpus import Corpus, block_end, shipped_corpus
from primacy.data.items import sample_key
from primacy.errors import InputError, NotApplicableError
from primacy.models.local.engine import running
from primacy.models.local.tokens import Encoder
from primacy.stats.trials import Floats, Ints

PASSAGE_TOKENS = 64  # the length at which the published sink rate is defined
BLOCK = 100_000  # characters tokenised at once
LONGEST_TOKEN = 64  # characters, generously

LOGITS = 2**24  # held at once
PASSAGES = 16  # that tell which heads have a sink
MOST_WEIGHTS = 2**27  # of attention, held at once


class RecordedAttention(NamedTuple):
    """Each is [prompts, layers, heads, keys]."""

    mean: Floats  # the weight on a key, over the queries that do not come before it
    total: Floats  # the same, summed
    last: Floats  # from the last query


class Inspector:
    def __init__(
        self, model: Any, editor: Editor | None = None, insertions: Insertions | None = None, budget: int = 4096
    ) -> None:
        self._model, self._editor, self._budget = model, editor or Editor((), model), budget
        self._insertions = insertions or Insertions()

    def attention(self, rows: Ints, marks: Marks | None = None, *, answer: bool = False) -> RecordedAttention:
        """Record prompts of one length, from their list's start on. T5's decoder takes one step only for `answer`."""
        recorder = Recorder(self._insertions.marks(marks).start if marks else 0)
        with self._pass(marks, recorder):
            tokens, (first, *others) = self._tensor(rows), stacks(self._model)
            states = first(input_ids=tokens, use_cache=False).last_hidden_state
            if others and answer:
                start = torch.full_like(tokens[:, :1], self._model.config.decoder_start_token_id)
                others[0](input_ids=start, encoder_hidden_states=states, use_cache=False)
        return RecordedAttention(
            *(part.double().numpy() for part in (recorder.means(), recorder.totals(), recorder.last()))
        )

    def losses(self, row: Ints, marks: Marks | None = None) -> Floats:
        """A decoder's loss on each token after the first, in nats."""
        step = max(1, LOGITS // self._model.config.get_text_config().vocab_size)
        with self._pass(marks, None):
            tokens = self._tensor(row[None])
            states = self._model.base_model(input_ids=tokens, use_cache=False).last_hidden_state[:, :-1]
        with running(self._model, self._budget), torch.inference_mode():
            pairs = zip(states.split(step, 1), tokens[0, 1:].split(step), strict=True)
            return np.concatenate([_losses(logits_of(self._model, piece)[0], targets) for piece, targets in pairs])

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
    mean = Inspector(model).attention(np.stack(list(rows.values())), answer=True).mean.mean(0)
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


def idle_editor(model: Any) -> Editor | None:
    """None for a family whose attention cannot be edited."""
    try:
        return Editor((), model)
    except NotApplicableError:
        return None


def recorded_pass(model: Any, part: Any, editor: Editor | None, recorder: Recorder | None, **inputs: Any) -> Any:
    """One recorded pass of a decoder, whatever its family: the output of `part`, which is the model or its base."""
    if editor:
        with editing(model, editor, recorder=recorder):
            return part(**inputs, use_cache=False)
    if recorder is None:
        return part(**inputs, use_cache=False)
    config = model.config.get_text_config()
    layers, heads = (getattr(config, name, None) or 1 for name in ("num_hidden_layers", "num_attention_heads"))
    prompts, tokens = inputs["input_ids" if "input_ids" in inputs else "inputs_embeds"].shape[:2]
    _check_size(model, prompts * layers * heads, tokens)
    before = model.config._attn_implementation
    model.set_attn_implementation("eager")  # another family must give its weights itself, which only this does
    try:
        output = part(**inputs, use_cache=False, output_attentions=True)
    finally:
        model.set_attn_implementation(before)
    places = torch.arange(output[0].shape[1])
    matrices = [weights for weights in getattr(output, "attentions", None) or () if weights is not None]
    if not matrices or any(weights.shape[-2:] != (len(places), len(places)) for weights in matrices):
        raise NotApplicableError(f"This {model.config.model_type} model does not give its attention weights.")
    for layer, weights in enumerate(matrices):
        recorder.add(layer, normalised(weights), places, places, len(places), causal=True)
    return output


def _check_size(model: Any, matrices: int, tokens: int) -> None:
    """Refuse to hold whole matrices of weights that would outgrow both a fixed bound and the model itself."""
    longest = math.isqrt(max(MOST_WEIGHTS, model.num_parameters()) // matrices)
    if tokens > longest:
        raise NotApplicableError(
            f"A {model.config.model_type} model gives its attention weights only all at once, so it can be recorded on "
            f"{longest:,} tokens at most, and this text has {tokens:,}. Give a shorter one."
        )


# Cut a corpus into passages with equal numbers of tokens.


def passages(
    corpus: Corpus, encoder: Encoder, tokens: int, limit: int | None = None, seed: int = 0
) -> tuple[dict[str, Ints], int]:
    """Passages by id, in a seeded order and with the tokenizer's own special tokens; and the texts found too short.

    Running text is cut into consecutive passages. Any other text gives its first tokens.
    """
    length, rows, short = tokens - len(encoder.lead) - len(encoder.trail), dict[str, Ints](), 0
    if corpus.running:
        whole = stream(corpus, encoder)
        count = len(whole) // length
        drawn = heapq.nsmallest(limit or count, map(str, range(count)), key=lambda name: sample_key(name, seed))
        rows = {name: whole[int(name) * length :][:length] for name in drawn}
    else:
        for name in sorted(corpus.texts, key=lambda name: sample_key(name, seed)):
            if len(rows) == limit:
                break
            if len(first := encoder.literal(corpus.texts[name][: length * LONGEST_TOKEN])[:length]) == length:
                rows[name] = np.array(first)
            short += len(first) < length
    if not rows:
        raise InputError(f"{corpus.name} has no text of {tokens:,} tokens. Give longer texts, or lower --tokens.")
    return {name: np.r_[encoder.lead, row, encoder.trail].astype(np.int32) for name, row in rows.items()}, short


def stream(corpus: Corpus, encoder: Encoder, most: int | None = None) -> Ints:
    """The corpus as one run of tokens, without special ones."""
    tokens = array("i")
    for block in _blocks("\n\n".join(corpus.texts.values())):
        tokens.extend(encoder.literal(block))
        if most is not None and len(tokens) >= most:
            break
    return np.frombuffer(tokens, dtype=np.int32)[:most]


def _blocks(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = block_end(text, start, BLOCK)
        yield text[start:end]
        start = end
