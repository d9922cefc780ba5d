"""Read a captions file: CSV, TSV, JSON, JSON Lines, an Excel workbook, Parquet or Charades-STA's lines."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from teachtext.base.errors import InputError, some
from teachtext.base.files import binary_text_key
from teachtext.base.tables import TEXT, Table
from teachtext.datasets.columns import Record
from teachtext.datasets.dataset import SECONDS, TEXT_KEY
from teachtext.datasets.json_records import json_records
from teachtext.datasets.moment_records import moment_records, starts_with_moment
from teachtext.datasets.other_columns import OtherColumns, sample
from teachtext.datasets.parquet_records import parquet_records
from teachtext.datasets.sheet_records import sheet_records
from teachtext.datasets.split_words import split_named
from teachtext.datasets.table_records import table_records
from teachtext.datasets.text_files import TextLines, read_text
from teachtext.datasets.times import listed_spans, span

log = logging.getLogger(__name__)

KIND = "a captions file"
MAX_CAPTION = 20_000
SURROGATE = re.compile("[\ud800-\udfff]")


class CaptionRow(NamedTuple):
    """One caption as its source gives it. `video` is not yet matched to a file; `split` and `group` may be ""."""

    video: str
    text: str
    split: str = ""
    group: str = ""
    start: float | None = None
    end: float | None = None


class CaptionRows(Table[CaptionRow]):
    schema = pa.schema(
        {"video": TEXT, "text": TEXT, "split": TEXT, "group": TEXT, "start": SECONDS, "end": SECONDS, "key": TEXT_KEY}
    )
    row = CaptionRow
    repetitive = ("video", "split", "group")

    @classmethod
    def _columns(cls, rows: Sequence[CaptionRow]) -> list[Sequence]:
        return [*super()._columns(rows), [binary_text_key(row.text) for row in rows]]


@dataclass
class _Notes:
    """What a file holds beside its captions: other columns, rows without a caption, and the splits that those state."""

    others: OtherColumns
    uncaptioned: list[str] = field(default_factory=list)
    splits: dict[str, str] = field(default_factory=dict)


def read_captions(path: Path, is_video: Callable[[str], bool] = bool) -> CaptionRows:
    """Every caption of a file, in order, with runs of white space as one space.

    `is_video` says whether a value names a video. Without it, any line inside quotes that could be a row is refused.
    """
    try:
        notes = _Notes(OtherColumns(path))
        rows = CaptionRows.packed(_read(path, is_video, notes))
        notes.others.check_times()
        if (split_column := notes.others.split_column()) is not None:
            notes = _Notes(OtherColumns(path))
            rows = CaptionRows.packed(_read(path, is_video, notes, split_column))
        if notes.splits:
            rows = CaptionRows.packed(
                row._replace(split=row.split or notes.splits.get(row.video, "")) for row in rows.stream()
            )
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Check that it is the right file, or free some.") from None
    if not rows:
        raise InputError(f"{path} holds no captions. Give it a row with a video and a caption, or leave it out.")
    if notes.uncaptioned:
        log.warning("%s has no caption for %s.", path, some(notes.uncaptioned))
    return rows


def _records(path: Path, is_video: Callable[[str], bool]) -> Iterator[Record]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return sheet_records(path)
    if suffix in (".parquet", ".pq"):
        return parquet_records(path)
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path} is a kind of spreadsheet that is not read. Save it as .xlsx or as 'CSV UTF-8'.")
    if suffix in (".json", ".jsonl"):
        return json_records(path, read_text(path, KIND))
    lines = TextLines(path, KIND)
    start = lines.start(1 << 16)
    if suffix not in (".csv", ".tsv") and re.match(r"\s*[\[{]", start):
        return json_records(path, read_text(path, KIND))
    if starts_with_moment(start):
        return moment_records(path, lines)
    return table_records(path, lines, is_video)


def _read(
    path: Path, is_video: Callable[[str], bool], notes: _Notes, split_column: str | None = None
) -> Iterator[CaptionRow]:
    """The captions. What else the file holds goes into `notes`. `split_column` is a further one."""
    current = None
    for number, columns, cells in _records(path, is_video):
        try:
            if columns is not current:
                columns.check()
                current = columns
                at_video, at_split, at_group = map(columns.place, ("video", "split", "group"))
                at_start, at_end = map(columns.place, ("start", "end"))
                video_titles = {columns.header[at_video], "\ufeff" + columns.header[at_video]}
                caption_title = columns.header[columns.captions[0]]
                at_other_split = columns.labels.index(split_column) if split_column in columns.labels else -1
                watched_for_splits, watched_for_times = notes.others.watched(columns)
            cells.append("")  # At -1, for the columns that the file lacks.
            video, has_caption = cells[at_video].strip(), False
            if video in video_titles and cells[columns.captions[0]].strip() in ("", caption_title):
                continue  # The header again, where two files were joined.
            for at in columns.captions:
                text = " ".join(cells[at].split())
                if not text:
                    continue
                if not video or len(text) > MAX_CAPTION or not text.isascii():
                    _check(video, text)
                has_caption = True
                split = _split(cells[at_split].strip() or cells[at_other_split], columns.split)
                if watched_for_splits and not cells[at_split].strip():
                    sample(watched_for_splits, cells)
                group = cells[at_group].strip()
                if columns.has_bounds:
                    yield CaptionRow(video, text, split, group, *span(cells[at_start], cells[at_end]))
                elif columns.spans and (spans := listed_spans(columns, cells)):
                    yield from (CaptionRow(video, text, split, group, *times) for times in spans)
                else:
                    yield CaptionRow(video, text, split, group)
                    if watched_for_times:
                        sample(watched_for_times, cells)
            if not has_caption:
                _check_not_heading(cells, is_video)
                if video:
                    notes.uncaptioned.append(f"{video[:40]!r} ({columns.unit} {number})")
                    if split := _split(cells[at_split].strip() or cells[at_other_split], columns.split):
                        notes.splits[video] = split
        except ValueError as error:
            raise InputError(f"{path}, {columns.unit} {number}: {error}.") from error


def _check(video: str, text: str) -> None:
    if not video:
        raise ValueError(f"the caption {text[:60]!r} has no video. Name the video in every row")
    if len(text) > MAX_CAPTION:
        raise ValueError(f"the caption has {len(text):,} characters. Shorten it to {MAX_CAPTION:,} at most")
    if SURROGATE.search(text):
        raise ValueError(f"the caption {text[:60]!a} holds half of a character. Delete that half")


def _check_not_heading(cells: list[str], is_video: Callable[[str], bool]) -> None:
    """A row that says only "Test" puts the rows under it in that split."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    if len(filled) == 1 and split_named(filled[0]) and not is_video(filled[0]):
        raise ValueError(f"{filled[0]!r} seems to head the rows of a split. State it in a column split, in every row")


@lru_cache(maxsize=64)
def _split(cell: str, section: str) -> str:
    """The split that a cell states, or else the one that its sheet or list is named after."""
    if not cell.strip():
        return section
    split = split_named(cell)
    if split is None:
        raise ValueError(
            f"{cell[:60]!r} is no split. Use train, val or test. If it is the rest of a caption, put that in quotes"
        )
    if section and split != section:
        raise ValueError(f"the split is {split}, but it is listed under {section}. Give it one split")
    return split
