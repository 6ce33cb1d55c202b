"""Make the trials that a run folder still lacks, storing each as its answer arrives."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing

from primacy.design.plan import Trial, in_asking_order
from primacy.errors import InputError
from primacy.models.base import Answer
from primacy.runs.files import appending
from primacy.runs.folder import TRIALS, RunFolder
from primacy.runs.records import Key, Record

Answers = Generator[tuple[int, Answer], None, None]
Progress = Callable[[int, int], AbstractContextManager[Callable[[], None]]]
"""Given the trials done and the total, a context with the function to call after each further one."""


class Execution:
    """A plan against the records that a locked folder holds."""

    def __init__(self, folder: RunFolder, trials: Sequence[Trial]) -> None:
        self._folder, self._trials = folder, list[Trial]()
        self._records = {record.key: record for record in folder.records()}
        self.extend(trials)

    def extend(self, trials: Sequence[Trial]) -> None:
        self._trials += trials
        for trial in trials:
            if (record := self._records.get(key_of(trial))) and record.order != trial.order:
                raise InputError(
                    f"{self._folder.path} shows item {record.item} in another order than its seed now draws, so it "
                    "cannot be resumed. `primacy report` still reads it; choose another folder with --out."
                )

    def records(self) -> list[Record]:
        return [self._records[key_of(trial)] for trial in self._trials]

    def missing(self, trials: Sequence[Trial], *, shared: bool) -> list[Trial]:
        """Trials never made, then those that ended in an error, which might fail again. Any reply stands."""
        stored = [(trial, self._records.get(key_of(trial))) for trial in trials]
        untried = [trial for trial, record in stored if record is None]
        failed = [trial for trial, record in stored if record and record.status == "error"]
        return in_asking_order(untried, shared=shared) + in_asking_order(failed, shared=shared)

    def store(self, trials: Sequence[Trial], answers: Answers, progress: Progress) -> None:
        """Record answers, which go by their index among `trials`, as they come."""
        self._folder.write_records(self._records.values())  # less a line that a kill cut short
        done = len(self._trials) - len(trials)
        with (
            appending(self._folder.path / TRIALS) as append,
            progress(done, len(self._trials)) as advance,
            closing(answers),
        ):
            for index, answer in answers:
                self._folder.check_served(answer)
                record = self._records[key_of(trials[index])] = record_of(trials[index], answer)
                append(record.to_line())
                advance()

    def finish(self) -> list[Record]:
        """The plan's records. The file is left in the plan's order, however often the run was broken off."""
        planned = [self._records.pop(key_of(trial)) for trial in self._trials]
        self._folder.write_records([*planned, *self._records.values()])
        return planned


def key_of(trial: Trial) -> Key:
    return trial.item.id, trial.showing, trial.repeat


def record_of(trial: Trial, answer: Answer) -> Record:
    return Record(
        item=trial.item.id,
        order=trial.order,
        choice=answer.choice,
        gold=trial.item.gold,
        status=answer.status,
        logprobs=answer.logprobs,
        showing=trial.showing,
        repeat=trial.repeat,
        square=trial.square,
        shipped=trial.showing is None,
        reply=answer.reply,
        error=answer.error,
        tokens=answer.tokens,
        scores=answer.scores,
        truncated=bool(answer.truncated),
        read=answer.read,
        contested=bool(answer.contested),
        probability=answer.probability,
    )
