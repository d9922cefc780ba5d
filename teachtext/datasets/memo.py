"""What a scan made of its inputs, so that the next one repeats only the steps whose inputs have changed."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypedDict

from teachtext.base.errors import StorageError
from teachtext.base.files import digest, read_record, write_record
from teachtext.base.fingerprints import settled_stamp
from teachtext.datasets.captions import CaptionRows
from teachtext.datasets.names import Place, place_of
from teachtext.datasets.snapshots import Address, Snapshots

SplitSizes = dict[str, dict[str, int]]


@dataclass(frozen=True)
class Reading:
    """The rows that captions files had in one `state`. `asked` has the values that were tried as names of videos."""

    rows: CaptionRows
    state: str
    asked: dict[str, bool]

    def holds(self, state: str, is_video: Callable[[str], bool]) -> bool:
        return state == self.state and all(is_video(value) == answer for value, answer in self.asked.items())


@dataclass(frozen=True)
class Memo:
    """The `reading` and the videos made the dataset with this `content`, which they would leave as it is.

    `places` has the folders that were looked at to match names. `unmatched` and `splits` are for the report.
    """

    reading: Reading | None
    content: str
    places: dict[str, Place]
    unmatched: list[str]
    splits: SplitSizes

    def holds(self, reading: Reading | None, content: str) -> bool:
        same_places = all(place_of(path) == place for path, place in self.places.items())
        return reading is self.reading and content == self.content and same_places


class _StoredReading(TypedDict):
    rows: Address
    state: str
    asked: dict[str, bool]


class _Stored(TypedDict):
    code: str
    reading: _StoredReading | None
    content: str
    places: dict[str, Place]
    unmatched: list[str]
    splits: SplitSizes


def files_state(paths: Iterable[Path], settings: object) -> str:
    """It changes with any edit that begins after this call."""

    def stamp(path: Path) -> object:
        try:
            return settled_stamp(path)
        except OSError:
            return None

    return digest([settings, [(str(path), stamp(path)) for path in paths]])


def read_memo(snapshots: Snapshots) -> Memo | None:
    """None if there is none that can be trusted. That costs only a whole scan."""
    with suppress(OSError, StorageError):
        stored = read_record(snapshots.folder / "scan.json", "scan", _Stored)
        if stored["code"] == _code():
            reading = None
            if read := stored["reading"]:
                reading = Reading(snapshots.read_table(CaptionRows, read["rows"]), read["state"], read["asked"])
            return Memo(reading, stored["content"], stored["places"], stored["unmatched"], stored["splits"])
    return None


def write_memo(snapshots: Snapshots, memo: Memo) -> None:
    if (last := read_memo(snapshots)) and last.reading:
        snapshots.retire_table(last.reading.rows.address)
    reading = memo.reading and {**vars(memo.reading), "rows": snapshots.write_table(memo.reading.rows)}
    write_record(snapshots.folder / "scan.json", "scan", {**vars(memo), "reading": reading, "code": _code()})


@cache
def _code() -> str:
    """A hash of this package, since another version of it may make something else of the same files."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
