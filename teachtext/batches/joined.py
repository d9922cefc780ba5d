"""Several datasets' imports of one feature, read as one."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from teachtext.store.cache import Cache
from teachtext.store.feature import Feature
from teachtext.store.segment import Rows
from teachtext.store.spec import Spec


class JoinedImports(Feature):
    """An item comes from the first import that has it, at the scale of the first of all."""

    def __init__(self, cache: Cache, specs: Sequence[Spec]) -> None:
        self._specs, self._parts = specs, [cache.open(spec) for spec in specs]
        self.segments = [segment for part in self._parts for segment in part.segments]
        self.failed, self.width = {}, self._parts[0].width

    def lengths_of(self, keys: Iterable[str]) -> np.ndarray:
        listed = list(keys)
        lengths = [part.lengths_of(listed) for part in self._parts]
        return np.select([own >= 0 for own in lengths], lengths, -1)

    def read(self, keys: Sequence[str], mapped: bool = False) -> Iterator[tuple[int, Rows]]:
        waiting = np.ones(len(keys), bool)
        for spec, part in zip(self._specs, self._parts, strict=True):
            stored = part.lengths_of(keys) >= 0
            positions = np.flatnonzero(waiting & stored).tolist()
            waiting &= ~stored
            for at, rows in part.read([keys[position] for position in positions], mapped):
                yield positions[at], rescaled(rows, spec, self._specs[0])


def rescaled(rows: Rows, stored: Spec, wanted: Spec) -> Rows:
    """Each import is stored times a power of two of its own, and a model knows that of its input."""
    shift = wanted.settings.get("exponent", 0) - stored.settings.get("exponent", 0)
    return rows._replace(values=np.ldexp(rows.values.astype(float), shift)) if shift else rows
