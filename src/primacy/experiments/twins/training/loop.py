"""Train one twin to its last step, from the start or from its checkpoint."""

import hashlib
import json
import logging
import math
import shutil
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from torch.distributed.checkpoint import state_dict_loader, state_dict_saver
from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.hf_storage import HuggingFaceStorageReader, HuggingFaceStorageWriter

from primacy.errors import InputError, ModelError
from primacy.experiments.twins.figures import (
    MODEL,
    TRAINING,
    Hashes,
    TrackPoint,
    Training,
    read_training,
    write_training,
)
from primacy.experiments.twins.recipes import AT_START, BASELINE, Recipe
from primacy.experiments.twins.training.conversion import Converter
from primacy.experiments.twins.training.corpus import Batches, Tokenised
from primacy.experiments.twins.training.learner import BETAS, CLIP, Learner, Progress, Ranks, skeleton
from primacy.experiments.twins.training.measures import Tracker
from primacy.models.local.loading import Checkpoint

log = logging.getLogger("primacy")

DIVERGED, PATIENCE = 1.5, 20  # a loss of so many times the first, or of 1 nat, for so many steps in a row


def train(
    recipe: Recipe,
    data: Tokenised,
    name: str,
    seed: int,
    folder: Path,
    ranks: Ranks,
    progress: Progress,
    source: Checkpoint | None = None,
) -> None:
    """`name` is a kind of attention, a variant, or one of `AT_START`. With a `source`, it starts as that model."""
    if read_training(folder):
        return
    if recipe.batch % ranks.count:
        raise InputError(
            f"{ranks.count} processes cannot share a batch of {recipe.batch}. Use a number that divides it."
        )
    attention, steps = recipe.variant(name).attention, 0 if name in AT_START else recipe.steps
    lead, batches = data.lead(recipe, attention), Batches(recipe, data, seed)
    if source:
        learner: Learner = Converter(source, recipe, attention, data, ranks)
    else:
        learner = Learner(skeleton(recipe, name, data.tokenizer.get_vocab_size()), recipe, lead, seed, ranks)
    hashes = Hashes(weights=learner.digest, tokenizer=data.digest, batches=0, schedule=_schedule(recipe))
    state = (restored := _restore_checkpoint(folder, learner, ranks)) or Training(hashes=hashes)
    if isinstance(learner, Converter) and attention != BASELINE and not restored:
        log.info(f"Fitting the {name} twin's layers")
        learner.fit_layers(batches, progress)
        _save_checkpoint(folder, learner, state, ranks)
    tracker, bad = Tracker(recipe, data, lead), 0
    tracked = {round(steps * part / recipe.tracks) for part in range(recipe.tracks + 1) if recipe.tracks}

    def track() -> None:
        state.track.append(point := learner.use(partial(tracker, step=state.step)))
        _check(point.loss.value, state.step, name)
        if ranks.first and steps:
            log.info(f"{recipe.name}, seed {seed}, {name}: {_line(point)}")

    if tracked and not state.step:
        track()
    with progress(state.step, steps) as advance:
        while state.step < steps:
            began, batch = time.perf_counter(), batches(state.step, range(ranks.rank, recipe.batch, ranks.count))
            try:
                loss, digest = ranks.total(learner.learn(batch, state.step), batch.digest)
            except torch.OutOfMemoryError as error:
                raise ModelError("The GPU is full. Lower `micro_batch`, or set recompute or parallel=fsdp.") from error
            state.step, state.first_loss = state.step + 1, state.first_loss or max(loss, 1)
            state.hashes = state.hashes.model_copy(update={"batches": (state.hashes.batches + int(digest)) % 2**53})
            state.seconds += time.perf_counter() - began
            bad = bad + 1 if loss > DIVERGED * state.first_loss else 0
            _check(loss, state.step, name, stayed_high=bad >= min(PATIENCE, steps // 2 + 1))
            if state.step in tracked:
                track()
            if state.step % recipe.checkpoint_every == 0 and state.step < steps and not bad:
                _save_checkpoint(folder, learner, state, ranks)
            advance()
    learner.save(folder / MODEL, data.for_twin(recipe, attention))
    if ranks.first:
        write_training(folder, state)
        _remove_checkpoints(folder)
    ranks.wait()


def _check(loss: float, step: int, name: str, *, stayed_high: bool = False) -> None:
    if stayed_high or not math.isfinite(loss):
        raise ModelError(
            f"The {name} twin diverged: its loss is {loss:.3g} at step {step:,}. Lower `rate` or raise `warmup`, for "
            "all the twins, in a new folder."
        )


def _schedule(recipe: Recipe) -> str:
    rates = [round(recipe.rate_at(step), 12) for step in range(recipe.steps)]
    return hashlib.sha256(json.dumps([rates, recipe.batch, recipe.decay, BETAS, CLIP]).encode()).hexdigest()


def _line(point: TrackPoint) -> str:
    return (
        f"step {point.step:,}, loss {point.loss.value:.3f}, sink rate {point.sink_rate.value:.3f}, "
        f"accuracy {point.accuracy.value:.0%}, shift {point.shift.value:+z.2f}"
    )


# Distributed checkpoints, as safetensors. Any number of processes can resume from one.


def _save_checkpoint(folder: Path, learner: Learner, training: Training, ranks: Ranks) -> None:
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
        _remove_checkpoints(folder, but=path)


def _restore_checkpoint(folder: Path, learner: Learner, ranks: Ranks) -> Training | None:
    whole = sorted(path.parent for path in folder.glob(f"checkpoint-*/{TRAINING}"))
    if not whole or (training := read_training(whole[-1])) is None:
        return None
    with _storing(f"{whole[-1]} is damaged", "Delete it, and run the command again."):
        reader = HuggingFaceStorageReader(str(whole[-1]))
        state_dict_loader.load(learner.state(), storage_reader=reader, no_dist=ranks.count == 1)
    learner.resume_at(training.step)
    return training


def _remove_checkpoints(folder: Path, but: Path | None = None) -> None:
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
