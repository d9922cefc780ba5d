"""Check imported arrays and hold them aside, so that the cache gets a whole import or none of it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.errors import InputError, some
from teachtext.base.files import KEY_BYTES, digest, visible
from teachtext.store.cache import Cache
from teachtext.store.segment import ABSENT, Rows
from teachtext.store.spec import Spec
from teachtext.store.writer import SegmentWriter

FAMILY = "imported"
TEXT = ("tokens", "sentence")
MODALITIES = ("features", "picture", "motion", "face", "sound", "speech", "ocr", *TEXT)


class Item(NamedTuple):
    """What a source has for one key. `label` names it in messages; `values` of None means absent."""

    key: str
    label: str
    values: Any = None
    times: Any = None


class Staged(NamedTuple):
    """A feature's segments in a folder outside the cache, and each key's number of rows."""

    spec: Spec
    segments: Path
    lengths: dict[str, int]
    width: int

    def commit(self, cache: Cache) -> None:
        if cache.open(self.spec).missing(self.lengths):
            folder = cache.prepare(self.spec)
            for segment in visible(self.segments):
                segment.rename(folder / segment.name)


def stage(
    name: str, modality: str, files: list[Path], items: Iterable[Item], folder: Path, rate: float | None
) -> Staged:
    """Write the first item of each key under `folder`, or raise an error that names the items at fault.

    The address holds a hash of the keys and rows as stored, so it follows every option and every match of an id.
    """
    checkpoint = Checkpoint(location=FAMILY, revision=digest([_hash(path) for path in files]))
    spec = Spec(family=FAMILY, version=1, modality=modality, checkpoint=checkpoint)
    aside, content, lengths = Cache(folder), hashlib.sha256(), {}
    faults, widths, timed = defaultdict(list), defaultdict(list), defaultdict(list)
    writer = SegmentWriter(aside, spec)
    for item in items:
        if item.key in lengths:
            continue
        try:
            rows = _rows(item, modality, rate)
        except ValueError as error:
            faults[str(error)].append(item.label)
            rows = ABSENT
        lengths[item.key] = len(rows.values)
        if len(rows.values):
            widths[rows.values.shape[1]].append(item.label)
            timed[rows.times is not None].append(item.label)
        if not faults and len(widths) < 2 and len(timed) < 2:
            content.update(f"{item.key}{rows.values.shape}".encode() + rows.values.tobytes())
            content.update(b"" if rows.times is None else rows.times.tobytes())
            writer.add(item.key, rows)
    width = max(widths, key=lambda width: len(widths[width]), default=0)
    faults.update(
        {f"width {other} where most have {width}": labels for other, labels in widths.items() if other != width}
    )
    if len(timed) > 1:
        faults["no times where others have them"] = timed[False]
    if faults:
        found = "; ".join(f"{fault} in {some(labels)}" for fault, labels in list(faults.items())[:5])
        raise InputError(f"{name} has {found}. Nothing was imported. Correct or remove those entries.")
    writer.save()
    addressed = replace(spec, settings={"rows": content.hexdigest()[: 2 * KEY_BYTES]})
    return Staged(addressed, aside.feature_folder(spec) / "segments", lengths, width)


def _rows(item: Item, modality: str, rate: float | None) -> Rows:
    """An item as (T, D) float16 rows. ValueError says what is wrong with it."""
    try:
        values = np.asarray(np.nan if item.values is None else item.values)
        values = np.array(values.tolist()) if values.dtype.hasobject else values
    except ValueError:
        raise ValueError("rows of different widths") from None
    if values.dtype.kind not in "biuf":
        raise ValueError("values that are no numbers")
    if np.isnan(values).all():  # The archives mark what a video lacks with a NaN or an empty array.
        if modality in TEXT:
            raise ValueError("no rows, or only NaN")
        return ABSENT
    shape = values.shape
    values = np.atleast_2d(values.squeeze() if values.ndim > 2 else values)
    if not shape or values.ndim > 2 or (modality == "sentence" and len(values) > 1):
        raise ValueError(f"the shape {shape} in place of {'(D,)' if modality == 'sentence' else '(D,) or (T, D)'}")
    with np.errstate(over="ignore"):
        stored = np.ascontiguousarray(values, "<f2")
    if not np.isfinite(stored).all():
        raise ValueError("values beyond float16's 65504" if np.isfinite(values).all() else "NaN or infinite values")
    times = (np.arange(len(stored)) + 0.5) / rate if rate else item.times
    if times is None or modality in TEXT:
        return Rows(stored)
    times = np.asarray(times)
    if times.dtype.kind not in "iuf" or times.shape != (len(stored),) or not np.isfinite(times).all():
        raise ValueError("times that are not one number for each row")
    return Rows(stored, np.ascontiguousarray(times, "<f4"))


def _hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}). Check its path and permissions.") from error
