"""A workspace's datasets on disk: their snapshots, and the specs that each one pins."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from teachtext.base.cpu import no_cycle_collection
from teachtext.base.errors import InputError, some
from teachtext.base.files import KEY, checked_name, read_record, text_key, visible, write_record
from teachtext.datasets.dataset import Dataset
from teachtext.store.spec import Spec

# The modalities of tokens from inside a backbone's two towers. Only TS2-Net reads them.
PICTURE_TOKENS, TEXT_TOKENS = "picture-tokens", "text-tokens"


@dataclass(frozen=True)
class Pins:
    """A dataset's specs by name, in the order in which they were added."""

    experts: dict[str, Spec]
    text: dict[str, Spec]

    def labelled(self) -> dict[str, Spec]:
        """Every spec, by a label such as "experts/siglip" or "text/gpt2"."""
        return {f"{kind}/{name}": spec for kind, specs in vars(self).items() for name, spec in specs.items()}

    def without(self, names: Sequence[str]) -> "Pins":
        """Less the features with these names or labels. An aligned expert and its tower go together."""
        labels = self.labelled()
        if unknown := [name for name in names if name not in {*labels, *self.experts, *self.text}]:
            raise InputError(f"The dataset has no feature {unknown[0]!r} to drop. It has: {some(labels, 20)}.")
        pairs = [name for name in self.aligned() + self.backbones() if {f"experts/{name}", f"text/{name}"} & {*names}]
        names = [*names, *pairs]
        return Pins(
            *(
                {name: spec for name, spec in specs.items() if name not in names and f"{kind}/{name}" not in names}
                for kind, specs in vars(self).items()
            )
        )

    def including(self, other: "Pins", owner: str) -> "Pins":
        """With the specs of `other` that are not here, each named NAME@OWNER."""
        keys = {spec.key for spec in self.labelled().values()}
        return Pins(
            *(
                ours | {f"{name}@{owner}": spec for name, spec in theirs.items() if spec.key not in keys}
                for ours, theirs in ((self.experts, other.experts), (self.text, other.text))
            )
        )

    def aligned(self) -> list[str]:
        """The names of the experts whose own text tower is here too."""
        return self._paired("sentence")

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


@dataclass(frozen=True)
class Catalog:
    """The folder `datasets/`. Each pin is a file of its own, so that jobs that add different ones lose none."""

    root: Path

    def names(self) -> list[str]:
        return [path.name for path in visible(self.root) if (path / "current.json").exists()]

    def has(self, name: str) -> bool:
        return (self._folder(name) / "current.json").exists()

    def current(self, name: str) -> str:
        """The address of the latest snapshot."""
        if not self.has(name):
            raise InputError(
                f"There is no dataset {name!r} in {self.root} (datasets: {some(self.names())}). "
                f"Make it with: teachtext extract {name} --videos DIR"
            )
        return read_record(self._folder(name) / "current.json", "dataset")["snapshot"]

    @no_cycle_collection()
    def load(self, name: str, snapshot: str | None = None) -> Dataset:
        path = self._folder(name) / "snapshots" / f"{snapshot or self.current(name)}.json"
        return Dataset.from_json(name, read_record(path, "dataset"))

    def save(self, dataset: Dataset) -> None:
        """Make this the latest snapshot. Older ones stay, for the runs that used them."""
        folder = self._folder(dataset.name)
        path = folder / "snapshots" / f"{dataset.snapshot}.json"
        if not path.exists():
            write_record(path, "dataset", dataset.to_json())
        if not self.has(dataset.name) or self.current(dataset.name) != dataset.snapshot:
            write_record(folder / "current.json", "dataset", {"snapshot": dataset.snapshot})

    def pins(self, name: str) -> Pins:
        records = [read_record(path, "dataset") for path in visible(self._folder(name) / "pins", f"{KEY}.json")]
        pins = Pins({}, {})
        for record in sorted(records, key=lambda record: record["added"]):
            kind, feature = record["label"].split("/", 1)
            getattr(pins, kind)[feature] = Spec.from_json(record["spec"])
        return pins

    def pin(self, name: str, label: str, spec: Spec | None) -> None:
        """Set the spec behind a label such as "text/gpt2"; None removes it."""
        path = self._folder(name) / "pins" / f"{text_key(label)}.json"
        if spec is None:
            path.unlink(missing_ok=True)
            return
        added = read_record(path, "dataset")["added"] if path.exists() else time.time_ns()
        write_record(path, "dataset", {"label": label, "added": added, "spec": asdict(spec)}, indent=2)

    def _folder(self, name: str) -> Path:
        return self.root / checked_name(name, "dataset")
