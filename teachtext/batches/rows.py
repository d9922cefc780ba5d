"""What a model takes of one item's cached rows."""

import numpy as np

from teachtext.base.errors import InputError
from teachtext.batches.inputs import Input
from teachtext.datasets.dataset import Clip
from teachtext.store.segment import Rows

# Rows of these are events. A row of any other modality stands for the time around it too.
SPARSE_MODALITIES = ("speech", "ocr", "face")
LAST_SECOND = 2048  # Up to here, float16 holds every whole number.


def part_of(rows: Rows, clip: Clip, modality: str) -> Rows:
    """The rows from a clip's start to its end, timed from its start. A clip between two frames gets the nearer.

    A row with a span also counts where it stands for the clip, as that of a long scene does.
    """
    if not clip.start and clip.end is None:
        return rows
    if rows.times is None:
        if not clip.captions:  # For search, an expert without times holds throughout the video.
            return rows
        raise InputError(
            f"A caption of {clip.video.name} has a start or an end, but an imported expert has no times to select by. "
            "Import it again with --rate, or leave it out with --experts."
        )
    start, end = clip.start or 0.0, np.inf if clip.end is None else clip.end
    distance = np.maximum(start - rows.times, rows.times - end)
    inside = distance <= 0
    if rows.spans is not None and len(rows.spans) and (end > start or not inside.any()):
        inside |= _mostly_overlap(rows.spans, start, min(end, rows.spans.max()))
    kept = np.flatnonzero(inside)
    if not len(kept) and modality not in SPARSE_MODALITIES:
        spacing = np.median(np.diff(rows.times)) if len(rows.times) > 1 else rows.times[0]
        kept = np.flatnonzero((distance == distance.min()) & (distance <= spacing))[:1]
    times = rows.times[kept] - start
    return Rows(rows.values[kept], times.clip(0, end - start) if rows.spans is not None else np.maximum(times, 0))


def _mostly_overlap(spans: np.ndarray, start: float, end: float) -> np.ndarray:
    """Which of the (T, 2) spans lie at least half within a clip, or hold at least half of it."""
    shared = np.minimum(spans[:, 1], end) - np.maximum(spans[:, 0], start)
    return shared >= np.minimum(spans[:, 1] - spans[:, 0], end - start) / 2


def kept_shape(source: Input, length: int) -> tuple[int, int]:
    """The most rows that `keep_rows` gives for an item with `length` rows, and their width."""
    if source.keep == "timed":  # It adds a row for the maximum, and a channel for the second.
        return min(length + 1, source.max_rows) if length else 0, source.width + 1
    return min(length, source.max_rows), source.width


def keep_rows(source: Input, rows: Rows) -> np.ndarray:
    """An item's rows, reduced as `source.keep` says."""
    values = rows.values
    if source.keep == "first" or not len(values):
        return values[: source.max_rows]
    if source.keep == "ends":
        return np.concatenate([values[:-1][: source.max_rows - 1], values[-1:]])
    if source.keep == "spread":
        return values[_spread(len(values), source.max_rows)]
    if source.keep == "timed":
        kept = _spread(len(values), source.max_rows - 1)
        seconds = np.full(len(kept), -1) if rows.times is None else np.floor(rows.times[kept]).clip(0, LAST_SECOND)
        return np.column_stack([np.vstack([values.max(axis=0), values[kept]]), [-1, *seconds]])
    values = values.astype(np.float32)
    if source.keep == "frames":
        count = min(len(values), source.max_rows)
        return _unit(np.add.reduceat(_unit(values), np.arange(count) * len(values) // count))
    return (_unit(values) if source.keep == "unit-mean" else values).mean(axis=0, keepdims=True)


def _spread(length: int, most: int) -> np.ndarray:
    count = min(length, most)
    return ((np.arange(count) + 0.5) * length / count).astype(int)


def _unit(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)
