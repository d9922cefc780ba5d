"""Content hashes of files, remembered so that an unchanged file is read once."""

import hashlib
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from teachtext.base.files import KEY_BYTES, read_record, text_key, unique_name, visible, write_record
from teachtext.base.progress import progress_bar

CHANGED = "the file changed while it was read; run extract again once it is complete"
FILES_PER_RECORD = 4096

Stamp = tuple[int, int, int]


class Fingerprint(NamedTuple):
    """A file's content hash, and the stamp that it had then."""

    key: str
    stamp: Stamp


def stamp_of(path: str | Path) -> Stamp:
    """Size, mtime and ctime. The ctime moves even when an editor puts the mtime back."""
    stat = os.stat(path)
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def fingerprint(folder: Path, names: Sequence[str], memory: Path) -> tuple[dict[str, Fingerprint], dict[str, str]]:
    """Hash files under an absolute folder, keeping records in `memory`.

    Returns the fingerprints by name, and the reason for each file that could not be read.
    """
    records = memory / text_key(str(folder))
    known: dict[str, list] = {}
    for path in visible(records):
        known.update(read_record(path, "fingerprints")["files"])

    found, unread, new = {}, {}, []
    for name in names:
        try:
            stamp = stamp_of(f"{folder}/{name}")
        except OSError as error:
            unread[name] = _reason(error)
            continue
        if name in known and tuple(known[name][1]) == stamp:
            found[name] = Fingerprint(known[name][0], stamp)
        else:
            new.append(name)

    with ThreadPoolExecutor(8) as pool, progress_bar("hashing", len(new), "file") as bar:
        for start in range(0, len(new), FILES_PER_RECORD):
            part, began, settled = new[start : start + FILES_PER_RECORD], time.time_ns(), {}
            for name, result in zip(part, pool.map(lambda name: _hash(folder / name), part), strict=True):
                bar.update()
                if isinstance(result, str):
                    unread[name] = result
                    continue
                found[name] = result
                if _settled(result.stamp, began):
                    settled[name] = result
            if settled:
                with suppress(OSError):  # A read-only cache still works; the files are hashed again next time.
                    write_record(records / f"{unique_name()}.json", "fingerprints", {"files": settled})
    return found, unread


def _hash(path: Path) -> Fingerprint | str:
    try:
        stamp = stamp_of(path)
        with path.open("rb") as file:
            key = hashlib.file_digest(file, "sha256").hexdigest()[: 2 * KEY_BYTES]
        return Fingerprint(key, stamp) if stamp_of(path) == stamp else CHANGED
    except OSError as error:
        return _reason(error)


def _settled(stamp: Stamp, now: int) -> bool:
    """Whether a later edit must change the stamp: one in the same tick of the file system's clock would not."""
    ctime = stamp[2]
    tick = 2_000_000_000 if ctime % 1_000_000_000 == 0 else 20_000_000
    return abs(now - ctime) > tick


def _reason(error: OSError) -> str:
    return f"cannot be opened ({error.strerror}); fix that and run extract again"
