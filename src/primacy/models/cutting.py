"""Notice a server that cuts long prompts and still answers.

Cutting removes options from one end of the list, which would be measured as position bias. We do not have the
server's tokenizer, so its token counts only raise a suspicion. One more call, with a longer prompt, settles it.
"""

import re
import threading
import uuid
from collections.abc import Callable

from primacy.errors import ModelError

SMALLEST_WINDOW = 16  # a count below this is a placeholder
PINNED_SIZES = 5  # prompts of so many different sizes do not all have the highest count by chance
PADDING_WORDS = 64

_UNSPACED = "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"


def size(text: str) -> int:
    """Words, and characters of scripts that have no spaces. No usual tokenizer needs far fewer tokens than this."""
    return len(re.findall(r"\w\S*", text)) + (0 if text.isascii() else len(re.findall(_UNSPACED, text)) // 3)


def _is_short(text: str, words: int, tokens: int) -> bool:
    if tokens < 0.7 * words:
        return True
    # Long words count too, but not runs of spaces, marks or one letter, which can be single tokens.
    return tokens < len(text) / 16 and tokens < len(re.sub(r"[\W_]+|(\w)\1{3,}", "", text)) / 16


class CutDetector:
    """`count(text)` makes a call and gives its prompt tokens, or 0 if it could not."""

    def __init__(self, count: Callable[[str], int]) -> None:
        self._count = count
        self._lock = threading.Lock()
        self._highest = 0
        self._sizes: set[int] = set()  # of the prompts that got the highest count
        self._cleared_tokens = self._cleared_words = 0  # the window is known to hold this much
        self._omits_cached = False
        self._verdict: str | None = None

    def check(self, text: str, tokens: int) -> None:
        if tokens < SMALLEST_WINDOW:
            return
        words = size(text)
        with self._lock:
            if tokens > self._highest:
                self._highest, self._sizes = tokens, set()
            if tokens == self._highest:
                self._sizes.add(words)
            pinned = tokens == self._highest > self._cleared_tokens and len(self._sizes) >= PINNED_SIZES
            # A far longer prompt with no more tokens: a server may cut to well below its window.
            outgrown = words > 1.5 * max(min(self._sizes), self._cleared_words) + PADDING_WORDS
            short = not self._omits_cached and _is_short(text, words, tokens)
            if self._verdict is None and (pinned or outgrown or short):
                self._settle(text, words, tokens, short)
            if self._verdict is not None:
                raise ModelError(self._verdict)

    def _settle(self, text: str, words: int, tokens: int, short: bool) -> None:
        # A start that was never sent before, so that no part of the count can be put down to a cache.
        padded = f"{uuid.uuid4().hex} {'please ignore ' * (PADDING_WORDS // 2)}\n{text}"
        longer = self._count(padded)
        if longer < SMALLEST_WINDOW:
            return
        if longer > tokens + PADDING_WORDS // 4 and not _is_short(padded, words, longer):
            self._cleared_tokens = max(self._cleared_tokens, tokens)
            self._cleared_words = max(self._cleared_words, words)
            self._omits_cached |= short
            return
        self._verdict = (
            f"The server cuts prompts: it counted {tokens} tokens in one of {len(text):,} characters, and {longer} "
            f"with {PADDING_WORDS} words added. The model does not see the whole prompt, so its answers would show "
            "a false bias. Raise the server's context length (OLLAMA_CONTEXT_LENGTH for Ollama) or shorten the "
            "prompt, then start again in a new run folder."
        )
