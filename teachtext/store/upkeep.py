"""Verify, compact and prune a cache while other jobs use it.

No step takes a lock. A segment's replacement is in place before the segment goes, and things go by being renamed
to a hidden name first, so a reader sees each item whole or looks again.
"""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from teachtext.base.errors import InputError, StorageError
from teachtext.base.files import ABANDONED_SECONDS, KEY, UNIQUE, unique_name, visible
from teachtext.base.fingerprints import merge_records
from teachtext.base.keys import hex_keys
from teachtext.base.progress import progress_bar
from teachtext.base.results import Compaction, PrunedItem, Verification
from teachtext.store.cache import Cache, encoder_history
from teachtext.store.feature import Feature, segment_paths, set_aside
from teachtext.store.segment import SEGMENT_BYTES, DamagedSegmentError, Rows, Segment, write_segment
from teachtext.store.spec import Spec

HIDDEN = rf"\.(tmp|damaged|deleted)-{UNIQUE}(\.zarr)?"


def verify(cache: Cache) -> Verification:
    """Read every chunk. A damaged segment is set aside, so that the next extract computes its items again."""
    if not cache.features.is_dir():
        raise InputError(f"There are no features in {cache.root}. Give the --workspace or --cache that extract used.")
    paths = [path for folder in cache.feature_folders() for path in segment_paths(folder)]
    damaged = []
    with progress_bar("verifying", len(paths), "segment") as bar:
        for path in paths:
            try:
                Segment(path).verify()
            except DamagedSegmentError as error:
                if path.exists():
                    damaged.append(str(error))
                    set_aside(path)
            bar.update()
    return {"segments": len(paths), "damaged": damaged}


def compact(cache: Cache) -> Compaction:
    """Merge each feature's small segments, and each folder's records of file hashes."""
    merged = written = 0
    for folder in cache.feature_folders():
        for group in _groups(Feature(folder).segments):
            try:
                items = _winning_items(group)
            except DamagedSegmentError:
                continue  # Another job has merged it, or else it is for verify to report.
            failed = {key: reason for segment in group for key, reason in segment.failed.items() if key not in items}
            write_segment(folder / "segments", items, failed)
            for segment in group:
                _remove(_hide(segment.path))
            merged, written = merged + len(group), written + 1
    merge_records(cache.fingerprints)
    return {"merged": merged, "written": written}


def _groups(segments: list[Segment]) -> Iterator[list[Segment]]:
    groups: list[list[Segment]] = [[]]
    size = 0
    for segment in segments:
        if segment.size < SEGMENT_BYTES // 2:
            if size + segment.size > SEGMENT_BYTES:
                groups.append([])
                size = 0
            groups[-1].append(segment)
            size += segment.size
    return (group for group in groups if len(group) > 1)


def _winning_items(segments: list[Segment]) -> dict[str, Rows]:
    """The copy of each item that a Feature reads: the oldest that has rows."""
    items: dict[str, Rows] = {}
    for segment in reversed(segments):
        for key, rows in zip(hex_keys(segment.keys), segment.rows(np.arange(len(segment.keys))), strict=True):
            if len(rows.values) or key not in items:
                items[key] = rows
    return items


def prune(
    cache: Cache, in_use: Callable[[], Iterable[Spec]], delete: bool, irreplaceable: bool = False
) -> tuple[list[PrunedItem], list[PrunedItem]]:
    """List, and if asked delete, the features that `in_use` does not name, and what killed jobs left behind.

    A workspace can be unknown to the cache. So what nothing can compute again is kept, unless `irreplaceable`,
    and is returned as a second list.
    """

    def used_folders() -> set[Path]:
        specs = [part for spec in in_use() for part in (spec, spec.base) if part]
        features = {cache.feature_folder(spec) for spec in specs}
        return features | {cache.encoder_folder(spec.checkpoint.revision) for spec in specs}

    used, features = used_folders(), cache.feature_folders()
    encoders = [path for path in visible(cache.root / "encoders", KEY) if _abandoned(path)]
    places = [cache.root, cache.features, cache.root / "encoders", *visible(cache.fingerprints, KEY)]
    places += [place for folder in features for place in (folder, folder / "segments")]
    hidden = [path for place in places for path in visible(place, HIDDEN)]
    young = {path for path in hidden if not _abandoned(path)}
    busy = {parent for path in young for parent in path.parents}
    unused = [path for path in features + encoders if path not in used and path not in busy]

    # An import has a hidden folder at the root until it has pinned its features.
    importing = any(path.parent == cache.root for path in young)
    kept = [] if irreplaceable and not importing else list(filter(_irreplaceable, unused))
    reasons = {path: "unused" for path in unused if path not in kept}
    reasons |= {path: "left over" for path in hidden if path not in young and reasons.keys().isdisjoint(path.parents)}
    items = {path: _item(path, reason) for path, reason in reasons.items()}
    going = _delete_unused(list(items), used_folders) if delete else items
    return [items[path] for path in going], [_item(path, "irreplaceable") for path in kept]


def _irreplaceable(folder: Path) -> bool:
    """Whether this is an imported feature, or an encoder that was trained on captions."""
    try:
        return folder.name.startswith("imported-") or bool(encoder_history(folder).trained_on)
    except StorageError:
        return True


def _item(path: Path, reason: str) -> PrunedItem:
    return {"path": str(path), "reason": reason, "bytes": _size(path)}


def _delete_unused(paths: list[Path], used_folders: Callable[[], set[Path]]) -> list[Path]:
    """Hide the paths, look again at what is used, and delete the rest, which are returned.

    A job pins a feature before it looks at the cache. So it has either pinned by that second look, or will find the
    feature gone and compute it.
    """
    hidden: dict[Path, Path] = {}
    used = set(paths)  # After an error, everything is put back.
    try:
        for path in paths:
            hidden[path] = _hide(path)
        used = used_folders()
    finally:
        for path in used & hidden.keys():
            _restore(hidden.pop(path), path)
    for path in hidden.values():
        _remove(path)
    return list(hidden)


def _abandoned(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return path.name.startswith(".damaged") or time.time() - path.stat().st_mtime > ABANDONED_SECONDS
    return False


def _size(path: Path) -> int:
    total = 0
    with suppress(FileNotFoundError):
        for file in (path, *path.rglob("*")):
            total += file.stat().st_size if file.is_file() else 0
    return total


def _hide(path: Path) -> Path:
    hidden = path.with_name(f".deleted-{unique_name()}")
    with suppress(FileNotFoundError):
        path.rename(hidden)
        hidden.touch()  # Or another prune would take it for abandoned.
    return hidden


def _restore(hidden: Path, path: Path) -> None:
    try:
        hidden.rename(path)
    except FileNotFoundError:  # Another prune had taken it.
        pass
    except OSError:  # The job that wants it has begun the folder again.
        (path / "segments").mkdir(exist_ok=True)
        for segment in segment_paths(hidden):
            segment.rename(path / "segments" / segment.name)


def _remove(hidden: Path) -> None:
    if hidden.is_dir():
        shutil.rmtree(hidden)
    else:
        hidden.unlink(missing_ok=True)
