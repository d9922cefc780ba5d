"""Follow each captioned video from one snapshot to the next, through renames, edits, conversions and absences."""

import posixpath
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from teachtext.base.files import text_key
from teachtext.datasets.dataset import Dataset, Video
from teachtext.datasets.folder import stem
from teachtext.datasets.names import VideoNames

EMPTY_FILE = text_key("")


def predecessors(
    before: Dataset, keys: Mapping[str, str], references: Mapping[str, str | None] | None = None
) -> dict[str, Video]:
    """What each video was `before`, for those that are not new. `keys` has the captioned videos' keys by name.

    A video is known by its bytes, else by its name, else by its name without the extension, else by what the
    captions call it: `references` maps their values to the names in `keys`.
    """
    past = _captioned(before)
    by_key = {video.key: video for video in past if video.key}
    by_name = {video.name: video for video in past}
    by_earlier_key = {old: by_key[key] for key, olds in before.earlier_keys.items() if key in by_key for old in olds}

    found = {}
    for name, key in keys.items():
        namesake = by_name.get(name)
        if namesake and namesake.key == key:
            found[name] = namesake
        elif video := by_key.get(key) or namesake or by_earlier_key.get(key):
            found[name] = video

    new = keys.keys() - found.keys()
    vacated = [name for name in by_name if name not in keys]
    if new and vacated:
        by_stem = {stem(name): name for name in vacated}
        found.update({name: by_name[by_stem[stem(name)]] for name in new if stem(name) in by_stem})
        known = VideoNames(before.source.get("videos", ""), vacated, ids="benchmark" in before.source)
        for reference, called in (references or {}).items():
            if called in new and called not in found and (matches := known.matches(reference)):
                found[called] = by_name[matches[-1]]
    return found


def with_history(dataset: Dataset, before: Dataset, were: Mapping[str, Video] | None = None) -> Dataset:
    """The dataset with the history of `before`, and what has happened since. `were` is from `predecessors`."""
    if dataset.videos == before.videos:
        return replace(dataset, earlier_keys=before.earlier_keys, former=before.former)
    keys = {video.name: video.key for video in dataset.video_table.stream() if video.split}
    if were is None:
        ids = {posixpath.basename(name): name for name in keys} if "benchmark" in dataset.source else {}
        were = predecessors(before, keys, ids)

    earlier_keys = dict(before.earlier_keys)
    for name, was in were.items():
        key = keys[name]
        if key and was.key and key != was.key:
            olds = {was.key, *before.earlier_keys.get(was.key, ()), *earlier_keys.get(key, ())}
            earlier_keys[key] = sorted(olds - {key, EMPTY_FILE})

    continued = {was for name, was in were.items() if keys[name]}
    former = sorted({video for video in _captioned(before) if video.key and video not in continued})
    if earlier_keys:
        in_use = {*keys.values(), *(video.key for video in former)}
        earlier_keys = {key: olds for key, olds in earlier_keys.items() if olds and key in in_use}
    return replace(dataset, earlier_keys=earlier_keys, former=former)


def without_earlier_keys(dataset: Dataset, unwanted: Collection[str]) -> Dataset:
    """Forget files that were never videos. Two downloads that once were the same error page are not copies."""
    kept = {key: [old for old in olds if old not in unwanted] for key, olds in dataset.earlier_keys.items()}
    return replace(dataset, earlier_keys={key: olds for key, olds in kept.items() if olds})


def retraced(snapshots: Iterable[Dataset]) -> Dataset:
    """The last of these snapshots, with the history that the ones before it show."""
    latest = Dataset(name="", videos=[])
    for snapshot in snapshots:
        latest = with_history(snapshot, latest)
    return latest


def _captioned(dataset: Dataset) -> list[Video]:
    """The videos that have or had a split, the present ones last. An unread one gives way to its last known key."""
    remembered = {video.name for video in dataset.former}
    present = [video for video in dataset.videos if video.split and (video.key or video.name not in remembered)]
    return [*dataset.former, *present]
