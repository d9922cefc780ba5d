"""List the files under a folder, and tell videos, photos and audio files from the rest."""

import codecs
import os
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from teachtext.base.errors import InputError
from teachtext.base.kinds import AUDIO, PHOTOS, VIDEOS

UNREAD_PHOTOS = (".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2")
SKIPPED_KINDS = ("photos", "audio", "others")
LITTER = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle", "lost+found"}
MPEG_PROGRAM_START = b"\x00\x00\x01\xba"


@dataclass
class Listing:
    """What a walk found, by path under its folder. The paths of subfolders end in "/", and the folder's own is "".

    `unlisted` has the reason for each folder that could not be listed. `empty` has the folders without any entry, as
    a mount point is without its drive. `visited` has the real path of every folder that was entered.
    """

    files: list[str] = field(default_factory=list)
    broken_links: set[str] = field(default_factory=set)  # These are among `files` too.
    unlisted: dict[str, str] = field(default_factory=dict)
    empty: set[str] = field(default_factory=set)
    mounts: set[str] = field(default_factory=set)
    visited: set[str] = field(default_factory=set)


def walk(folder: Path, skip: Collection[str] = ()) -> Listing:
    """List a folder, less the subfolders with the real paths in `skip`.

    Links are followed, but not in circles. Hidden files and litter are passed over.
    """
    listing = Listing()
    waiting = [(str(folder), "", frozenset[str]())]
    while waiting:
        path, prefix, ancestors = waiting.pop()
        real = os.path.realpath(path)
        if prefix and (real in ancestors or real in skip):
            continue
        try:
            with os.scandir(path) as iterator:
                entries = list(iterator)
        except OSError as error:
            listing.unlisted[prefix] = str(error.strerror)
            continue
        listing.visited.add(real)
        if not entries:
            listing.empty.add(prefix)
        if prefix and os.path.ismount(path):
            listing.mounts.add(prefix)
        for entry in entries:
            if entry.name.startswith(".") or entry.name in LITTER:
                continue
            name = prefix + entry.name
            if entry.is_symlink() and not os.path.exists(entry.path):
                listing.files.append(name)
                listing.broken_links.add(name)
            elif entry.is_dir():
                waiting.append((entry.path, f"{name}/", ancestors | {real}))
            elif entry.is_file():
                listing.files.append(name)
    listing.files.sort()
    return listing


def _sort_of(folder: Path, name: str) -> str:
    """Either "videos" or one of SKIPPED_KINDS. Only a file whose extension has other uses is opened."""
    lower = name.lower()
    if lower.endswith((".ts", ".mts", ".mod")):
        return "videos" if _may_be_mpeg(folder / name) else "others"
    if lower.endswith(VIDEOS):
        return "videos"
    if lower.endswith(PHOTOS + UNREAD_PHOTOS):
        return "photos"
    return "audio" if lower.endswith(AUDIO) else "others"


def stem(name: str) -> str:
    """A video's name without its extension."""
    return name.rpartition(".")[0] if name.lower().endswith(VIDEOS) else name


def classify(folder: Path, files: Iterable[str], only_videos: bool = False) -> tuple[list[str], Counter[str]]:
    """The files that can be searched, and how many of each of SKIPPED_KINDS the rest are."""
    videos, skipped = [], Counter[str]()
    for name in files:
        kind = _sort_of(folder, name)
        if kind == "videos" or (not only_videos and name.lower().endswith(PHOTOS + AUDIO)):
            videos.append(name)
        else:
            skipped[kind] += 1
    return videos, skipped


def find_videos(folder: Path, skip: Collection[str] = ()) -> list[str]:
    """The paths of the videos, photos and audio files under a folder that a user has named, sorted."""
    if not os.path.isdir(folder):
        raise InputError(f"{folder} is not a folder. Give --videos the folder that holds the video files.")
    listing = walk(folder, skip)
    videos, skipped = classify(folder, listing.files)
    if not videos:
        _refuse_unlisted(folder, listing)
        raise InputError(
            f"There are no videos under {folder}, and no photos or audio ({skipped.total()} other files). "
            f"Videos are files that end in {' '.join(VIDEOS)}"
        )
    return videos


def find_files(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """The paths under a folder that end in a suffix, sorted. All of the folder must be readable."""
    listing = walk(folder)
    _refuse_unlisted(folder, listing)
    return [name for name in listing.files if name.lower().endswith(suffixes)]


def _refuse_unlisted(folder: Path, listing: Listing) -> None:
    for prefix, reason in listing.unlisted.items():
        raise InputError(f"{folder / prefix} cannot be listed ({reason}). Check its permissions.")


def _may_be_mpeg(path: Path) -> bool:
    """Tell a camcorder's or a recorder's file from TypeScript, and from the modules of Go, Fortran and others."""
    try:
        with path.open("rb") as file:
            start = file.read(4096)
    except OSError:
        return True  # So that it is named as a failure.
    if path.suffix.lower() == ".mod":
        return start.startswith(MPEG_PROGRAM_START)
    is_text = b"\0" not in start or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return not is_text
