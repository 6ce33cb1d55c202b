"""An application's own prompts, as the tokens that the model reads: whole, and through its chat template."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from primacy.data.chats import Chat, as_text, is_all_text
from primacy.data.corpus import Corpus, encodable, read_corpus
from primacy.data.items import sample_key
from primacy.data.requests import is_request_log, read_chats
from primacy.errors import InputError
from primacy.experiments.sinks.options import MOST_TOKENS, SinksOptions
from primacy.stats.trials import Ints
from primacy.tasks.prompt import Prompt

if TYPE_CHECKING:
    from primacy.models.local.model import LocalModel


def read_texts(options: SinksOptions) -> tuple[Corpus, dict[str, Chat]]:
    """A log's requests are also given as they are."""
    if options.text or not is_request_log(source := options.corpus):
        return read_corpus(options.corpus, options.text), {}
    chats = read_chats(source)
    name = Path(source).name if isinstance(source, str | os.PathLike) else "requests"
    return Corpus(name=name, texts={key: encodable(as_text(chat.body)) for key, chat in chats.items()}), chats


def whole_prompts(
    local: "LocalModel", texts: Corpus, chats: Mapping[str, Chat], options: SinksOptions
) -> tuple[dict[str, Ints], dict[str, int]]:
    """By id, in a seeded order; and how many were left out, by reason. None is cut."""
    most = min(local.anatomy.window or MOST_TOKENS, MOST_TOKENS) - local.edits.insertions.count
    rows, skipped = dict[str, Ints](), Counter[str]()
    for name in sorted(texts.texts, key=lambda name: sample_key(name, options.seed)):
        if len(rows) == options.limit:
            break
        prompt = Prompt(text=texts.texts[name], options=(), answers=(), chat=chats.get(name))
        if not prompt.text.strip():
            skipped["it is empty"] += 1
        elif prompt.chat and not is_all_text(prompt.chat.body):
            skipped["it holds a picture, or a tool's call or result"] += 1
        elif len(tokens := local.encoder.prompt(prompt, scoring=False)) > most:
            skipped[f"it has over {most:,} tokens"] += 1
        else:
            rows[name] = np.array(tokens, dtype=np.int32)
    if not rows:
        raise InputError(f"No prompt in {texts.name} can be read whole: {', or '.join(skipped)}. Try --tokens 64.")
    return rows, dict(skipped)
