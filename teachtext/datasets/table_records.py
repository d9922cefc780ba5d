"""Cut a CSV or TSV file into records, without losing or merging any."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from teachtext.base.errors import InputError
from teachtext.datasets.columns import LINES_ABOVE_HEADER, Columns, Record
from teachtext.datasets.text_files import TextLines

SEPARATORS = ",\t;|"
QUOTING = 'Put a caption that holds a separator or a quote in "quotes", and double each quote inside it'


def table_records(path: Path, lines: TextLines, is_video: Callable[[str], bool]) -> Iterator[Record]:
    """The rows under the header. `is_video` tells a caption of several lines from rows that a stray quote joined."""
    first, heading, separator, columns = _header(path, lines)
    quote = None if separator == "\t" and not _quotes_pair_up(islice(lines, first, None)) else '"'
    held: list[str] = []  # The lines of the row that is being read.

    def holding() -> Iterator[str]:
        for line in islice(lines, first, None):
            held.append(line)
            yield line

    reader = csv.reader(holding(), delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True)
    width = max(at for at, name in enumerate(columns.header) if name) + 1
    # The rest of an unquoted caption lands in the next column, which notices only if its values are checked.
    after = columns.captions[-1] + 1
    unchecked = after < width and not any(after in columns.places[name] for name in ("split", "start", "end"))
    spaced = separator + " "
    start, end, usual = first, first, 0
    try:
        for cells in reader:
            start, end = end, first + reader.line_num
            if end - start > 1 and _rows_among(held, separator, is_video) > 1:
                raise csv.Error(f"a quote is closed only on line {end}, and joins the rows between")
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    raise csv.Error(f"there are more cells than the header's {width}")
                cells += [""] * (width - len(cells))
            if unchecked and cells[after].strip():
                usual = usual or max(len(cells), len(columns.header))
                caption = cells[after - 1]
                prose = caption + spaced in held[0] and spaced + caption not in held[0]
                if len(cells) > usual or (prose and caption and spaced not in heading):
                    raise csv.Error(f"the caption seems to run on into the column {columns.header[after]!r}")
            yield start + 1, columns, cells
            start = end
            held.clear()
    except csv.Error as error:
        raise InputError(f"{path}, line {start + 1}: {error}, in {held[0].strip()[:80]!r}. {QUOTING}.") from error


def _header(path: Path, lines: TextLines) -> tuple[int, str, str, Columns]:
    """The header's line number, its line, its separator and its columns."""
    for number, line in enumerate(islice(lines, LINES_ABOVE_HEADER), 1):
        for separator in SEPARATORS:
            columns = Columns(next(csv.reader([line[:50_000]], delimiter=separator, skipinitialspace=True), []))
            if columns.complete:
                return number, line, separator, columns
    start = next((line.strip()[:80] for line in lines if line.strip()), "")
    raise InputError(
        f"{path} has no header with the columns video and caption; it starts with {start!r}. "
        "Put the line video,caption above the rows, and save the file as UTF-8."
    )


def _quotes_pair_up(lines: Iterable[str]) -> bool:
    """Spreadsheets quote the cells of a TSV file as in CSV. In other TSV files a quote is just a character."""
    try:
        return all(True for _ in csv.reader(lines, delimiter="\t", skipinitialspace=True, strict=True))
    except csv.Error:
        return False


def _rows_among(lines: list[str], separator: str, is_video: Callable[[str], bool]) -> int:
    parts = (line.split(separator) for line in lines if separator in line)
    return sum(any(is_video(cell.strip('" \n')) for cell in cells) for cells in parts)
