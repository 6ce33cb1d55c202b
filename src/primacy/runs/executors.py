"""Where a run's prompts are answered: in this process, or by Ray's workers. The records are always written here."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Annotated, Literal, Protocol

from pydantic import Field

from primacy.errors import InputError, require
from primacy.models.base import Answers
from primacy.options import Flag, Options
from primacy.runs.ray import Cluster, RayExecutor
from primacy.runs.trials import Job, Prompting
from primacy.tasks.orders import Trial


class Executor(Protocol):
    def answer(self, job: Job, trials: Sequence[Trial], prompt: Prompting, *, shared: bool) -> Answers:
        """The trials are in their asking order. With `shared`, those in one order have a common start."""


class InProcess:
    def answer(self, job: Job, trials: Sequence[Trial], prompt: Prompting, *, shared: bool) -> Answers:
        return job.opened.answer(map(prompt, trials))


class ExecutorOptions(Options):
    heading = "Several workers"
    executor: Annotated[Literal["local", "ray"], Flag("local|ray", "Answer in this process, or on Ray's workers.")] = (
        "local"
    )
    workers: Annotated[
        int | None, Field(ge=1, le=1000), Flag("N", "Copies of the model. Default: one a GPU, or one for 4 cores.")
    ] = None
    worker_gpus: Annotated[
        float | None, Field(ge=0, le=1024), Flag("X", "GPUs for each worker. Default: 1, if there are any.")
    ] = None
    ray_address: Annotated[str | None, Flag("ADDRESS", "A cluster to join. Default: start one on this machine.")] = None


@contextmanager
def executing(options: Options) -> Iterator[Executor]:
    """Ray is started only when there is something to ask."""
    if not isinstance(options, ExecutorOptions) or options.executor == "local":
        if idle := sorted(options.model_fields_set & (ExecutorOptions.model_fields.keys() - {"executor"})):
            raise InputError(f"{options.spelling(idle[0])} needs --executor ray. Add that, or leave it out.")
        yield InProcess()
        return
    with closing(Cluster(options.ray_address)) as cluster:
        require("ray", extra="ray", purpose="--executor ray")
        if "://" in (options.ray_address or ""):
            require("grpc", extra="ray", purpose="A ray:// address")
        with closing(RayExecutor(cluster, options.workers, options.worker_gpus)) as executor:
            yield executor
