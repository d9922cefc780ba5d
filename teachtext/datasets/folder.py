"""Find the videos under a folder, and match the names that captions give them."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from teachtext.base.errors import InputError, some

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


class VideoNames:
    """Resolves a caption's `video` value: a path under the folder, with or without its extension.

    With `ids`, the value may also be a bare id, as benchmarks and feature files have them: it then finds its
    video in any subfolder, with any extension, and with or without the benchmark's prefix.
    """

    def __init__(self, folder: Path | str, names: Iterable[str], *, ids: bool = False) -> None:
        self._prefix, self._names, self._by_id = _tidy(f"{folder}") + "/", set(names), ids

    @cached_property
    def _spellings(self) -> tuple[dict[str, list[str]], ...]:
        """The names by their tidy path, by that in any letter case, and by their id."""
        exact, caseless, ids = (defaultdict[str, list[str]](list) for _ in range(3))
        for name in sorted(self._names):
            tidy = _tidy(name)
            for form in {tidy, _stem(tidy)}:
                exact[form].append(name)
                caseless[form.casefold()].append(name)
            if self._by_id:
                for form in {_id(tidy), _id(posixpath.basename(tidy))}:
                    ids[form].append(name)
        return exact, caseless, ids

    def matches(self, reference: str) -> list[str]:
        """The videos that the reference could mean."""
        if reference in self._names:
            return [reference]
        tidy, (exact, caseless, ids) = _tidy(reference).removeprefix(self._prefix), self._spellings
        return exact.get(tidy) or caseless.get(tidy.casefold()) or ids.get(_id(tidy), [])

    def resolve(self, reference: str) -> str | None:
        """The video that the reference means, or None. One that could mean several is an error."""
        found = self.matches(reference)
        if len(found) > 1:
            raise InputError(
                f"The video {reference!r} could be {some(found)}. Give its whole path under the videos folder, "
                "with the extension, or keep only one of those files."
            )
        return found[0] if found else None


def _stem(path: str) -> str:
    return path.rpartition(".")[0] if path.lower().endswith(EXTENSIONS) else path


def _id(path: str) -> str:
    """Downloaders drop the prefixes of ActivityNet and QuerYD, and add an extension to the one that DiDeMo has."""
    return re.sub(r"^(v_|video-)(?=[\w-]{11}$)", "", _stem(_stem(path)).rstrip("."))


def _tidy(path: str) -> str:
    """One spelling for the ways in which systems write a path: backslashes, "./", and decomposed accents."""
    return posixpath.normpath(unicodedata.normalize("NFC", path.replace("\\", "/")))
