"""Find and read the files in which the benchmarks publish their captions and splits."""

import filecmp
import json
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from teachtext.base.errors import InputError
from teachtext.base.files import check_input
from teachtext.datasets.captions import CaptionRow, read_captions
from teachtext.datasets.folder import find_files
from teachtext.datasets.pickles import as_text, read_pickle
from teachtext.datasets.split_words import SPLIT_NAMES
from teachtext.datasets.text_files import MAX_BYTES, read_text

Reader = Callable[[Path], Iterable[CaptionRow]]

KIND = "an annotation file"


class Annotations:
    """The files under some folders, found by name in any letter case and at any depth."""

    def __init__(self, *folders: Path) -> None:
        for folder in folders:
            if not folder.is_dir():
                raise InputError(f"{folder} is not a folder. Give --annotations the folder of the benchmark's files.")
        self.where = " or ".join(map(str, folders))
        suffixes = (".json", ".csv", ".txt", ".pkl", ".pickle")
        self.paths = [folder / name for folder in folders for name in find_files(folder, suffixes)]
        self._rows: dict[Path, list[CaptionRow]] = {}

    def find(self, *patterns: str) -> list[Path]:
        """The files that match, in the order of the patterns. Copies of one file count once."""
        found: dict[str, Path] = {}
        for pattern in patterns:
            for path in (path for path in self.paths if fnmatchcase(path.name.lower(), pattern.lower())):
                check_input(path, KIND, MAX_BYTES)
                first = found.setdefault(path.name.lower(), path)
                if first != path and not filecmp.cmp(first, path, shallow=False):
                    raise InputError(f"{first} and {path} differ. Give a folder that holds only the one you mean.")
        return list(found.values())

    def rows(self, path: Path, reader: Reader) -> list[CaptionRow]:
        """A file's captions in order, empty ones included."""
        if path not in self._rows:
            try:
                self._rows[path] = [CaptionRow(row[0], " ".join(row[1].split()), row[2]) for row in reader(path)]
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise InputError(
                    f"{path} is not in the published form ({error!r}). Download it again. "
                    "For a file of your own, use --captions."
                ) from error
        return self._rows[path]


def read_list(path: Path) -> list[str]:
    """The ids of a split list, one a line. The lists that are CSV files have a header."""
    lines = read_text(path, "a list of ids").split("\n")
    return [name for line in lines if (name := line.strip()) not in ("", "video_id")]


def _json(path: Path) -> Any:
    return json.loads(read_text(path, KIND))


def _each(video: str, sentences: Any) -> Iterator[CaptionRow]:
    """A video's captions, where each may be a list of words."""
    for sentence in [sentences] if isinstance(sentences, str) else sentences:
        words = [sentence] if isinstance(sentence, str | bytes) else sentence
        yield CaptionRow(video, " ".join(map(as_text, words)))


def pickled(path: Path) -> Iterable[CaptionRow]:
    return (row for video, sentences in read_pickle(path).items() for row in _each(video, sentences))


def msrvtt(path: Path) -> Iterable[CaptionRow]:
    if path.suffix.lower() == ".csv":
        return read_captions(path)
    content = _json(path)
    splits = {video["video_id"]: SPLIT_NAMES[video["split"]] for video in content["videos"]}
    return (CaptionRow(row["video_id"], row["caption"], splits[row["video_id"]]) for row in content["sentences"])


def msvd(path: Path) -> Iterable[CaptionRow]:
    return (row for video, sentences in _json(path).items() for row in _each(video, sentences))


def didemo(path: Path) -> Iterable[CaptionRow]:
    return (CaptionRow(record["video"], record["description"]) for record in _json(path))


def lsmdc(path: Path) -> Iterable[CaptionRow]:
    # The four times are places in the film, and the clips are already cut. Quotes are plain characters.
    rows = (line.split("\t", 5) for line in read_text(path, KIND).split("\n") if line.strip())
    return (CaptionRow(cells[0].strip(), cells[5]) for cells in rows)


def activitynet(path: Path) -> Iterable[CaptionRow]:
    return (row for video, record in _json(path).items() for row in _each(video, record["sentences"]))


def vatex(path: Path) -> Iterable[CaptionRow]:
    """VATEX publishes lists of records. CLIP2Video keys the records by video, and HGR and TS2-Net the sentences."""
    content = _json(path)
    by_video = content.items() if isinstance(content, dict) else ((record["videoID"], record) for record in content)
    for video, record in by_video:
        # One of the published files lists the test videos without their captions.
        yield from _each(video, record.get("enCap", []) if isinstance(record, dict) else record)
