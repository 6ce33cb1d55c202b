"""A file is data: only the user can name a host that gets their key and rows, or code that is run."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from primacy.design.edits import functions_in
from primacy.errors import InputError
from primacy.models.address import Address
from primacy.models.anthropic import Messages
from primacy.models.openai import ChatCompletions
from primacy.models.opening import kind_of

Trust = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
"""Hosts or URLs, files of code, and models whose repository's code may run."""

_SERVICES = {service.package: service for service in (ChatCompletions, Messages)}


def check_model(model: object, settings: Mapping[str, Any], trust: Trust, where: str) -> None:
    """For a model and settings that came from the file `where`."""
    check_code(functions_in(settings.get("edit")), trust, where)
    if settings.get("trust_remote_code") and not _names_path(trust, str(model)):
        raise _refused(where, f"would run the code that comes with the model {model!s:.200}", str(model))
    if settings.get("base_url") is not None and (service := _SERVICES.get(kind_of(model))):
        server = urlsplit(Address.parse(settings["base_url"]).url)
        usual = (service.default_url, os.environ.get(f"{service.package.upper()}_BASE_URL", ""))
        named = {"/".join(name.strip().lower().split("/")[:3]) for name in (*_listed(trust), *usual)}
        if named.isdisjoint(f"{server.scheme}://{server.netloc} {server.netloc} {server.hostname}".lower().split()):
            raise _refused(where, f"would send your key and rows to {server.netloc}", server.netloc)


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
