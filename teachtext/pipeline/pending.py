"""Change a dataset's pins so that what worked keeps serving until its replacement is whole."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from teachtext.base.errors import EncoderError, InputError, some
from teachtext.base.keys import KeyIndex, binary_keys
from teachtext.datasets.catalog import Catalog, Pins
from teachtext.datasets.dataset import Dataset
from teachtext.pipeline.items import TextItems, VideoItems
from teachtext.pipeline.shards import waits_for_shards
from teachtext.store.cache import Cache
from teachtext.store.feature import ABSENT, MISSING, segment_paths
from teachtext.store.spec import Spec

log = logging.getLogger(__name__)


class _Write(NamedTuple):
    label: str
    state: str
    old: Spec | None
    new: Spec | None


class PinChange:
    """One job's change to a dataset's specs. It writes only what it changes, and so undoes nothing of other jobs.

    New specs are stored as pending before the work, so that a killed job goes on by the dataset's name alone, and
    prune spares its features.
    """

    def __init__(self, catalog: Catalog, cache: Cache, dataset: str) -> None:
        self._catalog, self._cache, self._dataset = catalog, cache, dataset
        # Pending specs are read first, since they turn into pins.
        self._before = {state: catalog.specs(dataset, state) for state in ("pending", "pins", "leaving")}
        self._writes: list[_Write] = []

    def planned(self, drop: Sequence[str] = ()) -> Pins:
        """The pins that the dataset will have once what is pending is whole, less those to `drop`."""
        kept = Pins.from_labels(self._before["pins"] | self._before["pending"]).without(drop).labelled()
        return Pins.from_labels({label: spec for label, spec in kept.items() if label not in self._before["leaving"]})

    @contextmanager
    def applied(self, wanted: Pins, named: Collection[str], alone: bool) -> Iterator[None]:
        """Move the dataset to the `wanted` pins around the work. `named` are the encoders that the user asked for.

        After an error, a new spec that stored nothing is taken back: an encoder that cannot load must not break
        every later call. A shard is not `alone`, and leaves it for the others.
        """
        self._begin(wanted.labelled(), drops_wait=bool(named))
        try:
            yield
        except EncoderError, InputError:
            if alone:
                self._take_back()
            raise
        self._restore(wanted.labelled(), named)
        self._finish()

    def still_served(self, keys: Collection[str], wanted: Pins) -> set[str]:
        """Those of these videos that have features of a pinned expert that is being replaced."""
        served, index = set[str](), KeyIndex(binary_keys(keys))
        for name, spec in wanted.experts.items():
            old = self._before["pins"].get(f"experts/{name}")
            if keys and old and old.key != spec.key:
                served |= set(index.keys(self._cache.census(old, index).states >= ABSENT))
        return served

    def _begin(self, wanted: dict[str, Spec], drops_wait: bool) -> None:
        planned, pins = self.planned().labelled(), self._before["pins"]
        # With nothing to keep serving, a first extraction can be searched as far as it has come.
        serving = any(self._has_stored(spec) for spec in pins.values())
        for label, spec in wanted.items():
            if spec == planned.get(label):
                continue
            if serving and spec != pins.get(label):
                self._write(label, "pending", spec)
            else:
                self._write(label, "pins", spec)
                self._write(label, "pending", None)
            self._write(label, "leaving", None)
        for label in planned.keys() - wanted.keys():
            self._write(label, "pending", None)
            if drops_wait:
                self._write(label, "leaving", pins.get(label))
            else:
                self._write(label, "pins", None)

    def _write(self, label: str, state: str, spec: Spec | None) -> None:
        old = self._before[state].get(label)
        if spec != old:
            self._catalog.pin(self._dataset, label, spec, state)
            self._writes.append(_Write(label, state, old, spec))

    def _take_back(self) -> None:
        added = [write for write in self._writes if write.state != "leaving"]
        failed = {write.label for write in added if write.new and not self._has_stored(write.new)}
        for label, state, old, new in self._writes:
            was_to_be_replaced = state == "leaving" and bool(failed)
            untouched_since = self._catalog.specs(self._dataset, state).get(label) == new
            if (label in failed or was_to_be_replaced) and untouched_since:
                self._catalog.pin(self._dataset, label, old, state)

    def _restore(self, wanted: dict[str, Spec], named: Collection[str]) -> None:
        """Another job that asked for the same encoder may have failed, and taken it back."""
        if not named:
            return
        present = self._catalog.specs(self._dataset, "pending") | self._catalog.specs(self._dataset, "pins")
        for label, spec in wanted.items():
            if label not in present and _name(label) in named:
                self._catalog.pin(self._dataset, label, spec, "pending")

    def _finish(self) -> None:
        """Pin what is whole. Each job looks after it has written, so the last shard sees the work of all."""
        catalog, name = self._catalog, self._dataset
        if pending := catalog.specs(name, "pending"):
            dataset, pins = catalog.load(name), catalog.specs(name, "pins")
            # An expert and its text tower share a name, and change together.
            held = {
                _name(label)
                for label, spec in pending.items()
                if not self._is_whole(dataset, label, spec, pins.get(label))
            }
            catalog.promote(name, {label: spec for label, spec in pending.items() if _name(label) not in held})
            if held:
                log.warning(
                    "Not in use until every video or caption has them: %s. The dataset keeps the features that it had. "
                    "Let the other shards finish, or mend what failed and run: teachtext extract %s",
                    *(some(sorted(held)), name),
                )
                return
        for label, spec in catalog.specs(name, "leaving").items():
            if catalog.specs(name, "pins").get(label) == spec:
                catalog.pin(name, label, None)
            catalog.pin(name, label, None, "leaving")

    def _is_whole(self, dataset: Dataset, label: str, spec: Spec, replaced: Spec | None) -> bool:
        """Whether a spec has every item of the dataset, or at least every one that the spec it replaces has."""
        if waits_for_shards(dataset):
            return False
        items = VideoItems(dataset) if label.startswith("experts/") else TextItems(dataset, only_captions=True)
        missing = self._cache.census(spec, items.index).states == MISSING
        if missing.any() and replaced:
            missing &= self._cache.census(replaced, items.index).states >= ABSENT
        return not missing.any()

    def _has_stored(self, spec: Spec) -> bool:
        return bool(segment_paths(self._cache.feature_folder(spec)))


def _name(label: str) -> str:
    return label.split("/", 1)[1]
