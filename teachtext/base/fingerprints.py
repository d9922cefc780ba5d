"""Content hashes of files, remembered so that an unchanged file is read once."""

import hashlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypedDict

from teachtext.base.errors import StorageError
from teachtext.base.files import (
    KEY,
    KEY_BYTES,
    SAVE_SECONDS,
    UNIQUE,
    read_record,
    text_key,
    unique_name,
    visible,
    write_record,
)
from teachtext.base.progress import progress_bar

CHANGED = "the file changed while it was read; run extract again once it is complete"
FILES_AT_ONCE = 256

Stamp = tuple[int, int, int]


class Fingerprint(NamedTuple):
    """A file's content hash, and the stamp that it had then."""

    key: str
    stamp: Stamp


class _Record(TypedDict):
    files: dict[str, Fingerprint]


def stamp_of(path: str | Path | int) -> Stamp:
    """Size, mtime and ctime. The ctime moves even when an editor puts the mtime back."""
    stat = os.stat(path)
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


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


def fingerprint(
    folder: Path, names: Sequence[str], memory: Path, only: Callable[[str], bool] = lambda name: True
) -> tuple[dict[str, Fingerprint], dict[str, str]]:
    """Hash files under an absolute folder, keeping records in `memory`.

    Returns the fingerprints by name, and the reason for each file that could not be read. A file that `only`
    rejects is another job's to hash, and is in neither until that job has done so.
    """
    records = memory / text_key(str(folder))
    found, unread = _recall(folder, names, records)
    unknown = [name for name in names if name not in found and name not in unread]
    new = [name for name in unknown if only(name)]
    others = [name for name in unknown if not only(name)]
    hashed: dict[str, Fingerprint] = {}

    def save() -> None:
        try:
            if hashed:
                write_record(records / f"{unique_name()}.json", "fingerprints", {"files": hashed})
        except OSError:
            if others:  # The other jobs learn of these hashes in no other way.
                raise
            # A read-only cache still works; the files are hashed again next time.
        hashed.clear()

    saved_at = time.monotonic()
    try:
        for name, result in _hash_all(folder, new):
            if isinstance(result, str):
                unread[name] = result
            else:
                found[name] = hashed[name] = result
            if time.monotonic() - saved_at > SAVE_SECONDS:
                save()
                saved_at = time.monotonic()
    finally:
        save()
    if others:
        # Each job looks after it has written, so the last one to finish sees every record.
        found.update(_recall(folder, others, records)[0])
        denied = [name for name in others if name not in found and not os.access(f"{folder}/{name}", os.R_OK)]
        unread.update({name: result for name in denied if isinstance(result := _hash(f"{folder}/{name}"), str)})
    return found, unread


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
            write_record(self._records / f"{unique_name()}.json", "fingerprints", {"files": files})

    def _unchanged(self, name: str) -> Fingerprint | None:
        last = self.last(name)
        return last if last and has_stamp(self._folder / name, last.stamp) else None

    def _read_new_records(self) -> None:
        """A record never changes, so each is read once. One that is lost costs only the time to hash again."""
        with suppress(OSError):
            for path in visible(self._records, f"{UNIQUE}.json"):
                if path not in self._records_read:
                    with suppress(StorageError):
                        self._known.update(read_record(path, "fingerprints", _Record)["files"])
                    self._records_read.add(path)


@lru_cache(maxsize=64)
def hashes_of(folder: Path, memory: Path) -> Hashes:
    """The one `Hashes` of an absolute folder that keeps its records in `memory`."""
    return Hashes(folder, memory)


def merge_records(memory: Path) -> None:
    """Leave one record for each folder."""
    for records in visible(memory, KEY):
        if len(paths := visible(records, f"{UNIQUE}.json")) > 1:
            write_record(records / f"{unique_name()}.json", "fingerprints", {"files": _read_records(records)})
            for path in paths:
                path.unlink(missing_ok=True)


def _read_records(records: Path) -> dict[str, Fingerprint]:
    """A damaged record is passed over: its files are hashed again."""
    while True:
        known: dict[str, Fingerprint] = {}
        with suppress(FileNotFoundError):  # Another job has merged the records since they were listed.
            for path in visible(records, f"{UNIQUE}.json"):
                with suppress(StorageError, PermissionError):
                    known.update(read_record(path, "fingerprints", _Record)["files"])
            return known


def _recall(folder: Path, names: Sequence[str], records: Path) -> tuple[dict[str, Fingerprint], dict[str, str]]:
    known, prefix = _read_records(records), f"{folder}/"
    found, unread = {}, {}
    for name in names:
        try:
            stamp = stamp_of(prefix + name)
        except OSError as error:
            unread[name] = _reason(error)
            continue
        if name in known and known[name].stamp == stamp:
            found[name] = known[name]
    return found, unread


def _hash_all(folder: Path, names: Sequence[str]) -> Iterator[tuple[str, Fingerprint | str]]:
    with ThreadPoolExecutor(8) as pool, progress_bar("hashing", len(names), "file") as bar:
        for start in range(0, len(names), FILES_AT_ONCE):
            part = names[start : start + FILES_AT_ONCE]
            for result in zip(part, pool.map(lambda name: _hash(f"{folder}/{name}"), part), strict=True):
                bar.update()
                yield result


def _hash(path: str) -> Fingerprint | str:
    try:
        stamp = stamp_of(path)
        _let_the_clock_tick(stamp)
        key = file_key(path)
        return Fingerprint(key, stamp) if stamp_of(path) == stamp else CHANGED
    except OSError as error:
        return _reason(error)


def _let_the_clock_tick(stamp: Stamp) -> None:
    """Wait until an edit must change the stamp: one in the same tick of the file system's clock would not."""
    ctime = stamp[2]
    tick = 2_000_000_000 if ctime % 1_000_000_000 == 0 else 20_000_000
    if 0 <= (age := time.time_ns() - ctime) < tick:
        time.sleep((tick - age) / 1e9)


def _reason(error: OSError) -> str:
    return f"cannot be opened ({error.strerror}); fix that and run extract again"
