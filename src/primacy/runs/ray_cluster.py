"""Join a Ray cluster, or start one that keeps to this machine. Neither is sent any folder."""

import logging
import os
from contextlib import ExitStack
from functools import cached_property
from typing import Any
from unittest import mock

from primacy.errors import ModelError

_UPLOAD = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"  # under `uv run`, Ray would copy the working folder to the cluster


class Cluster:
    """Joined when it is first needed. One that the user's program had already joined is left running."""

    def __init__(self, address: str | None) -> None:
        self._address, self._undo = address, ExitStack()

    @cached_property
    def ray(self) -> Any:
        import ray

        # Once a cluster is lost, Ray's next call would start another, with none of the settings below.
        self._patch("auto_init_hook.enable_auto_connect", False)
        if ray.is_initialized():
            return ray
        quietly = {"logging_level": logging.ERROR, "log_to_driver": False}
        try:
            if _UPLOAD not in os.environ:
                self._switch_off(_UPLOAD, constant=_UPLOAD)
            if self._address and self._address != "local":
                ray.init(self._address, **quietly)
            else:
                self._switch_off("RAY_USAGE_STATS_ENABLED")
                self._switch_off("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", constant="ENABLE_RAY_CLUSTER")  # so, loopback
                # Even with the dashboard and statistics off, that server asks three clouds' metadata addresses.
                self._patch("node.Node.start_api_server", mock.Mock())
                ray.init("local", include_dashboard=False, **quietly)
        except Exception as error:
            raise self.failure(error) from error
        self._undo.callback(ray.shutdown)
        return ray

    def _switch_off(self, variable: str, constant: str | None = None) -> None:
        """Ray's other processes read the variable. This one read it into a constant, when it imported Ray."""
        if (before := os.environ.get(variable)) is None:
            self._undo.callback(os.environ.pop, variable, None)
        else:
            self._undo.callback(os.environ.update, {variable: before})
        os.environ[variable] = "0"
        if constant:
            self._patch(f"ray_constants.{constant}", False)

    def _patch(self, name: str, value: object) -> None:
        """It fails if Ray has renamed the thing, so that no cluster starts without it."""
        self._undo.enter_context(mock.patch(f"ray._private.{name}", value))

    def failure(self, error: Exception) -> ModelError:
        where = f"at {self._address}" if self._address else "on this machine"
        return ModelError(f"Ray {where} failed: {str(error)[:300]}\nCheck it, or use --executor local.")

    def close(self) -> None:
        self._undo.close()
