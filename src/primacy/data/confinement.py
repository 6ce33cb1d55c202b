"""Decode a file in a process whose memory is capped.

A few bytes of a workbook or a Parquet file can stand for gigabytes, which their libraries allocate in one step, and
calamine ends the process when it cannot.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from primacy.data.rows import MAX_DECODING
from primacy.data.text_files import reading
from primacy.errors import InputError

T = TypeVar("T")

# Threads and pools would count against the cap with memory that they only reserve.
_LEAN = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def decode_in_subprocess(decode: Callable[[Path], Iterator[T]], path: Path, *, causes: str) -> Iterator[T]:
    """What `decode(path)` yields, which is never None. `causes` ends the message for a file that needs too much."""
    start = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _serve; _serve()"
    with subprocess.Popen(
        [sys.executable, "-c", start, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _LEAN,
    ) as child:
        assert child.stdin and child.stdout
        try:
            pickle.dump((decode, path), child.stdin)
            child.stdin.close()
            while (piece := pickle.load(child.stdout)) is not None:
                if isinstance(piece, InputError):
                    raise piece
                yield piece
        except (EOFError, pickle.UnpicklingError):
            raise InputError(
                f"{path} cannot be decoded within {MAX_DECODING // 10**6} MB of memory, which is the limit. {causes}"
            ) from None
        finally:
            child.kill()


def _serve() -> None:
    out, sys.stdout = sys.stdout.buffer, sys.stderr
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # the user's own cap is lower
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_DECODING, MAX_DECODING))
    decode, path = pickle.load(sys.stdin.buffer)
    failure = None
    try:
        with reading(path):
            for piece in decode(path):
                out.write(pickle.dumps(piece))
                out.flush()
    except MemoryError:
        return
    except InputError as error:
        failure = error
    except Exception as error:  # a damaged file raises whatever the decoder's insides do
        failure = InputError(f"{path} cannot be read ({type(error).__name__}: {error!s:.200}). Save it again.")
    out.write(pickle.dumps(failure))
    out.flush()
