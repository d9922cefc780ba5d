"""Match the names that captions and feature files give videos."""

import logging
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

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


class VideoNames:
    """Resolves a caption's `video` value: a path or a bare file name, with or without its extension.

    With `ids`, the value may also be a bare id, as benchmarks and feature files have them: it then finds its
    video with any extension, and with or without the benchmark's prefix. `added` has a dataset's further folders,
    by how their videos' names start.
    """

    def __init__(
        self, folder: Path | str, names: Iterable[str], *, ids: bool = False, added: Mapping[str, Path] | None = None
    ) -> None:
        self._added = added or {}
        self._folder, self._names, self._by_id = str(folder), set(names), ids
        self._leads_to_folder: dict[str, bool] = {}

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
        claims: dict[str, dict[str, Match]] = defaultdict(dict)
        for reference, match in matches.items():
            if match.root not in roots:
                continue
            if len(match.videos) > 1 and not (self._by_id and are_one_download(match.videos)):
                raise InputError(
                    f"The video {reference!r} could be {some(match.videos)}. Give its whole path under the videos "
                    "folder, with the extension, or keep only one of those files."
                )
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
                    if os.path.realpath(parent) == str(folder):
                        return self._look_up("", prefix + Path(path).relative_to(parent).as_posix())
        matches = [match for prefix in self._added if (match := self._look_up("", prefix + path))]
        videos = [video for match in matches for video in match.videos]
        return matches[0]._replace(videos=videos) if matches else None

    def _look_up(self, root: str, path: str) -> Match | None:
        for fit, videos_by_form in self._forms.items():
            if root and fit in (Fit.FILE_NAME, Fit.FILE_NAME_IN_OTHER_CASE):
                continue  # A path with a root says which subfolder it means.
            if videos := videos_by_form.get(_form(path, fit)):
                return Match(root, path, fit, videos)
        return None

    @cached_property
    def _forms(self) -> dict[Fit, dict[str, list[str]]]:
        """For each way to fit, the videos under the forms that their names then have."""
        forms: dict[Fit, dict[str, list[str]]] = {fit: {} for fit in Fit if self._by_id or fit != Fit.ID}
        for name in sorted(self._names):
            path = _tidy(name)
            paths = {path, stem(path)}
            file_names = {posixpath.basename(path) for path in paths} - paths
            for fit, videos_by_form in forms.items():
                if fit == Fit.ID:
                    spellings = paths | file_names
                elif fit in (Fit.FILE_NAME, Fit.FILE_NAME_IN_OTHER_CASE):
                    spellings = file_names
                else:
                    spellings = paths
                for form in {_form(spelling, fit) for spelling in spellings}:
                    videos_by_form.setdefault(form, []).append(name)
        return forms

    def _cuts(self, path: str) -> list[tuple[str, str]]:
        """The ways to cut a path into a root and the rest. If it passes the videos folder, it is cut there alone."""
        cuts = [(path[:at] or "/", path[at + 1 :]) for at, letter in enumerate(path) if letter == "/"]
        at_folder = [(root, rest) for root, rest in cuts if self._is_folder(root)]
        at_its_name = [(root, rest) for root, rest in cuts if self._has_folder_name(root)]
        return at_folder or at_its_name or cuts

    def _is_folder(self, root: str) -> bool:
        """Whether an absolute path leads to the videos folder, perhaps through links."""
        if root not in self._leads_to_folder:
            real = os.path.realpath(root) if os.path.isabs(root) and "\0" not in root else None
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
        return any(os.path.isdir(place) and not self._is_folder(place) for place in places)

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
