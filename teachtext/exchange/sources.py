"""Open a file or folder of features as arrays by id. Arrays are read one at a time where the format allows."""

import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from zipfile import BadZipFile

import msgspec
import numpy as np
import psutil

from teachtext.base.errors import InputError, some
from teachtext.base.files import read_input
from teachtext.base.kinds import VIDEOS
from teachtext.datasets.annotations import read_list
from teachtext.datasets.folder import find_files
from teachtext.datasets.pickles import as_text, read_pickle
from teachtext.exchange.tensors import TENSORS, read_tensors

HDF5 = (".h5", ".hdf5", ".hdf", ".he5", ".hickle", ".hkl")
PICKLES = (".pkl", ".pickle")
ARRAY_FILES = (".npy", ".npz", *TENSORS)
TIMES = ("times", "timestamps")
ID_LIST = re.compile(r"(video_?|clip_?|file_?)?(ids?|names?|paths?)|keys|videos|vids", re.IGNORECASE)
INDEX = "teachtext.json"
INDEX_BYTES = 2 << 30
READ_ERRORS = (OSError, ValueError, EOFError, MemoryError, BadZipFile, zlib.error)

# Reads one id's values, and their times or None.
Entry = Callable[[], tuple[Any, Any]]


@dataclass(frozen=True)
class About:
    """What an export says of itself. A folder's has the times of each id's rows too."""

    name: str
    modality: str
    times: dict[str, list[float]] = field(default_factory=dict)


NO_EXPORT = About(name="", modality="features")


@dataclass(frozen=True)
class Source:
    """A reader for each id, and the files behind them."""

    entries: dict[str, Entry]
    files: list[Path]
    about: About = NO_EXPORT


@contextmanager
def open_source(path: Path, key: str | None = None, ids: Path | None = None) -> Iterator[Source]:
    """`key` picks one of several arrays that each id has. `ids` lists the ids of the rows of one big array."""
    with ExitStack() as files:
        with _reading(path):
            source = _open(path, key, ids, files)
        files.callback(source.entries.clear)  # A pickle of many gigabytes must go before the next one comes.
        yield source


def _open(path: Path, key: str | None, ids: Path | None, files: ExitStack) -> Source:
    suffix = path.suffix.lower()
    if path.is_dir():
        return _folder(path, key)
    if suffix in PICKLES:
        _check_memory(path, path.stat().st_size)
        return Source({name: partial(_untimed, value) for name, value in read_pickle(path).items()}, [path])
    if suffix == ".npy":
        return _table(path, np.lib.format.open_memmap(path, "r"), ids)
    if suffix in TENSORS:
        _check_memory(path, path.stat().st_size)
        if isinstance(tensors := read_tensors(path), np.ndarray):
            return _table(path, tensors, ids)
        return Source(_entries(path, list(tensors), tensors.__getitem__, key, ids), [path])
    if suffix == ".npz":
        arrays = files.enter_context(np.lib.npyio.NpzFile(files.enter_context(path.open("rb"))))
        return Source(_entries(path, arrays.files, arrays.__getitem__, key, ids), [path])
    if suffix in HDF5:
        import h5py

        return _hdf5(path, files.enter_context(h5py.File(path, "r")), key, ids)
    raise InputError(
        f"{path} is of no known kind. Give HDF5 (.h5), .npz, .npy, .pt, .safetensors, .pkl, a folder with a file "
        "for each video, or a published archive (.tar.gz)."
    )


def _table(path: Path, table: np.ndarray, ids: Path | None) -> Source:
    if not ids:
        raise InputError(f"{path} does not say whose its rows are. List their ids, one a line, in --ids FILE.")
    return Source(_by_row(path, table, read_list(ids)), [path])


def _check_memory(path: Path, size: int) -> None:
    """Refuse a read that is larger than the free memory. Asking takes time, so small ones pass."""
    if size > 64 << 20 and size > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{path} has {size >> 20:,} MiB that must be read at once, and {free >> 20:,} MiB of memory are free. "
            "Save it as HDF5 with an array for each video, or import it on a larger machine."
        )


def _read_array(path: Path, array: Any) -> Any:
    _check_memory(path, array.nbytes)
    return array[()]


def _about(path: Path, text: str | bytes) -> About:
    try:
        return msgspec.convert(json.loads(text), About)
    except (ValueError, TypeError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy or export it again.") from error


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
    """A file for each id: NumPy's, or else PyTorch's or safetensors'."""
    names = find_files(folder, (".npy", ".npz")) or find_files(folder, TENSORS)
    if not names:
        raise InputError(
            f"{folder} holds no .npy or .npz files, no .pt or .safetensors files, and is no published archive. "
            "Give a feature file."
        )
    index = folder / INDEX
    about = _about(index, read_input(index, "an export's index", INDEX_BYTES)) if index.exists() else None
    entries: dict[str, Entry] = {}
    for name in names:
        stem = name.rpartition(".")[0]
        source_id = unquote(stem, errors="surrogateescape") if about else stem
        if source_id in entries:
            raise InputError(f"{folder} has two files for {source_id!r}. Keep one.")
        entries[source_id] = partial(_one_file, folder / name, key, about.times.get(source_id) if about else None)
    return Source(entries, [folder / name for name in names], about or NO_EXPORT)


@contextmanager
def open_arrays(path: Path) -> Iterator[np.ndarray | Mapping[str, np.ndarray]]:
    """The one array of a NumPy, PyTorch or safetensors file, or its arrays by name."""
    with _reading(path), path.open("rb") as file:
        _check_memory(path, path.stat().st_size)
        yield read_tensors(path) if path.suffix.lower() in TENSORS else np.load(file)


def _one_file(path: Path, key: str | None, times: Any) -> tuple[Any, Any]:
    with open_arrays(path) as content:
        if isinstance(content, np.ndarray):
            return content, times
        names = [name for name in content if (name == key if key else name not in TIMES)]
        if len(names) != 1:
            raise InputError(f"{path} holds the arrays {some(list(content))}. Choose one with --key.")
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
            return _read_array(path, item), item.attrs.get("times")

    file.visititems(visit)
    if "teachtext" in file.attrs:
        entries: dict[str, Entry] = {unquote(name, errors="surrogateescape"): partial(read, name) for name in names}
        return Source(entries, [path], _about(path, file.attrs["teachtext"]))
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
        tables = [name for name in names if name not in labels and (not key or name == key)]
        if len(tables) != 1:
            raise InputError(f"{path} holds the arrays {some(names)}. Choose one with --key.")
        row_ids = read_list(ids) if ids else [as_text(label) for label in np.ravel(array(labels[0]))]
        return _by_row(path, array(tables[0]), row_ids)

    def read(name: str, times: str | None) -> tuple[Any, Any]:
        with _reading(path):
            item = array(name)
            return _read_array(path, item), array(times)[()] if times else getattr(item, "attrs", {}).get("times")

    members = [name.rpartition("/")[2] for name in names if "/" in name]
    members = [member for member in members if member not in TIMES and not member.lower().endswith(VIDEOS)]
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
