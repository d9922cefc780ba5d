"""A dataset's snapshots on disk: a small record for each, and the Parquet tables that they share."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

from msgspec import Meta

from teachtext.base.errors import StorageError
from teachtext.base.files import ABANDONED_SECONDS, KEY, UNIQUE, read_record, visible, write_record
from teachtext.base.tables import Table
from teachtext.datasets.dataset import Caption, CaptionTable, Dataset, SentenceTable, Video, VideoTable

Address = Annotated[str, Meta(pattern=f"^{KEY}$")]


class _Snapshot(TypedDict):
    """Each table is given by its address. Format 1 has its rows in that place."""

    source: dict[str, str]
    videos: Address | list[Video]
    captions: Address | list[Caption]
    sentences: NotRequired[Address | list[str]]
    earlier_keys: NotRequired[dict[str, list[str]]]
    former: NotRequired[list[Video]]


@dataclass(frozen=True)
class Snapshots:
    """`folder` is the dataset's. Whoever writes or deletes holds its lock."""

    folder: Path

    @property
    def remedy(self) -> str:
        return (
            f"Restore it from a backup. Or delete {self.folder / 'current.json'}, and run the extract or import "
            f"that made {self.folder.name!r} again, with all its options. Its features are still cached."
        )

    def paths(self) -> list[Path]:
        return visible(self.folder / "snapshots", f"{KEY}.json")

    def read(self, snapshot: str) -> Dataset:
        """It opens the tables, and reads their columns only when they are used."""
        record = self._record(snapshot)
        dataset = Dataset(
            name=self.folder.name,
            videos=self._table(VideoTable, record["videos"]),
            captions=self._table(CaptionTable, record["captions"]),
            sentences=self._table(SentenceTable, record.get("sentences", [])),
            source=record["source"],
            earlier_keys=record.get("earlier_keys", {}),
            former=record.get("former", []),
            subtitles_record=self.folder / "subtitles.json",
        )
        vars(dataset)["snapshot"] = snapshot  # Format 1 had other addresses, and runs go by them.
        return dataset

    def write(self, dataset: Dataset, snapshot: str) -> None:
        tables = {name: self.write_table(table) for name, table in dataset.tables().items()}
        record = {"source": dataset.source, **tables, "earlier_keys": dataset.earlier_keys, "former": dataset.former}
        write_record(self._path(snapshot), "dataset", record)

    def read_table[AnyTable: Table](self, kind: type[AnyTable], address: str) -> AnyTable:
        table = kind.open(self._table_path(address), self.remedy)
        table.address = address
        return table

    def write_table(self, table: Table) -> str:
        """Returns its address."""
        path = self._table_path(table.address)
        if table.path != path or not path.exists():
            table.save(path, self.remedy)
        return table.address

    def retire(self, snapshot: str) -> None:
        """Note that a snapshot was the latest until now. A run may just be starting from it."""
        with suppress(OSError):
            os.utime(self._path(snapshot))

    def retire_table(self, address: str) -> None:
        """Note that a table was in use until now. A running job may still read it."""
        with suppress(OSError):
            os.utime(self._table_path(address))

    def unused(self, needed: Collection[str], needed_tables: Collection[str]) -> list[Path]:
        """The files that only other snapshots use, and what killed jobs left, if no job has had them for a day."""

        def is_old(path: Path) -> bool:
            return time.time() - path.stat().st_mtime > ABANDONED_SECONDS

        snapshots, used = [], set(needed_tables)
        for path in self.paths():
            if path.stem not in needed and is_old(path):
                snapshots.append(path)
            else:
                used.update(value for value in self._record(path.stem).values() if isinstance(value, str))
        tables = [path for path in visible(self.folder / "tables", f"{KEY}.parquet") if path.stem not in used]
        hidden = [path for name in ("snapshots", "tables") for path in visible(self.folder / name, rf"\.tmp-{UNIQUE}")]
        return [*snapshots, *filter(is_old, tables + hidden)]

    def _record(self, snapshot: str) -> _Snapshot:
        try:
            return read_record(self._path(snapshot), "dataset", _Snapshot, self.remedy)
        except FileNotFoundError as error:
            raise StorageError(f"{error.filename} is missing. {self.remedy}") from error

    def _table[AnyTable: Table](self, kind: type[AnyTable], stored: str | list[Any]) -> AnyTable:
        return self.read_table(kind, stored) if isinstance(stored, str) else kind.of(stored)

    def _path(self, snapshot: str) -> Path:
        return self.folder / "snapshots" / f"{snapshot}.json"

    def _table_path(self, address: str) -> Path:
        return self.folder / "tables" / f"{address}.parquet"
