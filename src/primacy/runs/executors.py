"""Where a run's prompts are answered: in this process, or by Ray's workers. The records are always written here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pydantic import BaseModel, Field, JsonValue
from typing_extensions import TypedDict

from primacy.errors import InputError, require
from primacy.models.base import Answers, Model
from primacy.tasks.orders import Trial
from primacy.tasks.prompt import Prompt

Prompting = Callable[[Trial], Prompt]


@dataclass(frozen=True)
class Job:
    """A model as it was opened here, and what a worker needs to open the same."""

    opened: Model
    model: Any
    settings: Mapping[str, Any]
    observed: dict[str, JsonValue] = field(default_factory=dict)  # by the workers


class Executor(Protocol):
    def answer(self, job: Job, trials: Sequence[Trial], prompt: Prompting, *, shared: bool) -> Answers:
        """The trials are in their asking order. With `shared`, those in one order have a common start."""


class _InProcess:
    def answer(self, job: Job, trials: Sequence[Trial], prompt: Prompting, *, shared: bool) -> Answers:
        return job.opened.answer(map(prompt, trials))


IN_PROCESS: Executor = _InProcess()


class ExecutorSettings(TypedDict, total=False):
    executor: Literal["local", "ray"] | None
    workers: int | None
    worker_gpus: float | None
    ray_address: str | None


class Where(BaseModel):
    executor: Literal["local", "ray"] | None = None
    workers: int | None = Field(None, ge=1, le=1000)
    worker_gpus: float | None = Field(None, ge=0, le=1024)
    ray_address: str | None = None


@contextmanager
def executing(where: Where) -> Iterator[Executor]:
    """Ray is started only when there is something to ask."""
    if where.executor != "ray":
        if idle := [name for name, value in where if value is not None and name != "executor"]:
            raise InputError(f"--{idle[0].replace('_', '-')} needs --executor ray. Add that, or leave it out.")
        yield IN_PROCESS
        return
    from primacy.runs.ray import Cluster, RayExecutor

    with closing(Cluster(where.ray_address)) as cluster:
        require("ray", extra="ray", purpose="--executor ray")
        if "://" in (where.ray_address or ""):
            require("grpc", extra="ray", purpose="A ray:// address")
        with closing(RayExecutor(cluster, where.workers, where.worker_gpus)) as executor:
            yield executor
