"""Read and write a run folder's files so that a kill or a full disk loses nothing already stored."""

import errno
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from primacy.errors import InputError

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise InputError(
                f"Cannot write {path}: the disk is full ({error.strerror}). The trials so far are kept: "
                "make room and run the same command again to resume."
            ) from error
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another folder with --out.") from error


def replace_file(path: Path, pieces: Iterable[str | bytes], *, like: Path | None = None) -> None:
    """Put a whole new file in place, or leave the old one. It gets the old one's mode, or else that of `like`."""
    encoded = (piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece for piece in pieces)
    with writing(path):
        if path.exists() and not path.is_file():  # a pipe or a device
            with path.open("wb") as file:
                file.writelines(encoded)
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        models = [model for model in (target, _withdrawn(path), like) if model and model.exists()]
        try:
            with draft.open("wb", buffering=1 << 20) as file:
                if models:  # while it is still empty
                    shutil.copymode(models[0], draft)
                file.writelines(encoded)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
            _withdrawn(path).unlink(missing_ok=True)
        finally:
            with suppress(OSError):
                draft.unlink()


def write_file(path: Path, pieces: Iterable[str | bytes]) -> None:
    """The same for an output, whose folder may not exist yet."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, pieces)


def withdraw(path: Path) -> None:
    """Hide a file until `replace` writes it again."""
    with writing(path), suppress(FileNotFoundError):
        path.replace(_withdrawn(path))


def _withdrawn(path: Path) -> Path:
    return path.with_name(f".{path.name}.old")


def read_lines(path: Path, parse: Callable[[Any], T]) -> Iterator[T]:
    """Each line of a JSON Lines file, less a last one that a kill cut short."""
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    if line.strip():
                        yield parse(json.loads(line))
                except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
                    if line.endswith(b"\n"):
                        raise InputError(
                            f"{path}, line {number}, is damaged ({error}). Delete that line and run the command again: "
                            "only what is missing is redone."
                        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_model(path: Path, kind: type[M]) -> M | None:
    try:
        return kind.model_validate(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, ValidationError) as error:
        raise InputError(f"{path} is damaged. Delete it, and run the command again.") from error


def write_model(path: Path, stored: BaseModel) -> None:
    replace_file(path, [stored.model_dump_json(), "\n"])
