"""Write one of a dataset's features as HDF5 or as a folder of .npy files, in a form that import reads back."""

import io
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from teachtext.base.errors import InputError, MissingFeaturesError, some
from teachtext.base.files import staged, text_key, user_path
from teachtext.base.interrupts import on_interrupt
from teachtext.base.progress import progress_bar
from teachtext.base.results import FeatureExport
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.folder import LITTER
from teachtext.exchange.sources import INDEX
from teachtext.store.cache import Cache
from teachtext.store.feature import Feature
from teachtext.store.segment import Rows

log = logging.getLogger(__name__)

HDF5 = (".h5", ".hdf5")
FLOAT32_EXPONENT = 100  # Any float16 times 2 ** this, or divided by it, is a normal float32.


def export_features(catalog: Catalog, cache: Cache, dataset: str, feature: str, to: Path) -> FeatureExport:
    """Export a feature, named as "siglip" or "text/siglip", to a path that does not exist yet.

    Videos go by name and captions by hash. An absent video has no rows, and one that failed is left out and named.
    """
    loaded, specs, to = catalog.load(dataset), catalog.pins(dataset).labelled(), user_path(to)
    label = next((label for label in (feature, f"experts/{feature}", f"text/{feature}") if label in specs), None)
    if not label:
        raise InputError(f"{dataset!r} has no feature {feature!r}. Use one of: {some(specs, 30)}.")
    if to.suffix.lower() in (".npy", ".npz"):
        raise InputError(f"Each item gets a .npy file of its own. Give --to a folder such as {to.stem}, or a .h5 file.")
    hdf5 = to.suffix.lower() in HDF5
    if to.exists() and (hdf5 or not to.is_dir() or any(to.iterdir())):
        raise InputError(f"{to} exists already. Delete it, or give another path.")
    kind, name = label.split("/", 1)
    captions = {text_key(text): text for text in loaded.texts} if kind == "text" else {}
    keys = {key: key for key in captions} if kind == "text" else {video.name: video.key for video in loaded.videos}
    stored = cache.open(specs[label])
    left_out = [captions.get(item, item) for item, key in keys.items() if key not in stored.lengths]
    keys = {item: key for item, key in keys.items() if key in stored.lengths}
    if not keys:
        raise MissingFeaturesError(f"The cache has nothing of {label} for {dataset!r}. Extract or import it first.")
    about = {"name": name, "modality": specs[label].modality}
    exponent = specs[label].settings.get("exponent", 0) if specs[label].is_imported else 0
    write = _write_hdf5 if hdf5 else _write_folder
    try:
        with staged(to, if_exists="refuse") as temporary:
            write(temporary, _items(label, stored, keys, exponent), about, captions)
    except OSError as error:
        raise InputError(f"{to} cannot be written ({error}). Make room on its disk, or give another path.") from error
    except ValueError as error:
        raise InputError(f"{to} cannot be written ({error}). Give another path, or the other format.") from error
    if left_out:
        log.warning("%d items failed or are not extracted, and were left out: %s", len(left_out), some(left_out, 10))
    absent = sum(not stored.lengths[key] for key in keys.values())
    return {"feature": label, "to": str(to), "exported": len(keys) - absent, "absent": absent, "left_out": left_out}


def _items(label: str, stored: Feature, keys: dict[str, str], exponent: int) -> Iterator[tuple[str, Rows]]:
    """Each item's rows, without the power of two that import scaled them by, in a type that holds them exactly."""
    dtype = np.float16 if not exponent else np.float32 if abs(exponent) <= FLOAT32_EXPONENT else np.float64
    names = list(keys)
    absent = [name for name in names if not stored.lengths[keys[name]]]
    for name in absent:
        yield name, Rows(np.empty((0, stored.width), dtype))
    with progress_bar(label, len(names) - len(absent), "item") as bar:
        for position, rows in stored.read(list(keys.values())):
            if exponent:
                rows = Rows(np.ldexp(rows.values.astype(dtype), -exponent), rows.times)
            yield names[position], rows
            bar.update()


class _DeferredErrors(io.FileIO):
    """A file that keeps an error for later. HDF5 cannot close a file after a failed write, and crashes at exit."""

    error: OSError | None = None

    def cancel(self) -> None:
        """Ctrl-C must wait too: raised inside `write`, it would be such a failure."""
        self.error = InterruptedError()

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while len(rest):
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            super().truncate(size)
        except OSError as error:
            self.error = error
        return size or 0


def _write_hdf5(path: Path, items: Iterator[tuple[str, Rows]], about: dict[str, Any], captions: dict[str, str]) -> None:
    import h5py

    # The format of HDF5 1.8 is the first that takes attributes over 64 KB, as the times of a long video are.
    with (
        _DeferredErrors(path, "w+") as disk,
        on_interrupt(disk.cancel),
        h5py.File(disk, "w", libver=("v108", "v108")) as file,
    ):
        file.attrs["teachtext"] = json.dumps(about)
        for item, rows in items:
            array = file.create_dataset(_as_path(item), data=rows.values)
            if rows.times is not None:
                array.attrs["times"] = rows.times
            if item in captions:
                array.attrs["caption"] = captions[item].replace("\0", " ")  # HDF5 text cannot hold a NUL.
            if disk.error:
                break
    if disk.error:
        raise disk.error


def _write_folder(
    path: Path, items: Iterator[tuple[str, Rows]], about: dict[str, Any], captions: dict[str, str]
) -> None:
    times = {}
    for item, rows in items:
        target = path / f"{_as_path(item)}.npy"
        target.parent.mkdir(parents=True, exist_ok=True)
        np.save(target, rows.values)
        if rows.times is not None:
            times[item] = rows.times.tolist()
    (path / INDEX).write_text(json.dumps({**about, "times": times, "captions": captions}))


def _as_path(name: str) -> str:
    """A name as a relative path. An imported id can be any text, such as "../x", and is then percent-encoded."""
    if name.isprintable() and all(part and part[0] != "." and part not in LITTER for part in name.split("/")):
        return name.replace("%", "%25")
    return quote(name, safe="", errors="surrogateescape").replace(".", "%2E")
