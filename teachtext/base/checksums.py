"""Notice damage to stored files that never change. The writer keeps a file's `file_key` as its checksum."""

from pathlib import Path

from teachtext.base.errors import StorageError
from teachtext.base.fingerprints import Stamp, hashes_of, stamp_of


def verify_checksum(path: Path, checksum: str | None, memory: Path, remedy: str) -> Stamp:
    """Refuse a file that is gone or lacks its checksum, and return its stamp. None is for a file stored without one.

    `memory` remembers the hash, so the file is read again only once its stamp has changed.
    """
    if checksum is None:
        try:
            return stamp_of(path)
        except OSError as error:
            raise StorageError(f"{path} cannot be opened ({error.strerror}). {remedy}") from error
    found = hashes_of(path.parent, memory).current(path.name)
    if not found:
        raise StorageError(f"{path} is gone or cannot be read. {remedy}")
    if found.key != checksum:
        raise StorageError(f"{path} is damaged: its bytes are not those that were saved. {remedy}")
    return found.stamp
