"""A file is data: only the user can name a host that gets their key and rows, or code that is run."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from primacy.attention.edits import functions_in
from primacy.errors import InputError
from primacy.models.backends import Identity, backend_of, stored_backend
from primacy.models.options import Trust
from primacy.models.redaction import Address

_SERVER = ("base_url", "path_hash", "query_hash")


def check_model(model: object, settings: Mapping[str, Any], trust: Trust, where: str) -> None:
    """For a model and settings that came from the file `where`."""
    check_code(functions_in(settings.get("edit")), trust, where)
    if settings.get("trust_remote_code") and not _names_path(trust, str(model)):
        raise _refused(where, f"would run the code that comes with the model {model!s:.200}", str(model))
    if settings.get("base_url") is not None and (backend := backend_of(model)).service:
        server = urlsplit(Address.parse(settings["base_url"]).url)
        usual = (backend.service.default_url, os.environ.get(backend.url_variable, ""))
        named = {"/".join(name.strip().lower().split("/")[:3]) for name in (*_listed(trust), *usual)}
        if named.isdisjoint(f"{server.scheme}://{server.netloc} {server.netloc} {server.hostname}".lower().split()):
            raise _refused(where, f"would send your key and rows to {server.netloc}", server.netloc)


def check_server(fitted: Identity, identity: Identity) -> None:
    """Refuse another server than a fix was fitted on, which the environment may name unnoticed."""
    if identity["kind"] == fitted["kind"] and any(identity.get(part) != fitted.get(part) for part in _SERVER):
        now = "another path there" if identity["base_url"] == fitted.get("base_url") else identity["base_url"]
        raise InputError(
            f"This fix was fitted on the server at {fitted.get('base_url')!s:.200}, and the calls would go to "
            f"{now}. If you trust a server with your key and rows, give its whole URL as --base-url, or in "
            f"{stored_backend(fitted).url_variable} if it is the fix's own."
        )


def check_code(functions: Sequence[str], trust: Trust, where: str) -> None:
    """`functions` are written as FILE.py:FUNCTION."""
    for file in (function.rpartition(":")[0] for function in functions):
        if not _names_path(trust, file):
            raise _refused(where, f"would run the code in {file:.200}", file)


def _listed(trust: Trust) -> list[str]:
    return [os.fspath(name) for name in ([trust] if isinstance(trust, str | os.PathLike) else trust or ())]


def _names_path(trust: Trust, path: str) -> bool:
    wanted, *named = (os.path.realpath(os.path.expanduser(name)) for name in (path, *_listed(trust)))  # noqa: PTH111
    return wanted in named


def _refused(where: str, danger: str, name: str) -> InputError:
    return InputError(f"{where} {danger}. If you trust that, name it yourself: --trust {shlex.quote(name[:200])}")
