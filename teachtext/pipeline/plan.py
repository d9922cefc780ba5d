"""What the cache has and lacks for a dataset. Nothing here loads a model or writes anything."""

from typing import Any

from teachtext.base.files import text_key
from teachtext.datasets.catalog import Pins
from teachtext.datasets.scan import Scan
from teachtext.pipeline.shards import Shard
from teachtext.store.cache import Cache, Feature
from teachtext.store.spec import Spec

EVERYTHING = Shard()


class Plan:
    """One shard's distinct videos and captions by key, and for each spec's key the items to compute."""

    def __init__(
        self, scan: Scan, pins: Pins, cache: Cache, shard: Shard = EVERYTHING, retry_failed: bool = False
    ) -> None:
        self.scan, self.pins, self.cache, self.shard = scan, pins, cache, shard
        self.shard_videos = [video for video in scan.dataset.videos if shard.owns(video.name)]
        self.videos: dict[str, str] = {}
        for video in self.shard_videos:
            # Of identical files, one that can be reached is encoded.
            if video.key and (video.key not in self.videos or video.name not in scan.inventory.away):
                self.videos[video.key] = video.name
        captions, sentences = (
            {text_key(text): text for text in texts if shard.owns(text)} if pins.text else {}
            for texts in (scan.dataset.texts, scan.dataset.sentences)
        )
        self.texts = captions | sentences if sentences else captions
        self.specs = {spec.key: spec for spec in pins.labelled().values()}
        self.features = {key: cache.open(spec) for key, spec in self.specs.items()}
        self.items = {spec.key: self.videos for spec in pins.experts.values()}
        self.items.update({spec.key: captions if spec.is_imported else self.texts for spec in pins.text.values()})
        self.todo = {key: self._to_compute(key, retry_failed) for key in self.specs}

    def _to_compute(self, key: str, retry_failed: bool) -> list[str]:
        if self.specs[key].is_imported:
            return []
        feature, items = self.features[key], self.items[key]
        retried = [item for item in _to_retry(self.specs[key], feature) if item in items] if retry_failed else []
        return feature.missing(items) + retried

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
        work = {}
        for key, name in names.items():
            if self.todo[key]:
                work[name] = sorted(self.texts[item] for item in self.todo[key])
        return work

    def reopen(self) -> None:
        """See what the work has added."""
        self.features.update({key: self.cache.open(self.specs[key]) for key, items in self.todo.items() if items})

    def unstored(self) -> set[str]:
        """The items to compute of which the cache has neither rows nor a failure on record."""
        return {item for key, items in self.todo.items() for item in self.features[key].missing(items)}

    def forecast(self) -> dict[str, Any]:
        """What a dry run shows: counts of distinct items for each feature, and every failed video."""
        features = {}
        for label, spec in self.pins.labelled().items():
            counts, todo = self._counts(label, spec), self.todo[spec.key]
            to_retry = self.features[spec.key].coverage(todo)["failed"]
            features[label] = {**counts, "failed": counts["failed"] - to_retry, "to_compute": len(todo)}
        return {"features": features, "failures": self.failures({})}

    def report(self, failed_now: dict[str, str]) -> dict[str, Any]:
        """The same once the work is done. `failed_now` has the reason for each video key that failed in it."""
        features = {}
        for label, spec in self.pins.labelled().items():
            counts = self._counts(label, spec)
            not_on_record = len(self.features[spec.key].missing(self.todo[spec.key]))
            features[label] = {**counts, "failed": counts["failed"] + not_on_record}
        return {"features": features, "failures": self.failures(failed_now)}

    def _counts(self, label: str, spec: Spec) -> dict[str, int]:
        feature = self.features[spec.key]
        total = feature.coverage(self.items[spec.key])
        computed = feature.coverage(self.todo[spec.key])["cached"]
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
        on_record = {key: reason for feature in self.features.values() for key, reason in feature.failed.items()}
        failures = []
        for video in self.shard_videos:
            new = self.scan.inventory.unread.get(video.name) or failed_now.get(video.key)
            if reason := new or on_record.get(video.key):
                failures.append({"video": video.name, "reason": reason, "new": bool(new)})
        return failures


def _to_retry(spec: Spec, feature: Feature) -> list[str]:
    """The items that failed, and those in which no sound was found: that too depends on the decoder."""
    if spec.modality not in ("sound", "speech"):
        return list(feature.failed)
    return [*feature.failed, *(item for item, length in feature.lengths.items() if not length)]
