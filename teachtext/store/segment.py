"""A segment: the rows of many items in one immutable Zarr v3 group. docs/cache.md gives the format."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Annotated, NamedTuple, NotRequired, TypedDict

import google_crc32c
import msgspec
import numpy as np

from teachtext.base.errors import EncoderError
from teachtext.base.files import FORMATS, KEY_BYTES, check_format, staged, unique_name
from teachtext.base.keys import BINARY_KEY

CHECKSUM_BYTES = 4
PIECE_BYTES = 1 << 20
SEGMENT_BYTES = 64 << 20
UNSTORABLE = "gave values that are NaN or too large for float16; try --precision float32, or another checkpoint"


class Rows(NamedTuple):
    """One item's (T, D) values and, for video, each row's (T,) time in seconds. No rows means absent.

    `spans` holds the (T, 2) start and end that each row stands for, and `words` the T texts that the rows embed.
    An encoder gives each of them for all its items, or for none.
    """

    values: np.ndarray
    times: np.ndarray | None = None
    spans: np.ndarray | None = None
    words: Sequence[str] | None = None


ABSENT = Rows(np.empty((0, 0), np.float16), np.empty(0, np.float32))


def join_rows(parts: Iterable[Rows]) -> Rows:
    """One after another, with the fields that all of them have."""
    if not (filled := [rows for rows in parts if len(rows.values)]):
        return ABSENT
    values, times, spans, words = zip(*filled, strict=True)
    return Rows(
        np.concatenate(values),
        None if any(part is None for part in times) else np.concatenate(times),
        None if any(part is None for part in spans) else np.concatenate(spans),
        None if any(part is None for part in words) else list(chain.from_iterable(words)),
    )


Count = Annotated[int, msgspec.Meta(ge=0)]


class _Attributes(TypedDict):
    items: Count
    rows: Count
    width: Count
    timed: bool
    failed: dict[str, str]
    spanned: NotRequired[bool]
    word_bytes: NotRequired[Count]


class DamagedSegmentError(Exception):
    """A file of a segment is missing or does not match its checksum."""


def storable(rows: Rows) -> bool:
    with np.errstate(over="ignore"):
        bits = rows.values.astype(np.float16, copy=False).view(np.uint16)
    # Infinity and NaN have every bit of the exponent set. np.isfinite is ten times slower on float16.
    return bool(bits.view(np.int16).max(initial=0) < 0x7C00 and bits.max(initial=0) < 0xFC00)


def write_segment(folder: Path, items: Mapping[str, Rows], failed: Mapping[str, str]) -> None:
    """Store items by key, and the reasons why others failed, as a new segment of `folder`."""
    import zarr
    from zarr.codecs import Crc32cCodec

    joined = join_rows(items.values())
    if not storable(joined):
        raise EncoderError(f"{folder.parent.name} {UNSTORABLE}.")
    values = joined.values.astype("<f2", copy=False)
    arrays = {
        "keys": np.frombuffer(bytes.fromhex("".join(items)), np.uint8).reshape(-1, KEY_BYTES),
        "offsets": np.cumsum([0, *(len(rows.values) for rows in items.values())], dtype="<i8"),
        "values": values,
    }
    attributes = {
        "format": 1,  # Only spans and words need a later one. Without them, every release can share the cache.
        "items": len(items),
        "rows": len(values),
        "width": values.shape[1],
        "timed": joined.times is not None,
        "failed": dict(failed),
    }
    if joined.times is not None:
        arrays["times"] = joined.times.astype("<f4")
    if joined.spans is not None:
        arrays["spans"] = joined.spans.astype("<f4")
        attributes |= {"format": FORMATS["segment"], "spanned": True}
    if joined.words is not None:
        arrays["words"] = np.frombuffer(json.dumps(joined.words).encode(), np.uint8)
        attributes |= {"format": FORMATS["segment"], "word_bytes": len(arrays["words"])}
    with staged(folder / f"{unique_name()}.zarr") as temporary:
        for name, array in arrays.items():
            zarr.create_array(
                temporary / name,
                shape=array.shape,
                dtype=array.dtype,
                chunks=tuple(max(size, 1) for size in array.shape),
                compressors=[Crc32cCodec()],
                chunk_key_encoding={"name": "default", "separator": "."},
            )
            if array.size:
                _write_chunk(temporary / name / ("c" + ".0" * array.ndim), array)
        zarr.create_group(temporary, attributes=attributes)


def _write_chunk(path: Path, array: np.ndarray) -> None:
    """The bytes and their checksum. zarr would copy them several times over, which holds up a GPU."""
    data, checksum = np.ascontiguousarray(array).reshape(-1).view(np.uint8), 0
    with path.open("wb") as file:
        for start in range(0, len(data), PIECE_BYTES):
            piece = data[start : start + PIECE_BYTES].tobytes()
            checksum = google_crc32c.extend(checksum, piece)
            file.write(piece)
        file.write(checksum.to_bytes(CHECKSUM_BYTES, "little"))


class Segment:
    """An open segment. It reads its chunk files itself, because zarr gives zeros for a missing one."""

    def __init__(self, path: Path) -> None:
        self.path, self._checked = path, False
        with self._watching_for_damage():
            record = json.loads((path / "zarr.json").read_bytes())["attributes"]
            check_format(record["format"], "segment", path)
            attributes = msgspec.convert(record, _Attributes)
            items, rows, self.width = attributes["items"], attributes["rows"], attributes["width"]
            self.failed, self.timed = attributes["failed"], attributes["timed"]
            self._layout = {
                "keys": ("u1", (items, KEY_BYTES)),
                "offsets": ("<i8", (items + 1,)),
                "values": ("<f2", (rows, self.width)),
                "times": ("<f4", (rows if self.timed else 0,)),
                "spans": ("<f4", (rows if attributes.get("spanned") else 0, 2)),
                "words": ("u1", (attributes.get("word_bytes", 0),)),
            }
            self.keys = self._read("keys").view(BINARY_KEY)[:, 0]
            self.offsets = self._read("offsets")
            self.size = sum(map(self._size, self._layout))
            # To check every chunk here would be to read the whole cache. zarr.json is written last, so a chunk
            # that is newer has been touched since.
            written = (path / "zarr.json").stat().st_mtime
            for name in filter(self._size, ("values", "times", "spans", "words")):
                stat = self._chunk(name).stat()
                if stat.st_size != self._size(name) + CHECKSUM_BYTES or stat.st_mtime > written:
                    self._read(name)

    def rows(self, indices: np.ndarray, mapped: bool = False) -> Iterator[Rows]:
        """The items at these positions. The whole segment is read and checked before this returns.

        If it has been checked before, `mapped` values are a view of the file, and only what is used of them is read.
        """
        values = self._map("values") if mapped and self._checked else self._read("values")
        self._checked = True
        fields = [
            values,
            self._read("times") if self.timed else None,
            self._read("spans") if self._size("spans") else None,
            json.loads(self._read("words").tobytes()) if self._size("words") else None,
        ]
        parts = map(slice, self.offsets[indices].tolist(), self.offsets[indices + 1].tolist(), strict=False)
        return (Rows._make([None if field is None else field[part] for field in fields]) for part in parts)

    def verify(self) -> None:
        """Check every chunk, and that zarr itself can open each array."""
        with self._watching_for_damage():
            for name in filter(self._size, self._layout):
                metadata = json.loads((self.path / name / "zarr.json").read_bytes())
                if tuple(metadata["shape"]) != self._read(name).shape:
                    raise DamagedSegmentError(f"{self.path / name} has the wrong shape")

    def _read(self, name: str) -> np.ndarray:
        dtype, shape = self._layout[name]
        if not self._size(name):
            return np.empty(shape, dtype)
        with self._watching_for_damage(), self._chunk(name).open("rb") as file:
            if os.fstat(file.fileno()).st_size != self._size(name) + CHECKSUM_BYTES:
                raise DamagedSegmentError(f"{self._chunk(name)} has the wrong size")
            data, checksum = file.read(self._size(name)), file.read()
        if google_crc32c.value(data).to_bytes(CHECKSUM_BYTES, "little") != checksum:
            raise DamagedSegmentError(f"{self._chunk(name)} does not match its checksum")
        return np.frombuffer(data, dtype).reshape(shape)

    def _map(self, name: str) -> np.ndarray:
        dtype, shape = self._layout[name]
        with self._watching_for_damage():
            return np.memmap(self._chunk(name), dtype, "r", shape=shape)

    def _chunk(self, name: str) -> Path:
        return self.path / name / ("c" + ".0" * len(self._layout[name][1]))

    def _size(self, name: str) -> int:
        dtype, shape = self._layout[name]
        return math.prod(shape) * np.dtype(dtype).itemsize

    @contextmanager
    def _watching_for_damage(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise DamagedSegmentError(f"{error.filename} is missing") from error
        except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
            raise DamagedSegmentError(f"{self.path} has damaged metadata") from error
