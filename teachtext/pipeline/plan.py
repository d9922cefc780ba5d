"""What the cache has and lacks for a dataset. Nothing here loads a model or writes anything."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from teachtext.base.keys import binary_keys
from teachtext.datasets.catalog import Pins
from teachtext.datasets.scan import Scan
from teachtext.pipeline.items import EVERYTHING, Items, TextItems, VideoItems
from teachtext.pipeline.shards import Shard
from teachtext.store.cache import Cache
from teachtext.store.feature import ABSENT, CACHED, FAILED, MISSING, count_states
from teachtext.store.spec import Spec

# Work is listed in rounds, so that neither this process nor a scheduler holds all of it.
VIDEOS_PER_ROUND = 1 << 18
CAPTIONS_PER_ROUND = 1 << 20


class Plan:
    """One shard's distinct videos and texts. By each spec's key, `census` has their states and `todo` is the work.

    Both are arrays over the slots of that spec's `items`. With `every_segment`, a census has the feature's whole size.
    """

    def __init__(
        self,
        scan: Scan,
        pins: Pins,
        cache: Cache,
        shard: Shard = EVERYTHING,
        retry_failed: bool = False,
        every_segment: bool = False,
    ) -> None:
        self.scan, self.pins, self.cache, self.shard = scan, pins, cache, shard
        self.specs = {spec.key: spec for spec in pins.labelled().values()}
        self.videos = VideoItems(scan.dataset, shard, scan.inventory.away)
        # Nothing can give a sentence an imported feature.
        kinds = {spec.is_imported or not scan.dataset.sentences for spec in pins.text.values()}
        texts = {only_captions: TextItems(scan.dataset, shard, only_captions) for only_captions in kinds}
        self.texts = {spec.key: texts[spec.is_imported or not scan.dataset.sentences] for spec in pins.text.values()}
        self.items: dict[str, Items] = {spec.key: self.videos for spec in pins.experts.values()}
        self.items.update(self.texts)
        self.census = {key: cache.census(self.specs[key], own.index, every_segment) for key, own in self.items.items()}
        self.todo = {key: self._to_compute(key, retry_failed) for key in self.specs}

    def _to_compute(self, key: str, retry_failed: bool) -> np.ndarray:
        spec, states = self.specs[key], self.census[key].states
        if spec.is_imported:
            return np.zeros(len(states), bool)
        if not retry_failed:
            return states == MISSING
        # That no sound was found depends on the decoder too.
        return states <= (ABSENT if spec.modality in ("sound", "speech") else FAILED)

    def has_work(self, key: str) -> bool:
        return bool(self.todo[key].any())

    def videos_to_compute(self) -> np.ndarray:
        """For each slot of `videos`, whether some expert has work for it."""
        wanted = np.zeros(len(self.videos.index), bool)
        for spec in self.pins.experts.values():
            wanted |= self.todo[spec.key]
        return wanted

    def video_work(self) -> Iterator[dict[str, list[Spec]]]:
        """For each round, the specs to compute by the name of the video."""
        specs = {spec.key: spec for spec in self.pins.experts.values()}
        for videos in self.videos.rounds(self.videos_to_compute(), VIDEOS_PER_ROUND):
            work: dict[str, list[Spec]] = {video.name: [] for video in videos}
            slots = self.videos.index.find(binary_keys(video.key for video in videos))
            for key, spec in specs.items():
                for position in np.flatnonzero(self.todo[key][slots]).tolist():
                    work[videos[position].name].append(spec)
            yield work

    def text_work(self, key: str) -> Iterator[list[str]]:
        """For each round, the texts that a spec lacks. In alphabetical order, those that start alike meet."""
        return map(sorted, self.texts[key].rounds(self.todo[key], CAPTIONS_PER_ROUND))

    def reopen(self) -> None:
        """See what the work has added."""
        for key in filter(self.has_work, self.specs):
            self.census[key] = self.cache.census(self.specs[key], self.items[key].index)

    def unstored(self) -> set[str]:
        """The items to compute of which the cache has neither rows nor a failure on record."""
        return {item for key in self.specs for item in self.items[key].index.keys(self._unstored(key))}

    def _unstored(self, key: str) -> np.ndarray:
        return self.todo[key] & (self.census[key].states == MISSING)

    def forecast(self) -> dict[str, Any]:
        """What a dry run shows: counts of distinct items for each feature, and every failed video."""
        features = {}
        for label, spec in self.pins.labelled().items():
            counts, todo = self._counts(label, spec), self.todo[spec.key]
            to_retry = count_states(self.census[spec.key].states[todo])["failed"]
            features[label] = {**counts, "failed": counts["failed"] - to_retry, "to_compute": int(todo.sum())}
        return {"features": features, "failures": self.failures({})}

    def report(self, failed_now: dict[str, str]) -> dict[str, Any]:
        """The same once the work is done. `failed_now` has the reason for each video key that failed in it."""
        features = {}
        for label, spec in self.pins.labelled().items():
            counts = self._counts(label, spec)
            features[label] = {**counts, "failed": counts["failed"] + int(self._unstored(spec.key).sum())}
        return {"features": features, "failures": self.failures(failed_now)}

    def _counts(self, label: str, spec: Spec) -> dict[str, int]:
        states = self.census[spec.key].states
        total = count_states(states)
        computed = int(np.count_nonzero(states[self.todo[spec.key]] == CACHED))
        unread = 0
        if label.startswith("experts/"):
            unread = sum(self.shard.owns(name) for name in self.scan.inventory.unread)
        return {
            "computed": computed,
            "cached": total["cached"] - computed,
            "absent": total["absent"],
            "failed": total["failed"] + unread,
        }

    def failures(self, failed_now: dict[str, str]) -> list[dict[str, Any]]:
        """Every failed video. "new" tells those of this call from those on record."""
        on_record = {key: reason for census in self.census.values() for key, reason in census.failed.items()}
        table, unread = self.videos.table, self.scan.inventory.unread
        suspects = table.among("name", unread) | table.among("key", [*failed_now, *on_record])
        failures = []
        for video in table.take(np.flatnonzero(suspects & self.videos.owned)):
            new = unread.get(video.name) or failed_now.get(video.key)
            failures.append({"video": video.name, "reason": new or on_record[video.key], "new": bool(new)})
        return failures
