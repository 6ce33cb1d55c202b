"""llama.cpp's model and context, through its C interface."""

import ctypes
import logging
import os
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import llama_cpp
import numpy as np
import torch
from torch import Tensor

from primacy.errors import ModelError

SEQUENCES = 64  # the most that every version allows
BATCH, MOST_SCORED = 512, 128  # tokens in one pass, and those of them whose logits are kept


class GgufFile:
    def __init__(self, path: Path, *, vocabulary_only: bool = False) -> None:
        # The package prints all of llama.cpp's log unless its logger has a level.
        if not (logger := logging.getLogger("llama-cpp-python")).level:
            logger.setLevel(logging.CRITICAL)
        llama_cpp.llama_backend_init()
        settings = llama_cpp.llama_model_default_params()
        settings.vocab_only, settings.n_gpu_layers = vocabulary_only, 2**16  # all, where it was built for a GPU
        if not (handle := llama_cpp.llama_model_load_from_file(os.fsencode(path), settings)):
            raise ModelError(
                f"llama.cpp could not load {path}. Check that it is a whole language model, and no projector or "
                "adapter. For a new family, upgrade llama-cpp-python."
            )
        self.handle, self.vocabulary = handle, llama_cpp.llama_model_get_vocab(handle)
        self.tokens = int(llama_cpp.llama_vocab_n_tokens(self.vocabulary))
        weakref.finalize(self, llama_cpp.llama_model_free, handle)

    def metadata(self, key: str) -> str | None:
        if (size := llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), None, 0)) < 0:
            return None
        value = ctypes.create_string_buffer(size + 1)
        llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), value, len(value))
        return value.value.decode(errors="replace")


class Step(NamedTuple):
    sequence: int
    position: int
    token: int
    scored: bool


def steps(sequence: int, start: int, tokens: Sequence[int]) -> list[Step]:
    """The last is scored."""
    return [Step(sequence, start + at, token, at + 1 == len(tokens)) for at, token in enumerate(tokens)]


class Context:
    """One cache for all its sequences, in which a copied sequence shares the original's cells."""

    def __init__(self, file: GgufFile, cells: int) -> None:
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_seq_max, settings.kv_unified = cells, SEQUENCES, True
        settings.n_batch = settings.n_ubatch = BATCH
        settings.n_threads = settings.n_threads_batch = torch.get_num_threads()
        if not (handle := llama_cpp.llama_init_from_model(file.handle, settings)):
            raise ModelError(f"llama.cpp has no room for {cells:,} tokens. Lower --token-budget; the run will resume.")
        self.cells, self._file, self._handle = cells, file, handle
        self._memory, self._batch = llama_cpp.llama_get_memory(handle), llama_cpp.llama_batch_init(BATCH, 0, 1)
        weakref.finalize(self, _free, handle, self._batch, file)

    def copy(self, source: int, target: int) -> None:
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, -1, -1)

    def cut(self, sequence: int, length: int = 0) -> bool:
        """A recurrent model's sequence can only be emptied."""
        return bool(llama_cpp.llama_memory_seq_rm(self._memory, sequence, length or -1, -1))

    def run(self, queue: Sequence[Step]) -> Iterator[Tensor]:
        """Yield, in pieces, the logits of the scored steps."""
        batch, scored, count = self._batch, list[int](), 0
        for done, step in enumerate(queue, 1):
            batch.token[count], batch.pos[count], batch.logits[count] = step.token, step.position, step.scored
            batch.n_seq_id[count], batch.seq_id[count][0] = 1, step.sequence
            scored, count = scored + [count] * step.scored, count + 1
            if count == BATCH or len(scored) == MOST_SCORED or done == len(queue):
                batch.n_tokens = count
                if status := llama_cpp.llama_decode(self._handle, batch):
                    raise ModelError(f"llama.cpp failed with status {status}. Try another --token-budget.")
                if scored:
                    rows = (llama_cpp.llama_get_logits_ith(self._handle, at) for at in scored)
                    yield torch.from_numpy(np.stack([np.ctypeslib.as_array(row, (self._file.tokens,)) for row in rows]))
                scored, count = [], 0


def _free(context: llama_cpp.llama_context_p, batch: llama_cpp.llama_batch, file: GgufFile) -> None:
    """It is given the file so that the model outlives its context."""
    llama_cpp.llama_batch_free(batch)
    llama_cpp.llama_free(context)
