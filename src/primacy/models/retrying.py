"""The one retry loop: how long to wait after a failure, when to say so, and when to give up."""

import logging
import random
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from time import monotonic

from primacy.models.failures import Failure
from primacy.models.service import Reply

log = logging.getLogger("primacy")

FIRST_WAIT, LONGEST_BACKOFF = 0.25, 30.0  # seconds; the wait doubles from one to the other
LONG_WAIT = 5.0  # seconds from which a wait is logged
MOST_WAITING = 600.0  # seconds that a service may ask one call to wait, in all


class Retrier:
    """Shared by the threads of one stream of prompts."""

    def __init__(self, retries: int, title: str) -> None:
        self._retries, self._title = retries, title
        self._replies = 0
        self._announced = 0.0  # when the last wait that was logged ends
        self._random = random.Random()
        self._lock, self._closed = threading.Lock(), threading.Event()

    def close(self) -> None:
        self._closed.set()

    def call(self, attempt: Callable[[], Reply | Failure]) -> Reply | Failure:
        """A rate limit gets twice the retries, which by default outlast three minutes.

        They start again whenever another call gets through, since the limit is then only holding this one's turn.
        """
        failed: Counter[bool] = Counter()  # by whether it was a rate limit
        asked, replies = 0.0, self._replies
        while isinstance(outcome := attempt(), Failure):
            limited = outcome.kind == "limited"
            if not limited and outcome.kind not in ("transient", "garbled", "unanswered"):
                return outcome
            if replies != self._replies:
                asked, replies, failed[True] = 0.0, self._replies, min(failed[True], self._retries)
            if (asked := asked + outcome.wait) > MOST_WAITING:
                return replace(outcome, kind="later")
            if failed[limited] >= self._retries * (2 if limited else 1):
                return outcome
            # Jitter, so that calls that failed together do not come back together.
            backoff = min(FIRST_WAIT * 2 ** min(failed[limited], 16), LONGEST_BACKOFF) * self._random.uniform(1, 1.5)
            # A limit may name a moment's wait and still last a minute.
            wait = max(outcome.wait, backoff) if limited else outcome.wait or backoff
            failed[limited] += 1
            self._announce(wait, "is limiting the rate of calls" if limited else "failed to answer")
            if self._sleep(wait):
                return outcome
        self._replies += 1
        return outcome

    def _announce(self, wait: float, cause: str) -> None:
        """Not if another thread has announced half of this wait already."""
        with self._lock:
            if wait < LONG_WAIT or self._announced > monotonic() + wait / 2:
                return
            self._announced = monotonic() + wait
        log.warning(f"{self._title} {cause}. Waiting {wait:.0f} seconds to ask again.")

    def _sleep(self, seconds: float) -> bool:
        """True if the stream was closed meanwhile."""
        return self._closed.wait(seconds)
