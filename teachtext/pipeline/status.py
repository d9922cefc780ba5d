"""What the cache holds for a dataset."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from teachtext.base.errors import InputError
from teachtext.base.fingerprints import fingerprint
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import SPLITS, Dataset, Video
from teachtext.datasets.folder import find_videos
from teachtext.datasets.scan import Scan
from teachtext.pipeline.plan import Plan
from teachtext.pipeline.shards import waits_for_shards
from teachtext.store.cache import Cache


def dataset_status(dataset: Dataset, pins: Pins, cache: Cache) -> dict[str, Any]:
    """Coverage and size of each feature, and the failures on record. It reads no video and loads no model."""
    keys, unhashed, changed = _known_keys(dataset, cache), 0, 0
    if waits_for_shards(dataset):
        hashed = [Video(name, key) for name, key in keys.items() if key]
        dataset, unhashed = replace(dataset, videos=hashed), len(keys) - len(hashed)
    else:
        recorded = {video.name: video.key for video in dataset.videos}
        changed = sum(recorded.get(name) not in (key, "") for name, key in keys.items())
    plan = Plan(Scan(dataset), pins, cache)
    features = {}
    for label, spec in pins.labelled().items():
        feature = plan.features[spec.key]
        size = sum(segment.size for segment in feature.segments)
        features[label] = {**feature.coverage(plan.items[spec.key]), "width": feature.width, "bytes": size}
        features[label]["missing"] += unhashed if label.startswith("experts/") else 0
    failures = [{"video": failure["video"], "reason": failure["reason"]} for failure in plan.failures({})]
    unread = "it could not be read at the last extract, which tries it again"
    failures += [{"video": video.name, "reason": unread} for video in dataset.videos if not video.key]
    return {
        "dataset": dataset.name,
        "videos": len(dataset.videos) + unhashed,
        "changed_videos": changed,
        "captions": len(dataset.captions),
        "splits": {split: sum(video.split == split for video in dataset.videos) for split in SPLITS},
        "features": features,
        "failures": failures,
    }


def _known_keys(dataset: Dataset, cache: Cache) -> dict[str, str]:
    """The key of each video that is in the dataset's folder now, or "" if it has not been hashed as it is."""
    if "videos" in dataset.source:
        with suppress(InputError):  # The folder is gone, or empty.
            folder = Path(dataset.source["videos"])
            names = find_videos(folder)
            found, _ = fingerprint(folder, names, cache.fingerprints, only=lambda name: False)
            return {name: found[name].key if name in found else "" for name in names}
    return {}
