"""Which folder a run gets, and whether the answers in it may stand for new ones.

A hosted model or a function can change behind its name. So its run is resumed while it is unfinished, and once it has
reached its end it is used again only where the user names its folder.
"""

import datetime
import hashlib
import itertools
import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from primacy.errors import InputError, ModelChangedError, PromptTruncatedError
from primacy.runs.config import RunConfig
from primacy.runs.folder import FILES, MEASURES, NOT_RUN, SIZES, STUDY, SUMMARY, RunFolder

log = logging.getLogger("primacy")

TRUNCATED = "prompts_cut"


def folder_for(config: RunConfig, out: Path | None, *, may_change: bool = False) -> RunFolder:
    """`may_change` is for a run whose models are not in its own configuration."""
    if out:
        return RunFolder(out)
    kind = "" if config.command in ("audit", "analyze") else config.command
    names = (config.data, str(config.model.get("name", "")).rsplit("/", 1)[-1], kind)
    folders = folders_for(Path("runs"), config, names)
    return next(folder for folder in folders if not ((may_change or config.may_change) and ended(folder)))


def folders_for(parent: Path, config: RunConfig, names: Iterable[str]) -> Iterator[RunFolder]:
    """The folders that hold this run, then free ones. An earlier format may have given it another hash."""
    digest = hashlib.sha256(json.dumps(config.determining(), sort_keys=True).encode()).hexdigest()[:8]
    stem = "".join(f"{part}-" for name in names if (part := re.sub(r"[^\w.]+", "-", name).strip("-.")[:40]))
    own = re.compile(re.escape(stem) + r"([0-9a-f]{8})(-\d+)?")
    for folder in map(RunFolder, sorted(parent.glob(f"{stem}*"))):
        with suppress(InputError):
            named = own.fullmatch(folder.path.name)
            if named and (named[1] == digest or folder.config().determining() == config.determining()):
                yield folder
    for ending in itertools.chain([""], (f"-{number}" for number in itertools.count(2))):
        yield RunFolder(parent / f"{stem}{digest}{ending}")


@contextmanager
def open_run(
    folder: RunFolder,
    config: RunConfig,
    inputs: Iterable[object] = (),
    *,
    may_change: bool = False,
    conclude: Callable[[RunFolder], object] = lambda folder: None,
) -> Iterator[None]:
    """Hold the folder for this run. `inputs` are the user's arguments, among which are the files that it read.

    `conclude` writes the summary and the page, on the way out, however the run ends.
    """
    read = tuple(sorted({*config.inputs, *inputs_among(inputs)}))
    config = config.model_copy(update={"inputs": read, "started": _now(), "ended": None})
    check_run(config, folder)
    with folder.locked():
        if (stored := folder.claim(config)) and folder.has_answers():
            refuse_truncated(folder, stored)
            config = _resumed(config, stored, ended(folder))
        if config.ended and (may_change or config.may_change):
            folder.reused = config.ended
            log.warning(remark := _old_answers(config))
            config = config.model_copy(update={"notes": (*config.notes, remark)})
        folder.write_config(config)
        folder.withdraw_report()
        try:
            yield
        except BaseException as error:
            if isinstance(error, PromptTruncatedError):
                folder.observe({TRUNCATED: True})
            if isinstance(error, ModelChangedError):
                end_run(folder)
            with suppress(Exception):  # it may have too little for a summary, and the first failure is the one to show
                conclude(folder)
            raise
        conclude(folder)
        end_run(folder)


def ended(folder: RunFolder) -> str | None:
    """When the run first reached its end, with or without errors. Format 1 has no dates, so its files tell."""
    if not folder.holds_a_run():
        return None
    config, summary = folder.config(), folder.path / SUMMARY
    if config.started or not summary.exists():
        return config.ended
    if (folder.path / STUDY).exists():
        whole = NOT_RUN.encode() not in (folder.path / STUDY).read_bytes()
    elif (folder.path / MEASURES).exists():
        whole = len(list(folder.lines(MEASURES, bool))) >= (config.planned or 0)
    else:
        whole = config.planned is None or len(folder.read().records) >= config.planned
    return _dated(summary.stat().st_mtime) if whole else None


def refuse_truncated(folder: RunFolder, config: RunConfig) -> None:
    """Answers to prompts that were not read whole would look like a bias."""
    if config.observed.get(TRUNCATED):
        raise InputError(
            f"The server was found to cut prompts during the run in {folder.path}, so its answers give no figures, and "
            "new ones cannot be added to it. Choose another folder with --out."
        )


def refuse_old_answers(out: Path) -> None:
    """For a gate, before any call."""
    folder = RunFolder(out)
    if (when := ended(folder)) and folder.config().may_change and folder.has_answers():
        raise old_answers_refused(out, when)


def old_answers_refused(folder: Path, when: str) -> InputError:
    return InputError(
        f"The run in {folder} ended on {when}, and the model may have changed since, so its answers cannot pass a "
        f"gate. Give a new --out folder, or none. To gate those old answers on purpose, use `primacy report {folder}`."
    )


def end_run(folder: RunFolder) -> None:
    config = folder.config()
    folder.write_config(config.model_copy(update={"ended": config.ended or _now()}))


def _resumed(config: RunConfig, stored: RunConfig, when_ended: str | None) -> RunConfig:
    history = {
        "started": stored.started or when_ended or config.started,
        "ended": when_ended,
        "inputs": tuple(sorted({*stored.inputs, *config.inputs})),
        "observed": stored.observed | config.observed,
    }
    return config.model_copy(update=history)


def _old_answers(config: RunConfig) -> str:
    return (
        f"This run first ended on {config.ended}, and the answers that it had by then were not asked for again. The "
        "model may have changed since: for new answers, use a new folder."
    )


def _now() -> str:
    return _dated(datetime.datetime.now().timestamp())


def _dated(timestamp: float) -> str:
    return datetime.datetime.fromtimestamp(timestamp, datetime.UTC).strftime("%Y-%m-%d %H:%M UTC")


# An output never replaces what a run read, or what a run stored.

MOST_LISTED = 1000  # a longer list is the data itself, and not the names of its files
_EXPORT_START = '\ufeff"'.encode()  # of every CSV file that we write
_PLANNED: ContextVar[tuple[Path, ...]] = ContextVar("planned_outputs", default=())


def inputs_among(arguments: Iterable[object]) -> tuple[str, ...]:
    """A hash for each file or folder that the arguments name. A run stores these, and so gives away no path."""
    listed = (value[:MOST_LISTED] if isinstance(value, list | tuple) else [value] for value in arguments)
    names = (name for name in itertools.chain(*listed) if isinstance(name, str | os.PathLike))
    paths = (os.path.expanduser(name) for name in names)  # noqa: PTH111 (never raises)
    return tuple(sorted({_hashed(Path(path)) for path in paths if os.path.exists(path)}))  # noqa: PTH110 (nor this)


@contextmanager
def planned_output(path: Path | None) -> Iterator[None]:
    """A file that will be written after a run. Opening the run checks it, before any call is paid for."""
    before = _PLANNED.set((path,) if path else ())
    try:
        yield
    finally:
        _PLANNED.reset(before)


def check_run(config: RunConfig, folder: RunFolder) -> None:
    for path in _PLANNED.get():
        check_output(path, config, folder)
    if taken := [name for name in FILES if _hashed(folder.path / name) in config.inputs]:
        raise InputError(f"{folder.path / taken[0]} is an input, which the run would replace. Choose another --out.")


def check_output(path: Path, config: RunConfig, folder: RunFolder | None = None) -> None:
    """Refuse a file that the run of `config` read, a file of any run folder, and one that cannot be written."""
    real, remedy = Path(os.path.realpath(path)), "Give the output another name."
    if _is_input(real, config):
        raise InputError(f"{path} is an input of this run, and writing there would lose it. {remedy}")
    if _is_stored(real, folder):
        raise InputError(f"{path} is one of a run's own files, and writing there would lose it. {remedy}")
    nearest = next(place for place in (real, *real.parents) if os.path.exists(place))  # noqa: PTH110
    if nearest.is_dir() == (nearest == real) or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {path}: it is a folder, or its place is not open to writing. {remedy}")


def _is_input(path: Path, config: RunConfig) -> bool:
    """A folder of inputs may hold an earlier output too. A run that has moved, or of format 1, has only a name."""
    if _hashed(path) in config.inputs:
        return True
    near = any(_hashed(parent) in config.inputs for parent in path.parents) or path.stem == config.data
    if not (near and path.is_file()):
        return False
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_EXPORT_START)) not in (_EXPORT_START, b"")
    return True


def _is_stored(path: Path, own: RunFolder | None) -> bool:
    homes = [path.parent] if path.name.casefold() in FILES else []
    homes += [parent.parent for parent in path.parents if parent.name == SIZES]
    return any(RunFolder(home).holds_a_run() or (own and home == own.path.resolve()) for home in homes)


def _hashed(path: Path) -> str:
    """Without case, which some systems ignore."""
    return hashlib.sha256(os.fsencode(os.path.realpath(path).casefold())).hexdigest()[:16]
