"""Content hashes of files, remembered so that an unchanged file is read once."""

import hashlib
import os
import threading
import time
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from teachtext.base.errors import StorageError
from teachtext.base.files import KEY, KEY_BYTES, SAVE_SECONDS, UNIQUE, read_record, text_key, unique_name, visible
from teachtext.base.progress import progress_bar
from teachtext.base.tables import ROWS_PER_BATCH, TEXT, Table, encoded, fixed_bytes

CHANGED = "the file changed while it was read; run extract again once it is complete"
FILES_AT_ONCE = 256
HEX_KEY = np.dtype(f"S{2 * KEY_BYTES}")
NO_STAMP = (-1, 0, 0)
_INT64 = (1 << 63) - 1  # An mtime can be any date, such as the year 1601.

Stamp = tuple[int, int, int]


class Fingerprint(NamedTuple):
    """A file's content hash, and the stamp that it had then."""

    key: str
    stamp: Stamp


class Fingerprints(NamedTuple):
    """Those of N files: (N,) `keys` of the type HEX_KEY, empty for a file that is not hashed, and (N, 3) `stamps`."""

    keys: np.ndarray
    stamps: np.ndarray

    @classmethod
    def unknown(cls, count: int) -> Self:
        return cls(np.zeros(count, HEX_KEY), np.zeros((count, 3), np.int64))

    @classmethod
    def joined(cls, parts: Sequence[Fingerprints]) -> Self:
        return cls(*map(np.concatenate, zip(cls.unknown(0), *parts, strict=True)))

    def at(self, position: int) -> Fingerprint | None:
        key = self.keys[position].decode()
        return Fingerprint(key, tuple(self.stamps[position].tolist())) if key else None


class _Hashed(NamedTuple):
    name: str
    key: str
    size: int
    mtime: int
    ctime: int


class _Record(Table[_Hashed]):
    schema = pa.schema({"name": TEXT, "key": TEXT, "size": pa.int64(), "mtime": pa.int64(), "ctime": pa.int64()})
    row = _Hashed


class _JsonRecord(TypedDict):
    files: dict[str, Fingerprint]


def stamp_of(path: str | Path | int) -> Stamp:
    """Size, mtime and ctime. The ctime moves even when an editor puts the mtime back."""
    stat = os.stat(path)
    return stat.st_size, stat.st_mtime_ns & _INT64, stat.st_ctime_ns


def settled_stamp(path: str | Path) -> Stamp:
    """A stamp that any later edit changes. One in the same tick of the file system's clock would not, so this waits."""
    stamp = stamp_of(path)
    ctime = stamp[2]
    tick = 2_000_000_000 if ctime % 1_000_000_000 == 0 else 20_000_000
    if 0 <= (age := time.time_ns() - ctime) < tick:
        time.sleep((tick - age) / 1e9)
    return stamp


def has_stamp(path: Path | int, stamp: Stamp) -> bool:
    """Whether a file, by its path or its descriptor, is still there and unchanged."""
    try:
        return stamp_of(path) == stamp
    except OSError:
        return False


def file_key(path: str | Path) -> str:
    """The address of a file's bytes."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[: 2 * KEY_BYTES]


def fingerprint(folder: Path, names: Sequence[str], memory: Path) -> tuple[dict[str, Fingerprint], dict[str, str]]:
    """`hash_files`, with the fingerprints by name."""
    files, unread = hash_files(folder, names, memory)
    return {name: file for position, name in enumerate(names) if (file := files.at(position))}, unread


def hash_files(
    folder: Path, names: Sequence[str], memory: Path, only: Callable[[str], bool] = lambda name: True
) -> tuple[Fingerprints, dict[str, str]]:
    """Hash distinct files under an absolute folder, keeping records in `memory`.

    Returns their fingerprints, and by name the reason for each file that could not be read. A file that `only`
    rejects is another job's to hash, and has neither until that job has done so.
    """
    records = memory / text_key(str(folder))
    files, unread = _recall(folder, names, records)
    new: list[int] = []
    others: list[int] = []
    for position in np.flatnonzero(files.keys == b"").tolist():
        if names[position] not in unread:
            (new if only(names[position]) else others).append(position)
    hashed: dict[str, Fingerprint] = {}

    def save() -> None:
        try:
            if hashed:
                _add_record(records, _record_of(hashed))
        except OSError:
            if others:  # The other jobs learn of these hashes in no other way.
                raise
            # A read-only cache still works; the files are hashed again next time.
        hashed.clear()

    saved_at = time.monotonic()
    try:
        for position, (name, result) in zip(new, _hash_all(folder, [names[at] for at in new]), strict=True):
            if isinstance(result, str):
                unread[name] = result
            else:
                hashed[name] = result
                files.keys[position], files.stamps[position] = result
            if time.monotonic() - saved_at > SAVE_SECONDS or len(hashed) == ROWS_PER_BATCH:
                save()
                saved_at = time.monotonic()
    finally:
        save()
    if others:
        # Each job looks after it has written, so the last one to finish sees every record.
        files.keys[others], files.stamps[others] = _recall(folder, [names[at] for at in others], records)[0]
        denied = [names[at] for at in others if not files.keys[at] and not os.access(f"{folder}/{names[at]}", os.R_OK)]
        unread.update({name: result for name in denied if isinstance(result := _hash(f"{folder}/{name}"), str)})
    return files, unread


class Hashes:
    """The hashes of files under one folder, for a process that asks about one file at a time, from any thread."""

    def __init__(self, folder: Path, memory: Path) -> None:
        self._folder, self._records = folder, memory / text_key(str(folder))
        self._known: dict[str, Fingerprint] = {}
        self._records_read: set[Path] = set()
        self._hashing = threading.Lock()

    def last(self, name: str) -> Fingerprint | None:
        """What a file was when it was last hashed, which it may no longer be."""
        if name not in self._known:
            self._read_new_records()
        return self._known.get(name)

    def current(self, name: str) -> Fingerprint | None:
        """What a file is now, or None if it cannot be read. It is read only if its stamp is new."""
        path = self._folder / name
        if not os.path.isfile(path):  # Opening a pipe would wait for a writer.
            return None
        if found := self._unchanged(name):
            return found
        with self._hashing:
            self._read_new_records()
            if found := self._unchanged(name):  # Another thread or process has hashed it meanwhile.
                return found
            if isinstance(hashed := _hash(str(path)), str):
                return None
            self.remember({name: hashed})
            return hashed

    def remember(self, files: dict[str, Fingerprint]) -> None:
        """Where the records are read-only, only this process remembers."""
        self._known.update(files)
        with suppress(OSError):
            _add_record(self._records, _record_of(files))

    def _unchanged(self, name: str) -> Fingerprint | None:
        last = self.last(name)
        return last if last and has_stamp(self._folder / name, last.stamp) else None

    def _read_new_records(self) -> None:
        """A record never changes, so each is read once. One that is lost costs only the time to hash again."""
        with suppress(OSError):
            for path in _record_paths(self._records):
                if path not in self._records_read:
                    with suppress(StorageError):
                        rows = _open_record(path).stream()
                        self._known.update((row.name, Fingerprint(row.key, row[2:])) for row in rows)
                    self._records_read.add(path)


@lru_cache(maxsize=64)
def hashes_of(folder: Path, memory: Path) -> Hashes:
    """The one `Hashes` of an absolute folder that keeps its records in `memory`."""
    return Hashes(folder, memory)


def merge_records(memory: Path) -> None:
    """Leave one record for each folder, with the latest hash of each file."""
    for records in visible(memory, KEY):
        paths = _record_paths(records)
        if len(paths) > 1 or any(path.suffix == ".json" for path in paths):
            newest_first = _read_records(records)[::-1]
            names = newest_first["name"]
            latest = newest_first.take(pc.index_in(names.unique(), value_set=names))
            _add_record(records, _Record.of_columns(latest))
            for path in paths:
                path.unlink(missing_ok=True)


def _record_paths(records: Path) -> list[Path]:
    return visible(records, rf"{UNIQUE}\.(parquet|json)")


def _record_of(files: Mapping[str, Fingerprint]) -> _Record:
    rows = [_Hashed(name, key, size, mtime & _INT64, ctime) for name, (key, (size, mtime, ctime)) in files.items()]
    return _Record.of(rows)


def _add_record(records: Path, record: _Record) -> None:
    record.save(records / f"{unique_name()}.parquet")


def _open_record(path: Path) -> _Record:
    if path.suffix == ".json":
        return _record_of(read_record(path, "fingerprints", _JsonRecord)["files"])
    return _Record.open(path, remedy="")


def _read_records(records: Path) -> pa.Table:
    """The rows of all, the oldest first. A damaged record is passed over: its files are hashed again."""
    while True:
        paths, batches = _record_paths(records), []
        for path in paths:
            with suppress(StorageError, OSError, OverflowError):
                batches += list(_open_record(path).batches())
        if set(paths) <= set(_record_paths(records)):  # Or else another job has merged them meanwhile.
            return pa.Table.from_batches(batches, _Record.schema)


def _recall(folder: Path, names: Sequence[str], records: Path) -> tuple[Fingerprints, dict[str, str]]:
    """The stamps that files have now, and the keys of those that were hashed with them."""
    prefix, numbers, unread = f"{folder}/", array("q"), {}
    for name in names:
        try:
            numbers.extend(stamp_of(prefix + name))
        except OSError as error:
            numbers.extend(NO_STAMP)
            unread[name] = _reason(error)
    files = Fingerprints(np.zeros(len(names), HEX_KEY), np.array(numbers, np.int64).reshape(-1, 3))
    known = _read_records(records)
    if len(known) and names:
        positions = pc.index_in(known["name"], value_set=encoded(names)).fill_null(-1).to_numpy()
        stamps = np.column_stack([known[name].to_numpy() for name in ("size", "mtime", "ctime")])
        unchanged = (positions >= 0) & (files.stamps[positions] == stamps).all(axis=1)
        keys = known["key"].filter(unchanged).cast(pa.binary(HEX_KEY.itemsize)).combine_chunks()
        files.keys[positions[unchanged]] = fixed_bytes(keys).view(HEX_KEY)
    return files, unread


def _hash_all(folder: Path, names: Sequence[str]) -> Iterator[tuple[str, Fingerprint | str]]:
    with ThreadPoolExecutor(8) as pool, progress_bar("hashing", len(names), "file") as bar:
        for start in range(0, len(names), FILES_AT_ONCE):
            part = names[start : start + FILES_AT_ONCE]
            for result in zip(part, pool.map(lambda name: _hash(f"{folder}/{name}"), part), strict=True):
                bar.update()
                yield result


def _hash(path: str) -> Fingerprint | str:
    try:
        stamp = settled_stamp(path)
        key = file_key(path)
        return Fingerprint(key, stamp) if stamp_of(path) == stamp else CHANGED
    except OSError as error:
        return _reason(error)


def _reason(error: OSError) -> str:
    return f"cannot be opened ({error.strerror}); fix that and run extract again"
