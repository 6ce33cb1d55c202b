"""A service's base URL, split into the part that may be recorded and the parts that may be secret."""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from primacy.errors import InputError

_CREDENTIAL = r"(?i)key|token|secret|sig|pass|auth|code|cred"


@dataclass(frozen=True, kw_only=True)
class Address:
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
