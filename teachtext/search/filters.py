"""Narrow a search to folders, names and recording dates."""

import logging
import os
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path

from teachtext.base.errors import InputError, StorageError, some
from teachtext.base.files import read_record, user_path, write_record
from teachtext.base.progress import progress_bar
from teachtext.datasets.dataset import Dataset, Video
from teachtext.search.queries import Options

log = logging.getLogger(__name__)

DATES = "dates.json"


@dataclass(frozen=True)
class _Dates:
    days: dict[str, tuple[str, date]]  # By name, with the key that the file had.


class Dates:
    """The recording date of each video. A file is read once, and its date is kept in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / DATES
        self._days: dict[str, tuple[str, date]] = {}

    def of(self, dataset: Dataset, videos: Sequence[Video]) -> dict[str, date]:
        """By name. A video whose file was never within reach has none."""
        from teachtext.media.dates import recording_date

        if not self._days:
            with suppress(FileNotFoundError, StorageError):
                self._days = read_record(self._path, "index", _Dates, remedy="").days
        lacking = [video for video in videos if self._days.get(video.name, ("",))[0] != video.key]
        found = {}
        with progress_bar("reading dates", len(lacking), "file") as bar:
            for video in lacking:
                self._days.pop(video.name, None)
                if located := dataset.locate(video.name):
                    with suppress(OSError):
                        found[video.name] = video.key, recording_date(located[0] / located[1])
                bar.update()
        if found:
            self._days |= found
            with suppress(OSError, StorageError):  # In a read-only workspace they are read again next time.
                self.save(self._path.parent, dataset)
        return {video.name: self._days[video.name][1] for video in videos if video.name in self._days}

    def save(self, folder: Path, dataset: Dataset) -> None:
        names = {video.name for video in dataset.videos}
        days = {name: [key, day.isoformat()] for name, (key, day) in self._days.items() if name in names}
        write_record(folder / DATES, "index", {"days": days})


def chosen_videos(dataset: Dataset, options: Options, dates: Dates) -> list[Video] | None:
    """The videos that pass the filters; None if there is no filter."""
    if not (options.within or options.after or options.before):
        return None
    videos = [video for video in dataset.videos if video.key]
    if options.within:
        names = {name for place in options.within for name in _names_in(place, dataset)}
        videos = [video for video in videos if video.name in names]
    if options.after or options.before:
        days = dates.of(dataset, videos)
        if unknown := [video.name for video in videos if video.name not in days]:
            log.warning("Left out, since their files cannot be reached to read a date: %s", some(unknown))
        first, end = options.days()
        videos = [video for video in videos if video.name in days and first <= days[video.name] < end]
    return videos


def _names_in(place: str, dataset: Dataset) -> list[str]:
    """A video's name, a folder, the path of either, or a pattern. Letter case counts only if it can."""
    names = [video.name for video in dataset.videos]
    if place in names:
        return [place]
    spellings: list[Callable[[str], str]] = [str, _loosely]
    for spell in spellings:
        for start in _starts(place, dataset):
            wanted = spell(start)
            if found := [name for name in names if not wanted or f"{spell(name)}/".startswith(f"{wanted}/")]:
                return found
    pattern = _loosely(place).rstrip("/")
    if found := [name for name in names if any(fnmatchcase(_loosely(name), pattern + rest) for rest in ("", "/*"))]:
        return found
    folders = sorted({name.partition("/")[0] for name in names if "/" in name})
    raise InputError(
        f"No video of {dataset.name!r} is in {place!r}. Give a folder, a video or a pattern, as it is named "
        f"under the videos' folder, such as: {some(folders or names)}"
    )


def _starts(place: str, dataset: Dataset) -> list[str]:
    """How the names of the videos in this place may start, the likeliest first. "" stands for all."""
    path, as_path = user_path(place), []
    for prefix, folder in dataset.folders.items():
        for full in dict.fromkeys((Path(os.path.abspath(path)), path.resolve())):
            if full.is_relative_to(folder) and full.exists():
                as_path.append("/".join([*Path(prefix).parts, *full.relative_to(folder).parts]))
    if place.startswith("/"):
        return as_path
    as_name = "/".join(Path(place.replace("\\", "/")).parts)
    from_here = place.partition("/")[0] in (".", "..")
    return [*as_path, as_name] if from_here else [as_name, *as_path]


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
