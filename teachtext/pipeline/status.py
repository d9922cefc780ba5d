"""What the cache holds for a dataset."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from teachtext.base.errors import InputError, StorageError
from teachtext.base.kinds import count_kinds
from teachtext.datasets.catalog import Catalog, Pins
from teachtext.datasets.dataset import SPLITS, Dataset, Video
from teachtext.datasets.inventory import Inventory, Survey
from teachtext.datasets.scan import Scan
from teachtext.pipeline.plan import Plan
from teachtext.pipeline.shards import waits_for_shards
from teachtext.store.cache import Cache


def datasets_status(catalog: Catalog, cache: Cache, name: str | None) -> dict[str, list[dict[str, Any]]]:
    """The status of the named dataset, or of all. Among all, a damaged one is listed apart and stops no other."""
    if name:
        return {"datasets": [_dataset_status(catalog, cache, name)], "damaged_datasets": []}
    sound, damaged = [], []
    for each in catalog.names():
        try:
            sound.append(_dataset_status(catalog, cache, each))
        except (StorageError, OSError) as error:
            damaged.append({"dataset": each, "error": str(error)})
    return {"datasets": sound, "damaged_datasets": damaged}


def _dataset_status(catalog: Catalog, cache: Cache, name: str) -> dict[str, Any]:
    """Coverage and size of each feature, and the failures on record. It reads no video and loads no model."""
    dataset = catalog.load(name)
    inventory, unhashed, changed = _inventory(dataset, cache), 0, 0
    if waits_for_shards(dataset):
        hashed = [Video(video, key) for video, key in inventory.keys.items() if key]
        dataset, unhashed = replace(dataset, videos=hashed), len(inventory.keys) - len(hashed)
    else:
        recorded = {video.name: video.key for video in dataset.videos}
        changed = sum(recorded.get(video) not in (key, "") for video, key in inventory.keys.items())
    pending = Pins.from_labels(catalog.specs(name, "pending"))
    plan = Plan(Scan(dataset), catalog.pins(name), cache)
    failures = [{"video": failure["video"], "reason": failure["reason"]} for failure in plan.failures({})]
    unread = "it could not be read at the last extract, which tries it again"
    failures += [{"video": video.name, "reason": unread} for video in dataset.videos if not video.key]
    return {
        "dataset": dataset.name,
        "videos": len(dataset.videos) + unhashed,
        "files": count_kinds(inventory.keys if unhashed else (video.name for video in dataset.videos)),
        "changed_videos": changed,
        "captions": len(dataset.captions),
        "splits": {split: sum(video.split == split for video in dataset.videos) for split in SPLITS},
        "features": _coverage(plan, unhashed),
        "pending": _coverage(Plan(Scan(dataset), pending, cache), unhashed) if pending.labelled() else {},
        "unreachable": inventory.unreachable(),
        "failures": failures,
    }


def _coverage(plan: Plan, unhashed_videos: int) -> dict[str, dict[str, int]]:
    features = {}
    for label, spec in plan.pins.labelled().items():
        feature = plan.features[spec.key]
        counts = feature.coverage(plan.items[spec.key])
        if label.startswith("experts/"):
            counts["missing"] += unhashed_videos
        features[label] = {**counts, "width": feature.width, "bytes": sum(segment.size for segment in feature.segments)}
    return features


def _inventory(dataset: Dataset, cache: Cache) -> Inventory:
    """What is in the dataset's folders now. A video that has not been hashed as it is has the key ""."""
    with suppress(InputError):  # The next extract says what is wrong with them.
        return Survey(dataset.source, dataset).hashed(cache.fingerprints, only=lambda name: False)
    return Inventory()
