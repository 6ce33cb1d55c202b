"""Read Parquet files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from primacy.data.confined import confined
from primacy.data.features import class_names, holds_any, media_columns
from primacy.data.limits import MAX_LINE
from primacy.data.rows import Row, Schema
from primacy.data.text_files import open_bytes
from primacy.errors import InputError, require

_BATCH = 64  # rows


def read_parquet(path: Path, schema: Schema) -> Iterator[Row]:
    """`schema` is filled in, for a file that the `datasets` library wrote."""
    causes = "A few of its rows swell to that when they are unpacked. Remove or shorten the largest cells."
    pieces = confined(_decode, path, causes=causes)
    schema.classes.update(next(pieces))
    line = 0
    for records, media in pieces:
        schema.media.extend(column for column in media if column not in schema.media)
        for record in records:
            yield Row({name.strip(): value for name, value in record.items()}, line := line + 1)


def _decode(path: Path) -> Iterator[Any]:
    """The class names, and then lists of records, each with the columns of media that were dropped from it."""
    arrow = require("pyarrow", extra="data", purpose=f"Reading the Parquet file {path.name}")
    parquet = require("pyarrow.parquet", extra="data", purpose=f"Reading the Parquet file {path.name}")
    try:
        with open_bytes(path) as file:
            # Buffered, or each column of a group of rows would be read whole.
            table = parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            about = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            features = about.get("info", {}).get("features") or {}
            yield class_names(features)
            media = [column for column in media_columns(features) if column in table.schema_arrow.names]
            for whole in table.iter_batches(batch_size=_BATCH, use_threads=False):
                used = [column for column in media if holds_any(whole[column])]
                batch = whole.select([at for at, name in enumerate(whole.schema.names) if name not in media])
                step = _BATCH if batch.nbytes <= MAX_LINE else 1
                for start in range(0, len(batch), step):
                    yield batch.slice(start, step).to_pylist(), used
    except MemoryError:
        raise
    except arrow.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Export it again.") from error
