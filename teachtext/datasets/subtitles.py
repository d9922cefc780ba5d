"""Which subtitles belong to which video, and the record of those that a dataset has."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from teachtext.base.errors import StorageError
from teachtext.base.files import read_record, write_record
from teachtext.base.keys import BINARY_KEY
from teachtext.datasets.folder import PHOTOS
from teachtext.store.spec import Spec

log = logging.getLogger(__name__)

EXTENSIONS = (".srt", ".vtt", ".ass", ".ssa")
TAG = re.compile(r"\.[a-z]+([-_][a-z0-9]+)*$")  # Such as .en, .pt-br, .german or .forced


@dataclass
class Subtitles:
    """What the last extract found. It is no part of the dataset's snapshot or pins, so no run depends on it.

    `tracks` has the keys of each video's subtitles by its name, the main ones first. `opened` has the keys of the
    videos that were looked into, one after another, and `inside` the indices of the text streams of those that have
    any. `unusable` has the tracks without words: why each cannot be read, or "" if it is only empty.
    """

    spec: Spec | None = None
    tracks: dict[str, list[str]] = field(default_factory=dict)
    inside: dict[str, list[int]] = field(default_factory=dict)
    unusable: dict[str, str] = field(default_factory=dict)
    opened: str = ""

    def __post_init__(self) -> None:
        self.opened_keys()  # Damage shows as the record is read.

    @classmethod
    def load(cls, path: Path | None) -> Subtitles:
        try:
            return read_record(path, "subtitles", cls, "The next extract replaces it.") if path else cls()
        except FileNotFoundError:
            return cls()
        except StorageError as error:
            log.warning("%s", error)
            return cls()

    def opened_keys(self) -> np.ndarray:
        return np.frombuffer(bytes.fromhex(self.opened), BINARY_KEY)

    def usable(self, video: str) -> list[str]:
        return [key for key in self.tracks.get(video, ()) if key not in self.unusable]

    def save(self, path: Path) -> None:
        write_record(path, "subtitles", asdict(self))


def sidecars(videos: Iterable[str], files: Iterable[str]) -> dict[str, list[str]]:
    """The subtitle files of each video that has any, the plainest name first.

    Those of talk.mp4 are talk.srt, talk.mp4.srt, talk.en.vtt and their like, in any letter case.
    """
    subtitles = [name for name in files if name.lower().endswith(EXTENSIONS)]
    if not subtitles:
        return {}
    named = defaultdict(list)
    for video in videos:
        if not video.lower().endswith(PHOTOS):
            named[_folded(video)].append(video)
            named[_folded(video.rpartition(".")[0])].append(video)
    found = defaultdict(list)
    for name in sorted(subtitles, key=lambda name: (".forced." in name.lower(), name.count("."), name)):
        stem = _folded(name.rpartition(".")[0])
        while stem not in named and TAG.search(stem):
            stem = TAG.sub("", stem)
        owners = named.get(stem, [])
        same_case = [video for video in owners if name.startswith(video.rpartition(".")[0])]
        for video in same_case or owners:
            found[video].append(name)
    return dict(found)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
