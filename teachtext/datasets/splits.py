"""Put each captioned video in train, val or test."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from teachtext.base.errors import InputError, some
from teachtext.base.files import text_key
from teachtext.datasets.captions import CaptionRow
from teachtext.datasets.dataset import SPLITS, Video

BY_HASH = ("train",) * 8 + ("val", "test")


def assign_splits(rows: Sequence[CaptionRow], keys: Mapping[str, str], before: Sequence[Video] = ()) -> dict[str, str]:
    """The split of each video that the rows name, given the content key of each.

    A stated split holds. Otherwise identical files and members of a group go together: where one of them is
    stated to be, else where one was `before`, else where their hash falls.
    """
    stated, groups = _stated(rows)
    earlier = {video.name: video.split for video in before if video.split}
    earlier_by_key = {video.key: video.split for video in before if video.split and video.key}
    splits = {}
    for members in _linked(groups, keys):
        known = {stated[name] for name in members if name in stated}
        known = known or {earlier_by_key.get(keys[name]) or earlier.get(name, "") for name in members} - {""}
        if known:
            # Members that were apart and are now linked must meet. In training, none gives a false test score.
            split = min(known, key=SPLITS.index)
        else:
            labels = [group for name in members for group in groups[name]] or [keys[name] or name for name in members]
            split = BY_HASH[int(text_key(min(labels)), 16) % len(BY_HASH)]
        splits.update({name: stated.get(name, split) for name in members})
    return splits


def _stated(rows: Sequence[CaptionRow]) -> tuple[dict[str, str], dict[str, set[str]]]:
    """Each video's stated split, if any, and its groups."""
    groups: dict[str, set[str]] = {}
    splits = defaultdict(set)
    for video, split, group in dict.fromkeys((row.video, row.split, row.group) for row in rows):
        groups.setdefault(video, set()).update([group] if group else [])
        if split:
            splits["video", video].add(split)
            if group:
                splits["group", group].add(split)
    for (kind, name), found in splits.items():
        if len(found) > 1:
            raise InputError(
                f"The captions put the {kind} {name!r} in several splits ({some(sorted(found))}), so a model would be "
                "tested on what it trained on. Give it one split."
            )
    return {name: min(found) for (kind, name), found in splits.items() if kind == "video"}, groups


def _linked(groups: Mapping[str, set[str]], keys: Mapping[str, str]) -> list[list[str]]:
    """Sets of videos that are joined by equal bytes or a shared group, directly or through others."""
    links = {name: [("key", keys[name] or name), *(("group", group) for group in groups[name])] for name in groups}
    holders = defaultdict(list)
    for name, video_links in links.items():
        for link in video_links:
            holders[link].append(name)
    sets, seen = [], set()
    for first in links:
        if first in seen:
            continue
        members = [first]
        seen.add(first)
        for name in members:  # Grows as it is walked.
            for link in links[name]:
                new = [other for other in holders.pop(link, []) if other not in seen]
                seen.update(new)
                members += new
        sets.append(members)
    return sets
