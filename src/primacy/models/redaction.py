"""Keep keys out of everything that is stored, shown or logged, even when a server echoes them."""

import json
import logging
import os
import re
import traceback
from collections.abc import Iterable
from urllib.parse import quote

HIDDEN = "[redacted]"
MAX_MESSAGE = 600  # characters

_LOGGERS = ("openai._base_client", "anthropic._base_client", "httpx", "httpx2", "httpcore.http11", "httpcore2.http11")
_KEY_LIKE = r"\bsk-[\w*.-]{8,}|[\w-]{0,20}\*{4,}[\w-]*"  # services quote a wrong key with its middle starred out


def keys_in_environment() -> list[str]:
    """The keys of the two services that we know by name."""
    return [os.environ.get(name, "") for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")]


class Redactor(logging.Filter):
    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__()
        # Local servers are often given a key such as "x" or "none", and hiding that would mangle ordinary words.
        kept = [secret.strip() for secret in secrets if len(secret.strip()) >= 4]
        forms = {form for secret in kept for form in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1])}
        ordered = sorted(forms, key=lambda form: (-len(form), form))
        patterns = (re.escape(form) if len(form) >= 8 else rf"(?<!\w){re.escape(form)}(?!\w)" for form in ordered)
        self._pattern = "|".join(patterns)

    def text(self, text: str) -> str:
        return re.sub(self._pattern, HIDDEN, text) if self._pattern else text

    def message(self, text: str) -> str:
        """Someone else's error message as one short, printable line. It is cut last, so no half of a key is left."""
        line = " ".join(re.sub(_KEY_LIKE, HIDDEN, self.text(text)).split())
        line = "".join(character for character in line[: MAX_MESSAGE + 1] if character.isprintable())
        return line if len(line) <= MAX_MESSAGE else line[:MAX_MESSAGE] + "..."

    def guard_logs(self) -> None:
        """The HTTP libraries log whole URLs. The guard stays, since an abandoned call may log after the run."""
        for logger in map(logging.getLogger, _LOGGERS):
            if not any(isinstance(other, Redactor) and other._pattern == self._pattern for other in logger.filters):
                logger.addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if record.exc_info:
            message += "\n" + "".join(traceback.format_exception(*record.exc_info))
        if (redacted := self.text(message)) != message:
            record.msg, record.args, record.exc_info = redacted, (), None
        return True
