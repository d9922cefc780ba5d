"""The cache: one folder of segments per spec, shared by any number of readers and writers."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from teachtext.base.errors import StorageError
from teachtext.base.files import KEY, read_record, visible, write_record
from teachtext.base.keys import KeyIndex
from teachtext.store import workspaces
from teachtext.store.feature import Census, Feature, take_census
from teachtext.store.segment import Rows, write_segment
from teachtext.store.spec import Spec


@dataclass(frozen=True)
class Cache:
    """The folder that holds features, file hashes and encoders that teachtext made or converted."""

    root: Path

    @property
    def fingerprints(self) -> Path:
        return self.root / "fingerprints"

    @property
    def features(self) -> Path:
        return self.root / "features"

    def feature_folders(self) -> list[Path]:
        return visible(self.features, f"[^.].*-{KEY}")

    def feature_folder(self, spec: Spec) -> Path:
        return self.features / spec.key

    def encoder_folder(self, revision: str) -> Path:
        return self.root / "encoders" / revision

    def open(self, spec: Spec) -> Feature:
        return Feature(self.feature_folder(spec))

    def census(self, spec: Spec, items: KeyIndex, every_segment: bool = False) -> Census:
        """The state of these items. Unlike `open`, it takes no more memory in a large cache than in a small one."""
        return take_census(self.feature_folder(spec), items, every_segment)

    def write(self, spec: Spec, items: Mapping[str, Rows], failed: Mapping[str, str] | None = None) -> None:
        """Add one segment."""
        write_segment(self.prepare(spec), items, failed or {})

    def prepare(self, spec: Spec) -> Path:
        """Make the folder for a spec's segments, and check that this user may write there."""
        folder = self.feature_folder(spec)
        nearest = next(path for path in (folder / "segments", folder, *folder.parents) if path.exists())
        if not os.access(nearest, os.W_OK):
            raise StorageError(
                f"Features are missing, and you may not write to {nearest}. Ask its owner to extract them or to let "
                "your group write there, or use another --cache."
            )
        (folder / "segments").mkdir(parents=True, exist_ok=True)
        if not (folder / "spec.json").exists():
            write_record(folder / "spec.json", "spec", asdict(spec), indent=2)
        return folder / "segments"

    def register(self, workspace: Path) -> None:
        """Record that a workspace uses this cache, so that prune asks it."""
        workspaces.register(self.root, workspace)

    def videos_seen_by(self, spec: Spec, role: str = "trained_on") -> set[str]:
        """The videos whose captions this spec's encoder, or one it builds on, was "trained_on" or "selected_on"."""
        folder = self.encoder_folder(spec.checkpoint.revision)
        videos = set(getattr(encoder_history(folder), role))
        return videos | self.videos_seen_by(spec.base, role) if spec.base else videos


@dataclass(frozen=True)
class EncoderHistory:
    """The keys of the videos whose captions shaped an encoder."""

    trained_on: Sequence[str]
    selected_on: Sequence[str] = ()


def encoder_history(folder: Path) -> EncoderHistory:
    path = folder / "encoder.json"
    remedy = f"Restore it from a backup, or delete {folder} and make that encoder again with extract or tune-text."
    return read_record(path, "encoder", EncoderHistory, remedy) if path.exists() else EncoderHistory(trained_on=())
