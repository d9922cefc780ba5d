"""The cache: one folder of segments per spec, shared by any number of readers and writers."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from teachtext.base.errors import StorageError
from teachtext.base.files import KEY, UNIQUE, read_record, visible, write_record
from teachtext.store import workspaces
from teachtext.store.segment import DamagedSegmentError, Rows, Segment, write_segment
from teachtext.store.spec import Spec

log = logging.getLogger(__name__)


class Feature:
    """What the cache held for one spec when it was opened.

    An item is stored (with rows, or absent), failed (with a reason), or not yet extracted.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.segments = folder, _open_segments(folder)
        # The oldest copy of an item wins, so that a later duplicate changes nobody's values. Only an absent
        # item can be replaced, by one with rows.
        self.lengths: dict[str, int] = {}
        for segment in reversed(self.segments):
            lengths = np.diff(segment.offsets)
            for index in np.flatnonzero(lengths == 0):
                lengths[index] = self.lengths.get(segment.keys[index], 0)
            self.lengths.update(zip(segment.keys, lengths.tolist(), strict=True))
        self.failed = {
            key: reason
            for segment in self.segments
            for key, reason in segment.failed.items()
            if key not in self.lengths
        }
        self.width: int = max((segment.width for segment in self.segments), default=0)

    @cached_property
    def _places(self) -> dict[str, tuple[Segment, int]]:
        """Where each item that has rows lies."""
        return {
            segment.keys[index]: (segment, index)
            for segment in reversed(self.segments)
            for index in np.flatnonzero(np.diff(segment.offsets)).tolist()
        }

    def missing(self, keys: Iterable[str]) -> list[str]:
        """The keys that are not yet extracted."""
        return [key for key in keys if key not in self.lengths and key not in self.failed]

    def coverage(self, keys: Iterable[str]) -> dict[str, int]:
        """How many of the keys are in each state."""
        counts = dict.fromkeys(("cached", "absent", "failed", "missing"), 0)
        for key in keys:
            if key in self.lengths:
                counts["cached" if self.lengths[key] else "absent"] += 1
            else:
                counts["failed" if key in self.failed else "missing"] += 1
        return counts

    def read(self, keys: Sequence[str], mapped: bool = False) -> Iterator[tuple[int, Rows]]:
        """Yield (position in `keys`, rows) for each key that has rows, holding one segment at a time.

        `mapped` suits many reads of a few items. Its rows keep a file open until they are dropped.
        """
        wanted = defaultdict(list)
        for position, key in enumerate(keys):
            if self.lengths.get(key):
                segment, index = self._places[key]
                wanted[segment].append((position, index))
        moved: list[int] = []
        for segment, places in wanted.items():
            positions, indices = zip(*places, strict=True)
            try:
                yield from zip(positions, segment.rows(indices, mapped), strict=True)
            except DamagedSegmentError as error:
                if segment.path.exists():
                    set_aside(segment.path)
                    raise StorageError(f"{error}. Run teachtext extract again to recompute its items.") from error
                moved += positions
        if moved:  # A compaction has merged their segments since this feature was opened.
            now, again = Feature(self.folder), [keys[position] for position in moved]
            if now.missing(again):
                raise StorageError(f"Items left {self.folder} while they were read. Run teachtext extract again.")
            self._places.update((key, now._places[key]) for key in self._places.keys() & now._places.keys())
            yield from ((moved[position], rows) for position, rows in now.read(again, mapped))


def segment_paths(feature_folder: Path) -> list[Path]:
    return visible(feature_folder / "segments", f"{UNIQUE}.zarr")


def _open_segments(folder: Path) -> list[Segment]:
    """Open a folder's sound segments, and look again for as long as a compaction is seen to move them."""
    opened: dict[Path, Segment | None] = {}
    while True:
        listed = segment_paths(folder)
        for path in listed:
            if path not in opened:
                opened[path] = None
                try:
                    opened[path] = Segment(path)
                except DamagedSegmentError as error:
                    if path.exists():
                        log.warning("%s. Its items count as not extracted.", error)
                        set_aside(path)
        if set(listed) <= set(segment_paths(folder)):
            return [segment for path in listed if (segment := opened[path])]


@dataclass(frozen=True)
class Cache:
    """The folder that holds features, file hashes and encoders that teachtext made or converted."""

    root: Path

    @property
    def fingerprints(self) -> Path:
        return self.root / "fingerprints"

    @property
    def features(self) -> Path:
        return self.root / "features"

    def feature_folders(self) -> list[Path]:
        return visible(self.features, f"[^.].*-{KEY}")

    def feature_folder(self, spec: Spec) -> Path:
        return self.features / spec.key

    def encoder_folder(self, revision: str) -> Path:
        return self.root / "encoders" / revision

    def open(self, spec: Spec) -> Feature:
        return Feature(self.feature_folder(spec))

    def write(self, spec: Spec, items: Mapping[str, Rows], failed: Mapping[str, str] | None = None) -> None:
        """Add one segment."""
        write_segment(self.prepare(spec), items, failed or {})

    def prepare(self, spec: Spec) -> Path:
        """Make the folder for a spec's segments, and check that this user may write there."""
        folder = self.feature_folder(spec)
        nearest = next(path for path in (folder / "segments", folder, *folder.parents) if path.exists())
        if not os.access(nearest, os.W_OK):
            raise StorageError(
                f"Features are missing, and you may not write to {nearest}. Ask its owner to extract them or to let "
                "your group write there, or use another --cache."
            )
        (folder / "segments").mkdir(parents=True, exist_ok=True)
        if not (folder / "spec.json").exists():
            write_record(folder / "spec.json", "spec", asdict(spec), indent=2)
        return folder / "segments"

    def register(self, workspace: Path) -> None:
        """Record that a workspace uses this cache, so that prune asks it."""
        workspaces.register(self.root, workspace)

    def videos_seen_by(self, spec: Spec, role: str = "trained_on") -> set[str]:
        """The videos whose captions this spec's encoder, or one it builds on, was "trained_on" or "selected_on"."""
        folder = self.encoder_folder(spec.checkpoint.revision)
        videos = set(getattr(encoder_history(folder), role))
        return videos | self.videos_seen_by(spec.base, role) if spec.base else videos


@dataclass(frozen=True)
class EncoderHistory:
    """The keys of the videos whose captions shaped an encoder."""

    trained_on: Sequence[str]
    selected_on: Sequence[str] = ()


def encoder_history(folder: Path) -> EncoderHistory:
    path = folder / "encoder.json"
    remedy = f"Restore it from a backup, or delete {folder} and make that encoder again with extract or tune-text."
    return read_record(path, "encoder", EncoderHistory, remedy) if path.exists() else EncoderHistory(trained_on=())


def set_aside(segment: Path) -> None:
    """Hide a damaged segment, so that its items are computed again. A read-only cache stays as it is."""
    with suppress(OSError):
        segment.rename(segment.with_name(f".damaged-{segment.name}"))
