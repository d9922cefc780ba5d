"""Cut a Parquet file into records."""

import math
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from teachtext.base.errors import InputError
from teachtext.base.files import check_input
from teachtext.datasets.columns import Record
from teachtext.datasets.record_cells import record_cells
from teachtext.datasets.text_files import MAX_BYTES

MAX_ROWS = 20_000_000
ROWS_PER_BATCH = 4096


def parquet_records(path: Path) -> Iterator[Record]:
    """The rows of a table, whose cells may be lists as in JSON."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    check_input(path, "a captions file", MAX_BYTES)
    number = 0
    try:
        with path.open("rb") as file, ParquetFile(file) as table:
            if table.metadata.num_rows > MAX_ROWS:
                raise InputError(
                    f"{path} has {table.metadata.num_rows:,} rows, and the limit is {MAX_ROWS:,}. Split it."
                )
            for batch in table.iter_batches(ROWS_PER_BATCH):
                for fields in batch.to_pylist():
                    number += 1
                    for columns, cells in record_cells(_as_json(fields)):
                        yield number, columns, cells
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Save it again.") from error
    except ValueError as error:
        raise InputError(f"{path}, record {number}: {error}. Correct that row.") from error


def _as_json(value: Any) -> Any:
    """A value as `json_records` has them: lists, objects, text and None."""
    if isinstance(value, str | None):
        return value
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if isinstance(value, float) and math.isnan(value):
        return None
    return str(value)
