"""The failures that we expect. Each message gives the cause and the remedy; the command prints it as it is."""

import importlib
from types import ModuleType


class PrimacyError(Exception):
    """An expected failure."""

    exit_status = 2


class InputError(PrimacyError, ValueError):
    """Bad input or usage: a file, a flag, a template or a run folder."""


class NotApplicableError(InputError):
    """A fix cannot work with this model or data. The contest lists it with the message, and goes on."""


class NoListError(InputError):
    """A request has no list whose order could matter. A wrapped client sends it as it is."""


class ModelError(PrimacyError, RuntimeError):
    """The model or its service failed."""

    exit_status = 3


class ModelChangedError(ModelError):
    """Further answers would not be from the model that gave the run's earlier ones, so the run is at its end."""


class PromptTruncatedError(ModelChangedError):
    """The server answers prompts that it has not read whole, so the run's answers cannot be built on."""


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module}, which could not be imported ({error}). "
            f"Install primacy with its '{extra}' extra: in a checkout, pip install '.[{extra}]'"
        ) from error
