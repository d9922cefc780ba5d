"""Read a captions file: CSV, TSV, JSON or JSON Lines."""

import logging
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from teachtext.base.errors import InputError, some
from teachtext.datasets.columns import SPLIT_NAMES
from teachtext.datasets.json_records import json_records
from teachtext.datasets.table_records import table_records

log = logging.getLogger(__name__)

MAX_CAPTION = 20_000
NO_TIME = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?|[.,]\d+)(e[+-]?\d\d?)?\s*(?:s|secs?|seconds)?")
SURROGATE = re.compile("[\ud800-\udfff]")


class CaptionRow(NamedTuple):
    """One caption as its source gives it. `video` is not yet matched to a file; `split` and `group` may be ""."""

    video: str
    text: str
    split: str = ""
    group: str = ""
    start: float | None = None
    end: float | None = None


def read_text(path: Path) -> str:
    """The text of a file, with every kind of line ending as a newline."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8; in a spreadsheet, as 'CSV UTF-8'."
        ) from error
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}). Check its path and permissions.") from error


def read_captions(path: Path, is_video: Callable[[str], bool] = bool) -> list[CaptionRow]:
    """Every caption of a file, in order, with runs of white space as one space.

    `is_video` says whether a value names a video. Without it, any line inside quotes that could be a row is refused.
    """
    content = read_text(path)
    suffix = path.suffix.lower()
    is_json = suffix in (".json", ".jsonl") or (suffix not in (".csv", ".tsv") and re.match(r"\s*[\[{]", content))
    unit = "record" if is_json else "line"
    records = json_records(path, content) if is_json else table_records(path, content, is_video)
    rows: list[CaptionRow] = []
    uncaptioned, current = [], None
    try:
        for number, columns, cells in records:
            if columns is not current:
                columns.check()
                current, title = columns, columns.header[columns.captions[0]]
                at_video, at_split, at_group, at_start, at_end = (
                    (columns.places[name] or [-1])[0] for name in ("video", "split", "group", "start", "end")
                )
            cells.append("")  # At -1, for the columns that the file lacks.
            video, before = cells[at_video].strip(), len(rows)
            for at in columns.captions:
                text = " ".join(cells[at].split())
                if not text or (text == title and video.lstrip("\ufeff") == columns.header[at_video]):
                    continue  # An empty cell, or the header again where two files were joined.
                if not video or len(text) > MAX_CAPTION or not text.isascii():
                    _check(video, text)
                start, end = _span(cells[at_start], cells[at_end])
                rows.append(CaptionRow(video, text, _split(cells[at_split]), cells[at_group].strip(), start, end))
            if video and len(rows) == before and video.lstrip("\ufeff") != columns.header[at_video]:
                uncaptioned.append(f"{video[:40]!r} ({unit} {number})")
    except ValueError as error:
        raise InputError(f"{path}, {unit} {number}: {error}.") from error
    if not rows:
        raise InputError(f"{path} holds no captions. Give it a row with a video and a caption, or leave it out.")
    if uncaptioned:
        log.warning("%s has no caption for %s.", path, some(uncaptioned))
    return rows


def _check(video: str, text: str) -> None:
    if not video:
        raise ValueError(f"the caption {text[:60]!r} has no video. Name the video in every row")
    if len(text) > MAX_CAPTION:
        raise ValueError(f"the caption has {len(text):,} characters. Shorten it to {MAX_CAPTION:,} at most")
    if SURROGATE.search(text):
        raise ValueError(f"the caption {text[:60]!a} holds half of a character. Delete that half")


@lru_cache(maxsize=64)
def _split(cell: str) -> str:
    split = SPLIT_NAMES.get(cell.strip().casefold())
    if split is None:
        raise ValueError(
            f"{cell[:60]!r} is no split. Use train, val or test. If it is the rest of a caption, put that in quotes"
        )
    return split


@lru_cache(maxsize=4096)
def _span(first: str, last: str) -> tuple[float | None, float | None]:
    start, end = _seconds(first), _seconds(last)
    if end is not None and end <= (start or 0):
        raise ValueError(f"the end ({last.strip()}) is not after the start ({first.strip() or 0}). Correct the times")
    return start, end


def _seconds(cell: str) -> float | None:
    if len(cell) < 20 and cell.replace(".", "", 1).isdecimal():
        return float(cell)
    value = cell.strip().casefold()
    if value in NO_TIME:
        return None
    clock = CLOCK.fullmatch(value)
    if not clock or len(value) > 40 or re.match(r"[1-9]\d{0,2},\d{3}(?!\d)", value):
        raise ValueError(f"{cell[:60]!r} is not a clear time. Write seconds as 1234.5, or a clock time as 0:20:34.5")
    hours, minutes, seconds, exponent = clock.groups("")
    return round(3600 * int(hours or 0) + 60 * int(minutes or 0) + float(seconds.replace(",", ".") + exponent), 6)
