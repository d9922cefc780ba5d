"""A dataset: videos, captions and splits, as one immutable value."""

import binascii
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from teachtext.base.files import KEY_BYTES, binary_text_key, digest
from teachtext.base.keys import BINARY_KEY, NO_KEY
from teachtext.base.tables import TEXT, Table, decoded, fixed_bytes

SPLITS = ("train", "val", "test")
ALL = "all"  # In place of a split: every captioned video.
ADDED_FOLDER = "videos:"  # In `source`, this and a prefix make the key of each folder after the first.
TEXT_KEY, SECONDS = pa.binary(KEY_BYTES), pa.float64()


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


class VideoTable(Table[Video]):
    schema = pa.schema({"name": TEXT, "key": TEXT, "split": TEXT})
    row = Video
    repetitive = ("split",)

    def binary_keys(self) -> np.ndarray:
        """As `binary_keys` gives them."""
        keys = self.column("key")
        is_whole = pc.equal(pc.binary_length(keys), 2 * KEY_BYTES)
        digits = pc.if_else(is_whole, keys, NO_KEY.encode()).cast(pa.binary(2 * KEY_BYTES))
        return np.frombuffer(binascii.unhexlify(fixed_bytes(digits)), BINARY_KEY)

    def split_counts(self) -> Counter[str]:
        splits, counts = self.column("split").value_counts().flatten()
        return Counter(dict(zip(decoded(splits), counts.to_pylist(), strict=True)))


class CaptionTable(Table[Caption]):
    """Each text's key is stored with it, so that no plan has to hash or even read the texts."""

    schema = pa.schema({"video": TEXT, "text": TEXT, "start": SECONDS, "end": SECONDS, "key": TEXT_KEY})
    row = Caption
    repetitive = ("video",)

    @classmethod
    def _columns(cls, rows: Sequence[Caption]) -> list[Sequence]:
        return [*super()._columns(rows), [binary_text_key(row.text) for row in rows]]


class SentenceTable(Table[str]):
    schema = pa.schema({"text": TEXT, "key": TEXT_KEY})

    @classmethod
    def _columns(cls, rows: Sequence[str]) -> list[Sequence]:
        return [rows, list(map(binary_text_key, rows))]

    def _unpacked(self, batch: pa.RecordBatch) -> list[str]:
        return decoded(batch["text"])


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

    `videos`, `captions` and `sentences` are given as any sequence, and become tables that read like lists.
    `earlier_keys` maps a captioned video's key to all that it had before it was edited or converted. `former` has the
    videos that lost their file or their captions, as they last were, so that they are known if they return.
    `sentences` belong to no video, and only teach a student's text side.
    `split_origins` says by name where splits came from when they were assigned, and is not stored. Nor is
    `subtitles_record`, the file in which its catalog lists its subtitles.
    """

    name: str
    videos: Sequence[Video]
    captions: Sequence[Caption] = ()
    source: dict[str, str] = field(default_factory=dict)
    earlier_keys: dict[str, list[str]] = field(default_factory=dict)
    former: list[Video] = field(default_factory=list)
    sentences: Sequence[str] = ()
    split_origins: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    subtitles_record: Path | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        vars(self).update(self.tables())

    @property
    def video_table(self) -> VideoTable:
        return VideoTable.of(self.videos)

    def tables(self) -> dict[str, Table]:
        return {
            "videos": self.video_table,
            "captions": CaptionTable.of(self.captions),
            "sentences": SentenceTable.of(self.sentences),
        }

    @cached_property
    def content(self) -> str:
        """The address of exactly this content."""
        tables = {name: table.address for name, table in self.tables().items()}
        return digest([self.source, tables, self.earlier_keys, self.former])

    @cached_property
    def snapshot(self) -> str:
        """The name under which it is stored: its `content`, unless it was first stored in format 1."""
        return self.content

    @cached_property
    def texts(self) -> list[str]:
        """The distinct captions."""
        parts = CaptionTable.of(self.captions).batches("text")
        return list(dict.fromkeys(text for part in parts for text in decoded(part["text"])))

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
