"""Put each captioned video in train, val or test."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from teachtext.base.errors import InputError, some
from teachtext.base.files import text_key
from teachtext.datasets.captions import CaptionRow
from teachtext.datasets.dataset import SPLITS, Dataset

BY_HASH = ("train",) * 8 + ("val", "test")
FEWEST_TO_SPLIT = 50  # A tenth of fewer is often a single video, which tests nothing.
ORIGINS = ("stated", "benchmark", "kept", "few", "hash")


def assign_splits(
    rows: Sequence[CaptionRow], keys: Mapping[str, str], earlier: Mapping[str, str], stated_as: str = "stated"
) -> tuple[dict[str, str], dict[str, str]]:
    """The split of each video that the rows name, and which of ORIGINS it has. `keys` and `earlier` are by name.

    A stated split holds. Otherwise identical files and members of a group go together: where one of them is
    stated to be, else where one was `earlier`, else where their hash falls. While too few videos are left to
    split, new ones all train.
    """
    stated, groups = _stated(rows)
    to_split = groups.keys() - stated.keys()
    if all(earlier.get(name, "train") == "train" for name in to_split):  # The first held-out videos need company.
        to_split -= earlier.keys()
    few = len(to_split) < FEWEST_TO_SPLIT
    splits, origins = {}, {}
    for members in _linked(groups, keys):
        # Members that were apart and are now linked must meet. In training, none gives a false test score.
        if known := [stated[name] for name in members if name in stated]:
            split, origin = min(known, key=SPLITS.index), stated_as
        elif known := [earlier[name] for name in members if name in earlier]:
            split, origin = min(known, key=SPLITS.index), "kept"
        elif few:
            split, origin = "train", "few"
        else:
            labels = [group for name in members for group in groups[name]] or [keys[name] or name for name in members]
            split, origin = BY_HASH[int(text_key(min(labels)), 16) % len(BY_HASH)], "hash"
        for name in members:
            splits[name], origins[name] = stated.get(name, split), origin
    return splits, origins


def split_sizes(dataset: Dataset) -> dict[str, dict[str, int]]:
    """For each split, its number of "videos", and how many of them have each of ORIGINS.

    The splits of a dataset that was loaded, and not assembled anew, all count as kept.
    """
    videos = dataset.video_table.stream()
    counts = Counter((video.split, dataset.split_origins.get(video.name, "kept")) for video in videos)
    sizes = {}
    for split in SPLITS:
        by_origin = {origin: counts[split, origin] for origin in ORIGINS}
        sizes[split] = {"videos": sum(by_origin.values()), **by_origin}
    return sizes


def _stated(rows: Sequence[CaptionRow]) -> tuple[dict[str, str], dict[str, tuple[str, ...]]]:
    """Each video's stated split, if any, and its groups."""
    groups: dict[str, tuple[str, ...]] = {}
    splits: dict[str, dict[str, str]] = {"video": {}, "group": {}}
    for video, _, split, group, _, _ in rows:
        own = groups.setdefault(video, ())
        if group and group not in own:
            groups[video] = (*own, group)
        for kind, name in (("video", video), ("group", group)) if split else ():
            if name and (first := splits[kind].setdefault(name, split)) != split:
                raise InputError(
                    f"The captions put the {kind} {name!r} in several splits ({some(sorted([first, split]))}), so a "
                    "model would be tested on what it trained on. Give it one split."
                )
    return splits["video"], groups


def _linked(groups: Mapping[str, Sequence[str]], keys: Mapping[str, str]) -> Iterator[list[str]]:
    """Sets of videos that are joined by equal bytes or a shared group, directly or through others."""
    copies = Counter(keys[name] for name in groups)

    def links(name: str) -> list[tuple[str, str]]:
        is_copy = keys[name] and copies[keys[name]] > 1
        return [("group", group) for group in groups[name]] + ([("key", keys[name])] if is_copy else [])

    holders = defaultdict(list)
    for name in groups:
        for link in links(name):
            holders[link].append(name)
    seen = set()
    for first in groups:
        if first in seen:
            continue
        members = [first]
        seen.add(first)
        for name in members:  # Grows as it is walked.
            for link in links(name):
                new = [other for other in holders.pop(link, []) if other not in seen]
                seen.update(new)
                members += new
        yield members
