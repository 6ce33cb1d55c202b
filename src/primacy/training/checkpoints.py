"""Distributed checkpoints, as safetensors. Any number of processes can resume from one."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch.distributed.checkpoint import state_dict_loader, state_dict_saver
from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.hf_storage import HuggingFaceStorageReader, HuggingFaceStorageWriter

from primacy.errors import InputError
from primacy.training.learner import Learner
from primacy.training.ranks import Ranks
from primacy.training.records import TRAINING, Training, read_training, write_training


def save(folder: Path, learner: Learner, training: Training, ranks: Ranks) -> None:
    """The one before is removed only when this one is whole."""
    path = folder / f"checkpoint-{training.step:010d}"
    if ranks.first:
        shutil.rmtree(path, ignore_errors=True)
    ranks.wait()
    with _storing(f"{path} could not be written", "Make room, and run the command again to resume."):
        writer = HuggingFaceStorageWriter(str(path), save_distributed=True)
        state_dict_saver.save(learner.state(), storage_writer=writer, no_dist=ranks.count == 1)
    if ranks.first:
        write_training(path, training)
        remove(folder, but=path)


def restore(folder: Path, learner: Learner, ranks: Ranks) -> Training | None:
    whole = sorted(path.parent for path in folder.glob(f"checkpoint-*/{TRAINING}"))
    if not whole or (training := read_training(whole[-1])) is None:
        return None
    with _storing(f"{whole[-1]} is damaged", "Delete it, and run the command again."):
        reader = HuggingFaceStorageReader(str(whole[-1]))
        state_dict_loader.load(learner.state(), storage_reader=reader, no_dist=ranks.count == 1)
    learner.resume_at(training.step)
    return training


def remove(folder: Path, but: Path | None = None) -> None:
    for path in folder.glob("checkpoint-*"):
        if path != but:
            (path / TRAINING).unlink(missing_ok=True)
            shutil.rmtree(path)


@contextmanager
def _storing(problem: str, remedy: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "torch.distributed is disabled")
            yield
    except CheckpointException as error:
        cause = next(iter(error.failures.values()))[0]
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise InputError(f"{problem} ({str(cause)[:200]}). {remedy}") from error
