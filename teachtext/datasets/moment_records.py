"""Cut a file of Charades-STA's lines, `ID START END##sentence`, into records."""

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from teachtext.base.errors import InputError, some
from teachtext.datasets.columns import Columns, Record

log = logging.getLogger(__name__)

SECONDS = r"\d+(?:\.\d*)?"
LINE = re.compile(rf"\s*(\S+)[ \t]+({SECONDS})[ \t]+({SECONDS})[ \t]*##(.*)")


def starts_with_moment(text: str) -> bool:
    return bool(LINE.match(text[:1000]))


def moment_records(path: Path, lines: Iterable[str]) -> Iterator[Record]:
    """A line that does not end after its start is left out, as the benchmark's usual loaders leave it out."""
    columns, backwards = Columns(["video", "start", "end", "caption"]), []
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff").strip()
        if not line:
            continue
        if not (match := LINE.fullmatch(line)):
            raise InputError(f"{path}, line {number}: {line[:80]!r} is not ID START END##sentence. Correct that line.")
        if float(match[3]) > float(match[2]):
            yield number, columns, list(match.groups())
        else:
            backwards.append(f"{match[1]} (line {number})")
    if backwards:
        log.warning("%s: %d moments end before they start, and are left out: %s", path, len(backwards), some(backwards))
