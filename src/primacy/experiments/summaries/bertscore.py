"""BERTScore (Zhang et al. 2020), without weights or rescaling. A long text is embedded in windows, and never cut."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from primacy.errors import InputError
from primacy.models.local.engine import running
from primacy.models.local.loading import folder_or_id, loading, placement_of, revision_of
from primacy.models.local.tokens import Encoder

# The layers that the authors found best.
LAYERS = {"roberta-base": 10, "roberta-large": 17, "distilroberta-base": 5, "xlm-roberta-base": 9}
LAYERS |= {"bert-base-uncased": 9, "bert-base-multilingual-cased": 9, "distilbert-base-uncased": 5}
LONGEST = 512  # tokens in a window
STORE_BYTES = 2**32  # beyond which the embeddings that have lain longest unused are dropped
MARGIN = 8  # a window has this share less of its own tokens on either side, to give them their context


class BertScorer:
    """Each text's embedding waits in `store`, a folder, so that none is made twice and none fills the memory."""

    def __init__(self, name: str, layer: int | None, device: str | None, store: Path) -> None:
        self._name, self._device, self._store = name, device, store
        self._sizes, self._held = dict[Path, int](), 0  # the one last used comes last
        self._source = folder_or_id(name, "--encoder takes a Hub id or a model's folder.")
        with loading(name):
            self._config = transformers.AutoConfig.from_pretrained(self._source, trust_remote_code=False)
            tokenizer = transformers.AutoTokenizer.from_pretrained(self._source, trust_remote_code=False)
            self.revision = revision_of(self._source, None)
        if self._config.is_encoder_decoder or type(self._config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
            raise InputError(f"{name} is a {self._config.model_type} model. --encoder takes one like BERT or RoBERTa.")
        layers = self._config.num_hidden_layers
        self.layer = layer or LAYERS.get(Path(name).name, -(-3 * layers // 4))
        if self.layer > layers:
            raise InputError(f"{name} has {layers} layers. Lower --layer.")
        self._encoder = Encoder(tokenizer, seq2seq=True, chat=False)
        unused = 2 * ("roberta" in self._config.model_type)  # its first two positions are for padding
        self._window = min(LONGEST, tokenizer.model_max_length, self._config.max_position_embeddings - unused)

    @cached_property
    def model(self) -> Any:
        self._config.num_hidden_layers = self.layer
        with loading(self._name):
            model = transformers.AutoModel.from_pretrained(
                self._source, config=self._config, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
            )
        where = placement_of(self._device)
        return model.to("cuda" if where == "auto" else where)

    def score(self, candidate: str | Sequence[str], reference: str) -> tuple[float, float, float]:
        """Precision, recall and F1, or 0 where either text has no token. A candidate's parts are embedded apart."""
        parts = [candidate] if isinstance(candidate, str) else candidate
        ours, our_ends = (torch.cat(each) for each in zip(*map(self._embedding, parts), strict=True))
        theirs, their_ends = self._embedding(reference)
        if not (len(ours) and len(theirs)):
            return 0.0, 0.0, 0.0
        # The start and end tokens can be matched, and are not themselves counted.
        precision, recall = (
            _matched(ours, torch.cat([theirs, their_ends])),
            _matched(theirs, torch.cat([ours, our_ends])),
        )
        return precision, recall, 2 * precision * recall / (precision + recall or 1)

    def _embedding(self, text: str) -> tuple[Tensor, Tensor]:
        path = self._store / f"{hashlib.sha256(text.encode(errors='replace')).hexdigest()}.npz"
        if not (size := self._sizes.pop(path, 0)):
            parts = [part.numpy() for part in self._embedded(text)]
            size = sum(part.nbytes for part in parts)
            self._held += size
            while self._sizes and self._held > STORE_BYTES:
                self._held -= self._sizes.pop(oldest := next(iter(self._sizes)))
                oldest.unlink()
            try:
                np.savez(path, *parts)
            except OSError as error:
                raise InputError(f"Cannot write {path}: {error.strerror}. Make room, or set TMPDIR.") from error
        self._sizes[path] = size
        with np.load(path) as stored:
            return torch.from_numpy(stored["arr_0"]), torch.from_numpy(stored["arr_1"])

    @torch.inference_mode()
    def _embedded(self, text: str) -> tuple[Tensor, Tensor]:
        """Unit vectors: one for each of the text's tokens, and those of the special tokens around its windows."""
        lead, trail = self._encoder.lead, self._encoder.trail
        tokens, room = (
            self._encoder.literal(text.strip().encode(errors="replace").decode()),
            self._window - len(lead + trail),
        )
        margin = 0 if len(tokens) <= room else room // MARGIN
        edges = np.linspace(0, len(tokens), -(-max(len(tokens), 1) // (room - 2 * margin)) + 1).round().astype(int)
        own, special = [], []
        for start, end in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            before = min(margin, start)
            row = torch.tensor([lead + tokens[start - before : end + margin] + trail], device=self.model.device)
            with running(self.model, self._window):
                states = torch.nn.functional.normalize(self.model(input_ids=row).last_hidden_state[0], dim=-1).cpu()
            own.append(states[len(lead) + before :][: end - start])
            special += [states[: len(lead)], states[len(states) - len(trail) :]]
        return torch.cat(own), torch.cat(special)


def _matched(tokens: Tensor, among: Tensor) -> float:
    return float(torch.cat([(some @ among.T).max(1).values for some in tokens.split(1024)]).mean())
