"""The videos that a dataset's folders hold now, and those that are only out of reach."""

import logging
import shlex
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from teachtext.base.errors import InputError
from teachtext.base.fingerprints import Fingerprint, Fingerprints, hash_files
from teachtext.base.kinds import kind_of
from teachtext.base.tables import TEXT, decoded, encoded
from teachtext.datasets.dataset import Dataset, Video, VideoTable, video_folders
from teachtext.datasets.excludes import Excludes
from teachtext.datasets.folder import Listing, classify, walk
from teachtext.datasets.subtitles import sidecars
from teachtext.datasets.video_folders import real_path, removed_subfolders

log = logging.getLogger(__name__)

MOUNTS = "videos-mounts"  # In `source`: the subfolders that are mount points, since some vanish with their drive.


@dataclass
class Inventory:
    """`names` has all videos, sorted, and `files` their fingerprints. One that has not been hashed has the key "".

    `unread` says by name why some could not be. `away` has the videos that keep their keys while they cannot be
    reached, each with the folder or link that is at fault.
    """

    names: list[str] = field(default_factory=list)
    files: Fingerprints = field(default_factory=lambda: Fingerprints.unknown(0))
    unread: dict[str, str] = field(default_factory=dict)
    away: dict[str, Path] = field(default_factory=dict)
    unlisted: dict[Path, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    excluded: dict[str, int] = field(default_factory=dict)  # How many files each pattern leaves out.
    mounts: list[str] = field(default_factory=list)
    sidecars: dict[str, list[str]] = field(default_factory=dict)  # Subtitle files, by their path in the folder.
    whole: bool = True  # Until every file is hashed, keys are lacking and splits may be wrong.

    @property
    def keys(self) -> pa.Array:
        return pa.array(self.files.keys, TEXT)

    def keys_by_name(self) -> dict[str, str]:
        return dict(zip(self.names, decoded(self.keys), strict=True))

    def key_of(self, name: str) -> str:
        return self.files.keys[bisect_left(self.names, name)].decode()

    def file_of(self, name: str) -> Fingerprint | None:
        """None for a video that is not here, is away or has not been hashed."""
        position = bisect_left(self.names, name)
        is_here = self.names[position : position + 1] == [name] and name not in self.away
        return self.files.at(position) if is_here else None

    def has_files(self) -> bool:
        """Whether any file is in reach and hashed."""
        return any(map(self.file_of, self.names))

    def lists(self, videos: VideoTable) -> bool:
        """Whether a dataset has just these videos, with these keys."""
        return videos.column("key").equals(self.keys) and videos.column("name").equals(encoded(self.names))

    def count_changed(self, videos: VideoTable) -> int:
        """How many of these a dataset lacks, or has with another key. Those that it could not read do not count."""
        recorded = videos.column("key").take(pc.index_in(encoded(self.names), value_set=videos.column("name")))
        return len(self.names) - pc.or_(pc.equal(recorded, self.keys), pc.equal(recorded, b"")).true_count

    def unreachable(self) -> list[dict[str, str | int]]:
        """Each place that cannot be reached, with its number of videos."""
        counts = Counter(self.away.values())
        return [{"path": str(place), "videos": counts[place]} for place in sorted({*counts, *self.unlisted})]

    def announce(self, dataset: str) -> None:
        counts = Counter(self.away.values())
        for place, videos in sorted(counts.items())[:20]:
            log.warning(
                "%s is gone, empty or unreadable, so the dataset keeps its %d videos as they were. If they moved, pass "
                "--videos with their new folder. To remove them: teachtext extract %s --remove-videos %s",
                *(place, videos, dataset, place),
            )
        if len(counts) > 20:
            log.warning("So are %d more folders or links, which --json lists.", len(counts) - 20)
        for place, reason in self.unlisted.items():
            if place not in counts:
                log.warning("%s cannot be listed (%s), so it is skipped. Check its permissions.", place, reason)


class Survey:
    """The names of the videos, from a walk through the folders. It reads no video until `hashed` is called.

    `source` is what the dataset's will be. Videos under the paths in `removed` leave even if they are out of reach.
    """

    def __init__(self, source: Mapping[str, str], before: Dataset, removed: Sequence[Path] = ()) -> None:
        self._folders, self._before = video_folders(source), before
        self._excludes = Excludes(source)
        self._only_videos = "benchmark" in source  # Its folder may also hold every frame as a picture.
        self._present: dict[str, list[str]] = {}
        self._inventory = Inventory(excluded=dict.fromkeys(self._excludes.patterns, 0))
        # Another folder may have taken the prefix of a removed one.
        left = {prefix for prefix, folder in before.folders.items() if real_path(folder) in map(real_path, removed)}
        for prefix, folder in self._folders.items():
            self._look_in(prefix, folder, is_known=prefix not in left)
        self._refuse_clash()
        for start in removed_subfolders(before, removed):
            self._remove(start)

    @cached_property
    def names(self) -> list[str]:
        return sorted(self._names())

    def hashed(self, fingerprints: Path, only: Callable[[str], bool]) -> Inventory:
        """New files that `only` rejects are left for other jobs to hash."""
        inventory, parts = self._inventory, []
        for prefix, paths in self._present.items():
            files, unread = hash_files(self._folders[prefix], paths, fingerprints, partial(_is_own, only, prefix))
            inventory.unread.update({prefix + path: reason for path, reason in unread.items()})
            inventory.whole &= int(np.count_nonzero(files.keys)) + len(unread) == len(paths)
            parts.append(files)
        if inventory.away:
            parts.append(self._settle_away(Fingerprints.joined(parts)))
        names, files = self._names(), Fingerprints.joined(parts)
        if len(parts) > 1:
            order = sorted(range(len(names)), key=names.__getitem__)
            names, files = sorted(names), Fingerprints(files.keys[order], files.stamps[order])
        inventory.names, inventory.files = names, files
        inventory.mounts = [mount for mount in inventory.mounts if any(name.startswith(mount) for name in names)]
        return inventory

    def _names(self) -> list[str]:
        """Those of each folder in order, and then those that are away."""
        present = [prefix + path for prefix, paths in self._present.items() for path in paths]
        return [*present, *self._inventory.away]

    def _settle_away(self, present: Fingerprints) -> Fingerprints:
        """The keys of the videos that are away. One whose bytes have turned up under a new name was moved."""
        inventory, table = self._inventory, self._before.video_table
        old = {video.name: video.key for video in table.take(np.flatnonzero(table.among("name", inventory.away)))}
        was_there = pc.is_in(encoded(self._names()[: len(present.keys)]), table.column("name"))
        arrived = {key.decode() for key in present.keys[~was_there.to_numpy(zero_copy_only=False)] if key}
        inventory.away = {name: place for name, place in inventory.away.items() if old[name] not in arrived}
        files = Fingerprints.unknown(len(inventory.away))
        files.keys[:] = [old[name] for name in inventory.away]
        return files

    def _known(self, prefix: str) -> Iterator[Video]:
        """The videos that the dataset had under a folder, and still wants."""
        for video in self._before.video_table.stream():
            if self._before.prefix_of(video.name) == prefix and not self._excludes.match(video.name):
                yield video

    def _look_in(self, prefix: str, folder: Path, is_known: bool) -> None:
        inventory = self._inventory
        listing = walk(folder, skip={str(real_path(other)) for other in self._folders.values()})
        if self._excludes.patterns:
            self._exclude(prefix, listing)
        paths, skipped = classify(folder, listing.files, self._only_videos)
        beside = sidecars(paths, listing.files)
        inventory.sidecars.update({prefix + path: files for path, files in beside.items()})
        inventory.skipped += skipped - Counter(others=len({file for files in beside.values() for file in files}))
        inventory.unlisted.update({folder / path: reason for path, reason in listing.unlisted.items()})

        old_mounts = self._before.source.get(MOUNTS, "").splitlines()
        unmounted = {
            mount.removeprefix(prefix)
            for mount in old_mounts
            if self._before.prefix_of(mount) == prefix and not any((prefix + path).startswith(mount) for path in paths)
        }
        unmounted -= listing.mounts
        inventory.mounts += sorted(prefix + mount for mount in listing.mounts | unmounted)

        out_of_reach = {*listing.unlisted, *listing.empty, *unmounted, *listing.broken_links}
        out_of_reach |= {f"{link}/" for link in listing.broken_links}
        has_videos = any(kind_of(path) == "video" for path in paths)
        if is_known and not has_videos:
            known = {video.name for video in self._known(prefix)}
            if known and known.isdisjoint(prefix + path for path in paths):
                out_of_reach.add("")
        if is_known and out_of_reach:
            readable = set(paths) - listing.broken_links
            for video in self._known(prefix):
                path = video.name.removeprefix(prefix)
                if path in readable or (path in listing.broken_links and not video.key):
                    continue
                if places := [place for place in _places_of(path) if place in out_of_reach]:
                    inventory.away[video.name] = folder / places[0]
            paths = [path for path in paths if prefix + path not in inventory.away]
        self._present[prefix] = paths

    def _exclude(self, prefix: str, listing: Listing) -> None:
        kept = []
        for path in listing.files:
            if pattern := self._excludes.match(prefix + path):
                self._inventory.excluded[pattern] += 1
            else:
                kept.append(path)
        listing.files = kept
        listing.unlisted = {
            path: why for path, why in listing.unlisted.items() if not self._excludes.match(prefix + path)
        }

    def _refuse_clash(self) -> None:
        for prefix, folder in self._folders.items():
            if prefix and any(path.startswith(prefix) for path in self._present.get("", ())):
                raise InputError(
                    f"The videos of {self._folders[''] / prefix} and of {folder} would have the same names. Rename "
                    f"that subfolder or, if the videos were moved there, add: --remove-videos {folder}"
                )

    def _remove(self, start: str) -> None:
        away = self._inventory.away
        for name in self._names():
            if name != start and not name.startswith(f"{start}/"):
                continue
            if name not in away:
                raise InputError(
                    f"{start} is inside a folder of the dataset, so the next extract would find it again. "
                    f"Leave it out with: --exclude {shlex.quote(f'/{start}')}"
                )
            del away[name]


def _is_own(only: Callable[[str], bool], prefix: str, path: str) -> bool:
    return only(prefix + path)


def _places_of(path: str) -> Iterator[str]:
    """The folders on the way to a file, from the top, and then the file."""
    parts = path.split("/")
    for depth in range(len(parts)):
        yield "".join(f"{part}/" for part in parts[:depth])
    yield path
