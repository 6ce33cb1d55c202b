"""Find, before any trial, the prompts that a local model cannot answer fairly."""

from functools import lru_cache
from typing import Any

from primacy.design.prompt import Prompt
from primacy.models.local.packing import Tokens
from primacy.models.local.tokens import Encoder

WRAPPING = 16  # tokens that a tokenizer may add beyond one a byte
T5_TRAINED_LENGTH = 512


def window_of(config: Any) -> int | None:
    text = config if config.is_encoder_decoder else config.get_text_config()
    return getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", None)


class Checks:
    def __init__(self, encoder: Encoder, config: Any, *, reply_tokens: int | None, inserted: int) -> None:
        self._inserted = inserted  # tokens that edits add to each prompt
        self._encoder, self._reply_tokens, self._seq2seq = encoder, reply_tokens, config.is_encoder_decoder
        self._window = window_of(config)
        self._trained = getattr(config, "n_positions", T5_TRAINED_LENGTH) if self._seq2seq else None
        self._longest, self._has_unknown = 0, False
        self._alike = lru_cache(maxsize=16)(self._find_alike)

    def unfit(self, prompt: Prompt) -> str | None:
        if alike := self._alike(prompt.options) or self._alike(tuple(sorted(prompt.answers))):
            return f"the options {alike[0]!r:.80} and {alike[1]!r:.80} are the same tokens to this model"
        shown = self._encoder.shown(prompt)
        reply = self._reply_tokens or max(
            len(self._encoder.answer(answer, bool(prompt.lead))) for answer in prompt.answers
        )
        reply = 0 if self._seq2seq else reply - 1  # the last token is scored, but never read
        reply += self._inserted
        plainly_fits = self._window is None or len(shown.encode(errors="replace")) + WRAPPING + reply <= self._window
        if plainly_fits and self._encoder.unknown is None and not self._seq2seq:
            return None
        tokens = self._encoder.prompt(prompt, scoring=self._reply_tokens is None)
        self._longest = max(self._longest, len(tokens) + self._inserted)
        self._has_unknown |= self._encoder.unknown in tokens
        if self._window is not None and len(tokens) + reply > self._window:
            return (
                f"its prompt and answer take {len(tokens) + reply:,} tokens, and the model's window is "
                f"{self._window:,}. A prompt is never cut, as that would hide the options at one end"
            )
        return None

    def cautions(self) -> list[str]:
        found = []
        if self._has_unknown:
            found.append("Some prompts hold characters that the model's vocabulary lacks: it reads them as unknown.")
        if self._window is None and self._trained and self._longest > self._trained:
            found.append(
                f"Prompts reach {self._longest:,} tokens, past the {self._trained:,} that the model was trained on. "
                "None was cut."
            )
        return found

    def _find_alike(self, texts: tuple[str, ...]) -> tuple[str, str] | None:
        seen: dict[Tokens, str] = {}
        for text in texts:
            if (other := seen.setdefault(self._encoder.answer(text), text)) != text:
                return other, text
        return None
