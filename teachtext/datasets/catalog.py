"""A workspace's datasets on disk: their snapshots, and the specs that each one pins."""

import fcntl
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, NotRequired, Self, TypedDict

from msgspec import Meta

from teachtext.base.errors import InputError, StorageError, some
from teachtext.base.files import KEY, checked_name, read_record, text_key, visible, write_record
from teachtext.datasets.dataset import Dataset
from teachtext.datasets.hints import no_dataset, refuse_path
from teachtext.datasets.history import retraced
from teachtext.datasets.memo import Memo, read_memo, write_memo
from teachtext.datasets.snapshots import Address, Snapshots
from teachtext.datasets.subtitles import Subtitles
from teachtext.store.spec import Spec

# The modalities of tokens from inside a backbone's two towers. Only a model that tunes the backbone reads them.
PICTURE_TOKENS, TEXT_TOKENS = "picture-tokens", "text-tokens"


@dataclass(frozen=True)
class Pins:
    """A dataset's specs by name, in the order in which they were added."""

    experts: dict[str, Spec]
    text: dict[str, Spec]

    @classmethod
    def from_labels(cls, specs: Mapping[str, Spec]) -> Self:
        """The inverse of `labelled`."""
        pins = cls({}, {})
        for label, spec in specs.items():
            kind, name = label.split("/", 1)
            getattr(pins, kind)[name] = spec
        return pins

    def labelled(self) -> dict[str, Spec]:
        """Every spec, by a label such as "experts/siglip" or "text/gpt2"."""
        return {f"{kind}/{name}": spec for kind, specs in vars(self).items() for name, spec in specs.items()}

    def without(self, names: Sequence[str]) -> Pins:
        """Less the features with these names or labels. An aligned expert and its tower go together."""
        labels = self.labelled()
        if unknown := [name for name in names if name not in {*labels, *self.experts, *self.text}]:
            raise InputError(f"The dataset has no feature {unknown[0]!r} to drop. It has: {some(labels, 20)}.")
        pairs = [name for name in self.aligned() + self.backbones() if {f"experts/{name}", f"text/{name}"} & {*names}]
        dropped = {*names, *pairs}
        return Pins(
            experts={name: spec for name, spec in self.experts.items() if not {name, f"experts/{name}"} & dropped},
            text={name: spec for name, spec in self.text.items() if not {name, f"text/{name}"} & dropped},
        )

    def including(self, other: Pins, owner: str) -> Pins:
        """With the specs of `other` that are not here, each named NAME@OWNER."""
        keys = {spec.key for spec in self.labelled().values()}
        added = {f"{label}@{owner}": spec for label, spec in other.labelled().items() if spec.key not in keys}
        return Pins.from_labels(self.labelled() | added)

    def aligned(self) -> list[str]:
        """The names under which video and text vectors of one space are here."""
        return self.towers() + self.declared()

    def towers(self) -> list[str]:
        """The names of the experts whose own text tower is here too."""
        return self._paired("sentence")

    def declared(self) -> list[str]:
        """The names of the experts that imported text was declared a pair with. Nothing can encode a query for them."""
        pairs = {name: text.settings.get("pair") for name, text in self.text.items() if text.is_imported}
        return [name for name, spec in self.experts.items() if pairs.get(name) == spec.key]

    def backbones(self) -> list[str]:
        """The names under which the tokens of both towers of a backbone are here."""
        return self._paired(TEXT_TOKENS)

    def _paired(self, modality: str) -> list[str]:
        return [
            name
            for name, spec in self.experts.items()
            if (text := self.text.get(name))
            and text.modality == modality
            and not spec.is_imported
            and text.checkpoint.revision == spec.checkpoint.revision
        ]


class _Current(TypedDict):
    snapshot: Address
    traced: NotRequired[bool]  # Whether the snapshot has the history that the older ones show.


class _Checkpoint(TypedDict):
    location: str
    revision: str
    files: list[str]


class _Spec(TypedDict):
    family: str
    version: int
    modality: str
    checkpoint: _Checkpoint
    settings: dict[str, Any]
    base: _Spec | None


class _Pin(TypedDict):
    label: Annotated[str, Meta(pattern="^(experts|text)/")]
    added: int
    spec: _Spec


@dataclass(frozen=True)
class Catalog:
    """The folder `datasets/`. Each pin is a file of its own, so that jobs that add different ones lose none.

    Search and training see only the pins. A pending spec waits for its features before it becomes one, and a
    leaving pin waits for the pending specs that take its place.
    """

    root: Path

    def names(self) -> list[str]:
        return [path.name for path in visible(self.root) if (path / "current.json").exists()]

    def has(self, name: str) -> bool:
        return (self._folder(name) / "current.json").exists()

    def current(self, name: str) -> str:
        """The address of the latest snapshot."""
        return self._current(name)["snapshot"]

    def load(self, name: str, snapshot: str | None = None) -> Dataset:
        if snapshot:
            return self._snapshots(name).read(snapshot)
        current = self._current(name)
        dataset = self._snapshots(name).read(current["snapshot"])
        return dataset if current.get("traced") else self._traced(dataset)

    def save(self, dataset: Dataset) -> None:
        """Make this the latest snapshot. Older ones stay, for the runs that used them."""
        while not self.save_if_unchanged(dataset, self.current(dataset.name) if self.has(dataset.name) else None):
            pass

    def save_if_unchanged(self, dataset: Dataset, since: str | None) -> bool:
        """Save, unless another job has saved something else `since` that snapshot; None is a new dataset."""
        name, snapshots = dataset.name, self._snapshots(dataset.name)
        if self.has(name) and (latest := self.load(name)).content == dataset.content:
            if not latest.video_table.path:  # It is in format 1. In columns it keeps its address, as its runs do.
                with suppress(OSError), self._locked(name):
                    snapshots.write(dataset, latest.snapshot)
            return True
        with self._locked(name):
            current = self.current(name) if self.has(name) else None
            if current not in (since, dataset.content):
                return False
            # A dataset that is made again beside its old snapshots has yet to learn their history.
            self._write(dataset, dataset.content, traced=bool(current) or not snapshots.paths())
        return True

    def memo(self, name: str) -> Memo | None:
        return read_memo(self._snapshots(name))

    def save_memo(self, name: str, memo: Memo) -> None:
        with suppress(OSError), self._locked(name):  # A read-only workspace is scanned whole each time.
            write_memo(self._snapshots(name), memo)

    def prune(self, name: str, needed: Callable[[], Collection[str]], delete: bool) -> dict[Path, int]:
        """The files of the older snapshots that are not `needed`, with their sizes."""
        self.load(name)  # It learns their history, if it has not yet.
        with self._locked(name) if delete else nullcontext():
            memo = self.memo(name)
            rows = [memo.reading.rows.address] if memo and memo.reading else []
            paths = self._snapshots(name).unused({self.current(name), *needed()}, rows)
            sizes = {path: path.stat().st_size for path in paths}
            for path in paths if delete else ():
                path.unlink()
        return sizes

    def update(self, name: str, change: Callable[[Dataset], Dataset]) -> Dataset:
        """Save a change to the latest snapshot, and make it again if another job gets in between."""
        while True:
            since = self.current(name)
            dataset = change(self.load(name))
            if self.save_if_unchanged(dataset, since):
                return dataset

    def pins(self, name: str) -> Pins:
        return Pins.from_labels(self.specs(name, "pins"))

    def needed(self, name: str) -> list[Spec]:
        """The specs whose features prune must spare. Pending ones are read first, since they turn into pins."""
        specs = [*self.specs(name, "pending").values(), *self.specs(name, "pins").values(), self.subtitles(name).spec]
        return [spec for spec in specs if spec]

    def subtitles(self, name: str) -> Subtitles:
        return Subtitles.load(self._subtitles_path(name))

    def update_subtitles(self, name: str, change: Callable[[Subtitles], Subtitles]) -> None:
        with self._locked(name):
            change(self.subtitles(name)).save(self._subtitles_path(name))

    def specs(self, name: str, state: str) -> dict[str, Spec]:
        """By label, in the order in which they were added, the specs that are "pins", "pending" or "leaving"."""
        paths = visible(self._folder(name) / state, f"{KEY}.json")
        records = [record for path in paths if (record := _read_pin(path, name))]
        records.sort(key=lambda record: record["added"])
        return {record["label"]: Spec.from_json(dict(record["spec"])) for record in records}

    def pin(self, name: str, label: str, spec: Spec | None, state: str = "pins") -> None:
        """Set the spec behind a label such as "text/gpt2"; None removes it."""
        path = self._pin_path(name, label, state)
        if spec is None:
            path.unlink(missing_ok=True)
            return
        earlier = _read_pin(self._pin_path(name, label, "pins"), name) or _read_pin(path, name)
        added = earlier["added"] if earlier else time.time_ns()
        write_record(path, "dataset", {"label": label, "added": added, "spec": asdict(spec)}, indent=2)

    def promote(self, name: str, specs: Mapping[str, Spec]) -> None:
        """Turn these pending specs into pins, but for those that another job has changed or removed."""
        with self._locked(name):
            pending = self.specs(name, "pending")
            (self._folder(name) / "pins").mkdir(exist_ok=True)
            for label, spec in specs.items():
                if pending.get(label) == spec:
                    with suppress(FileNotFoundError):
                        self._pin_path(name, label, "pending").replace(self._pin_path(name, label, "pins"))

    def _current(self, name: str) -> _Current:
        if not self.has(name):
            raise no_dataset(name, self.root.parent, self.names())
        return read_record(self._folder(name) / "current.json", "dataset", _Current, self._snapshots(name).remedy)

    def _write(self, dataset: Dataset, snapshot: str, traced: bool) -> None:
        name, snapshots = dataset.name, self._snapshots(dataset.name)
        if self.has(name):
            snapshots.retire(self.current(name))
        snapshots.write(dataset, snapshot)
        write_record(self._folder(name) / "current.json", "dataset", {"snapshot": snapshot, "traced": traced})

    def _traced(self, dataset: Dataset) -> Dataset:
        """Find in the older snapshots the edits and conversions that were not recorded as they happened."""
        snapshots, snapshot = self._snapshots(dataset.name), dataset.snapshot
        older = [path for path in snapshots.paths() if path.stem != snapshot]
        if not older:
            return dataset

        def in_order() -> Iterator[Dataset]:
            for path in sorted(older, key=lambda path: path.stat().st_mtime_ns):
                with suppress(StorageError):
                    yield snapshots.read(path.stem)
            yield dataset

        traced = retraced(in_order())
        if traced.earlier_keys:
            dataset = traced
        with suppress(OSError), self._locked(dataset.name):  # A read-only workspace is traced each time.
            if self.current(dataset.name) == snapshot:
                self._write(dataset, dataset.snapshot, traced=True)
        return dataset

    @contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        """Keep other jobs out for the moment between a look and the write that depends on it."""
        self._folder(name).mkdir(parents=True, exist_ok=True)
        with open(self._folder(name) / ".lock", "a") as file:
            with suppress(OSError):  # Some cluster file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _snapshots(self, name: str) -> Snapshots:
        return Snapshots(self._folder(name))

    def _subtitles_path(self, name: str) -> Path:
        return self._folder(name) / "subtitles.json"

    def _pin_path(self, name: str, label: str, state: str) -> Path:
        return self._folder(name) / state / f"{text_key(label)}.json"

    def _folder(self, name: str) -> Path:
        try:
            return self.root / checked_name(name, "dataset")
        except InputError:
            refuse_path(name)
            raise


def _read_pin(path: Path, dataset: str) -> _Pin | None:
    """None if there is no such pin, as when another job has just removed it."""
    remedy = f"Restore it from a backup. Or delete it, and add its feature to {dataset!r} again with extract or import."
    try:
        return read_record(path, "dataset", _Pin, remedy)
    except FileNotFoundError:
        return None
