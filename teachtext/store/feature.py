"""Read a feature's folder: the state of many items at once, and their rows."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from teachtext.base.errors import StorageError
from teachtext.base.files import UNIQUE, visible
from teachtext.base.keys import BINARY_KEY, KeyIndex, binary_keys, hex_keys
from teachtext.store.segment import DamagedSegmentError, Rows, Segment

log = logging.getLogger(__name__)

# An item that several segments know has the highest of its states.
MISSING, FAILED, ABSENT, CACHED = range(4)


def count_states(states: np.ndarray) -> dict[str, int]:
    names = {"cached": CACHED, "absent": ABSENT, "failed": FAILED, "missing": MISSING}
    return {name: int(np.count_nonzero(states == state)) for name, state in names.items()}


@dataclass
class Census:
    """The state of each slot of a `KeyIndex` in one feature, and by key why the failed ones failed.

    `width` and `size` are those of the segments that were read.
    """

    states: np.ndarray
    failed: dict[str, str] = field(default_factory=dict)
    width: int = 0
    size: int = 0


def take_census(folder: Path, items: KeyIndex, every_segment: bool = False) -> Census:
    """It holds one segment's keys at a time, and stops once all items have rows, unless told to see `every_segment`."""
    census = Census(np.full(len(items), MISSING, np.int8))
    states, reasons, without_rows = census.states, {}, len(items)
    for segment in _sound_segments(folder) if without_rows or every_segment else ():
        census.width, census.size = max(census.width, segment.width), census.size + segment.size
        slots = items.find(segment.keys)
        stored = np.where(np.diff(segment.offsets) > 0, CACHED, ABSENT)
        news = np.flatnonzero(slots >= 0)
        news = news[stored[news] > states[slots[news]]]
        states[slots[news]] = stored[news]
        without_rows -= int(np.count_nonzero(stored[news] == CACHED))
        reasons.update(segment.failed)
        if not (without_rows or every_segment):
            break
    for (key, reason), slot in zip(reasons.items(), items.find(binary_keys(reasons)).tolist(), strict=True):
        if slot >= 0 and states[slot] == MISSING:
            states[slot], census.failed[key] = FAILED, reason
    return census


class _Places(NamedTuple):
    """For each slot of `keys`: its item's length, and its place among the items of all segments in a row.

    `starts` has the first such place of each segment.
    """

    keys: KeyIndex
    lengths: np.ndarray
    places: np.ndarray
    starts: np.ndarray


class Feature:
    """What the cache held for one spec when it was opened.

    An item is stored (with rows, or absent), failed (with a reason), or not yet extracted. The oldest copy of an item
    wins, so that a later duplicate changes nobody's values. Only an absent item can be replaced, by one with rows.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.segments = folder, sorted(_sound_segments(folder), key=lambda segment: segment.path.name)
        self.width: int = max((segment.width for segment in self.segments), default=0)
        self._later: Feature | None = None

    def lengths_of(self, keys: Iterable[str]) -> np.ndarray:
        """Each item's number of rows, or -1 if it is not stored."""
        slots = self._places.keys.find(binary_keys(keys))
        lengths = np.full(len(slots), -1)
        lengths[slots >= 0] = self._places.lengths[slots[slots >= 0]]
        return lengths

    @cached_property
    def lengths(self) -> dict[str, int]:
        """That of every stored item, segment by segment. It is for single look-ups, and takes 120 bytes an item."""
        keys = [key for segment in reversed(self.segments) for key in hex_keys(segment.keys)]
        return dict(zip(keys, self.lengths_of(keys).tolist(), strict=True))

    @cached_property
    def failed(self) -> dict[str, str]:
        reasons = {key: reason for segment in self.segments for key, reason in segment.failed.items()}
        lengths = self.lengths_of(reasons) if reasons else ()
        return {key: reason for (key, reason), length in zip(reasons.items(), lengths, strict=True) if length < 0}

    def missing(self, keys: Iterable[str]) -> list[str]:
        """The keys that are not yet extracted."""
        listed = list(keys)
        return [listed[position] for position in np.flatnonzero(self._states(listed) == MISSING).tolist()]

    def coverage(self, keys: Iterable[str]) -> dict[str, int]:
        """How many of the keys are in each state."""
        return count_states(self._states(list(keys)))

    def read(self, keys: Sequence[str], mapped: bool = False) -> Iterator[tuple[int, Rows]]:
        """Yield (position in `keys`, rows) for each key that has rows. It reads only their segments, one at a time.

        `mapped` suits many reads of a few items. Its rows keep a file open until they are dropped.
        """
        moved: list[int] = []
        for segment, positions, indices in self._by_segment(keys):
            try:
                yield from zip(positions, segment.rows(indices, mapped), strict=True)
            except DamagedSegmentError as error:
                if segment.path.exists():
                    set_aside(segment.path)
                    raise StorageError(f"{error}. Run teachtext extract again to recompute its items.") from error
                moved += positions
        if moved:  # A compaction has merged their segments since this feature was opened.
            again = [keys[position] for position in moved]
            if not self._later or (self._later.lengths_of(again) <= 0).any():
                self._later = Feature(self.folder)
            if (self._later.lengths_of(again) <= 0).any():
                raise StorageError(f"Items left {self.folder} while they were read. Run teachtext extract again.")
            yield from ((moved[position], rows) for position, rows in self._later.read(again, mapped))

    def _states(self, keys: Sequence[str]) -> np.ndarray:
        lengths = self.lengths_of(keys)
        states = np.select([lengths > 0, lengths == 0], [CACHED, ABSENT], MISSING)
        if self.failed:
            states[[position for position, key in enumerate(keys) if key in self.failed]] = FAILED
        return states

    def _by_segment(self, keys: Sequence[str]) -> Iterator[tuple[Segment, list[int], np.ndarray]]:
        """Each segment that has rows of the keys, with their positions in `keys` and their indices in it."""
        index, lengths, places, starts = self._places
        slots = index.find(binary_keys(keys))
        positions = np.flatnonzero(slots >= 0)
        positions = positions[lengths[slots[positions]] > 0]
        found = places[slots[positions]]
        numbers = starts.searchsorted(found, side="right") - 1
        order = numbers.argsort(kind="stable")
        for part in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else ():
            number = numbers[part[0]]
            yield self.segments[number], positions[part].tolist(), found[part] - starts[number]

    @cached_property
    def _places(self) -> _Places:
        keys = np.concatenate([np.empty(0, BINARY_KEY), *(segment.keys for segment in self.segments)])
        lengths = np.concatenate([np.empty(0, int), *(np.diff(segment.offsets) for segment in self.segments)])
        absent_last = (lengths == 0).argsort(kind="stable")
        index = KeyIndex(keys[absent_last])
        places = absent_last[index.firsts]
        starts = np.cumsum([0, *(len(segment.keys) for segment in self.segments)])
        return _Places(index, lengths[places], places, starts)


def segment_paths(feature_folder: Path) -> list[Path]:
    return visible(feature_folder / "segments", f"{UNIQUE}.zarr")


def set_aside(segment: Path) -> None:
    """Hide a damaged segment, so that its items are computed again. A read-only cache stays as it is."""
    with suppress(OSError):
        segment.rename(segment.with_name(f".damaged-{segment.name}"))


def _sound_segments(folder: Path) -> Iterator[Segment]:
    """Open a folder's segments, and look again for as long as a compaction is seen to move them."""
    seen: set[Path] = set()
    while True:
        listed = segment_paths(folder)
        for path in listed:
            if path in seen:
                continue
            seen.add(path)
            try:
                yield Segment(path)
            except DamagedSegmentError as error:
                if path.exists():
                    log.warning("%s. Its items count as not extracted.", error)
                    set_aside(path)
        if set(listed) <= set(segment_paths(folder)):
            return
