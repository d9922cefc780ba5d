"""Bring the cache up to date for a dataset."""

import logging
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from teachtext.base.errors import InputError, StorageError, some
from teachtext.base.keys import KeyIndex, binary_keys
from teachtext.base.kinds import kind_of
from teachtext.cluster.compute import Compute
from teachtext.datasets.catalog import Catalog, Pins
from teachtext.datasets.dataset import Dataset, VideoTable
from teachtext.datasets.history import with_history, without_earlier_keys
from teachtext.pipeline.plan import Plan
from teachtext.store.cache import Cache
from teachtext.store.feature import CACHED, MISSING

log = logging.getLogger(__name__)

VIDEOS_PER_TASK = 8192  # Each task starts its decoders anew, which takes as long as 4 clips each.
CAPTIONS_PER_TASK = 16384


def compute_missing(plan: Plan, compute: Compute, workspace: Path) -> dict[str, str]:
    """Encode what the plan lists. Returns the reason for each video key that failed."""
    if not any(map(plan.has_work, plan.specs)):
        return {}
    cache, dataset, inventory = plan.cache, plan.scan.dataset, plan.scan.inventory
    if (count := plan.videos_to_compute().sum()) and not inventory.has_files():
        raise InputError(
            f"{count} videos must be encoded, but the dataset has no folder of videos, or it is gone. "
            "Pass --videos with the folder where they are now."
        )
    for key in filter(plan.has_work, plan.specs):
        cache.prepare(plan.specs[key])

    from teachtext.cluster.connect import connect
    from teachtext.pipeline.text_task import encode_captions
    from teachtext.pipeline.video_task import VideoWork, encode_videos

    failed = {}
    with connect(compute, workspace) as cluster:
        for work in plan.video_work():
            videos = []
            for name, todo in work.items():
                if place_away := inventory.away.get(name):
                    failed[inventory.key_of(name)] = f"{place_away} cannot be reached; run extract once it is back"
                elif (place := dataset.locate(name)) and (file := inventory.file_of(name)):
                    videos.append(VideoWork(Path(*place), file, todo))
            if videos:
                task, specs = partial(encode_videos, cache), plan.pins.experts.values()
                for reasons in cluster.run("videos", "video", task, videos, VIDEOS_PER_TASK, specs):
                    failed.update(reasons)
        for key, name in {spec.key: name for name, spec in plan.pins.text.items()}.items():
            spec = plan.specs[key]
            for texts in plan.text_work(key):
                encode = partial(encode_captions, cache, spec)
                cluster.run(f"text/{name}", "caption", encode, texts, CAPTIONS_PER_TASK, [spec])
    plan.reopen()

    if lacking := plan.unstored() - failed.keys():
        raise StorageError(
            f"The workers finished, but {cache.root} lacks {len(lacking)} of their items. "
            "They must see the cache at that same path. If they do, run this again."
        )
    return failed


def announce_unimported(plan: Plan) -> None:
    """Name the videos that lack an imported feature, as a converted file does. No encoder can make up for it."""
    for name, spec in plan.pins.experts.items():
        if not spec.is_imported:
            continue
        lacking = plan.videos.chosen(plan.census[spec.key].states == MISSING)
        if missing := [video.name for video in lacking if kind_of(video.name) == "video"]:
            log.warning(
                "%s was imported, and lacks %d new or changed videos: %s. Import it again.",
                *(name, len(missing), some(missing)),
            )


def mark_unread(catalog: Catalog, dataset: str, keys: Collection[str]) -> None:
    """Mark the videos that failed for a passing reason, of which the cache has no record.

    Training then leaves them out by name, and does not take them for an extraction that never finished.
    """

    def marked(latest: Dataset) -> Dataset:
        videos = (video._replace(key="") if video.key in keys else video for video in latest.videos)
        return with_history(replace(latest, videos=VideoTable.packed(videos)), latest)

    if keys:
        catalog.update(dataset, marked)


def without_undecodable_past(dataset: Dataset, pins: Pins, cache: Cache) -> Dataset:
    """Drop the earlier keys of files that no expert could decode, such as failed downloads."""
    earlier = KeyIndex(binary_keys(key for keys in dataset.earlier_keys.values() for key in keys))
    counted = [cache.census(spec, earlier) for spec in pins.experts.values() if not spec.is_imported]
    failed = {key for census in counted for key in census.failed}
    for census in counted:
        failed -= set(earlier.keys(census.states == CACHED))
    return without_earlier_keys(dataset, failed)
