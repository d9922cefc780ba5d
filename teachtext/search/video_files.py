"""The file that has a video's key, if there is one. A name alone never counts, since any file can take it."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from teachtext.base.errors import TeachTextError
from teachtext.base.fingerprints import Fingerprint, Stamp, has_stamp, hashes_of, stamp_of
from teachtext.datasets.dataset import Dataset


class NoVideoFileError(TeachTextError):
    """No file has the bytes that a video was encoded from."""


@dataclass(frozen=True)
class VideoFile:
    """A file that has the wanted key for as long as it has this stamp."""

    path: Path
    stamp: Stamp

    @contextmanager
    def reading(self) -> Iterator[Path]:
        """Give the path, and discard the block's result or error if the file has changed by its end."""
        try:
            yield self.path
        finally:
            if not has_stamp(self.path, self.stamp):
                raise NoVideoFileError(f"{self.path.name} changed while it was read. Search again.")

    def open(self) -> io.FileIO:
        """The bytes, which end early if the file changes."""
        with self.reading() as path:
            return _WhileUnchanged(path, self.stamp)


class _WhileUnchanged(io.FileIO):
    def __init__(self, path: Path, stamp: Stamp) -> None:
        super().__init__(path)
        self._stamp = stamp

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        return data if has_stamp(self.fileno(), self._stamp) else b""


@dataclass(frozen=True)
class VideoFiles:
    """A dataset's files. `memory` remembers their hashes. `folder` is where they are, if not where they were."""

    dataset: Dataset
    memory: Path
    folder: Path | None = None
    bundled: bool = False

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The names of the videos that have each key."""
        names: dict[str, list[str]] = {}
        for video in self.dataset.videos:
            names.setdefault(video.key, []).append(video.name)
        return names

    @cached_property
    def keys(self) -> dict[str, str]:
        """Each video's key, by its name."""
        return {video.name: video.key for video in self.dataset.videos}

    def find(self, key: str) -> VideoFile:
        """Any of the dataset's files that has this key now."""
        if key not in self.names:
            raise NoVideoFileError("The dataset has no such video. Search again.")
        names = self.names[key]
        if not self.dataset.locate(names[0]):
            raise NoVideoFileError("The video was imported without its file, so there is nothing to play.")
        for name in names:
            if file := self._named(name, key):
                return file
        if self.bundled:
            remedy = "If the videos are elsewhere, start serve with --videos DIR."
        else:
            remedy = f"Run teachtext extract {self.dataset.name}, with --videos DIR if the folder has moved."
        raise NoVideoFileError(f"{names[0]} is not in the videos folder, or has changed. {remedy}")

    def is_stale(self, name: str, key: str) -> bool:
        """Whether a video's file is gone, out of reach or no longer the same."""
        return bool(self.dataset.locate(name)) and not self._named(name, key)

    def path(self, name: str) -> str | None:
        """Where a video's file is, or was. None for a video that was imported without one."""
        paths = [folder / inner for folder, inner in self._places(name)]
        return str(next((path for path in paths if os.path.exists(path)), paths[0])) if paths else None

    def copy_hashes(self, memory: Path) -> None:
        """Tell another memory the hashes that this one has of the dataset's videos, so that it need not read them."""
        folders: dict[Path, dict[str, Fingerprint]] = {}
        for video in self.dataset.videos:
            for folder, name in self._places(video.name):
                last = hashes_of(folder, self.memory).last(name)
                if last and last.key == video.key:
                    folders.setdefault(folder, {})[name] = last
        for folder, files in folders.items():
            hashes_of(folder, memory).remember(files)

    def _named(self, name: str, key: str) -> VideoFile | None:
        for folder, inner in self._places(name):
            hashes, path = hashes_of(folder, self.memory), folder / inner
            last = hashes.last(inner)
            if last and last.key == key and _size(path) != last.stamp[0]:
                continue  # Another size settles it without reading the file.
            if (current := hashes.current(inner)) and current.key == key:
                return VideoFile(path, current.stamp)
        return None

    def _places(self, name: str) -> list[tuple[Path, str]]:
        """Where to look for a video: folders, each with a path that stays inside it."""
        if not (located := self.dataset.locate(name)):
            return []
        # `folder` may stand for one of several folders, or for the one that holds them all.
        places = [(self.folder, inner) for inner in dict.fromkeys((located[1], name))] if self.folder else [located]
        return [(folder, inner) for folder, inner in places if not inner.startswith("/") and "/../" not in f"/{inner}"]


def _size(path: Path) -> int | None:
    try:
        return stamp_of(path)[0]
    except OSError:
        return None
