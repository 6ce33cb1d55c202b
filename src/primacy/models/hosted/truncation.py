"""Notice a server that truncates long prompts and still answers.

Truncation removes options from one part of the list, which would be measured as position bias. We do not have the
server's tokenizer, but its counts must add up: a prompt that it reads whole has as many tokens as its parts.
"""

import math
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass

from primacy.errors import PromptTruncatedError
from primacy.models.base import estimated_tokens

LEAST_COUNT = 16  # a count below this is a placeholder
SMALLEST_WINDOW = 512  # tokens; a shorter prompt is checked only if it has far fewer tokens than words
HEAD = 1500  # characters in a prompt's first part, which even a gateway that drops a share of every long one reads
SLACK = 24  # tokens that splitting a prompt, and each call's fresh start, may add
GROWTH, THINNING = 1.01, 0.9  # how far a prompt's length and its tokens a byte may pass those checked before
ROUNDS = 3  # that must all show a loss, since a gateway's providers may wrap a prompt in different ways


@dataclass
class ContextWindow:
    """What the prompts that a server read whole have shown. It outlives a stream of prompts."""

    tokens: int = 0  # the most, by the server's count
    estimated: int = 0  # and by ours
    ratio: float = math.inf  # the lowest of its count to ours
    wrapping: int | None = None  # the tokens of the chat template and the system message
    failed: int = 0  # checks in a row that got no count
    resting: int = 0  # prompts to pass over before the next try


class _NoCountError(Exception):
    """A call of the check failed."""


class TruncationDetector:
    """`count(text)` makes a call and gives its prompt tokens, or 0 if it could not."""

    def __init__(self, count: Callable[[str], int], window: ContextWindow, system: str | None) -> None:
        self._call, self._window, self._system = count, window, system or ""
        self._lock = threading.Lock()
        self._verdict: str | None = None

    def check(self, text: str, tokens: int, *, as_sent: bool = True) -> None:
        """Call it before using the answer to `text`, in which the server counted `tokens`.

        A request with tools is not `as_sent`: the server writes those in its own way, so its text is counted afresh.
        """
        if self._in_doubt(text, tokens):
            with self._lock:
                if self._verdict is None and self._in_doubt(text, tokens):
                    self._settle(text, tokens, as_sent)
        if self._verdict is not None:
            raise PromptTruncatedError(self._verdict)

    def _in_doubt(self, text: str, tokens: int) -> bool:
        window, estimated = self._window, estimated_tokens(text)
        if tokens < LEAST_COUNT or (max(tokens, estimated) < SMALLEST_WINDOW and not _too_few(text, tokens)):
            return False
        longer = tokens > GROWTH * window.tokens + SLACK or estimated > GROWTH * window.estimated + SLACK
        return longer or tokens + SLACK < THINNING * window.ratio * estimated

    def _settle(self, text: str, tokens: int, as_sent: bool) -> None:
        window, estimated = self._window, estimated_tokens(text)
        if window.resting:
            window.resting -= 1
            return
        try:
            truncated = self._is_truncated(text, tokens if as_sent else self._count(text))
        except _NoCountError:  # an outage passes, but a server may also never answer such calls
            window.resting = 4**window.failed - 1
            window.failed += 1
            return
        if truncated:
            self._verdict = (
                f"The server cuts prompts: it counted {tokens:,} tokens in one of {len(text):,} characters, too few "
                "for its parts. The model does not see the whole prompt, so its answers would show a false bias. "
                "Raise the server's context length (OLLAMA_CONTEXT_LENGTH for Ollama), turn off a gateway's prompt "
                "compression, or shorten the prompt. Then start again in a new run folder."
            )
            return
        window.tokens, window.estimated = max(window.tokens, tokens), max(window.estimated, estimated)
        window.ratio, window.failed = min(window.ratio, tokens / max(estimated, 1)), 0

    def _is_truncated(self, text: str, tokens: int) -> bool:
        """Each further round can only lessen the loss, so noise in the counts does not raise an alarm."""
        window, parts = self._window, _parts(text)
        if window.wrapping is None:
            window.wrapping = self._count("")
        wrapping, whole, counts = window.wrapping, tokens, [math.inf] * len(parts)
        for again in range(ROUNDS):
            if again:
                wrapping = max(wrapping, self._count(""))
                whole = max(whole, self._count(text))  # some servers leave out of the count what they have cached
            counts = [min(count, self._count(part)) for count, part in zip(counts, parts, strict=True)]
            lost = sum(count - wrapping for count in counts) - (whole - wrapping)
            # Counts that never move add up too. They do so when the window is full before the prompt begins.
            full = {*counts, wrapping} == {whole} and (
                estimated_tokens(self._system) > whole / 2 or _too_few(text, whole)
            )
            if lost <= SLACK and not full:
                return False
        return True

    def _count(self, text: str) -> int:
        # After a start that was never sent before, so that no part of the count can be put down to a cache.
        if tokens := self._call(f"{secrets.randbelow(10**6):06}\n{text}"):
            return tokens
        raise _NoCountError


def _parts(text: str) -> tuple[str, str, str]:
    head = min(HEAD, len(text) // 3)
    middle = (head + len(text)) // 2
    return text[:head], text[head:middle], text[middle:]


def _too_few(text: str, tokens: int) -> bool:
    """No usual tokenizer needs far fewer tokens than there are words."""
    return tokens < 0.7 * len(text.split())
