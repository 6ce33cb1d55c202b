"""Sort a service's failures by what should happen next."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["transient", "garbled", "unreachable", "denied", "quota", "too_long", "filtered", "rejected"]

REMEDIES: dict[Kind, str] = {
    "transient": "Try again later, or raise --retries or --timeout.",
    "garbled": "Check that --base-url is the address of the API.",
    "unreachable": "Check --base-url, and that the server is running.",
    "denied": "Check the key in {key}, and that it may use this model.",
    "quota": "The quota or credit is spent, and waiting will not clear it. Add more, then run again to resume.",
    "rejected": "Check the model's name and --base-url (an OpenAI-compatible one usually ends in /v1).",
}

_QUOTA = r"insufficient_quota|billing_hard_limit|credit balance|insufficient (?:credit|balance)|api usage limits"
_TOO_LONG = r"context[ _](?:length|window|size)|prompt is too long|input is too long|maximum model length|max_model_len"
_FILTERED = r"content[ _](?:filter|policy|management)|invalid_prompt|was flagged"
_UNSUPPORTED = (
    r"unsupported|not supported|n[o']t support|unknown|unrecogni[sz]ed|unexpected|extra|deprecated|invalid"
    r"|not (?:allowed|permitted|enabled|available)|must be|only|less than|at most"
)


@dataclass(frozen=True, kw_only=True)
class Failure:
    kind: Kind
    message: str  # not yet redacted
    parameter: str | None = None  # the one that the service blames
    wait: float = 0.0  # seconds that the service asked for

    def refuses(self, parameter: str) -> bool:
        if self.kind != "rejected":
            return False
        if self.parameter:
            return self.parameter == parameter
        return all(re.search(pattern, self.message, re.IGNORECASE) for pattern in (rf"\b{parameter}\b", _UNSUPPORTED))


def from_status(status: int, body: str, retry_after: str = "") -> Failure:
    error = _error_fields(body)
    message = f"HTTP {status}: {error.get('message') or body or 'no message'}"
    said = f"{error.get('code')} {error.get('type')} {message}".lower()
    parameter = error["param"] if isinstance(error.get("param"), str) else None
    wait = min(float(retry_after), 60.0) if re.fullmatch(r"\d+(\.\d+)?", retry_after) else 0.0
    return Failure(kind=_kind(status, said), message=message, parameter=parameter, wait=wait)


def from_connection(error: BaseException) -> Failure:
    """The clients wrap their HTTP library's error, which tells a refused connection from a dropped one."""
    cause = error.__cause__ or error
    name = type(cause).__name__
    return Failure(kind="unreachable" if name == "ConnectError" else "transient", message=f"{name}: {cause}")


def from_garbled(body: bytes) -> Failure:
    """Status 200, but no reply in it. A web page means a wrong URL, which asking again would not mend."""
    text = body.decode(errors="replace")
    if text.lstrip().startswith("<"):
        return Failure(kind="unreachable", message="The server sent a web page, not a model's reply")
    return Failure(kind="garbled", message=f"The server's answer held no reply: {text}")


def _error_fields(body: str) -> dict[str, Any]:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    error = parsed.get("error", parsed) if isinstance(parsed, dict) else None
    return error if isinstance(error, dict) else {"message": error}


def _kind(status: int, said: str) -> Kind:
    if status == 402 or re.search(_QUOTA, said):
        return "quota"
    if status in (408, 409, 429):
        return "transient"
    if status == 413 or re.search(_TOO_LONG, said):
        return "too_long"
    if status >= 500:
        return "transient"
    if re.search(_FILTERED, said):
        return "filtered"
    return "denied" if status in (401, 403) else "rejected"
