"""What the cache holds for a dataset."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from teachtext.base.fingerprints import fingerprint
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import SPLITS, Dataset, Video
from teachtext.datasets.scan import Scan
from teachtext.pipeline.plan import Plan
from teachtext.pipeline.shards import waits_for_shards
from teachtext.store.cache import Cache


def dataset_status(dataset: Dataset, pins: Pins, cache: Cache) -> dict[str, Any]:
    """Coverage and size of each feature, and the failures on record. It reads no video and loads no model."""
    unhashed = 0
    if waits_for_shards(dataset):
        names = [video.name for video in dataset.videos]
        found, _ = fingerprint(Path(dataset.source["videos"]), names, cache.fingerprints, only=lambda name: False)
        hashed = [Video(name, found[name].key) for name in names if name in found]
        dataset, unhashed = replace(dataset, videos=hashed), len(names) - len(hashed)
    plan = Plan(Scan(dataset), pins, cache)
    features = {}
    for label, spec in pins.labelled().items():
        feature = plan.features[spec.key]
        size = sum(segment.size for segment in feature.segments)
        features[label] = {**feature.coverage(plan.items[spec.key]), "width": feature.width, "bytes": size}
        features[label]["missing"] += unhashed if label.startswith("experts/") else 0
    failures = [{"video": own["video"], "reason": own["reason"]} for own in plan.failures({})]
    unread = "it could not be read at the last extract, which tries it again"
    failures += [{"video": video.name, "reason": unread} for video in dataset.videos if not video.key]
    return {
        "dataset": dataset.name,
        "videos": len(dataset.videos) + unhashed,
        "captions": len(dataset.captions),
        "splits": {split: sum(video.split == split for video in dataset.videos) for split in SPLITS},
        "features": features,
        "failures": failures,
    }
