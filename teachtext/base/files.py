"""Files and folders that appear whole or not at all, and versioned JSON records."""

import errno
import hashlib
import json
import os
import re
import secrets
import shutil
import stat
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, overload

import msgspec

from teachtext.base.errors import InputError, StorageError

FORMATS = {
    "segment": 2,
    "spec": 1,
    "fingerprints": 1,  # The records in JSON. Those that are written now are Parquet.
    "encoder": 1,
    "download": 1,
    "cost": 1,
    "workspace": 1,
    "dataset": 2,
    "scan": 1,
    "subtitles": 1,
    "run": 2,
    "index": 2,
    "words": 1,
    "bundle": 2,
}
ABANDONED_SECONDS = 24 * 3600  # Anything younger may belong to a job that is still running.
SAVE_SECONDS = 40.0  # How often long work is saved.
KEY_BYTES = 16
# What text_key and unique_name give. Listings go by these, so that nobody else's files are read or deleted.
KEY = "[0-9a-f]{32}"
UNIQUE = "[0-9a-f]+-[0-9a-f]{8}"

Location = str | os.PathLike[str]
Migration = Callable[[dict[str, Any]], dict[str, Any]]  # From an older format to the present one.


def text_key(text: str) -> str:
    """The address of a text: the start of its SHA-256, in hexadecimal."""
    return binary_text_key(text).hex()


def binary_text_key(text: str) -> bytes:
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).digest()[:KEY_BYTES]


def digest(value: Any) -> str:
    """The address of a JSON value."""
    return text_key(json.dumps(value, sort_keys=True))


def unique_name() -> str:
    """A name that no other writer picks, and that sorts by time."""
    return f"{time.time_ns():x}-{secrets.token_hex(4)}"


def checked_name(name: str, kind: str) -> str:
    """Return a dataset's or run's name, if it is safe as the name of a folder."""
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.+=@-]{0,99}", name)):
        raise InputError(
            f"{name!r} cannot name a {kind}. Use up to 100 letters, digits and . _ + - = @, "
            "starting with a letter or digit."
        )
    return name


def user_path(location: Location) -> Path:
    """An absolute path, with ~ expanded where it names a home."""
    if not isinstance(location, str | os.PathLike):
        raise InputError(f"{location!r} is not a path. Give it as text, or as a Path.")
    return Path(os.path.expanduser(location)).absolute()


def visible(folder: Path, pattern: str = r"[^.].*") -> list[Path]:
    """The finished entries of a folder, or those whose names match, in order; none if it does not exist."""
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if re.fullmatch(pattern, name)]
    except FileNotFoundError:
        return []


@contextmanager
def staged(target: Path, if_exists: Literal["replace", "keep", "refuse"] = "replace") -> Iterator[Path]:
    """Give a hidden path to write a file or folder at; sync it and rename it to `target` on success.

    `if_exists` says what to do about a target that is there by then: "replace" it, "keep" it because another
    writer's is as good, or "refuse". A folder with anything in it is never replaced, and an empty one always is.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".tmp-{unique_name()}")
    try:
        yield temporary
        for path in [*temporary.rglob("*"), temporary]:
            _sync(path)
        try:
            if if_exists != "replace" and temporary.is_file():
                target.touch(exist_ok=False)  # Only one writer gets the name. Not every disk has hard links.
            temporary.replace(target)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
                raise
            if if_exists != "keep":
                raise InputError(f"{target} exists already. Delete it, or give another path.") from error
        _sync(target.parent)
    finally:
        _remove(temporary)


def remove_abandoned(folder: Path) -> None:
    """Delete what killed writers had staged in a folder, once it is a day old. A read-only folder stays as it is."""
    with suppress(OSError):
        for path in visible(folder, rf"\.tmp-{UNIQUE}"):
            if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def write_record(path: Path, kind: str, record: dict[str, Any], indent: int | None = None) -> None:
    """Store a JSON object with the format version of its kind."""
    with staged(path) as temporary:
        temporary.write_text(json.dumps({"format": FORMATS[kind], **record}, indent=indent))


@overload
def read_record(path: Path, kind: str) -> dict[str, Any]: ...
@overload
def read_record[Record](
    path: Path, kind: str, shape: type[Record], remedy: str = ..., migrate: Migration | None = ...
) -> Record: ...
def read_record(
    path: Path,
    kind: str,
    shape: Any = dict,
    remedy: str = "Restore it from a backup, or delete it.",
    migrate: Migration | None = None,
) -> Any:
    """Read what `write_record` stored, and check it against `shape`: a dataclass, a TypedDict or the like."""
    try:
        # msgspec's own parser refuses the lone surrogates that stand for undecodable bytes in a file's name.
        record = json.loads(path.read_bytes())
        check_format(version := int(record.pop("format")), kind, path)
        return msgspec.convert(migrate(record) if migrate and version < FORMATS[kind] else record, shape)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, msgspec.ValidationError) as error:
        raise StorageError(f"{path} is damaged ({error}). {remedy}") from error


def read_input(path: Path, what: str, limit: int) -> bytes:
    """The bytes of a user's file of up to `limit` bytes. `what` names its kind, such as "a captions file"."""
    check_input(path, what, limit)
    with explain_opening(path):
        return path.read_bytes()


def read_toml(path: Path, what: str, limit: int) -> dict[str, Any]:
    """A user's TOML file, with the arguments of `read_input`."""
    try:
        return tomllib.loads(read_input(path, what, limit).decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8 ({error}). Correct it.") from error


def check_input(path: Path, what: str, limit: int) -> None:
    """Refuse a user's file that is no plain file or has over `limit` bytes, without opening it."""
    with explain_opening(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for a writer.
        raise InputError(f"{path} is not a plain file. Save {what} to disk, and give its path.")
    if status.st_size > limit:
        raise InputError(
            f"{path} has {status.st_size >> 20:,} MiB, and the limit for {what} is {limit >> 20:,} MiB. "
            "Check that it is the right file, or split it."
        )


@contextmanager
def explain_opening(path: Path) -> Iterator[None]:
    """Turn a failure to read a user's file into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}). Check its path and permissions.") from error


def check_format(version: int, kind: str, path: Path) -> None:
    """Refuse what a newer teachtext wrote."""
    if version > FORMATS[kind]:
        raise StorageError(
            f"{path} has {kind} format {version}, and this teachtext reads up to {FORMATS[kind]}. Upgrade teachtext."
        )


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
