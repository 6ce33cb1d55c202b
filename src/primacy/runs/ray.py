"""Answer a run's prompts on Ray's workers. Each keeps its model, and what a lost one still owed goes to another."""

import itertools
import logging
import os
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from unittest import mock

from primacy.errors import InputError, ModelError
from primacy.models.backends import Portable
from primacy.models.base import Answers, Streak, checked_concurrency
from primacy.models.redaction import Redactor, keys_in_environment
from primacy.runs.ray_worker import News, Worker
from primacy.runs.trials import Job, Prompting
from primacy.tasks.orders import Trial
from primacy.tasks.prompt import Answer, Prompt

log = logging.getLogger("primacy")

# Join a Ray cluster, or start one that keeps to this machine. Neither is sent any folder.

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


FEWEST, MOST = 16, 512  # trials in a share
TRIES = 3  # workers that one trial may lose
PATIENCE = 120  # seconds between warnings that nothing has started
CORES = 4  # for each worker, by default
LEAST_CORES = 0.25  # for each worker, so that no number of them can swamp a node


def shares(trials: Sequence[Trial], *, shared: bool) -> Iterator[range]:
    """An order stays whole, so that its start is computed once, unless it has over `MOST` trials."""
    start = end = 0
    for _, group in itertools.groupby(trials, lambda trial: trial.order if shared else trial.item.id):
        end += sum(1 for _ in group)
        if end - start >= FEWEST or end == len(trials):
            step = -(-(end - start) // -(-(end - start) // MOST))
            yield from (range(first, min(first + step, end)) for first in range(start, end, step))
            start = end


class _Backlog:
    """The trials of one run that no worker holds."""

    def __init__(self, trials: Sequence[Trial], prompt: Prompting, *, shared: bool) -> None:
        self.waiting = deque[Sequence[int]](shares(trials, shared=shared))
        self.losses = Counter[int]()
        self._trials, self._prompt = trials, prompt

    def deal(self, stream: "_Stream") -> list[Prompt]:
        """The next share, or nothing if there is none."""
        share = self.waiting.popleft() if self.waiting else ()
        stream.owed.update(enumerate(share, stream.dealt))
        stream.dealt += len(share)
        return [self._prompt(self._trials[index]) for index in share]


@dataclass
class _Stream:
    """The prompts given to a worker. One with none is a worker that is starting."""

    worker: Any
    dealt: int = 0
    owed: dict[int, int] = field(default_factory=dict)  # from a place in the stream to the trial there


class RayExecutor:
    def __init__(self, cluster: Cluster, workers: int | None, gpus: float | None) -> None:
        self._cluster, self._wanted, self._gpus = cluster, workers, gpus
        self._idle: list[Any] = []
        self._busy: dict[Any, _Stream] = {}  # by the news that it will bring
        self._jobs, self._failed_starts = itertools.count(), 0
        self._start: Callable[[], Any] | None = None
        self._count = 0

    def answer(self, job: Job, trials: Sequence[Trial], prompt: Prompting, *, shared: bool) -> Answers:
        sent, streak = (
            Portable.of(job.opened, job.model, job.settings),
            Streak(checked_concurrency(job.settings.get("concurrency"))),
        )
        try:
            for index, answer in self._spread(job, sent, _Backlog(trials, prompt, shared=shared)):
                yield index, streak.check(answer) if sent.makes_calls and not _is_too_long(answer) else answer
        except ConnectionError as error:  # a ray:// server has gone
            raise self._cluster.failure(error) from error
        finally:
            # A stream that is left midway may be making calls, or waiting to make one again.
            self._dismiss(
                [self._busy.pop(result).worker for result, stream in list(self._busy.items()) if stream.dealt]
            )

    def _spread(self, job: Job, sent: Portable, work: _Backlog) -> Iterator[tuple[int, Answer]]:
        ray, number = self._cluster.ray, next(self._jobs)
        self._plan_workers()
        try:
            stored = [ray.put(sent)]
        except TypeError as error:
            raise InputError(f"Ray cannot send the model: {str(error)[:200]}. Use --executor local.") from None
        while work.waiting or any(stream.dealt for stream in self._busy.values()):
            self._hire()
            while work.waiting and self._idle:
                prompts = work.deal(stream := _Stream(self._idle[-1]))
                self._busy[self._idle.pop().begin.remote(number, stored, prompts)] = stream
            result, news = self._next_news()
            stream = self._busy[result]
            job.observed.update(news.observed if stream.dealt else {})
            for level, message in news.logged:
                log.log(level, message)
            yield from ((stream.owed.pop(place), answer) for place, answer in news.answers)
            if news.crash:
                self._replace(self._busy.pop(result), work, news.crash)
            elif news.ended:
                self._idle.append(self._busy.pop(result).worker)
            else:
                self._busy[stream.worker.news.remote(work.deal(stream) if news.hungry else [])] = stream
                del self._busy[result]
            if news.error:
                raise news.error

    def _next_news(self) -> tuple[Any, News]:
        ray = self._cluster.ray
        while not (ready := ray.wait(list(self._busy), timeout=PATIENCE)[0]):
            if not any(stream.dealt for stream in self._busy.values()):
                log.warning("No worker has started yet. Ray may have no room for one: see `ray status`.")
        try:
            return ready[0], ray.get(ready[0])
        except ray.exceptions.RayError as error:
            return ready[0], News(crash=Redactor(keys_in_environment()).message(str(error).strip().splitlines()[-1]))

    def _replace(self, stream: _Stream, work: _Backlog, cause: str) -> None:
        self._dismiss([stream.worker])
        owed = list(stream.owed.values())
        work.losses.update(owed)
        self._failed_starts += not stream.dealt
        if any(work.losses[index] >= TRIES for index in owed) or self._failed_starts > TRIES * self._count:
            raise ModelError(f"Ray's workers keep failing: {cause}\nResume with fewer --workers.")
        log.warning("A worker was lost. Another takes its place, and its unanswered trials.")
        work.waiting.extendleft([owed] if owed else [])

    def _plan_workers(self) -> None:
        """By default there is a worker a GPU, or else one for every few cores."""
        if self._start:
            return
        ray = self._cluster.ray
        cores, gpus = (int(ray.cluster_resources().get(name, 0)) for name in ("CPU", "GPU"))
        each = min(gpus, 1) if self._gpus is None else self._gpus
        largest, most = (max(int(node["Resources"].get(name, 0)) for node in ray.nodes()) for name in ("CPU", "GPU"))
        if each > most or (each > 1 and each % 1):
            raise InputError(f"--worker-gpus takes a fraction of one, or whole GPUs. No node has over {most} GPUs.")
        self._count = self._wanted or (int(gpus / each) if each else max(cores // CORES, min(cores, 2), 1))
        threads = min(cores // self._count, largest, CORES if each else largest)
        environment = {"env_vars": {"OMP_NUM_THREADS": str(max(threads, 1))}}
        self._start = ray.remote(num_cpus=threads or LEAST_CORES, num_gpus=each, runtime_env=environment)(Worker).remote
        log.info(f"Ray: {self._count:,} workers")

    def _hire(self) -> None:
        """A worker gets no share until it is ready, so one that finds no room holds nothing up."""
        assert self._start
        for _ in range(self._count - len(self._idle) - len(self._busy)):
            worker = self._start()
            self._busy[worker.ready.remote()] = _Stream(worker)

    def _dismiss(self, workers: list[Any]) -> None:
        with suppress(ConnectionError):
            for worker in workers:
                self._cluster.ray.kill(worker)

    def close(self) -> None:
        self._dismiss([*self._idle, *(stream.worker for stream in self._busy.values())])


def _is_too_long(answer: Answer) -> bool:
    """That is the prompt's doing, and no sign of an outage."""
    return (answer.error or "").startswith("The prompt is too long")
