"""Find the videos under a folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from teachtext.base.errors import InputError

EXTENSIONS = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".f4v", ".mkv", ".webm", ".avi", ".divx", ".wmv", ".asf", ".flv"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".mxf", ".ogv", ".dv", ".gif"),
)
LITTER = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle", "lost+found"}


def find_videos(folder: Path) -> list[str]:
    """The paths of the video files under a folder, sorted."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give --videos the folder that holds the video files.")
    names = find_files(folder, EXTENSIONS)
    if not names:
        raise InputError(f"There are no videos under {folder}. Videos are files that end in {' '.join(EXTENSIONS)}")
    return names


def find_files(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """The paths under a folder that end in a suffix, sorted. Links are followed; hidden files and litter are not."""
    try:
        return sorted(_walk(str(folder), "", suffixes, frozenset()))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be listed ({error.strerror}). Check its permissions.") from error


def _walk(path: str, prefix: str, suffixes: tuple[str, ...], ancestors: frozenset[str]) -> Iterable[str]:
    real = os.path.realpath(path)
    if real in ancestors:
        return
    with os.scandir(path) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in LITTER:
                continue
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", suffixes, ancestors | {real})
            # A broken link is kept, so that it is named as a failure.
            elif entry.name.lower().endswith(suffixes) and (entry.is_file() or not os.path.exists(entry.path)):
                yield prefix + entry.name
