"""Bring the cache up to date for a dataset, and report what happened."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from teachtext.base.errors import EncoderError, InputError
from teachtext.base.files import text_key
from teachtext.datasets.catalog import Catalog, Pins
from teachtext.datasets.scan import Scan
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

PRECISIONS = ("auto", "float32", "float16", "bfloat16")
VIDEOS_PER_TASK = 1024
CAPTIONS_PER_TASK = 16384

Item = TypeVar("Item")


class Plan:
    """What the cache lacks for a dataset. Making one loads no model."""

    def __init__(self, scan: Scan, pins: Pins, cache: Cache) -> None:
        self.scan, self.pins, self.cache = scan, pins, cache
        self.videos = {video.key: video.name for video in scan.dataset.videos if video.key}
        self.texts = {text_key(text): text for text in scan.dataset.texts}
        self.specs = {spec.key: spec for spec in pins.labelled().values()}
        self.features = {key: cache.open(spec) for key, spec in self.specs.items()}
        self.items = {spec.key: self.videos for spec in pins.experts.values()}
        self.items.update({spec.key: self.texts for spec in pins.text.values()})
        self.missing = {
            key: [] if self.specs[key].is_imported else feature.missing(self.items[key])
            for key, feature in self.features.items()
        }

    def compute(self, device: str, precision: str) -> dict[str, str]:
        """Encode what is missing. Returns the reason for each video key that failed."""
        if precision not in PRECISIONS:
            raise InputError(f"There is no precision {precision!r}. Use one of: {', '.join(PRECISIONS)}.")
        if not any(self.missing.values()):
            return {}
        from teachtext.pipeline.cluster import connect
        from teachtext.pipeline.text_task import encode_captions
        from teachtext.pipeline.video_task import VideoWork, encode_videos

        wanted = self._wanted_by_video()
        folder = Path(self.scan.dataset.source.get("videos", ""))
        videos = [VideoWork(folder / name, self.scan.files[name], specs) for name, specs in wanted.items()]
        failures: dict[str, str] = {}
        with connect(self.cache, device, precision) as cluster:
            if videos:
                for failed in cluster.run("videos", "video", encode_videos, _parts(videos, VIDEOS_PER_TASK)):
                    failures.update(failed)
            for key, name in {spec.key: name for name, spec in self.pins.text.items()}.items():
                # In alphabetical order, captions that start alike share a task.
                if texts := sorted(self.texts[item] for item in self.missing[key]):
                    task = partial(encode_captions, self.specs[key])
                    cluster.run(f"text/{name}", "caption", task, _parts(texts, CAPTIONS_PER_TASK))
        self.features.update({key: self.cache.open(self.specs[key]) for key, keys in self.missing.items() if keys})
        return failures

    def report(self, failed_now: dict[str, str]) -> dict[str, Any]:
        """Counts of distinct items for each feature, which add up to the dataset's, and every failed video."""
        features = {}
        for label, spec in self.pins.labelled().items():
            feature = self.features[spec.key]
            state = feature.coverage(self.items[spec.key])
            computed = feature.coverage(self.missing[spec.key])["cached"]
            unread = len(self.scan.unread) if label.startswith("experts/") else 0
            features[label] = {
                "computed": computed,
                "cached": state["cached"] - computed,
                "absent": state["absent"],
                "failed": state["failed"] + len(feature.missing(self.missing[spec.key])) + unread,
            }
        return {"features": features, "failures": self.failures(failed_now), "missing_videos": self.scan.unmatched}

    def failures(self, failed_now: dict[str, str]) -> list[dict[str, Any]]:
        """Every failed video. "new" tells those of this call from those on record."""
        on_record = {key: reason for feature in self.features.values() for key, reason in feature.failed.items()}
        failures = []
        for video in self.scan.dataset.videos:
            new = self.scan.unread.get(video.name) or failed_now.get(video.key)
            if reason := new or on_record.get(video.key):
                failures.append({"video": video.name, "reason": reason, "new": bool(new)})
        return failures

    def _wanted_by_video(self) -> dict[str, list[Spec]]:
        wanted: dict[str, list[Spec]] = {}
        for key, spec in {spec.key: spec for spec in self.pins.experts.values()}.items():
            for item in self.missing[key]:
                wanted.setdefault(self.videos[item], []).append(spec)
        if wanted.keys() - self.scan.files.keys():
            raise InputError(
                f"{len(wanted)} videos must be encoded, but the dataset's videos folder is gone. "
                "Pass --videos with the folder where they are now."
            )
        return wanted


def extract(scan: Scan, pins: Pins, catalog: Catalog, cache: Cache, device: str, precision: str) -> dict[str, Any]:
    """Record the dataset and its pins, then compute what the cache lacks."""
    plan = Plan(scan, pins, cache)
    catalog.save(scan.dataset)
    with _pinned(catalog, scan.dataset.name, pins, cache):
        failed = plan.compute(device, precision)
    # A video that failed for a passing reason has no record in the cache. The dataset marks it as unread, so
    # that training leaves it out by name, and does not take it for an extraction that never finished.
    if unread := {key for spec in pins.experts.values() for key in plan.features[spec.key].missing(failed)}:
        videos = [video._replace(key="") if video.key in unread else video for video in scan.dataset.videos]
        catalog.save(replace(scan.dataset, videos=videos))
    return plan.report(failed)


@contextmanager
def _pinned(catalog: Catalog, dataset: str, pins: Pins, cache: Cache) -> Iterator[None]:
    """Pin before the work, so that a killed job goes on by the dataset's name alone.

    After an error, a new pin that stored nothing is taken back: an encoder that cannot load must not break
    every later call.
    """
    before = catalog.pins(dataset).labelled()
    changed = {label: spec for label, spec in pins.labelled().items() if before.get(label) != spec}
    for label, spec in changed.items():
        catalog.pin(dataset, label, spec)
    try:
        yield
    except (EncoderError, InputError):
        for label, spec in changed.items():
            if not cache.open(spec).segments:
                catalog.pin(dataset, label, before.get(label))
        raise


def _parts(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
