"""The captions files of a dataset, each of which may be stated to be one split, as in `--captions test=FILE`."""

import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from teachtext.base.errors import InputError
from teachtext.base.files import Location, user_path
from teachtext.base.tables import TEXT, decoded
from teachtext.datasets.captions import CaptionRows, read_captions
from teachtext.datasets.split_words import SPLIT_NAMES

log = logging.getLogger(__name__)

Captions = Location | Sequence[Location] | Mapping[str, Location | Sequence[Location]] | None
"""A FILE or SPLIT=FILE, a list of those, or the files by split."""

HELD_OUT_IN_NAME = re.compile(r"(?<![a-z])(test|val|valid|validation)(?![a-z])")


class CaptionFile(NamedTuple):
    path: Path
    split: str = ""


def given_files(captions: Captions) -> list[CaptionFile]:
    """The files that a user's value names. A file that is named twice counts once."""
    if isinstance(captions, Mapping):
        files = [_stated(split, path) for split, paths in captions.items() for path in _listed(paths)]
    else:
        files = [_parsed(value) for value in _listed(captions or [])]
    if not files:
        raise InputError("captions names no file. Give at least one, or leave it out.")
    return list(dict.fromkeys(CaptionFile(file.path.resolve(), file.split) for file in files))


def _listed(paths: Location | Sequence[Location]) -> Sequence[Location]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _parsed(value: Location) -> CaptionFile:
    """A value that is the path of a file means that file, whether or not it has a "="."""
    split, _, path = os.fspath(value).partition("=")
    states_split = split.lower() in SPLIT_NAMES or os.path.isfile(user_path(path))
    if path and states_split and not os.path.exists(user_path(value)):
        return _stated(split, path)
    return CaptionFile(user_path(value))


def _stated(name: str, path: Location) -> CaptionFile:
    if not (split := SPLIT_NAMES.get(name.lower())):
        raise InputError(f"{name!r} is no split. Give --captions train=FILE, val=FILE or test=FILE.")
    return CaptionFile(user_path(path), split)


def as_source(files: Sequence[CaptionFile]) -> dict[str, str]:
    """The entries of a dataset's `source`: "captions" for one plain file, or else "captions:POSITION:SPLIT"."""
    if len(files) == 1 and not files[0].split:
        return {"captions": str(files[0].path)}
    return {f"captions:{position}:{file.split}": str(file.path) for position, file in enumerate(files)}


def files_of(source: Mapping[str, str]) -> list[CaptionFile]:
    """The inverse of `as_source`."""
    if "captions" in source:
        return [CaptionFile(Path(source["captions"]))]
    files = {}
    for key, path in source.items():
        if match := re.fullmatch(r"captions:(\d+):(\w*)", key):
            files[int(match[1])] = CaptionFile(Path(path), match[2])
    return [files[position] for position in sorted(files)]


def announce_replaced(source: Mapping[str, str], files: Sequence[CaptionFile]) -> None:
    """Say which stated splits lose their files, since `--captions test=FILE` alone may be meant to add one."""
    for old in files_of(source):
        if old.split and not any(file.split == old.split or file.path == old.path for file in files):
            log.warning("The captions of %s leave the dataset. To keep them, give %s=FILE too.", old.path, old.split)


def read_file(file: CaptionFile, is_video: Callable[[str], bool]) -> CaptionRows:
    """A file's captions, in the split that it is stated to be."""
    if not file.path.exists():
        raise InputError(f"There is no file {file.path}. Give --captions a file with the columns video and caption.")
    rows = read_captions(file.path, is_video)
    stated = {split for batch in rows.batches("split") for split in decoded(batch["split"].unique())} - {""}
    if not file.split:
        named = HELD_OUT_IN_NAME.search(file.path.stem.lower())
        if named and "train" not in file.path.stem.lower() and not stated:
            split = SPLIT_NAMES[named[1]]
            log.warning("%s states no split. If all of it is for %s, give --captions %s=FILE.", file.path, split, split)
        return rows
    if stated - {file.split}:
        other = next(row for row in rows.stream() if row.split not in ("", file.split))
        raise InputError(
            f"{file.path} is given as {file.split}, but itself puts {other.video!r} in {other.split}. "
            f"Give it without {file.split}=, or remove its splits."
        )

    def in_split(batch: pa.RecordBatch) -> pa.RecordBatch:
        splits = pa.repeat(pa.scalar(file.split.encode(), TEXT), len(batch))
        return batch.set_column(batch.schema.get_field_index("split"), "split", splits)

    return CaptionRows(lambda names: map(in_split, rows.batches()), len(rows))
