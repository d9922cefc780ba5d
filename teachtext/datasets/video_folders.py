"""Decide which folders a dataset has after a call: those that it had, and those that were added, moved or removed."""

import logging
import os
from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path

from teachtext.base.errors import InputError, some
from teachtext.base.fingerprints import fingerprint
from teachtext.datasets.dataset import ADDED_FOLDER, Dataset
from teachtext.datasets.folder import classify, find_videos, walk

log = logging.getLogger(__name__)


def choose_folders(
    before: Dataset, given: Sequence[Path], removed: Sequence[Path], fingerprints: Path
) -> dict[str, Path]:
    """The folders by how their videos' names start. One that is given is added, unless it is a known one that moved."""
    unwanted = {real_path(path) for path in removed}
    folders = {prefix: folder for prefix, folder in before.folders.items() if real_path(folder) not in unwanted}
    named = [real_path(path) for path in given]
    for folder in named:
        known = {str(real_path(other)) for other in folders.values()}
        if str(folder) in known:
            continue
        if any(str(folder) in walk(other).visited for other in folders.values()):
            log.info("%s is already part of the dataset, inside one of its folders.", folder)
            continue
        names = find_videos(folder, skip=known)
        for prefix, old in folders.items():
            if real_path(old) not in named and _has_moved(before, prefix, folder, names, fingerprints):
                log.info("%s takes the place of %s, whose videos it holds.", folder, old)
                break
        else:
            prefix = _free_prefix(folder, folders)
            if prefix:
                log.info("%s is added to the dataset's folders. Its videos' names start with %s", folder, prefix)
        folders[prefix] = folder
    if before.folders and not folders:
        raise InputError(f"That would leave {before.name!r} without videos. Give another folder with --videos too.")
    return folders


def with_folders(source: Mapping[str, str], folders: Mapping[str, Path]) -> dict[str, str]:
    """A dataset's `source`, with these folders in place of its own."""
    others = {key: value for key, value in source.items() if key != "videos" and not key.startswith(ADDED_FOLDER)}
    return others | {ADDED_FOLDER + prefix if prefix else "videos": str(path) for prefix, path in folders.items()}


def removed_subfolders(before: Dataset, removed: Sequence[Path]) -> list[str]:
    """How the names start of the videos under those `removed` paths that are inside a folder of the dataset."""
    starts = []
    for path in removed:
        if real_path(path) in map(real_path, before.folders.values()):
            continue
        # The path may be a link, or lead through one, so each of its parents is tried as the dataset's folder.
        inside = [
            prefix + path.relative_to(parent).as_posix()
            for parent in path.parents
            for prefix, folder in before.folders.items()
            if real_path(parent) == real_path(folder)
        ]
        if inside:
            starts.append(inside[0])
        else:
            # It is no error, since an interrupted command or another shard may have removed it already.
            folders = some([str(folder) for folder in before.folders.values()], 20)
            log.warning("%s is not a folder of %r, so nothing is removed. It has: %s", path, before.name, folders)
    return starts


def real_path(path: Path) -> Path:
    """Unlike `Path.resolve`, this also takes a link to itself."""
    return Path(os.path.realpath(path))


def _has_moved(before: Dataset, prefix: str, new: Path, names: list[str], fingerprints: Path) -> bool:
    """Whether `new` holds half of a folder's videos that have gone from there, or all of those that have not."""
    old = before.folders.get(prefix)
    keys = {
        video.name.removeprefix(prefix): video.key
        for video in before.videos
        if video.key and before.prefix_of(video.name) == prefix
    }
    if not (old and keys):
        return False
    still_there = keys.keys() & classify(old, walk(old).files)[0]
    if still_there:
        if not keys.keys() <= set(names):
            return False
        files, _ = fingerprint(new, list(keys), fingerprints)
        return {name: file.key for name, file in files.items()} == keys
    files, _ = fingerprint(new, names, fingerprints)
    wanted = set(keys.values())
    return 2 * len(wanted & {file.key for file in files.values()}) >= len(wanted)


def _free_prefix(folder: Path, folders: Mapping[str, Path]) -> str:
    """Nothing for the first folder. For another, its name, with a number if a folder or subfolder has that."""
    if "" not in folders and not any(os.path.lexists(folder / prefix) for prefix in folders):
        return ""
    name = folder.name or "videos"
    candidates = chain([name], (f"{name}-{number}" for number in count(2)))
    for candidate in candidates:
        first = folders.get("")
        # Captions may start a path with the first folder's name, so that is taken too.
        in_first = first is not None and (candidate == first.name or os.path.lexists(first / candidate))
        if not in_first and f"{candidate}/" not in folders:
            break
    return f"{candidate}/"
