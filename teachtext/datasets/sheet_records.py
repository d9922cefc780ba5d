"""Cut an Excel workbook into records."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import time, timedelta
from pathlib import Path
from typing import Any

from teachtext.base.errors import InputError, some
from teachtext.base.files import read_input
from teachtext.datasets.columns import LINES_ABOVE_HEADER, Columns, Record
from teachtext.datasets.split_words import looks_like_split, split_named

MAX_BYTES = 512 << 20  # Unpacked.
MAX_CELLS = 20_000_000


def sheet_records(path: Path) -> Iterator[Record]:
    """The rows of the sheet that has captions, or of several if the split of each is stated."""
    tables, headless = {}, []
    for sheet in _workbook(path).worksheets:
        rows = _rows(path, sheet)
        if header := _header(sheet.title, rows):
            tables[sheet.title] = (*header, rows)
        elif looks_like_split(sheet.title) and any(map(any, rows)):
            headless.append(sheet.title)
    if headless or not tables:
        where = f"the sheet {some(headless)}" if headless else "any sheet"
        raise InputError(f"{path} has no header with the columns video and caption in {where}. Put one above the rows.")
    for title, (first, columns, rows) in tables.items():
        states_split = columns.split or columns.places["split"]
        if not states_split and (len(tables) > 1 or looks_like_split(title)):
            raise InputError(
                f"{path} has captions in {some(tables)}, and it is unclear which split the sheet {title!r} is. "
                "Name it train, val or test, give it a column split, or keep only one sheet."
            )
        for number, cells in enumerate(rows[first:], first + 1):
            yield number, columns, cells


def _workbook(path: Path) -> Any:
    import openpyxl

    file = io.BytesIO(read_input(path, "a workbook", MAX_BYTES))
    try:
        size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        if size <= MAX_BYTES:
            with warnings.catch_warnings(action="ignore"):  # They are about styles and the like.
                return openpyxl.load_workbook(file, data_only=True)  # Its read-only mode misses merged cells.
    except MemoryError:
        raise
    except Exception as error:  # A damaged workbook can raise nearly anything.
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it as .xlsx, unprotected.") from error
    raise InputError(f"{path} unpacks to {size >> 20:,} MiB, and the limit is {MAX_BYTES >> 20} MiB. Save it as CSV.")


def _rows(path: Path, sheet: Any) -> list[list[str]]:
    """A sheet's text. A cell that is merged over several rows holds for each."""
    if sheet.max_row * sheet.max_column > MAX_CELLS:
        raise InputError(
            f"The sheet {sheet.title!r} of {path} spans {sheet.dimensions}, and the limit is {MAX_CELLS:,} cells. "
            "Delete its empty rows and columns, or save it as CSV."
        )
    rows = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:
        top, column = merged.min_row - 1, merged.min_col - 1
        for row in rows[top + 1 : merged.max_row]:
            row[column] = rows[top][column]
    return rows


def _header(title: str, rows: list[list[str]]) -> tuple[int, Columns] | None:
    """The header's row number and its columns."""
    for number, cells in enumerate(rows[:LINES_ABOVE_HEADER], 1):
        columns = Columns(cells, f"sheet {title!r}, row", split_named(title) or "")
        if columns.complete:
            return number, columns
    return None


def _shown(cell: Any) -> str:
    """A cell as it was typed. Excel stores 007 as 7, and 1:02 as an hour and two minutes; its format tells."""
    value = cell.value
    if isinstance(value, str | None):
        return value or ""
    if isinstance(value, time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second, microseconds=value.microsecond)
    if isinstance(value, timedelta):
        shows_seconds = "s" in cell.number_format.lower()
        return str(value.total_seconds() if shows_seconds else value.total_seconds() / 60)
    if re.fullmatch("0+", cell.number_format) and isinstance(value, int):
        return str(value).zfill(len(cell.number_format))
    return str(value)
