"""Collect finished items into segments."""

import time

from teachtext.base.files import SAVE_SECONDS
from teachtext.store.cache import Cache
from teachtext.store.segment import SEGMENT_BYTES, Rows
from teachtext.store.spec import Spec

# A process whose first items someone waits for lowers this. The wait doubles with each segment, up to SAVE_SECONDS.
first_save_seconds = SAVE_SECONDS


class SegmentWriter:
    """Writes a segment when it is large enough or has waited long enough, and on leaving a `with` block."""

    def __init__(self, cache: Cache, spec: Spec) -> None:
        self.cache, self.spec = cache, spec
        self.items: dict[str, Rows] = {}
        self.failed: dict[str, str] = {}
        self.size, self.saved_at = 0, time.monotonic()
        self.wait = first_save_seconds

    def __enter__(self) -> SegmentWriter:
        return self

    def __exit__(self, *error: object) -> None:
        self.save()

    def add(self, key: str, rows: Rows) -> None:
        self.items[key] = rows
        self.size += rows.values.nbytes
        if self.size >= SEGMENT_BYTES:
            self.save()

    def save_if_due(self) -> None:
        if (self.items or self.failed) and time.monotonic() - self.saved_at >= min(self.wait, SAVE_SECONDS):
            self.save()

    def save(self) -> None:
        items, failed = self.items, self.failed
        self.items, self.failed, self.size, self.saved_at = {}, {}, 0, time.monotonic()
        if items or failed:
            self.cache.write(self.spec, items, failed)
            self.wait *= 2
