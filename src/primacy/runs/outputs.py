"""An output never replaces what a run read, or what a run stored."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from primacy.errors import InputError
from primacy.runs.config import RunConfig
from primacy.runs.folder import FILES, SIZES, RunFolder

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
