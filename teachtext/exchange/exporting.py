"""Write one of a dataset's features as HDF5 or as a folder of .npy files, in a form that import reads back."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from teachtext.base.errors import InputError, MissingFeaturesError, some
from teachtext.base.files import staged, text_key, user_path
from teachtext.base.progress import progress_bar
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.folder import LITTER
from teachtext.exchange.sources import INDEX
from teachtext.store.cache import Cache, Feature
from teachtext.store.segment import Rows

log = logging.getLogger(__name__)

HDF5 = (".h5", ".hdf5")


def export_features(catalog: Catalog, cache: Cache, dataset: str, feature: str, to: Path) -> dict[str, Any]:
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
    try:
        with staged(to, if_exists="refuse") as temporary:
            (_write_hdf5 if hdf5 else _write_folder)(temporary, _items(label, stored, keys), about, captions)
    except (OSError, ValueError) as error:
        raise InputError(f"{to} cannot be written ({error}). Give another path, or the other format.") from error
    if left_out:
        log.warning("%d items failed or are not extracted, and were left out: %s", len(left_out), some(left_out, 10))
    absent = sum(not stored.lengths[key] for key in keys.values())
    return {"feature": label, "to": str(to), "exported": len(keys) - absent, "absent": absent, "left_out": left_out}


def _items(label: str, stored: Feature, keys: dict[str, str]) -> Iterator[tuple[str, Rows]]:
    names = list(keys)
    yield from (
        (item, Rows(np.empty((0, stored.width), np.float16))) for item in names if not stored.lengths[keys[item]]
    )
    with progress_bar(label, sum(bool(stored.lengths[key]) for key in keys.values()), "item") as bar:
        for position, rows in stored.read(list(keys.values())):
            yield names[position], rows
            bar.update()


def _write_hdf5(path: Path, items: Iterator[tuple[str, Rows]], about: dict[str, Any], captions: dict[str, str]) -> None:
    import h5py

    # The format of HDF5 1.8 is the first that takes attributes over 64 KB, as the times of a long video are.
    with h5py.File(path, "w", libver=("v108", "v108")) as file:
        file.attrs["teachtext"] = json.dumps(about)
        for item, rows in items:
            array = file.create_dataset(_as_path(item), data=rows.values)
            if rows.times is not None:
                array.attrs["times"] = rows.times
            if item in captions:
                array.attrs["caption"] = captions[item].replace("\0", " ")  # HDF5 text cannot hold a NUL.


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
