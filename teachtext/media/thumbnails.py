"""Small versions of frames, and how much two of them differ."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from teachtext.media.pictures import Pictures
from teachtext.media.timeline import Timeline

SIDE = 32
# A cell of a thumbnail starts to count as changed at the first of these levels of 255, and counts fully at the second.
NOISE, CHANGED = 4, 24
SAME = 0.02  # Up to this share of the cells, a change is none.
# Each thread reads the file's packets from the start, which has to be worth its while.
PIXELS_PER_THREAD = 30e6
MAX_THREADS = 8

Look = Callable[[Iterable[int]], dict[int, np.ndarray]]
"""Gives the thumbnails at these positions of one video's timeline."""


def read_thumbnails(
    path: Path, timeline: Timeline, positions: Iterable[int], threads: int, tick: Callable[[], None]
) -> dict[int, np.ndarray]:
    """The thumbnail at each position. Of key frames with the same bytes, only the first is decoded."""
    first_with: dict[tuple[int, int], int] = {}
    sources = {}
    for position in positions:
        content = timeline.sizes[position], timeline.checksums[position]
        sources[position] = first_with.setdefault(content, position) if timeline.is_key[position] else position

    def read(wanted: np.ndarray) -> dict[int, np.ndarray]:
        pictures, scaler = Pictures(timeline, wanted.tolist(), threads=1), VideoReformatter()
        both_passes = chain(pictures.read(path, True, tick), pictures.read(path, False, tick))
        return {picture.wanted: thumbnail(picture.frame, scaler) for picture in both_passes}

    # FFmpeg's own threads share out frames that follow each other, which key frames do not.
    wanted = np.unique(np.fromiter(sources.values(), int))
    worthwhile = 1 + int(len(wanted) * timeline.pixels / PIXELS_PER_THREAD)
    parts = min(threads, worthwhile, MAX_THREADS) if timeline.stamps_are_true else 1
    found = {}
    with ThreadPoolExecutor(parts) as pool:
        for part in pool.map(read, np.array_split(wanted, parts)):
            found.update(part)
    return {position: found[source] for position, source in sources.items()}


def thumbnail(frame: av.VideoFrame, scaler: VideoReformatter) -> np.ndarray:
    """(3, SIDE, SIDE) YUV."""
    return scaler.reformat(frame, SIDE, SIDE, "yuv444p", interpolation="AREA", threads=1).to_ndarray().copy()


def change(one: np.ndarray, other: np.ndarray) -> float:
    """The share of the picture that differs between two thumbnails."""
    levels = np.abs(one.astype(np.int16) - other).max(axis=0)
    return float(np.clip((levels - NOISE) / (CHANGED - NOISE), 0, 1).mean())


def colour_change(one: np.ndarray, other: np.ndarray) -> float:
    """The share of the cells that would have to change colour to give the other's histogram. Motion leaves it low."""
    return float(np.abs(_histogram(one) - _histogram(other)).sum() / (2 * SIDE**2))


def _histogram(cells: np.ndarray) -> np.ndarray:
    """8 levels of brightness by 16 of each colour axis. Grey lies in the middle of a bin, and not between two."""
    y, u, v = cells.astype(int).reshape(3, -1)
    return np.bincount((y // 32) * 256 + ((u + 8) // 16 % 16) * 16 + (v + 8) // 16 % 16, minlength=8 * 16 * 16)
