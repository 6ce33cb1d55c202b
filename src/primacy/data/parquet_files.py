"""Read Parquet files."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from primacy.data.confined import confined
from primacy.data.limits import MAX_LINE
from primacy.data.rows import Row
from primacy.data.text_files import open_bytes
from primacy.errors import InputError, require

_BATCH = 64  # rows


def read_parquet(path: Path, features: dict[str, Any]) -> Iterator[Row]:
    """`features` is given the columns' kinds, in a file that the `datasets` library wrote."""
    causes = "A few of its rows swell to that when they are unpacked. Remove or shorten the largest cells."
    pieces = confined(_decode, path, causes=causes)
    features |= next(pieces)
    for line, record in enumerate(chain.from_iterable(pieces), 1):
        yield Row({name.strip(): value for name, value in record.items()}, line)


def _decode(path: Path) -> Iterator[Any]:
    """The features, and then lists of records."""
    arrow = require("pyarrow", extra="data", purpose=f"Reading the Parquet file {path.name}")
    parquet = require("pyarrow.parquet", extra="data", purpose=f"Reading the Parquet file {path.name}")
    try:
        with open_bytes(path) as file:
            # Buffered, or each column of a group of rows would be read whole.
            table = parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            about = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            yield about.get("info", {}).get("features") or {}
            for batch in table.iter_batches(batch_size=_BATCH, use_threads=False):
                if batch.nbytes <= MAX_LINE:
                    yield batch.to_pylist()
                else:
                    yield from (batch.slice(row, 1).to_pylist() for row in range(len(batch)))
    except MemoryError:
        raise
    except arrow.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Export it again.") from error
