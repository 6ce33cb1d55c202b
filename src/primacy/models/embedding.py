"""Sentence embeddings from a small encoder: the mean of its last states, at unit length."""

import threading
from functools import lru_cache

from primacy.errors import InputError, ModelError, NotApplicableError, require
from primacy.stats.trials import Floats

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LONGEST = 256  # tokens of a text that are read
REMEMBERED = 8192  # texts

_OPENING = threading.Lock()


class Embedder:
    """Each text has a pass of its own, so that its embedding never depends on another's."""

    def __init__(self, name: str, revision: str | None) -> None:
        self._torch, transformers = (require(each, extra="local", purpose="It") for each in ("torch", "transformers"))
        from primacy.models.local.loading import folder_or_id, loading, revision_of

        source = folder_or_id(name, "--encoder takes a Hub id or a model's folder.")
        with loading(name):
            self.revision = revision_of(source, revision)
            if revision not in (None, self.revision):
                raise InputError("its files have changed since the fix was fitted")
            where = {"revision": self.revision, "trust_remote_code": False}
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(source, **where)
            self._model = transformers.AutoModel.from_pretrained(source, dtype="float32", use_safetensors=True, **where)
        self._longest = min(LONGEST, self._model.config.max_position_embeddings - 2)
        self._remembered, self._lock = lru_cache(maxsize=REMEMBERED)(self._embed), threading.Lock()

    def __call__(self, text: str) -> Floats:
        return self._remembered(text)

    def _embed(self, text: str) -> Floats:
        with self._lock, self._torch.inference_mode():  # a tokenizer serves one thread at a time
            tokens = self._tokenizer(text, truncation=True, max_length=self._longest, return_tensors="pt")
            mean = self._model(**tokens).last_hidden_state[0].mean(0)
        embedding: Floats = (mean / mean.norm()).double().numpy()
        return embedding


_OPENED: dict[tuple[str, str | None], Embedder] = {}


def embedder(name: str, revision: str | None) -> Embedder:
    """Opened once. One that cannot be had raises `NotApplicableError`, since a contest can go on without it."""
    with _OPENING:
        if (name, revision) not in _OPENED:
            try:
                opened = Embedder(name, revision)
            except (InputError, ModelError) as error:
                raise NotApplicableError(f"it needs a sentence encoder. {error}") from error
            _OPENED[name, revision] = _OPENED[name, opened.revision] = opened
        return _OPENED[name, revision]
