"""Open a file whatever its compression, encoding and line ends."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, cast

import chardetng_py
import webencodings

from primacy.data.rows import MAX_LINE, check_swelling, too_long
from primacy.errors import InputError

_CHUNK, _SAMPLE = 1 << 16, 1 << 20  # bytes
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")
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
    """The codec that a byte-order mark names, else UTF-8 if the file is valid in it, else a guess, which is noted.

    A byte-order mark is decoded as U+FEFF, for the caller to drop.
    """
    with open_bytes(path) as file:
        start, marked = webencodings.decode(file.read(4096), webencodings.UTF8)
    if len(_CONTROL.findall(start)) > max(4, len(start) / 20):
        raise InputError(
            f"{path} is not a text file, or is in UTF-32, or in UTF-16 without a byte-order mark. Save text as UTF-8, "
            "and a table as CSV, JSON, JSON Lines, xlsx or Parquet."
        )
    if marked is not webencodings.UTF8 or _is_utf8(path):
        return str(marked.codec_info.name)
    sample = _lines_beyond_ascii(path)
    _refuse_mixed(path, sample)
    # Unless told where a file is from, the library takes the £ of a price for Polish.
    guess = chardetng_py.detect(sample, tld=b"uk" if re.search(rb"\xa3 ?\d", sample) else None)
    # On the web, as in Excel, Shift_JIS and EUC-KR mean Windows' code pages, which have more letters than Python's.
    on_web = webencodings.lookup(guess)
    encoding = str(on_web.codec_info.name) if on_web else guess
    # From few letters the guess can be wrong, so the note shows some.
    words = dict.fromkeys(word[:20] for word in sample.decode(encoding, "replace").split() if not word.isascii())
    notes.append(
        f"{path.name} is not UTF-8 and was read as {encoding}, as in {' '.join(islice(words, 3))!r}; if letters look "
        "wrong, save it as UTF-8"
    )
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


def _lines_beyond_ascii(path: Path) -> bytes:
    """The first megabyte of the only lines that tell one code page from another."""
    sample = bytearray()
    with open_bytes(path) as file:
        while len(sample) <= _SAMPLE and (line := file.readline(MAX_LINE)):
            if not line.isascii():
                sample += line
    return bytes(sample)


def _refuse_mixed(path: Path, sample: bytes) -> None:
    """Any one code page would garble a file that is largely UTF-8."""
    text = sample.decode("utf-8", "replace")
    bad = text.count("\ufffd")
    if sum(not letter.isascii() for letter in text) - bad < 2 * bad:
        return
    with io.TextIOWrapper(open_bytes(path), encoding="utf-8", errors="replace") as file:
        number = next((number for number, line in enumerate(_lines(file, path), 1) if "\ufffd" in line), 1)
    raise InputError(f"{path}, line {number}: the file is UTF-8, but this line is not. Retype it and save as UTF-8.")


@contextmanager
def open_lines(path: Path, encoding: str, *, split_long: bool = False) -> Iterator[Iterator[str]]:
    """The file's lines, each ending in a plain newline. A code fence around them becomes two empty lines.

    A line that is too long is refused, or with `split_long` comes in pieces.
    """
    with io.TextIOWrapper(open_bytes(path), encoding=encoding) as file:
        lines = _lines(file, path, split_long=split_long)
        first = next(lines, "").lstrip("\ufeff")
        yield _without_closing_fence(lines) if _FENCE.fullmatch(first) else chain([first], lines)


def _lines(file: io.TextIOBase, path: Path, *, split_long: bool = False) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
        if len(line) > MAX_LINE and not split_long and not line.endswith("\n"):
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
