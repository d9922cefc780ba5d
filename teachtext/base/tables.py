"""Immutable tables that read like lists of rows, and are held as Arrow columns or in a Parquet file."""

import hashlib
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from itertools import batched
from pathlib import Path
from typing import IO, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from teachtext.base.errors import StorageError
from teachtext.base.files import digest, staged

# Text is stored as bytes: Arrow's strings refuse the lone surrogates that stand for undecodable bytes in a file's name.
TEXT = pa.large_binary()
ROWS_PER_BATCH = 1 << 16

Reader = Callable[[list[str]], Iterable[pa.RecordBatch]]  # From the names of columns to batches that have those.


def encoded(texts: Iterable[str]) -> pa.Array:
    """A column of TEXT."""
    listed = list(texts)
    try:
        return pa.array(listed, TEXT)
    except UnicodeEncodeError:
        return pa.array([text.encode("utf-8", "surrogatepass") for text in listed], TEXT)


def decoded(column: pa.Array) -> list[str]:
    """The inverse of `encoded`."""
    return [value.decode("utf-8", "surrogatepass") for value in column.to_numpy(zero_copy_only=False).tolist()]


def decoded_once(column: pa.Array) -> list[str]:
    """`decoded`, with one object for all equal values."""
    coded = column.dictionary_encode()
    return list(map(decoded(coded.dictionary).__getitem__, coded.indices.to_numpy().tolist()))


def fixed_bytes(column: pa.Array) -> np.ndarray:
    """A view of a column whose values all have one size."""
    size = column.type.byte_width
    return np.frombuffer(column.buffers()[1] or b"", f"V{size}", len(column), column.offset * size)


class Table[Row](Sequence[Row]):
    """A subclass gives the `schema`, whose columns start with the fields of its `row`.

    Used as a list, a table makes all its rows once and keeps them. `stream`, `take` and `batches` hold only a batch.
    """

    schema: ClassVar[pa.Schema]
    row: ClassVar[Any]
    repetitive: ClassVar[tuple[str, ...]] = ()  # The columns in which rows can share their values.

    def __init__(self, read: Reader, length: int) -> None:
        self._read, self._length = read, length
        self.path: Path | None = None

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Self:
        """A table of rows that are in memory already. It makes their columns only when they are asked for."""
        if isinstance(rows, cls):
            return rows
        listed = list(rows)
        table = cls(lambda names: map(cls._batch, batched(listed, ROWS_PER_BATCH)), len(listed))
        table._rows = listed
        return table

    @classmethod
    def of_columns(cls, columns: pa.Table) -> Self:
        return cls(lambda names: columns.to_batches(ROWS_PER_BATCH), len(columns))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(lambda names: (batch for part in parts for batch in part.batches(*names)), sum(map(len, parts)))

    @classmethod
    def packed(cls, rows: Iterable[Row]) -> Self:
        """A table that keeps its rows in a temporary file, for as long as anything can read them."""
        file = tempfile.TemporaryFile()  # noqa: SIM115
        read = partial(_read_parquet, file, "")
        weakref.finalize(read, file.close)
        return cls(read, cls._write(file, map(cls._batch, batched(rows, ROWS_PER_BATCH))))

    @classmethod
    def open(cls, path: Path, remedy: str) -> Self:
        """A table that reads its file each time. `remedy` says what to do if that is damaged."""
        with _watching_for_damage(path, remedy), pa.OSFile(bytes(path)) as data, pq.ParquetFile(data) as file:
            if not file.schema_arrow.equals(cls.schema):
                raise StorageError(f"{path} is damaged (it has other columns). {remedy}")
            table = cls(partial(_read_parquet, path, remedy), file.metadata.num_rows)
        table.path = path
        return table

    def save(self, path: Path, remedy: str = "") -> None:
        """Write the table, which from then on reads that file and lets go of what it was made from."""
        with staged(path) as temporary, temporary.open("wb") as sink:
            self._write(sink, self.batches())
        self._read, self.path = partial(_read_parquet, path, remedy), path

    def batches(self, *names: str) -> Iterator[pa.RecordBatch]:
        """These columns or all, a part at a time."""
        wanted = list(names or self.schema.names)
        return (batch.select(wanted) for batch in self._read(wanted) if len(batch))

    def is_sound(self) -> bool:
        """Read all of it against its checksums."""
        try:
            return sum(map(len, self.batches())) == len(self)
        except StorageError:
            return False

    def column(self, name: str) -> pa.Array:
        parts = [batch[name] for batch in self.batches(name)]
        return pa.chunked_array(parts, self.schema.field(name).type).combine_chunks()

    def among(self, name: str, values: Iterable[str]) -> np.ndarray:
        """Whether each row has one of these values in a column of TEXT."""
        if not len(wanted := encoded(values)):
            return np.zeros(len(self), bool)
        return pc.is_in(self.column(name), wanted).to_numpy(zero_copy_only=False)

    def stream(self) -> Iterator[Row]:
        if "_rows" in vars(self):
            return iter(self._rows)
        return (row for batch in self.batches() for row in self._unpacked(batch))

    def take(self, positions: np.ndarray) -> Iterator[Row]:
        """The rows at these ascending positions."""
        for batch in self.batches_at(positions):
            yield from self._unpacked(batch)

    def batches_at(self, positions: np.ndarray, *names: str) -> Iterator[pa.RecordBatch]:
        """`batches`, with only the rows at these ascending positions."""
        start = 0
        for batch in self.batches(*names) if len(positions) else ():
            first, last = positions.searchsorted([start, start + len(batch)])
            if last > first:
                yield batch.take(positions[first:last] - start)
            if last == len(positions):
                break
            start += len(batch)

    @cached_property
    def address(self) -> str:
        """A hash of the values, however they are cut into batches."""
        hashes = {name: (hashlib.sha256(), hashlib.sha256()) for name in self.schema.names}
        for batch in self.batches():
            for name, (of_sizes, of_values) in hashes.items():
                sizes, values = _content(batch[name])
                of_sizes.update(sizes)
                of_values.update(values)
        return digest({name: [part.hexdigest() for part in parts] for name, parts in hashes.items()})

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows)

    def __add__(self, other: Sequence[Row]) -> list[Row]:
        return [*self, *other]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Table):
            return len(self) == len(other) and self.address == other.address
        return self._rows == other

    def __reduce__(self) -> tuple:
        return type(self).of, (self._rows,)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._rows if len(self) <= 100 else f'{len(self):,} rows'})"

    @cached_property
    def _rows(self) -> list[Row]:
        return list(self.stream())

    @classmethod
    def _columns(cls, rows: Sequence[Row]) -> list[Sequence]:
        """The values of each column. A subclass with further columns than its rows' fields adds them."""
        return list(zip(*rows, strict=True))

    @classmethod
    def _batch(cls, rows: Sequence[Row]) -> pa.RecordBatch:
        columns = zip(cls._columns(rows), cls.schema.types, strict=True)
        arrays = [encoded(values) if kind == TEXT else pa.array(values, kind) for values, kind in columns]
        return pa.record_batch(arrays, schema=cls.schema)

    def _unpacked(self, batch: pa.RecordBatch) -> Iterable[Row]:
        def values(name: str) -> Iterable:
            if name in self.repetitive:
                return decoded_once(batch[name])
            return decoded(batch[name]) if batch[name].type == TEXT else batch[name].to_pylist()

        return map(self.row._make, zip(*map(values, self.row._fields), strict=True))

    @classmethod
    def _write(cls, sink: IO[bytes], batches: Iterable[pa.RecordBatch]) -> int:
        length = 0
        with pq.ParquetWriter(
            sink,
            cls.schema,
            compression={field.name: "none" if field.name == "key" else "zstd" for field in cls.schema},
            use_dictionary=list(cls.repetitive),
            write_statistics=False,
            write_page_checksum=True,
        ) as writer:
            for batch in batches:
                writer.write_batch(batch)
                length += len(batch)
        return length


def _read_parquet(source: Path | IO[bytes], remedy: str, names: list[str]) -> Iterator[pa.RecordBatch]:
    with _watching_for_damage(source, remedy):
        opened = pa.OSFile(bytes(source)) if isinstance(source, Path) else nullcontext(source)
        with opened as data, pq.ParquetFile(data, page_checksum_verification=True, pre_buffer=False) as file:
            for group in range(file.num_row_groups):
                yield from file.read_row_group(group, names, use_threads=False).to_batches()


@contextmanager
def _watching_for_damage(path: object, remedy: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise StorageError(f"{path} is missing. {remedy}") from error
    except MemoryError, PermissionError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise StorageError(f"{path} is damaged ({str(error).strip()}). {remedy}") from error


def _content(column: pa.Array) -> tuple[Any, Any]:
    """The sizes of a column's values where those vary, and their bytes."""
    if column.type == TEXT:
        _, offsets, data = column.buffers()
        ends = np.frombuffer(offsets, "<i8", len(column) + 1, 8 * column.offset)
        return np.diff(ends), data[ends[0] : ends[-1]]
    if pa.types.is_floating(column.type):
        return b"", column.to_numpy(zero_copy_only=False)  # None is NaN.
    return b"", fixed_bytes(column)
