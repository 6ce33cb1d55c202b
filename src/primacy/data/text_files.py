"""Open a file whatever its compression and encoding, within a cap on memory."""

import codecs
import gzip
import io
import os
import pickle
import re
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from primacy.data.rows import MAX_DECODING, MAX_LINE, check_swelling, too_long
from primacy.errors import InputError

# Open a text file whatever its compression, encoding and line ends.

_CHUNK = 1 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# What Windows and spreadsheets save in. Leaving out rare code pages keeps the guess sound on short files.
_LEGACY = ("cp1252", "cp1251", "cp1250", "cp932", "gb18030", "cp949", "cp950", "cp1253", "cp1254", "cp1255", "cp1256")
# The marks of a wrong code page: a symbol inside a word, or an accented capital after small letters.
_GARBLED = re.compile(r"[A-Za-z][\xa1-\xac\xaf\xb1-\xb3\xb5\xb6\xb8-\xbf\u0192][a-z]|[a-z]{2}[\u0160\u017d]")
_FENCE = re.compile(r"\s*+```\w*+\s*+")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the ways in which a file can be unreadable into messages."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Name a file in it.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or unfinished gzip file ({error}). Copy it again.") from error
    except UnicodeError as error:
        raise InputError(f"{path} holds bytes that are not text ({error}). Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error


def open_bytes(path: Path) -> BinaryIO:
    """Open a file, unzipping it if its content is gzip, whatever its name."""
    if path.exists() and not path.is_file() and not path.is_dir():
        raise InputError(f"{path} is a pipe or a device, and can be read only once. Save it to a file first.")
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return cast(BinaryIO, io.BufferedReader(_Unzipping(path))) if zipped else path.open("rb")


class _Unzipping(gzip.GzipFile, io.RawIOBase):
    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        check_swelling(self.tell(), self.myfileobj.tell() if self.myfileobj else 0, self.name)
        return count


def suffix_of(path: Path) -> str:
    """The extension that tells the format: .csv for Data.CSV.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def find_encoding(path: Path, notes: list[str]) -> str:
    with open_bytes(path) as file:
        start = file.read(4096)
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 10 and min(even, odd) < max(even, odd) / 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    if len(re.findall(rb"[\x00-\x08\x0e-\x1a]", start)) > max(4, len(start) / 20):
        raise InputError(f"{path} is not a text file. Give CSV, JSON, JSON Lines, xlsx or Parquet.")
    if _is_utf8(path):
        return "utf-8-sig"
    encoding = _guess_legacy(path)
    notes.append(f"{path.name} is not UTF-8 and was read as {encoding}; if letters look wrong, save it as UTF-8")
    return encoding


def _is_utf8(path: Path) -> bool:
    # The whole file is checked, since the only accent may be in its last row.
    decoder = codecs.getincrementaldecoder("utf-8")()
    with open_bytes(path) as file:
        try:
            while chunk := file.read(_CHUNK):
                decoder.decode(chunk)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return False
    return True


def _guess_legacy(path: Path) -> str:
    sample = bytearray()
    with open_bytes(path) as file:
        for line in iter(partial(file.readline, MAX_LINE), b""):
            if not line.isascii():
                sample += line
                if len(sample) > _CHUNK:
                    break
    _refuse_mixed(path, bytes(sample))
    if _is_western(bytes(sample)):
        return "cp1252"
    from charset_normalizer import from_bytes

    matches = from_bytes(bytes(sample), cp_isolation=[*_LEGACY, "mac_roman"])
    best = next((match for match in matches if not _GARBLED.search(str(match))), None)
    if best is None:
        raise InputError(f"{path} is not UTF-8, and its encoding cannot be told. Save it as UTF-8.")
    return best.encoding


def _refuse_mixed(path: Path, sample: bytes) -> None:
    """Any one code page would garble a file that is largely UTF-8."""
    text = sample.decode("utf-8", "replace")
    bad = text.count("\ufffd")
    if sum(not letter.isascii() for letter in text) - bad < 2 * bad:
        return
    with io.TextIOWrapper(open_bytes(path), encoding="utf-8", errors="replace") as file:
        number = next((number for number, line in enumerate(_lines(file, path), 1) if "\ufffd" in line), 1)
    raise InputError(f"{path}, line {number}: the file is UTF-8, but this line is not. Retype it and save as UTF-8.")


def _is_western(sample: bytes) -> bool:
    """Western accents come in ones and twos among plain letters, where other scripts come in runs."""
    try:
        text = sample.decode("cp1252")
    except UnicodeDecodeError:
        return False
    runs = [len(run) for run in re.findall(r"[^\x00-\x7f]+", text)]
    return not _GARBLED.search(text) and sum(length for length in runs if length > 2) <= sum(runs) / 4


@contextmanager
def open_lines(path: Path, encoding: str, *, cut: bool = False) -> Iterator[Iterator[str]]:
    """The file's lines, each ending in a plain newline. A code fence around them becomes two empty lines.

    A line that is too long is refused, or with `cut` comes in pieces.
    """
    with io.TextIOWrapper(open_bytes(path), encoding=encoding) as file:
        lines = _lines(file, path, cut=cut)
        first = next(lines, "").lstrip("\ufeff")
        yield _without_closing_fence(lines) if _FENCE.fullmatch(first) else chain([first], lines)


def _lines(file: io.TextIOBase, path: Path, *, cut: bool = False) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
        if len(line) > MAX_LINE and not cut and not line.endswith("\n"):
            raise too_long(f"{path}, line {number}: the line")
        yield line


def _without_closing_fence(lines: Iterable[str]) -> Iterator[str]:
    held = ["\n"]
    for line in lines:
        if line.strip() or len(held) > 100:
            yield from held
            held = []
        held.append(line)
    if not _FENCE.fullmatch(held[0]):
        yield from held


# Decode a file in a process whose memory is capped.
# A few bytes of a workbook or a Parquet file can stand for gigabytes, which their libraries allocate in one step, and
# calamine ends the process when it cannot.

T = TypeVar("T")

# Threads and pools would count against the cap with memory that they only reserve.
_LEAN = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def confined(decode: Callable[[Path], Iterator[T]], path: Path, *, causes: str) -> Iterator[T]:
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
