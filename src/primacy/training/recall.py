"""Recall by slot: which of a list's words a twin writes back."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig

from primacy.attention.context import editing
from primacy.attention.editor import Editor
from primacy.design.edits import parse_edits
from primacy.design.episodes import episode, recalling, words_of
from primacy.models.local.inside import sink_weights

LISTS, ROWS = 200, 25  # the last at once
DROPOUT = "dropout:rate=0.5,layers=sink"


@torch.no_grad()
def recalled(twin: Any, tokenizer: Any, text: str, length: int, seed: int, *, span: bool, dropout: bool) -> list[str]:
    """For each held-out list, a 1 for each slot whose word is in the greedy reply's first line, else a 0.

    A running span asks for the last half. Raises `NotApplicableError` for dropout in a twin without sink layers.
    """
    editor = Editor(parse_edits(DROPOUT), twin, lambda: sink_weights(twin, tokenizer)) if dropout else None
    words, rng, found = words_of(text), np.random.default_rng(seed), []
    lists = [episode(words, rng, length, 1, 4).options for _ in range(LISTS)]
    for some in (lists[start : start + ROWS] for start in range(0, LISTS, ROWS)):
        prompts, answers = zip(*(recalling(one, length // 2 if span else None) for one in some), strict=True)
        texts = [piece.text for piece in prompts]
        inputs = tokenizer(texts, padding=True, padding_side="left", split_special_tokens=True, return_tensors="pt")
        room = max(len(tokenizer.encode(piece.text)) for piece in answers)
        greedy = GenerationConfig(max_new_tokens=room, do_sample=False, pad_token_id=tokenizer.pad_token_id)
        tokens, mask = inputs.input_ids.to(twin.device), inputs.attention_mask.to(twin.device)
        with editing(twin, editor) if editor else nullcontext():
            output = twin.generate(tokens, attention_mask=mask, generation_config=greedy)
        for one, reply in zip(some, tokenizer.batch_decode(output[:, tokens.shape[1] :]), strict=True):
            written = reply.partition("\n")[0].split()
            found.append("".join(str(int(word in written)) for word in one))
    return found
