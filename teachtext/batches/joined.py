"""Several datasets' imports of one feature, read as one."""

from collections.abc import Iterator, Sequence

import numpy as np

from teachtext.store.cache import Cache, Feature
from teachtext.store.segment import Rows
from teachtext.store.spec import Spec


class JoinedImports(Feature):
    """An item comes from the first import that has it, at the scale of the first of all."""

    def __init__(self, cache: Cache, specs: Sequence[Spec]) -> None:
        self._specs, self._parts = specs, [cache.open(spec) for spec in specs]
        self._part_of = {key: part for part in reversed(self._parts) for key in part.lengths}
        self.lengths = {key: part.lengths[key] for key, part in self._part_of.items()}
        self.failed, self.width = {}, self._parts[0].width

    def read(self, keys: Sequence[str], mapped: bool = False) -> Iterator[tuple[int, Rows]]:
        for spec, part in zip(self._specs, self._parts, strict=True):
            positions = [position for position, key in enumerate(keys) if self._part_of.get(key) is part]
            for at, rows in part.read([keys[position] for position in positions], mapped):
                yield positions[at], rescaled(rows, spec, self._specs[0])


def rescaled(rows: Rows, stored: Spec, wanted: Spec) -> Rows:
    """Each import is stored times a power of two of its own, and a model knows that of its input."""
    shift = wanted.settings.get("exponent", 0) - stored.settings.get("exponent", 0)
    return rows._replace(values=np.ldexp(rows.values.astype(float), shift)) if shift else rows
