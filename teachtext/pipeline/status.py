"""What the cache holds for a dataset."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from teachtext.base.errors import InputError, StorageError
from teachtext.base.kinds import count_kinds
from teachtext.base.tables import decoded
from teachtext.datasets.catalog import Catalog, Pins
from teachtext.datasets.dataset import SPLITS, Dataset, Video
from teachtext.datasets.inventory import Inventory, Survey
from teachtext.datasets.scan import Scan
from teachtext.pipeline.plan import Plan
from teachtext.pipeline.shards import waits_for_shards
from teachtext.store.cache import Cache
from teachtext.store.feature import count_states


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
        hashed = [Video(video, key) for video, key in inventory.keys_by_name().items() if key]
        dataset, unhashed = replace(dataset, videos=hashed), len(inventory.names) - len(hashed)
    else:
        changed = inventory.count_changed(dataset.video_table)
    pending = Pins.from_labels(catalog.specs(name, "pending"))
    waiting = _coverage(Plan(Scan(dataset), pending, cache, every_segment=True), unhashed) if pending.labelled() else {}
    plan = Plan(Scan(dataset), catalog.pins(name), cache, every_segment=True)
    failures = [{"video": failure["video"], "reason": failure["reason"]} for failure in plan.failures({})]
    table, unread = dataset.video_table, "it could not be read at the last extract, which tries it again"
    keyless = table.take(np.flatnonzero(table.among("key", [""])))
    failures += [{"video": video.name, "reason": unread} for video in keyless]
    splits = table.split_counts()
    return {
        "dataset": dataset.name,
        "videos": len(table) + unhashed,
        "files": count_kinds(inventory.names if unhashed else decoded(table.column("name"))),
        "changed_videos": changed,
        "captions": len(dataset.captions),
        "splits": {split: splits[split] for split in SPLITS},
        "features": _coverage(plan, unhashed),
        "pending": waiting,
        "unreachable": inventory.unreachable(),
        "failures": failures,
    }


def _coverage(plan: Plan, unhashed_videos: int) -> dict[str, dict[str, int]]:
    features = {}
    for label, spec in plan.pins.labelled().items():
        census = plan.census[spec.key]
        counts = count_states(census.states)
        if label.startswith("experts/"):
            counts["missing"] += unhashed_videos
        features[label] = {**counts, "width": census.width, "bytes": census.size}
    return features


def _inventory(dataset: Dataset, cache: Cache) -> Inventory:
    """What is in the dataset's folders now. A video that has not been hashed as it is has the key ""."""
    with suppress(InputError):  # The next extract says what is wrong with them.
        return Survey(dataset.source, dataset).hashed(cache.fingerprints, only=lambda name: False)
    return Inventory()
