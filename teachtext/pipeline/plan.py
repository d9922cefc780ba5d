"""What the cache has and lacks for a dataset. Nothing here loads a model or writes anything."""

from typing import Any

from teachtext.base.files import text_key
from teachtext.datasets.catalog import Pins
from teachtext.datasets.scan import Scan
from teachtext.pipeline.shards import Shard
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

EVERYTHING = Shard()


class Plan:
    """One shard's distinct videos and captions by key, and for each spec's key the items to compute."""

    def __init__(
        self, scan: Scan, pins: Pins, cache: Cache, shard: Shard = EVERYTHING, retry_failed: bool = False
    ) -> None:
        self.scan, self.pins, self.cache, self.shard = scan, pins, cache, shard
        self.shard_videos = [video for video in scan.dataset.videos if shard.owns(video.name)]
        self.videos = {video.key: video.name for video in self.shard_videos if video.key}
        self.texts = {text_key(text): text for text in scan.dataset.texts if shard.owns(text)} if pins.text else {}
        self.specs = {spec.key: spec for spec in pins.labelled().values()}
        self.features = {key: cache.open(spec) for key, spec in self.specs.items()}
        self.items = {spec.key: self.videos for spec in pins.experts.values()}
        self.items.update({spec.key: self.texts for spec in pins.text.values()})
        self.todo: dict[str, list[str]] = {key: [] for key in self.specs}
        for key, feature in self.features.items():
            if not self.specs[key].is_imported:
                self.todo[key] = feature.missing(self.items[key])
                self.todo[key] += [item for item in feature.failed if retry_failed and item in self.items[key]]

    def video_work(self) -> dict[str, list[Spec]]:
        """The specs to compute, by the name of the video."""
        work: dict[str, list[Spec]] = {}
        for key, spec in {spec.key: spec for spec in self.pins.experts.values()}.items():
            for item in self.todo[key]:
                work.setdefault(self.videos[item], []).append(spec)
        return work

    def text_work(self) -> dict[str, list[str]]:
        """The captions to encode, by the embedding's name. In alphabetical order, those that start alike meet."""
        names = {spec.key: name for name, spec in self.pins.text.items()}
        return {
            name: sorted(map(self.texts.__getitem__, self.todo[key])) for key, name in names.items() if self.todo[key]
        }

    def reopen(self) -> None:
        """See what the work has added."""
        self.features.update({key: self.cache.open(self.specs[key]) for key, items in self.todo.items() if items})

    def report(self, failed_now: dict[str, str] | None) -> dict[str, Any]:
        """Counts of distinct items for each feature, and every failed video. None means that nothing was run."""
        features = {}
        for label, spec in self.pins.labelled().items():
            feature, todo = self.features[spec.key], self.todo[spec.key]
            state, new = feature.coverage(self.items[spec.key]), feature.coverage(todo)
            is_expert = label.startswith("experts/")
            unread = sum(video.name in self.scan.unread for video in self.shard_videos) if is_expert else 0
            features[label] = {
                "computed": new["cached"],
                "cached": state["cached"] - new["cached"],
                "absent": state["absent"],
                "failed": state["failed"] + unread + (-new["failed"] if failed_now is None else new["missing"]),
                **({"to_compute": len(todo)} if failed_now is None else {}),
            }
        failures = self.failures(failed_now or {})
        return {"features": features, "failures": failures, "missing_videos": self.scan.unmatched}

    def failures(self, failed_now: dict[str, str]) -> list[dict[str, Any]]:
        """Every failed video. "new" tells those of this call from those on record."""
        on_record = {key: reason for feature in self.features.values() for key, reason in feature.failed.items()}
        failures = []
        for video in self.shard_videos:
            new = self.scan.unread.get(video.name) or failed_now.get(video.key)
            if reason := new or on_record.get(video.key):
                failures.append({"video": video.name, "reason": reason, "new": bool(new)})
        return failures
