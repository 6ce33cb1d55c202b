"""What should happen after each kind of failure of a service, and the bounded exchange in which it shows.

The status and the error's code decide. Words are read only to tell apart requests that were turned down as invalid, for
which many servers have no code, and never the words that a message quotes from the prompt.
"""

import json
import re
import time
import zlib
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from time import monotonic
from types import ModuleType
from typing import Any, Literal
from urllib.parse import urlsplit

MAX_RESPONSE = 20_000_000  # bytes once decoded; 8,192 tokens with 20 log-probabilities each come to about 15 MB
MAX_REDIRECTS = 3

Kind = Literal[
    "transient",
    "limited",  # a rate limit
    "later",  # the service asks for a longer wait than we make
    "garbled",
    "unanswered",  # a well-formed response without an answer of the model's
    "unreachable",
    "moved",
    "denied",
    "quota",
    "huge",
    "too_long",  # the prompt and the limit on its reply do not fit
    "out_of_tokens",  # the reply reached its limit before it began
    "filtered",
    "rejected",
]

REMEDIES: dict[Kind, str] = {
    "transient": "Try again later, or raise --retries or --timeout.",
    "limited": "Try again later, or lower --concurrency.",
    "later": "It asks for a wait until {until}. Run the same command again after that to resume.",
    "garbled": "Check that --base-url is the address of the API.",
    "unreachable": "Check --base-url, and that the server is running.",
    "moved": "Nothing was sent there. If you trust it, give its address as --base-url.",
    "denied": "Check the key in {key}, and that it may use this model.",
    "quota": "The quota or credit is spent, and waiting will not clear it. Add more, then run again to resume.",
    "rejected": "Check the model's name and --base-url (an OpenAI-compatible one usually ends in /v1).",
}

YEAR = 365 * 24 * 3600.0
READ = 2000  # characters of a message that are searched
QUOTE = 4  # so many words in a row that are also in the prompt are a quotation

_CODES: dict[str, Kind] = {
    "insufficient_quota": "quota",
    "billing_hard_limit_reached": "quota",
    "billing_not_active": "quota",
    "billing_error": "quota",
    "context_length_exceeded": "too_long",
    "exceed_context_size_error": "too_long",
    "content_filter": "filtered",
    "content_policy_violation": "filtered",
    "invalid_prompt": "filtered",
}
_INVALID: dict[Kind, str] = {
    "quota": r"^your credit balance is too low|^you have reached your specified (?:\w+ )?api usage limits",
    "out_of_tokens": r"could not finish the message because max_tokens",
    "too_long": r"context[ _](?:length|window|size|limit)|(?:prompt|input) is too long|maximum model length"
    r"|max_model_len|max_\w*tokens.{0,60}(?:too large|less than|at most|exceed|<=|\d > \d)",
    "filtered": r"content[ _]?(?:filter|policy|management)",
}
_UNSUPPORTED = (
    r"unsupported|not supported|n[o']t support|unknown|unrecogni[sz]ed|unexpected|extra|deprecated|invalid"
    r"|not (?:allowed|permitted|enabled|available)|must be|only|less than|greater than|at most"
)


@dataclass(frozen=True, kw_only=True)
class Failure:
    kind: Kind
    message: str  # not yet redacted
    words: str = ""  # the service's own part of the message
    status: int | None = None
    parameter: str | None = None  # the one that the service blames
    wait: float = 0.0  # seconds that the service asked for

    def refuses(self, parameter: str) -> bool:
        if self.kind != "rejected" and (self.kind, self.status) != ("denied", 403):
            return False
        if self.parameter:
            return self.parameter == parameter
        return all(re.search(pattern, self.words, re.IGNORECASE) for pattern in (rf"\b{parameter}\b", _UNSUPPORTED))


def from_status(status: int, body: str, headers: Mapping[str, str], prompt: str) -> Failure:
    if 300 <= status < 400:
        return Failure(kind="moved", message=f"HTTP {status}: it redirects to {_host(headers.get('location', ''))}")
    error = _error_fields(body)
    said = str(error.get("message") or body or "no message")
    words = _unquoted(said[:READ], prompt)
    return Failure(
        kind=_kind(status, error, words),
        message=f"HTTP {status}: {said}",
        words=words,
        status=status,
        parameter=error["param"] if isinstance(error.get("param"), str) else None,
        wait=_wait(headers.get("retry-after", "").strip()),
    )


def from_connection(error: BaseException) -> Failure:
    """The clients may wrap their HTTP library's error, which tells a refused connection from a dropped one."""
    cause = error.__cause__ or error
    if isinstance(cause, TooLargeError):
        return Failure(kind="huge", message="")
    name = type(cause).__name__
    return Failure(kind="unreachable" if name == "ConnectError" else "transient", message=f"{name}: {cause}")


def from_garbled(body: bytes, prompt: str) -> Failure:
    """Status 200, but no reply in it. A web page means a wrong URL, which asking again would not mend."""
    text = body.decode(errors="replace")
    if text.lstrip().startswith("<"):
        return Failure(kind="unreachable", message="The server sent a web page, not a model's reply")
    # A gateway that has already sent its 200 gives the real status as the error's code.
    if isinstance(code := _error_fields(text).get("code"), int) and 400 <= code < 600:
        return from_status(code, text, {}, prompt)
    return Failure(kind="garbled", message=f"The server's answer held no reply: {text}")


def _error_fields(body: str) -> dict[str, Any]:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    if isinstance(parsed, list) and parsed:  # as Gemini sends it
        parsed = parsed[0]
    error = parsed.get("error", parsed) if isinstance(parsed, dict) else None
    return error if isinstance(error, dict) else {"message": error}


def _unquoted(message: str, prompt: str) -> str:
    word = r"(?:\\[nrt])*(\w+)"  # a quotation may have its line breaks escaped
    sent, words = f" {' '.join(re.findall(word, prompt))} ", list(re.finditer(word, message))
    kept = list(message)
    for start in range(len(words) - QUOTE + 1):
        run = words[start : start + QUOTE]
        if f" {' '.join(match[1] for match in run)} " in sent:
            kept[run[0].start() : run[-1].end()] = " " * (run[-1].end() - run[0].start())
    return "".join(kept)


def _kind(status: int, error: dict[str, Any], words: str) -> Kind:
    if status == 401:
        return "denied"
    if coded := _CODES.get(str(error.get("code"))) or _CODES.get(str(error.get("type"))):
        return coded
    if status == 403:  # which OpenRouter also uses for its moderation
        return "filtered" if isinstance(more := error.get("metadata"), dict) and "flagged_input" in more else "denied"
    if status in (400, 422):
        return next((kind for kind, sign in _INVALID.items() if re.search(sign, words, re.IGNORECASE)), "rejected")
    by_status: dict[int, Kind] = {402: "quota", 408: "transient", 409: "transient", 413: "too_long", 429: "limited"}
    return by_status.get(status, "transient" if status >= 500 else "rejected")


def _wait(retry_after: str) -> float:
    """The header holds seconds or a date."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return min(float(retry_after), YEAR)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return min(max(mktime_tz(date) - time.time(), 0.0), YEAR)
    return 0.0


def _host(location: str) -> str:
    with suppress(ValueError):
        if (parts := urlsplit(location)).scheme and parts.hostname:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return "another address"


# One exchange with a server, bounded in time and in bytes, that never leaves the host that the user named.


class TooLargeError(Exception):
    """A response is over `MAX_RESPONSE`."""


def http_client(package: ModuleType, timeout: float) -> Any:
    """The official client's own HTTP client, with its proxies and pool, but reading each response our way."""

    class Bounded(package.DefaultHttpxClient):  # type: ignore[misc, name-defined]
        def send(self, request: Any, **options: Any) -> Any:
            deadline = monotonic() + timeout
            request.headers["accept-encoding"] = "gzip"
            for _ in range(MAX_REDIRECTS + 1):
                with closing(super().send(request, **options | {"stream": True, "follow_redirects": False})) as sent:
                    content = _content(sent, deadline)
                if sent.status_code not in (307, 308) or not _stays(request, sent.next_request):
                    break
                request = sent.next_request
            headers = [(name, value) for name, value in sent.headers.raw if name.lower() != b"content-encoding"]
            return type(sent)(sent.status_code, headers=headers, content=content, request=request)

    return Bounded()


def _stays(request: Any, following: Any) -> bool:
    """Whether a redirect is to the same server, or from its usual HTTP port to its usual HTTPS one."""
    if following is None:
        return False
    old, new = request.url, following.url
    return (new.host, new.port) == (old.host, old.port) and new.scheme in (old.scheme, "https")


def _content(response: Any, deadline: float) -> bytes:
    raw = bytearray()
    for chunk in response.iter_raw():
        raw += chunk
        if len(raw) > MAX_RESPONSE:
            raise TooLargeError
        if monotonic() > deadline:  # the library times each read alone
            raise TimeoutError("the response did not end in time")
    if response.headers.get("content-encoding", "").lower() != "gzip":
        return bytes(raw)
    # Not left to the library, whose older versions decode a chunk whole, however far it swells.
    content = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(raw, MAX_RESPONSE + 1)
    if len(content) > MAX_RESPONSE:
        raise TooLargeError
    return content
