"""A dataset: videos, captions and splits, as one immutable value."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from teachtext.base.files import digest

SPLITS = ("train", "val", "test")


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


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`source` says where the videos and captions came from, so that `extract` can look there again.

    It lacks "videos" if the dataset was imported without any. Its "missing" counts the test videos that the
    captions or the protocol name and the dataset lacks.
    """

    name: str
    videos: list[Video]
    captions: list[Caption] = field(default_factory=list)
    source: dict[str, str] = field(default_factory=dict)

    @cached_property
    def snapshot(self) -> str:
        """The address of exactly this content."""
        return digest(self.to_json())

    @cached_property
    def texts(self) -> list[str]:
        """The distinct captions."""
        return list(dict.fromkeys(caption.text for caption in self.captions))

    def locate(self, name: str) -> tuple[Path, str] | None:
        """The folder that held a video at the last extract, and its path under it. None for an imported video."""
        return (Path(self.source["videos"]), name) if "videos" in self.source else None

    def clips(self, split: str) -> list[Clip]:
        """The captioned clips of one split, in the order of their videos."""
        parts: dict[str, dict[tuple, list[str]]] = {video.name: {} for video in self.videos if video.split == split}
        for caption in self.captions:
            if caption.video in parts:
                parts[caption.video].setdefault((caption.start, caption.end), []).append(caption.text)
        return [
            Clip(video, start, end, tuple(texts))
            for video in self.videos
            for (start, end), texts in parts.get(video.name, {}).items()
        ]

    def training_clips(self) -> list[Clip]:
        """The train split, less any file whose identical copy is held out."""
        held_out = {video.key for video in self.videos if video.split in ("val", "test") and video.key}
        return [clip for clip in self.clips("train") if clip.video.key not in held_out]

    def validation_clips(self) -> list[Clip]:
        """The val split, less any file whose identical copy is tested."""
        tested = {video.key for video in self.videos if video.split == "test" and video.key}
        return [clip for clip in self.clips("val") if clip.video.key not in tested]

    def to_json(self) -> dict[str, Any]:
        return {"source": self.source, "videos": self.videos, "captions": self.captions}

    @classmethod
    def from_json(cls, name: str, record: dict[str, Any]) -> Self:
        videos, captions = list(map(Video._make, record["videos"])), list(map(Caption._make, record["captions"]))
        return cls(name=name, videos=videos, captions=captions, source=record["source"])
