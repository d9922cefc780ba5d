"""Keep a folder of segments up to date with a dataset and a model.

Segments appear whole and never change, and a video is known by the hash of its bytes. So searches need no lock: at
worst two of them embed the same videos, and the next one drops the copy.

On NFS, deleting a file kills the processes of other nodes that have it mapped, and renaming it does not. So a segment
that is no longer wanted is retired under a hidden name, and deleted a day later. A process that keeps an index open
asks `is_current` before each use, and so has let go long before.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from teachtext.base.errors import MissingFeaturesError, StorageError, some
from teachtext.base.files import KEY, UNIQUE, remove_abandoned, unique_name, visible
from teachtext.base.kinds import kind_of
from teachtext.base.progress import progress_bar
from teachtext.batches.loader import Loader
from teachtext.datasets.dataset import Dataset, Video
from teachtext.retriever import Retriever
from teachtext.search.segment import SEGMENT_NAME, IndexSegment
from teachtext.search.views import embedded_parts

log = logging.getLogger(__name__)

SEGMENT_BYTES = 256 << 20
SAVE_SECONDS = 120.0
# A segment is made again once this share of its videos has gone. Small ones are merged once there are too many.
SLACK = 0.25
SMALL_BYTES, MOST_SMALL = 4 << 20, 16
RETIRED_SECONDS = 24 * 3600
SHARD_NAME = rf"{UNIQUE}-(?P<checksum>{KEY})\.codes"
RETIRED_NAME = rf"\.retired-{UNIQUE}"


@dataclass(frozen=True)
class Index:
    """`left_out` names the videos that the model cannot score. Nothing is added to the `folder` of a bundle."""

    folder: Path
    segments: list[IndexSegment]
    left_out: list[str]
    bundled: bool = False

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)

    def is_current(self) -> bool:
        return all(segment.is_current() for segment in self.segments)


def index_paths(folder: Path) -> list[Path]:
    return visible(folder, SEGMENT_NAME)


def updated(folder: Path, retriever: Retriever, dataset: Dataset, slack: float = SLACK) -> Index:
    """The index in `folder`, after embedding the videos that it lacks. Where it cannot be written, it is in memory."""
    loader, lacking = retriever.loader(dataset.name), {video.key: video for video in dataset.videos if video.key}
    opened = {path: IndexSegment.open(path, retriever) for path in index_paths(folder)}
    kept = {}
    for path, segment in opened.items():
        if not segment or segment.is_outdated(loader):
            continue
        live = lacking.keys() & segment.keys
        if len(live) >= (1 - slack) * len(segment.keys):
            kept[path] = segment
            for key in live:
                del lacking[key]
    small = [path for path, segment in kept.items() if segment.size < SMALL_BYTES]
    merged = []
    if len(small) > MOST_SMALL:
        merged.append(IndexSegment.joined([kept.pop(path).tensors for path in small], retriever))
    segments, unusable = [*kept.values(), *_store(folder, retriever, iter(merged))], {""}
    if lacking:
        usable = _usable(loader, list(lacking.values()), needed=not segments)
        unusable |= lacking.keys() - {video.key for video in usable}
        segments += _store(folder, retriever, _embed(retriever, loader, usable))
    retire([path for path in opened if path not in kept], folder)
    left_out = [video.name for video in dataset.videos if video.key in unusable and not _is_recording(video, loader)]
    if left_out:
        log.warning(
            "Left out of the search (%d), since they failed, are not yet extracted or have nothing for this model: %s",
            *(len(left_out), some(left_out, 20)),
        )
    if not segments:
        raise MissingFeaturesError(
            f"No video of {dataset.name!r} can be searched. See: teachtext status {dataset.name}"
        )
    return Index(folder, segments, left_out)


def _is_recording(video: Video, loader: Loader) -> bool:
    """Whether it is a readable file of sound alone, whatever its extension. That is found by its words."""
    if not video.key:
        return False
    pairs = zip(loader.inputs.experts, loader.features, strict=True)
    frames = [feature.lengths.get(video.key) for expert, feature in pairs if expert.spec.modality == "picture"]
    return kind_of(video.name) == "audio" or (0 in frames and not any(frames))


def _usable(loader: Loader, videos: Sequence[Video], needed: bool) -> list[Video]:
    """Videos that wait for extract are an error only if they are `needed` to have anything to search."""
    usable = [video for video in videos if loader.usable(video.key)]
    try:
        loader.require(videos)
    except MissingFeaturesError as error:
        if needed and not usable:
            raise
        log.warning("%s", error)
    return usable


def _embed(retriever: Retriever, loader: Loader, videos: list[Video]) -> Iterator[IndexSegment]:
    parts: list[dict[str, Tensor]] = []
    size, began = 0, time.monotonic()
    with progress_bar("indexing", len(videos), "video") as bar:
        for part in embedded_parts(retriever.model, loader, videos):
            parts.append(part)
            size += sum(tensor.nbytes for tensor in part.values())
            bar.update(len(part["keys"]))
            if size >= SEGMENT_BYTES or time.monotonic() - began > SAVE_SECONDS:
                yield IndexSegment.joined(parts, retriever)
                parts, size, began = [], 0, time.monotonic()
        if parts:
            yield IndexSegment.joined(parts, retriever)


def _store(folder: Path, retriever: Retriever, segments: Iterator[IndexSegment]) -> Iterator[IndexSegment]:
    for segment in segments:
        try:
            path = segment.save(folder, retriever)
        except (OSError, StorageError) as error:
            log.warning("The index cannot be saved (%s), so the next search will embed these videos again.", error)
            yield segment
            yield from segments
        else:
            yield IndexSegment.open(path, retriever) or segment  # Mapped, it needs no memory of its own.


def retire(paths: list[Path], folder: Path) -> None:
    """Take segments out of the index. Delete those that were retired long ago, and what killed searches left."""
    for path in paths:
        with suppress(OSError):  # Another search was first, or the folder is read-only.
            path.replace(folder / f".retired-{unique_name()}")
    with suppress(OSError):
        for path in visible(folder, RETIRED_NAME):
            retired_at = int(path.name.split("-")[1], 16) / 1e9
            if time.time() - retired_at > RETIRED_SECONDS:
                path.unlink(missing_ok=True)
    remove_abandoned(folder)


def retire_all(folder: Path) -> None:
    """Retire a whole index. Its folder goes with the last of its files, unless it holds any other."""
    with suppress(OSError):
        if index_paths(folder) or visible(folder, RETIRED_NAME):
            retire([*visible(folder, SHARD_NAME), *index_paths(folder)], folder)
            folder.rmdir()
