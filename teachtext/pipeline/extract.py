"""Bring the cache up to date for a dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from teachtext.base.errors import EncoderError, InputError, StorageError
from teachtext.cluster.compute import Compute
from teachtext.datasets.catalog import Catalog, Pins
from teachtext.pipeline.plan import Plan
from teachtext.store.cache import Cache

VIDEOS_PER_TASK = 1024
CAPTIONS_PER_TASK = 16384


def carry_out(plan: Plan, compute: Compute, catalog: Catalog) -> dict[str, str]:
    """Encode what the plan lists. Returns the reason for each video key that failed."""
    if not any(plan.todo.values()):
        return {}
    cache, scan, work = plan.cache, plan.scan, plan.video_work()
    if work.keys() - scan.files.keys():
        raise InputError(
            f"{len(work)} videos must be encoded, but the dataset has no folder of videos, or it is gone. "
            "Pass --videos with the folder where they are now."
        )
    for key, items in plan.todo.items():
        if items:
            cache.prepare(plan.specs[key])

    from teachtext.cluster.connect import connect
    from teachtext.pipeline.text_task import encode_captions
    from teachtext.pipeline.video_task import VideoWork, encode_videos

    videos = [
        VideoWork(Path(scan.dataset.source["videos"], name), scan.files[name], todo) for name, todo in work.items()
    ]
    failed: dict[str, str] = {}
    with connect(compute, catalog.root.parent) as cluster:
        if videos:
            task, specs = partial(encode_videos, cache), plan.pins.experts.values()
            for reasons in cluster.run("videos", "video", task, videos, VIDEOS_PER_TASK, specs):
                failed.update(reasons)
        for name, texts in plan.text_work().items():
            spec = plan.pins.text[name]
            cluster.run(
                f"text/{name}", "caption", partial(encode_captions, cache, spec), texts, CAPTIONS_PER_TASK, [spec]
            )
    plan.reopen()

    unstored = {item for key, items in plan.todo.items() for item in plan.features[key].missing(items)}
    if unstored - failed.keys():
        raise StorageError(
            f"The workers finished, but {cache.root} lacks {len(unstored - failed.keys())} of their items. "
            "They must see the cache at that same path. If they do, run this again."
        )
    # A video that failed for a passing reason has no record in the cache. The dataset marks it as unread, so
    # that training leaves it out by name, and does not take it for an extraction that never finished.
    if unstored and plan.shard.count == 1:
        latest = catalog.load(scan.dataset.name)  # Another job may have changed it since this one began.
        marked = [video._replace(key="") if video.key in unstored else video for video in latest.videos]
        catalog.save(replace(latest, videos=marked))
    return failed


@contextmanager
def pinned(catalog: Catalog, dataset: str, old: Pins, new: Pins, cache: Cache, alone: bool) -> Iterator[None]:
    """Pin before the work, so that a killed job goes on by the dataset's name alone, and prune spares its features.

    After an error, a new pin that stored nothing is taken back: an encoder that cannot load must not break
    every later call. A shard is not `alone`, and leaves it for the others.

    Pins that another job has added since `old` was read are left alone.
    """
    before, now = old.labelled(), new.labelled()
    changed = {label: now.get(label) for label in {**now, **before} if before.get(label) != now.get(label)}
    for label, spec in changed.items():
        catalog.pin(dataset, label, spec)
    try:
        yield
    except (EncoderError, InputError):
        for label, spec in changed.items():
            if alone and spec and not cache.open(spec).segments:
                catalog.pin(dataset, label, before.get(label))
        raise
    for label in now.keys() - catalog.pins(dataset).labelled().keys():  # Another job failed, and took it back.
        catalog.pin(dataset, label, now[label])
