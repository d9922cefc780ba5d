"""Check imported arrays and hold them aside, so that the cache gets a whole import or none of it."""

import hashlib
import math
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.errors import InputError, some
from teachtext.base.files import KEY_BYTES, digest, explain_opening, visible
from teachtext.store.cache import Cache
from teachtext.store.segment import ABSENT, Rows, storable
from teachtext.store.spec import Spec
from teachtext.store.writer import SegmentWriter

FAMILY = "imported"
TEXT = ("tokens", "sentence")
MODALITIES = ("features", "picture", "motion", "face", "sound", "speech", "ocr", *TEXT)
# float16 keeps its three digits between these, which are 1e9 apart. Some of that range is left for rounding a scale.
SMALLEST, LARGEST = 2.0**-14, 65520.0
WIDEST_RATIO = 1e8
LATEST_SECOND = np.finfo(np.float32).max


class Item(NamedTuple):
    """What a source has for one key. `label` names it in messages; `values` of None means absent."""

    key: str
    label: str
    values: Any = None
    times: Any = None


# Goes through a source from its start, each time that it is called.
Items = Callable[[], Iterable[Item]]


class Staged(NamedTuple):
    """A feature's segments in a folder outside the cache, and each key's number of rows."""

    spec: Spec
    segments: Path
    lengths: dict[str, int]
    width: int

    def commit(self, cache: Cache) -> None:
        """Move the segments into the cache, unless it has them all."""
        if cache.open(self.spec).missing(self.lengths):
            folder = cache.prepare(self.spec)
            for segment in visible(self.segments):
                segment.rename(folder / segment.name)


def stage(name: str, modality: str, files: list[Path], items: Items, folder: Path, rate: float | None) -> Staged:
    """Write the first item of each key under `folder`, or raise an error that names the items at fault.

    Values too small or large for float16 are read again, and stored times 2 ** the spec's "exponent". Models
    standardise their inputs, so only export needs to know.
    """
    checkpoint = Checkpoint(location=FAMILY, revision=digest([_hash(path) for path in files]))
    spec = Spec(family=FAMILY, version=1, modality=modality, checkpoint=checkpoint)
    survey = Survey(name, modality, rate)
    staged = _write(spec, survey.checked(items()), folder)
    if exponent := survey.exponent():
        shutil.rmtree(folder, ignore_errors=True)
        scaled = (
            (key, Rows(np.ldexp(rows.values.astype(np.float64), exponent), rows.times))
            for key, rows in Survey(name, modality, rate).checked(items())
        )
        staged = _write(replace(spec, settings={"exponent": exponent}), scaled, folder)
    return staged


def _write(spec: Spec, items: Iterable[tuple[str, Rows]], folder: Path) -> Staged:
    """The address holds a hash of the keys and rows as stored, so it follows every option and every match of an id."""
    aside, content = Cache(folder), hashlib.sha256()
    writer = SegmentWriter(aside, spec)
    lengths, width = {}, 0
    for key, rows in items:
        with np.errstate(over="ignore"):
            stored = Rows(np.ascontiguousarray(rows.values, "<f2"), rows.times)
        if not storable(stored):
            continue  # The survey will ask for a scale.
        content.update(f"{key}{stored.values.shape}".encode() + stored.values.tobytes())
        if stored.times is not None:
            content.update(stored.times.tobytes())
        writer.add(key, stored)
        lengths[key], width = len(stored.values), max(width, stored.values.shape[1])
    writer.save()
    addressed = replace(spec, settings={**spec.settings, "rows": content.hexdigest()[: 2 * KEY_BYTES]})
    return Staged(addressed, aside.feature_folder(spec) / "segments", lengths, width)


class Survey:
    """Checks that one feature's items agree, and measures how large their values are."""

    def __init__(self, name: str, modality: str, rate: float | None) -> None:
        self.name, self.modality, self.rate = name, modality, rate
        self.peaks: list[tuple[float, str]] = []  # The largest magnitude and the label of each item that is not zero.
        self.channel_peaks = np.zeros(1)

    def checked(self, items: Iterable[Item]) -> Iterator[tuple[str, Rows]]:
        """Yield rows by key up to the first fault. Then look at the rest, and raise an error that names them all."""
        seen = set()
        faults, widths, timed = defaultdict(list), defaultdict(list), defaultdict(list)
        for item in items:
            if item.key in seen:
                continue
            seen.add(item.key)
            try:
                rows = _rows(item, self.modality, self.rate)
            except ValueError as error:
                faults[str(error)].append(item.label)
                continue
            if len(rows.values):
                widths[rows.values.shape[1]].append(item.label)
                timed[rows.times is not None].append(item.label)
            if not faults and len(widths) < 2 and len(timed) < 2:
                self._measure(rows.values, item.label)
                yield item.key, rows
        usual = max(widths, key=lambda width: len(widths[width]), default=0)
        for width in sorted(widths.keys() - {usual}):
            faults[f"width {width} where most have {usual}"] = widths[width]
        if len(timed) > 1:
            faults["no times where others have them"] = timed[False]
        if faults:
            found = "; ".join(f"{fault} in {some(labels)}" for fault, labels in list(faults.items())[:5])
            raise InputError(f"{self.name} has {found}. Nothing was imported. Correct or remove those entries.")

    def _measure(self, values: np.ndarray, label: str) -> None:
        channels = np.abs(values).max(axis=0, initial=0)
        if channels.any():
            self.peaks.append((float(channels.max()), label))
            self.channel_peaks = np.maximum(self.channel_peaks, channels)

    def exponent(self) -> int:
        """The power of two that brings every item, and most channels, into float16's range. 0 if they are there."""
        if not self.peaks:
            return 0
        (low, faintest), (high, strongest) = min(self.peaks), max(self.peaks)
        # Not the smallest channel: real encoders have dead ones, which hold nothing.
        channel = float(np.quantile(self.channel_peaks[self.channel_peaks > 0], 0.5, method="lower"))
        if channel < low:
            low, faintest = channel, "half of the channels"
        if low >= SMALLEST and high < LARGEST:
            return 0
        if high > low * WIDEST_RATIO:
            raise InputError(
                f"{self.name} reaches {high:.3g} in {strongest} but only {low:.3g} in {faintest}, and float16 cannot "
                "hold both. Nothing was imported. Correct those values, or bring them to one scale."
            )
        return -round((math.log2(low) + math.log2(high)) / 2)


def _rows(item: Item, modality: str, rate: float | None) -> Rows:
    """An item as (T, D) rows of floats. ValueError says what is wrong with it."""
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
        expected = "(D,)" if modality == "sentence" else "(D,) or (T, D)"
        raise ValueError(f"the shape {shape} in place of {expected}")
    values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
    if not np.isfinite(values).all():
        raise ValueError("NaN or infinite values")
    times = (np.arange(len(values)) + 0.5) / rate if rate else item.times
    if times is None or modality in TEXT:
        return Rows(values)
    times = np.asarray(times)
    if times.dtype.kind not in "iuf" or times.shape != (len(values),) or not (abs(times) < LATEST_SECOND).all():
        raise ValueError("times that are not one number of seconds for each row")
    return Rows(values, np.ascontiguousarray(times, "<f4"))


def _hash(path: Path) -> str:
    with explain_opening(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
