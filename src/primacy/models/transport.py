"""One exchange with a server, bounded in time and in bytes, that never leaves the host that the user named."""

import zlib
from contextlib import closing
from time import monotonic
from types import ModuleType
from typing import Any

MAX_RESPONSE = 20_000_000  # bytes once decoded; 8,192 tokens with 20 log-probabilities each come to about 15 MB
MAX_REDIRECTS = 3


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
