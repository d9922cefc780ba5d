"""The videos that a dataset's folders hold now, and those that are only out of reach."""

import logging
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from teachtext.base.errors import InputError
from teachtext.base.fingerprints import Fingerprint, fingerprint
from teachtext.base.kinds import kind_of
from teachtext.datasets.dataset import Dataset, video_folders
from teachtext.datasets.excludes import Excludes
from teachtext.datasets.folder import Listing, classify, walk
from teachtext.datasets.subtitles import sidecars
from teachtext.datasets.video_folders import real_path, removed_subfolders

log = logging.getLogger(__name__)

MOUNTS = "videos-mounts"  # In `source`: the subfolders that are mount points, since some vanish with their drive.


@dataclass
class Inventory:
    """Videos are given by name. `keys` has all of them, with "" for one that has not been hashed.

    `files` are those that were hashed, and `unread` says why others could not be. `away` has the videos that keep
    their keys while they cannot be reached, each with the folder or link that is at fault.
    """

    keys: dict[str, str] = field(default_factory=dict)
    files: dict[str, Fingerprint] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)
    away: dict[str, Path] = field(default_factory=dict)
    unlisted: dict[Path, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    excluded: dict[str, int] = field(default_factory=dict)  # How many files each pattern leaves out.
    mounts: list[str] = field(default_factory=list)
    sidecars: dict[str, list[str]] = field(default_factory=dict)  # Subtitle files, by their path in the folder.
    whole: bool = True  # Until every file is hashed, keys are lacking and splits may be wrong.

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
        known = defaultdict(list)
        for video in before.videos:
            if not self._excludes.match(video.name):
                known[before.prefix_of(video.name)].append(video.name)
        for prefix, folder in before.folders.items():
            if real_path(folder) in map(real_path, removed):
                known.pop(prefix, None)  # Another folder may have taken its prefix.
        for prefix, folder in self._folders.items():
            self._look_in(prefix, folder, known[prefix])
        self._refuse_clash()
        for start in removed_subfolders(before, removed):
            self._remove(start)

    @property
    def names(self) -> list[str]:
        present = [prefix + path for prefix, paths in self._present.items() for path in paths]
        return sorted([*present, *self._inventory.away])

    def hashed(self, fingerprints: Path, only: Callable[[str], bool]) -> Inventory:
        """New files that `only` rejects are left for other jobs to hash."""
        inventory = self._inventory
        for prefix, paths in self._present.items():
            own = {path for path in paths if only(prefix + path)}
            files, unread = fingerprint(self._folders[prefix], paths, fingerprints, own.__contains__)
            inventory.files.update({prefix + path: file for path, file in files.items()})
            inventory.unread.update({prefix + path: reason for path, reason in unread.items()})
            inventory.whole &= len(files) + len(unread) == len(paths)
        keys = {name: file.key for name, file in inventory.files.items()}
        if inventory.away:
            old = {video.name: video.key for video in self._before.videos}
            # A video whose bytes have turned up under a new name was moved, and is not away.
            arrived = {key for name, key in keys.items() if name not in old}
            inventory.away = {name: place for name, place in inventory.away.items() if old[name] not in arrived}
            keys.update({name: old[name] for name in inventory.away})
        inventory.keys = {name: keys.get(name, "") for name in self.names}
        inventory.mounts = [
            mount for mount in inventory.mounts if any(name.startswith(mount) for name in inventory.keys)
        ]
        return inventory

    def _look_in(self, prefix: str, folder: Path, known: list[str]) -> None:
        inventory = self._inventory
        listing = walk(folder, skip={str(real_path(other)) for other in self._folders.values()})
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
        if known and not has_videos and set(known).isdisjoint(prefix + path for path in paths):
            out_of_reach.add("")
        if out_of_reach:
            readable = set(paths) - listing.broken_links
            unread = {video.name for video in self._before.videos if not video.key}
            for name in known:
                path = name.removeprefix(prefix)
                if path in readable or (path in listing.broken_links and name in unread):
                    continue
                if places := [place for place in _places_of(path) if place in out_of_reach]:
                    inventory.away[name] = folder / places[0]
        self._present[prefix] = [path for path in paths if prefix + path not in inventory.away]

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
        for name in self.names:
            if name != start and not name.startswith(f"{start}/"):
                continue
            if name not in away:
                raise InputError(
                    f"{start} is inside a folder of the dataset, so the next extract would find it again. "
                    f"Leave it out with: --exclude {shlex.quote(f'/{start}')}"
                )
            del away[name]


def _places_of(path: str) -> Iterator[str]:
    """The folders on the way to a file, from the top, and then the file."""
    parts = path.split("/")
    for depth in range(len(parts)):
        yield "".join(f"{part}/" for part in parts[:depth])
    yield path
