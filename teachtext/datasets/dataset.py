"""A dataset: videos, captions and splits, as one immutable value."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, Self, TypedDict

from teachtext.base.files import digest

SPLITS = ("train", "val", "test")
ALL = "all"  # In place of a split: every captioned video.
ADDED_FOLDER = "videos:"  # In `source`, this and a prefix make the key of each folder after the first.


class Video(NamedTuple):
    """`name` is the path under the videos folder. `key` hashes the bytes, and is "" if they could not be read.

    A video without captions has the split "": it is searched, and never trained or tested on.
    """

    name: str
    key: str
    split: str = ""


class Caption(NamedTuple):
    """A sentence about a video, by name, or about its part from `start` to `end` seconds.

    A benchmark's paragraph has a sentence on each line. No other text has line breaks.
    """

    video: str
    text: str
    start: float | None = None
    end: float | None = None


class Clip(NamedTuple):
    """What a query retrieves: a video or a part of one, with its captions."""

    video: Video
    start: float | None = None
    end: float | None = None
    captions: tuple[str, ...] = ()


class Snapshot(TypedDict):
    """A dataset as it is stored. Times keep their type, since the address depends on how they are written."""

    source: dict[str, str]
    videos: list[tuple[str, str, str]]
    captions: list[tuple[str, str, int | float | None, int | float | None]]
    earlier_keys: NotRequired[dict[str, list[str]]]
    former: NotRequired[list[tuple[str, str, str]]]
    sentences: NotRequired[list[str]]


def video_folders(source: Mapping[str, str]) -> dict[str, Path]:
    """A dataset's folders, by how their videos' names start: "" for the first, and such as "trips/" for others."""
    folders = {"": Path(source["videos"])} if "videos" in source else {}
    for key, path in sorted(source.items()):
        if key.startswith(ADDED_FOLDER):
            folders[key.removeprefix(ADDED_FOLDER)] = Path(path)
    return folders


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`source` says where the videos and captions came from, so that `extract` can look there again.

    Its keys that start with "videos" give the folders, and an imported dataset has none. Its "missing" counts the
    test videos that the captions or the protocol name and the dataset lacks.

    `earlier_keys` maps a captioned video's key to all that it had before it was edited or converted. `former` has the
    videos that lost their file or their captions, as they last were, so that they are known if they return.
    `sentences` belong to no video, and only teach a student's text side.
    `split_origins` says by name where splits came from when they were assigned, and is not stored. Nor is
    `subtitles_record`, the file in which its catalog lists its subtitles.
    """

    name: str
    videos: list[Video]
    captions: list[Caption] = field(default_factory=list)
    source: dict[str, str] = field(default_factory=dict)
    earlier_keys: dict[str, list[str]] = field(default_factory=dict)
    former: list[Video] = field(default_factory=list)
    sentences: list[str] = field(default_factory=list)
    split_origins: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    subtitles_record: Path | None = field(default=None, compare=False, repr=False)

    @cached_property
    def snapshot(self) -> str:
        """The address of exactly this content."""
        return digest(self.to_json())

    @cached_property
    def texts(self) -> list[str]:
        """The distinct captions."""
        return list(dict.fromkeys(caption.text for caption in self.captions))

    @cached_property
    def folders(self) -> dict[str, Path]:
        """The folders of videos, by how their videos' names start."""
        return video_folders(self.source)

    def prefix_of(self, name: str) -> str:
        """The start of a video's name that says which of `folders` holds it."""
        prefix = name[: name.find("/") + 1]
        return prefix if prefix in self.folders else ""

    def locate(self, name: str) -> tuple[Path, str] | None:
        """The folder that held a video at the last extract, and its path under it. None for an imported video."""
        prefix = self.prefix_of(name)
        return (self.folders[prefix], name.removeprefix(prefix)) if prefix in self.folders else None

    def keys_of(self, video: Video) -> set[str]:
        """Every key that a video has had, the present one included."""
        return {video.key, *self.earlier_keys.get(video.key, ())} - {""}

    def videos_in(self, split: str) -> list[Video]:
        """The videos of one split, or of ALL."""
        splits = SPLITS if split == ALL else (split,)
        return [video for video in self.videos if video.split in splits]

    def clips(self, split: str) -> list[Clip]:
        """The captioned clips of one split or of ALL, in the order of their videos."""
        parts: dict[str, dict[tuple, list[str]]] = {video.name: {} for video in self.videos_in(split)}
        for caption in self.captions:
            if caption.video in parts:
                parts[caption.video].setdefault((caption.start, caption.end), []).append(caption.text)
        return [
            Clip(video, start, end, tuple(texts))
            for video in self.videos
            for (start, end), texts in parts.get(video.name, {}).items()
        ]

    def training_clips(self) -> list[Clip]:
        """The train split, less any file that is or was identical to a held-out one."""
        return self._clips_apart_from("train", ("val", "test"))

    def validation_clips(self) -> list[Clip]:
        """The val split, less any file that is or was identical to a tested one."""
        return self._clips_apart_from("val", ("test",))

    def _clips_apart_from(self, split: str, others: tuple[str, ...]) -> list[Clip]:
        held_out = {key for video in self.videos if video.split in others for key in self.keys_of(video)}
        return [clip for clip in self.clips(split) if held_out.isdisjoint(self.keys_of(clip.video))]

    def to_json(self) -> dict[str, Any]:
        record: dict[str, Any] = {"source": self.source, "videos": self.videos, "captions": self.captions}
        if self.earlier_keys:
            record["earlier_keys"] = self.earlier_keys
        if self.former:
            record["former"] = self.former
        if self.sentences:
            record["sentences"] = self.sentences
        return record

    @classmethod
    def from_json(cls, name: str, record: Snapshot) -> Self:
        return cls(
            name=name,
            videos=list(map(Video._make, record["videos"])),
            captions=list(map(Caption._make, record["captions"])),
            source=record["source"],
            earlier_keys=record.get("earlier_keys", {}),
            former=list(map(Video._make, record.get("former", []))),
            sentences=record.get("sentences", []),
        )
