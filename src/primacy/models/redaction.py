"""Keep keys, and all of a URL but its host, out of everything that is stored, shown or logged."""

import base64
import hashlib
import json
import logging
import os
import re
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from primacy.errors import InputError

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

_CREDENTIAL = r"(?i)key|token|secret|sig|pass|auth|code|cred"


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


@dataclass(frozen=True, kw_only=True)
class Address:
    """A service's base URL, split into the part that may be recorded and the parts that may be secret."""

    url: str  # without user, password or query
    query: dict[str, str] = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)  # of the login, the path and the query

    @classmethod
    def parse(cls, base_url: str) -> "Address":
        if not _is_url(base_url.strip()):
            # The text is not quoted: in a malformed URL there is no telling which part is the password.
            raise InputError(
                "The base URL is not valid. Give one such as http://localhost:8000/v1, "
                "with any special characters of a password percent-encoded."
            )
        parts = urlsplit(base_url.strip())
        login, _, host = parts.netloc.rpartition("@")
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        secrets = [value or name for name, value in query.items() if name != "api-version"]
        secrets += [parts.path.strip("/"), *parts.path.split("/"), *unquote(parts.path).split("/")]
        headers = {}
        if login:
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            encoded = base64.b64encode(f"{user}:{password}".encode()).decode()
            headers["Authorization"] = f"Basic {encoded}"
            secrets += [password or user, encoded]
        url = f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
        return cls(url=url, query=query, headers=headers, secrets=tuple(secrets))

    def query_hash(self) -> str | None:
        """Tells apart queries that may choose another model, and stays the same when only a key changes."""
        chosen = sorted(pair for pair in self.query.items() if not re.search(_CREDENTIAL, pair[0]))
        return hashlib.sha256(ascii(chosen).encode()).hexdigest()[:16] if chosen else None


def server_of(url: str) -> dict[str, str]:
    """What a run may record of a URL without its login and query. The path may hold a token, so it is only hashed."""
    scheme, _, rest = url.partition("://")
    host, _, path = rest.partition("/")
    return {"base_url": f"{scheme}://{host}", "path_hash": hashlib.sha256(ascii(path).encode()).hexdigest()[:16]}


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https") and text.isprintable() and " " not in parts.netloc
