"""Open a file or folder of features as arrays by id. Arrays are read one at a time where the format allows."""

import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from zipfile import BadZipFile

import numpy as np

from teachtext.base.errors import InputError, some
from teachtext.datasets.annotations import read_list
from teachtext.datasets.folder import EXTENSIONS, find_files
from teachtext.datasets.pickles import as_text, read_pickle

HDF5 = (".h5", ".hdf5", ".hdf", ".he5", ".hickle", ".hkl")
PICKLES = (".pkl", ".pickle")
TIMES = ("times", "timestamps")
ID_LIST = re.compile(r"(video_?|clip_?|file_?)?(ids?|names?|paths?)|keys|videos|vids", re.IGNORECASE)
INDEX = "teachtext.json"
READ_ERRORS = (OSError, ValueError, EOFError, BadZipFile, zlib.error)

# Reads one id's values, and their times or None.
Entry = Callable[[], tuple[Any, Any]]


@dataclass(frozen=True)
class Source:
    """`about` has the name and modality, if teachtext exported the files."""

    entries: dict[str, Entry]
    files: list[Path]
    about: dict[str, Any] = field(default_factory=dict)


@contextmanager
def open_source(path: Path, key: str | None = None, ids: Path | None = None) -> Iterator[Source]:
    """`key` picks one of several arrays that each id has. `ids` lists the ids of the rows of one big array."""
    suffix = path.suffix.lower()
    with _reading(path):
        if path.is_dir():
            source, file = _folder(path, key), None
        elif suffix in PICKLES:
            entries: dict[str, Entry] = {name: partial(_untimed, value) for name, value in read_pickle(path).items()}
            source, file = Source(entries, [path]), None
        elif suffix == ".npy":
            if not ids:
                raise InputError(f"{path} does not say whose its rows are. List their ids, one a line, in --ids FILE.")
            source, file = Source(_by_row(path, np.load(path, mmap_mode="r"), read_list(ids)), [path]), None
        elif suffix == ".npz":
            file = np.load(path)
            source = Source(_entries(path, file.files, file.__getitem__, key, ids), [path])
        elif suffix in HDF5:
            import h5py

            file = h5py.File(path, "r")
            source = _hdf5(path, file, key, ids)
        else:
            raise InputError(
                f"{path} is of no known kind. Give HDF5 (.h5), .npz, .npy, .pkl, a folder of .npy or .npz files, "
                "or a published archive (.tar.gz)."
            )
    try:
        yield source
    finally:
        source.entries.clear()  # A pickle of many gigabytes must go before the next one comes.
        if file is not None:
            file.close()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        # NumPy's own advice, to allow pickles, is not ours.
        cause = "it holds Python objects, or is no NumPy file" if "pickle" in str(error) else error
        raise InputError(f"{path} cannot be read ({cause}). Save it again as plain arrays of numbers.") from error


def _untimed(values: Any) -> tuple[Any, None]:
    return values, None


def _folder(folder: Path, key: str | None) -> Source:
    """A .npy or .npz file for each id."""
    names = find_files(folder, (".npy", ".npz"))
    if not names:
        raise InputError(f"{folder} holds no .npy or .npz files, and is no published archive. Give a feature file.")
    about = json.loads((folder / INDEX).read_bytes()) if (folder / INDEX).exists() else {}
    entries: dict[str, Entry] = {}
    for name in names:
        source_id = unquote(name[:-4], errors="surrogateescape") if about else name[:-4]
        if source_id in entries:
            raise InputError(f"{folder} has two files for {source_id!r}. Keep one.")
        entries[source_id] = partial(_numpy_file, folder / name, key, about.get("times", {}).get(source_id))
    return Source(entries, [folder / name for name in names], about)


def _numpy_file(path: Path, key: str | None, times: Any) -> tuple[Any, Any]:
    with _reading(path):
        content = np.load(path)
        if isinstance(content, np.ndarray):
            return content, times
        with content:
            names = [name for name in content if (name == key if key else name not in TIMES)]
            if len(names) != 1:
                raise InputError(f"{path} holds the arrays {some(content.files)}. Choose one with --key.")
            return content[names[0]], next((content[name] for name in TIMES if name in content), None)


def _hdf5(path: Path, file: Any, key: str | None, ids: Path | None) -> Source:
    import h5py

    names = []

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            names.append(name)

    def read(name: str) -> tuple[Any, Any]:
        with _reading(path):
            item = file[name]
            return item[()], item.attrs.get("times")

    file.visititems(visit)
    if "teachtext" in file.attrs:
        entries: dict[str, Entry] = {unquote(name, errors="surrogateescape"): partial(read, name) for name in names}
        return Source(entries, [path], json.loads(file.attrs["teachtext"]))
    if path.suffix.lower() in (".hickle", ".hkl"):
        # Every version of hickle puts a dictionary in the group data or data_0, and quotes its keys.
        stored = (name for name in names if name.startswith(("data/", "data_0/")))
        return Source({name.split("/")[1].strip("'\""): partial(read, name) for name in stored}, [path])
    return Source(_entries(path, names, file.__getitem__, key, ids), [path])


def _entries(
    path: Path, names: list[str], array: Callable[[str], Any], key: str | None, ids: Path | None
) -> dict[str, Entry]:
    """The ids in a tree of named arrays: one table beside a list of ids, or an array or a group for each id."""
    known, labels = set(names), [name for name in names if ID_LIST.fullmatch(name)]
    if ids or labels:
        tables = [name for name in names if name == (key or name) and name not in labels]
        if len(tables) != 1:
            raise InputError(f"{path} holds the arrays {some(names)}. Choose one with --key.")
        return _by_row(
            path, array(tables[0]), read_list(ids) if ids else list(map(as_text, np.ravel(array(labels[0]))))
        )

    def read(name: str, times: str | None) -> tuple[Any, Any]:
        with _reading(path):
            item = array(name)
            return item[()], array(times)[()] if times else getattr(item, "attrs", {}).get("times")

    members = [name.rpartition("/")[2] for name in names if "/" in name]
    members = [member for member in members if member not in TIMES and not member.lower().endswith(EXTENSIONS)]
    if not key and members and 2 * len(set(members)) <= len(members):
        if len(set(members)) > 1:
            raise InputError(
                f"Each group of {path} holds {some(sorted(set(members)))}. Choose one with --key. If these are "
                "videos in folders, end their names with their file extension."
            )
        key = members[0]
    entries: dict[str, Entry] = {}
    for name in names:
        group, _, member = name.rpartition("/")
        if not key or name.startswith(f"{key}/"):
            entries[name.removeprefix(f"{key}/") if key else name] = partial(read, name, None)
        elif member == key and group:
            times = next((f"{group}/{word}" for word in TIMES if f"{group}/{word}" in known), None)
            entries[group] = partial(read, name, times)
    if not entries:
        raise InputError(f"{path} has no arrays for --key {key or 'of any name'}. It holds {some(names)}.")
    return entries


def _by_row(path: Path, table: Any, ids: list[str]) -> dict[str, Entry]:
    if table.ndim < 2 or len(table) != len(ids) or len(set(ids)) < len(ids):
        raise InputError(
            f"{path} has an array of shape {table.shape} for {len(ids)} ids, {len(set(ids))} of them distinct. "
            "Give one row for each id."
        )

    def read(row: int) -> tuple[Any, Any]:
        with _reading(path):
            return table[row], None

    return {name: partial(read, row) for row, name in enumerate(ids)}
