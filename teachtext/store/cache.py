"""The cache: one folder of segments per spec, shared by any number of readers and writers."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from teachtext.base.errors import StorageError
from teachtext.base.files import read_record, visible, write_record
from teachtext.store.segment import DamagedSegmentError, Rows, Segment, write_segment
from teachtext.store.spec import Spec

log = logging.getLogger(__name__)


class Feature:
    """What the cache held for one spec when it was opened.

    An item is stored (with rows, or absent), failed (with a reason), or not yet extracted.
    """

    def __init__(self, folder: Path) -> None:
        self.segments: list[Segment] = []
        for path in visible(folder / "segments"):
            try:
                self.segments.append(Segment(path))
            except DamagedSegmentError as error:
                log.warning("%s. Its items count as not extracted.", error)
                _set_aside(path)
        # The oldest copy of an item wins, so that a later duplicate changes nobody's values.
        self._places: dict[str, tuple[Segment, int]] = {}
        self.lengths: dict[str, int] = {}
        for segment in reversed(self.segments):
            self._places.update((key, (segment, index)) for index, key in enumerate(segment.keys))
            self.lengths.update(zip(segment.keys, (segment.offsets[1:] - segment.offsets[:-1]).tolist(), strict=True))
        self.failed = {
            key: reason
            for segment in self.segments
            for key, reason in segment.failed.items()
            if key not in self.lengths
        }
        self.width: int = max((segment.width for segment in self.segments), default=0)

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

    def read(self, keys: Sequence[str]) -> Iterator[tuple[int, Rows]]:
        """Yield (position in `keys`, rows) for each key that has rows, holding one segment at a time."""
        wanted = defaultdict(list)
        for position, key in enumerate(keys):
            if self.lengths.get(key):
                segment, index = self._places[key]
                wanted[segment].append((position, index))
        for segment, places in wanted.items():
            try:
                values, times = segment.read("values"), segment.read("times")
            except DamagedSegmentError as error:
                _set_aside(segment.path)
                raise StorageError(f"{error}. Run teachtext extract again to recompute its items.") from error
            offsets = segment.offsets.tolist()
            for position, index in places:
                rows = slice(offsets[index], offsets[index + 1])
                yield position, Rows(values[rows], times[rows] if segment.timed else None)


@dataclass(frozen=True)
class Cache:
    """The folder that holds features, file hashes and encoders that teachtext made or converted."""

    root: Path

    @property
    def fingerprints(self) -> Path:
        return self.root / "fingerprints"

    def feature_folder(self, spec: Spec) -> Path:
        return self.root / "features" / spec.key

    def encoder_folder(self, revision: str) -> Path:
        return self.root / "encoders" / revision

    def open(self, spec: Spec) -> Feature:
        return Feature(self.feature_folder(spec))

    def write(self, spec: Spec, items: Mapping[str, Rows], failed: Mapping[str, str] | None = None) -> None:
        """Add one segment."""
        folder = self.feature_folder(spec)
        if not (folder / "spec.json").exists():
            write_record(folder / "spec.json", "spec", asdict(spec), indent=2)
        write_segment(folder / "segments", items, failed or {})

    def videos_that_trained(self, spec: Spec) -> set[str]:
        """The keys of the videos whose captions trained this spec's encoder, or one that it builds on."""
        path = self.encoder_folder(spec.checkpoint.revision) / "encoder.json"
        own = set(read_record(path, "encoder")["trained_on"]) if path.exists() else set()
        return own | self.videos_that_trained(spec.base) if spec.base else own


def _set_aside(segment: Path) -> None:
    """Hide a damaged segment, so that its items are computed again. A read-only cache stays as it is."""
    with suppress(OSError):
        segment.rename(segment.with_name(f".damaged-{segment.name}"))
