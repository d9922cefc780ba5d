"""Read a captions file."""

import csv
from pathlib import Path
from typing import NamedTuple

from teachtext.base.errors import InputError
from teachtext.datasets.dataset import SPLITS


class CaptionRow(NamedTuple):
    """One caption as its source gives it. `video` is not yet matched to a file; `split` and `group` may be ""."""

    video: str
    text: str
    split: str = ""
    group: str = ""
    start: float | None = None
    end: float | None = None


def read_captions(path: Path) -> list[CaptionRow]:
    """Read a CSV file with the columns video and caption, and optionally split and group."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file)
        if not {"video", "caption"} <= set(reader.fieldnames or ()):
            raise InputError(f"{path} needs the columns video and caption in its first row.")
        rows = [
            CaptionRow(row["video"], " ".join(row["caption"].split()), row.get("split", ""), row.get("group", ""))
            for row in reader
        ]
    for row in rows:
        if row.split and row.split not in SPLITS:
            raise InputError(f"{path} has the split {row.split!r}. Use train, val or test.")
    return [row for row in rows if row.text]
