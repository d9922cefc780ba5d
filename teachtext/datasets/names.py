"""Match the names that captions and feature files give videos."""

import logging
import os
import posixpath
import re
import unicodedata
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from teachtext.base.errors import InputError, some
from teachtext.datasets.folder import stem

log = logging.getLogger(__name__)

FLICKR_FILE = re.compile(r"(.*\d@N\d\d_\d+_[0-9a-f]+)\.[^/]*")


class Fit(IntEnum):
    """How a path fits a video's name, the closest first."""

    PATH = 0
    ID = 1
    FILE_NAME = 2
    PATH_IN_OTHER_CASE = 3
    FILE_NAME_IN_OTHER_CASE = 4


class Match(NamedTuple):
    """A reference is `root`/`path`, where `root` stands for the videos folder and may be ""."""

    root: str
    path: str
    fit: Fit
    videos: list[str]


class Place(NamedTuple):
    """Where a path leads on this machine."""

    real_path: str
    is_folder: bool


def place_of(path: str) -> Place:
    return Place("", False) if "\0" in path else Place(os.path.realpath(path), os.path.isdir(path))


class _Forms:
    """Finds videos by the forms that their names have for one way to fit.

    It holds the forms' sorted hashes, which take a tenth of a dictionary's memory.
    """

    def __init__(self, names: Sequence[str], fit: Fit) -> None:
        self._names, self._fit = names, fit
        hashes, owners = array("q"), array("q")
        for position, name in enumerate(names):
            for form in _forms_of(name, fit):
                hashes.append(hash(form))
                owners.append(position)
        order = np.argsort(hashes, kind="stable")
        self._hashes, self._owners = np.array(hashes)[order].data, np.array(owners)[order].data

    def videos(self, form: str) -> list[str]:
        first = last = bisect_left(self._hashes, hash(form))
        while last < len(self._hashes) and self._hashes[last] == hash(form):
            last += 1
        candidates = (self._names[owner] for owner in self._owners[first:last])
        return [name for name in candidates if form in _forms_of(name, self._fit)]


class VideoNames:
    """Resolves a caption's `video` value: a path or a bare file name, with or without its extension.

    With `ids`, the value may also be a bare id, as benchmarks and feature files have them: it then finds its
    video with any extension, and with or without the benchmark's prefix. `added` has a dataset's further folders,
    by how their videos' names start. `places` has all that the answers so far have taken from the file system.
    """

    def __init__(
        self, folder: Path | str, names: Iterable[str], *, ids: bool = False, added: Mapping[str, Path] | None = None
    ) -> None:
        self._added = added or {}
        self._folder, self._names, self._by_id = str(folder), set(names), ids
        self._fits = [fit for fit in Fit if ids or fit != Fit.ID]
        self._forms: dict[Fit, _Forms] = {}
        self._leads_to_folder: dict[str, bool] = {}
        self.places: dict[str, Place] = {}

    def matches(self, reference: str) -> list[str]:
        """The videos that a reference could mean. Only `resolve_all` knows enough to say which one it does."""
        match = self._match(reference)
        return match.videos if match else []

    def resolve_all(self, references: Iterable[str]) -> dict[str, str | None]:
        """The video that each of one source's references means, or None. One that could mean several is an error.

        They are resolved together, because one can show that a loose fit of another is false.
        """
        resolved: dict[str, str | None] = dict.fromkeys(references)
        matches = {reference: match for reference in resolved if (match := self._match(reference))}
        roots = self._accepted_roots({match.root for match in matches.values()}, resolved)
        claimants = Counter(match.videos[0] for match in matches.values())
        claims: dict[str, dict[str, Match]] = defaultdict(dict)  # For the videos that several references fit.
        for reference, match in matches.items():
            if match.root not in roots:
                continue
            if len(match.videos) > 1 and not (self._by_id and are_one_download(match.videos)):
                raise InputError(
                    f"The video {reference!r} could be {some(match.videos)}. Give its whole path under the videos "
                    "folder, with the extension, or keep only one of those files."
                )
            if claimants[match.videos[0]] == 1:
                resolved[reference] = match.videos[0]
            else:
                claims[match.videos[0]][reference] = match
        outdone = []
        for video, rivals in claims.items():
            closest = _closest(video, rivals)
            for reference in rivals:
                if reference in closest:
                    resolved[reference] = video
                else:
                    outdone.append(f"{reference!r} (not {closest[0]!r})")
        if outdone:
            log.warning(
                "Names that differ in letter case or folder are taken for different videos: %s. "
                "If they mean one video, spell them alike.",
                some(outdone),
            )
        return resolved

    def _match(self, reference: str) -> Match | None:
        if reference in self._names:
            return Match("", reference, Fit.PATH, [reference])
        tidy = _tidy(reference)
        if match := self._look_up("", tidy) or self._in_added_folders(tidy):
            return match
        for root, path in self._cuts(tidy):
            if match := self._look_up(root, path):
                return match
        return None

    def _in_added_folders(self, path: str) -> Match | None:
        """A path under one of the added folders, or an absolute path into one."""
        if self._added and os.path.isabs(path) and "\0" not in path:
            for parent in Path(path).parents:
                for prefix, folder in self._added.items():
                    if self._place(str(parent)).real_path == str(folder):
                        return self._look_up("", prefix + Path(path).relative_to(parent).as_posix())
        matches = [match for prefix in self._added if (match := self._look_up("", prefix + path))]
        videos = [video for match in matches for video in match.videos]
        return matches[0]._replace(videos=videos) if matches else None

    def _look_up(self, root: str, path: str) -> Match | None:
        for fit in self._fits:
            if root and fit in (Fit.FILE_NAME, Fit.FILE_NAME_IN_OTHER_CASE):
                continue  # A path with a root says which subfolder it means.
            if fit not in self._forms:
                self._forms[fit] = _Forms(sorted(self._names), fit)
            if videos := self._forms[fit].videos(_form(path, fit)):
                return Match(root, path, fit, videos)
        return None

    def _place(self, path: str) -> Place:
        if path not in self.places:
            self.places[path] = place_of(path)
        return self.places[path]

    def _cuts(self, path: str) -> list[tuple[str, str]]:
        """The ways to cut a path into a root and the rest. If it passes the videos folder, it is cut there alone."""
        cuts = [(path[:at] or "/", path[at + 1 :]) for at, letter in enumerate(path) if letter == "/"]
        at_folder = [(root, rest) for root, rest in cuts if self._is_folder(root)]
        at_its_name = [(root, rest) for root, rest in cuts if self._has_folder_name(root)]
        return at_folder or at_its_name or cuts

    def _is_folder(self, root: str) -> bool:
        """Whether an absolute path leads to the videos folder, perhaps through links."""
        if root not in self._leads_to_folder:
            real = self._place(root).real_path if os.path.isabs(root) else None
            self._leads_to_folder[root] = bool(self._folder) and _tidy(self._folder) in (root, real and _tidy(real))
        return self._leads_to_folder[root]

    def _has_folder_name(self, root: str) -> bool:
        name = os.path.basename(self._folder)
        return bool(name) and posixpath.basename(root).casefold() == name.casefold()

    def _is_other_folder(self, root: str) -> bool:
        """Whether a root exists here as another folder: as it stands, or in or beside the videos folder."""
        if not self._folder:
            return False
        places = (os.path.join(parent, root) for parent in (self._folder, os.path.dirname(self._folder)))
        return any(self._place(place).is_folder and not self._is_folder(place) for place in places)

    def _accepted_roots(self, roots: set[str], references: Collection[str]) -> set[str]:
        """The roots that stand for the videos folder: those that lead to it, and what it was called elsewhere."""
        certain = {root for root in roots if not root or self._is_folder(root)}
        if roots == certain:
            return certain
        shared = posixpath.commonprefix([_tidy(reference) for reference in references])
        likely = []
        for root in sorted(roots - certain, key=lambda root: (len(root), root)):
            signs = (self._has_folder_name(root), shared.startswith(f"{root}/"), not self._is_other_folder(root))
            if sum(signs) >= 2:
                likely.append(root)
        for root in likely:
            # "videos" and "C:/data/videos" can be one folder. "2023/videos" and "2024/videos" cannot.
            if not f"/{likely[-1]}".casefold().endswith(f"/{root}".casefold()):
                raise InputError(
                    f"The videos are named under both {root} and {likely[-1]}, and either could be the videos folder. "
                    "Give each video's path under --videos, or give --videos a folder that holds both."
                )
        return certain | set(likely)


def _closest(video: str, rivals: dict[str, Match]) -> list[str]:
    """Those of the references that fit a video which mean it. `aB3` and `Ab3` are two videos, as on YouTube."""
    if len(rivals) == 1:
        return list(rivals)
    best = max(Fit.ID, min(match.fit for match in rivals.values()))
    closest = [reference for reference, match in rivals.items() if match.fit <= best]
    if best > Fit.ID and len({stem(rivals[reference].path) for reference in closest}) > 1:
        raise InputError(
            f"{some([repr(reference) for reference in closest])} differ only in letter case, and each could be the "
            f"video {video!r}. Spell the one that you mean as the file does."
        )
    return closest


def _forms_of(name: str, fit: Fit) -> set[str]:
    """What a reference is compared with."""
    path = _tidy(name)
    paths = {path, stem(path)}
    if fit in (Fit.PATH, Fit.PATH_IN_OTHER_CASE):
        spellings = paths
    else:
        file_names = {posixpath.basename(path) for path in paths} - paths
        spellings = paths | file_names if fit == Fit.ID else file_names
    return {_form(spelling, fit) for spelling in spellings}


def _form(path: str, fit: Fit) -> str:
    """What is compared of a tidy path."""
    if fit == Fit.ID:
        return _id(path)
    if fit in (Fit.PATH_IN_OTHER_CASE, Fit.FILE_NAME_IN_OTHER_CASE):
        return path.casefold()
    return path


def _id(path: str) -> str:
    """Downloaders drop the prefixes of ActivityNet and QuerYD."""
    return re.sub(r"^(v_|video-)(?=[\w-]{11}$)", "", _without_extensions(path))


def _without_extensions(path: str) -> str:
    """DiDeMo's names end as their Flickr uploads did, even in "." or ".null", and its downloader adds ".mp4"."""
    if flickr := FLICKR_FILE.fullmatch(path):
        return flickr[1]
    return stem(stem(path)).removesuffix(".null").rstrip(".")


def are_one_download(paths: Collection[str]) -> bool:
    """Whether files are one video that DiDeMo lists under several extensions, as NAME.mov.mp4 and NAME.mp4.mp4."""
    downloaded = all(FLICKR_FILE.fullmatch(path) or _without_extensions(path) != stem(path) for path in paths)
    return downloaded and len(set(map(_without_extensions, paths))) == 1


def _tidy(path: str) -> str:
    """One spelling for the ways in which systems write a path: backslashes, "./", decomposed accents, and ".MP4"."""
    path = posixpath.normpath(unicodedata.normalize("NFC", path.replace("\\", "/")))
    start = stem(path)
    return start + path[len(start) :].lower()
