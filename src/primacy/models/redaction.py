"""Keep keys, and all of a URL but its host, out of everything that is stored, shown or logged."""

import json
import logging
import os
import re
import traceback
from collections.abc import Iterable
from urllib.parse import quote

HIDDEN = "[redacted]"
MAX_MESSAGE = 600  # characters
MAX_STORED_REPLY = 100_000  # characters
SEARCHED = 10 * MAX_MESSAGE  # characters of a message that the patterns below see, which bounds their time

_LOGGERS = ("openai._base_client", "anthropic._base_client", "httpx", "httpx2", "httpcore.http11", "httpcore2.http11")
_SECRET_NAME = r"(?:keys?|token|secrets?|password|passwd|credentials?)"
_REST = r"""[^\s'"<>]"""
# What gives a secret away when we do not know its value, and what is left in its place.
_SHAPES = (
    (rf"(?<=\w://)(?:{_REST}*?@)?([^\s/?#@'\"<>]*)(?![^\s/]*@){_REST}*", r"\1"),
    (rf"\b((?:[\w-]{{1,63}}\.){{1,8}}[a-z]{{2,24}}(?::\d+)?)/{_REST}+", r"\1"),  # a URL without its scheme
    (rf"(?i)\b((?:url|uri|get|post)\W{{1,4}})/{_REST}+", rf"\1{HIDDEN}"),  # and without its host
    (rf"(?<!{_REST}){_REST}*\?[\w.%-]+={_REST}*", HIDDEN),
    (rf"(?i)\b(bearer\s+|authorization\W{{1,6}}(?:basic\s+|bearer\s+|token\s+)?){_REST}+", rf"\1{HIDDEN}"),
    (rf"""(?i)({_SECRET_NAME}['"]?\s?[=:]\s?b?['"]?){_REST}+""", rf"\1{HIDDEN}"),
    (r"\bsk-[\w*.-]{8,}|[\w-]{0,20}\*{4,}[\w-]*", HIDDEN),  # services quote a wrong key with its middle starred out
)


def keys_in_environment() -> list[str]:
    """The value of each variable that is named like a key, token, secret or password."""
    return [value for name, value in os.environ.items() if re.search(rf"(?i){_SECRET_NAME}\d*(?:_|$)", name)]


class Redactor(logging.Filter):
    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__()
        self._secrets = {secret.strip() for secret in secrets if len(secret.strip()) >= 4}
        self._pattern = _pattern_of(self._secrets)

    def text(self, text: str) -> str:
        return _hide(self._pattern, text)

    def reply(self, text: str, prompt: str = "") -> str:
        """A model's words as they are stored: the start and the end, if they are very long.

        Stored replies are graded and read again, and local servers are often given a key such as `test`. So a short
        secret is left where the model may have meant it: when it is a plain word or number, or is in the prompt.
        """
        meant = {
            secret
            for secret in self._secrets
            if len(secret) < 8 or (len(secret) < 16 and (secret.isalpha() or secret.isdigit() or secret in prompt))
        }
        text = _hide(_pattern_of(self._secrets - meant), text)
        if len(text) <= MAX_STORED_REPLY:
            return text
        half = MAX_STORED_REPLY // 2 - 4
        return f"{text[:half]}\n[...]\n{text[-half:]}"

    def hide(self, text: str) -> str:
        """The start of someone else's message, without the secrets that we know or can recognise."""
        text = self.text(text)
        if len(text) > SEARCHED:
            text = text[:SEARCHED].rstrip(" ").rpartition(" ")[0] + " ..."  # half a URL might not be recognised
        for shape, left in _SHAPES:
            text = re.sub(shape, left, text)
        return text

    def message(self, text: str) -> str:
        """Someone else's error message as one short, printable line. It is cut last, so no half of a key is left."""
        return one_line(self.hide(text))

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


def one_line(text: str) -> str:
    line = " ".join(text[:SEARCHED].split())
    line = "".join(character for character in line[: MAX_MESSAGE + 1] if character.isprintable())
    return line if len(line) <= MAX_MESSAGE else line[:MAX_MESSAGE] + "..."


def _pattern_of(secrets: Iterable[str]) -> str:
    forms = {form for secret in secrets for form in _forms(secret)}
    ordered = sorted(forms, key=lambda form: (-len(form), form))
    return "|".join(re.escape(form) if len(form) >= 8 else rf"(?<!\w){re.escape(form)}(?!\w)" for form in ordered)


def _forms(secret: str) -> tuple[str, ...]:
    """As it is, in a URL, and in JSON."""
    return secret, quote(secret, safe="", errors="surrogateescape"), json.dumps(secret)[1:-1]


def _hide(pattern: str, text: str) -> str:
    return re.sub(pattern, HIDDEN, text) if pattern else text
