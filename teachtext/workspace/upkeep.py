"""Look at a workspace, and look after its cache."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import cast

from teachtext.base.errors import InputError, StorageError
from teachtext.base.files import Location, user_path
from teachtext.base.results import Compaction, PrunedItem, Pruning, Status, Verification
from teachtext.pipeline.status import datasets_status
from teachtext.store import upkeep
from teachtext.store.spec import Spec
from teachtext.store.workspaces import registrations
from teachtext.workspace.base import Base

log = logging.getLogger(__name__)


class Upkeep(Base):
    def status(self, dataset: str | None = None) -> Status:
        """The state of one dataset and its runs, or of all."""
        datasets = datasets_status(self.datasets, self.cache, dataset)
        runs = [run.summary() for run in self.runs.all() if dataset in (None, run.dataset)]
        return cast(Status, {**datasets, "runs": runs})

    def cache_verify(self) -> Verification:
        """Check every segment. Damaged ones are listed and set aside, for the next extract to replace."""
        return upkeep.verify(self.cache)

    def cache_compact(self) -> Compaction:
        """Merge small segments into fewer files."""
        return upkeep.compact(self.cache)

    def cache_prune(
        self, *, delete: bool = False, irreplaceable: bool = False, forget: Location | Sequence[Location] = ()
    ) -> Pruning:
        """List, or delete, the features that no dataset or run uses in any workspace that shares the cache.

        So too this workspace's older snapshots of datasets that no run needs.
        Imported features and encoders that were trained on captions are "kept", unless `irreplaceable` is set.
        """
        gone = {user_path(path).resolve() for path in ([forget] if isinstance(forget, str | PathLike) else forget)}
        home = self.cache.root.parent
        if home != self.path and (home / "identity").is_dir():  # The workspace around the cache moves with it.
            self.cache.register(home)
        if self.datasets.root.is_dir():
            self.cache.register(self.path)

        def users() -> list[Path]:
            entries = registrations(self.cache.root)
            for entry in entries:
                if not entry.in_place() and entry.workspace.resolve() not in gone:
                    raise InputError(
                        f"The workspace that was at {entry.workspace} shares this cache and cannot be seen from here, "
                        f"so what it needs is unknown. If it is gone, add --forget {entry.workspace}; "
                        "if it was moved, add both that and --workspace with its new folder."
                    )
            return sorted({entry.workspace for entry in entries if entry.in_place()})

        def in_use() -> list[Spec]:
            return [spec for path in {self.path, *users()} for spec in Upkeep(path, self.cache.root)._specs()]

        items, kept = upkeep.prune(self.cache, in_use, delete, irreplaceable)
        items += self._prune_snapshots(delete)
        for entry in registrations(self.cache.root):
            if delete and not entry.in_place() and entry.workspace.resolve() in gone:
                entry.file.unlink(missing_ok=True)
        return {"deleted": delete, "workspaces": [str(path) for path in users()], "items": items, "kept": kept}

    def _prune_snapshots(self, delete: bool) -> list[PrunedItem]:
        """A run needs the snapshots of its teachers too, to know the videos that it has seen."""

        def needed() -> set[str]:
            return {snapshot for name in self.runs.names() for _, snapshot in self.runs.read(name).seen().origins}

        items: list[PrunedItem] = []
        for name in self.datasets.names():
            try:
                sizes = self.datasets.prune(name, needed, delete)
            except (StorageError, OSError) as error:
                log.warning("%s keeps its old snapshots. %s", name, error)
            else:
                items += [{"path": str(path), "reason": "old snapshot", "bytes": size} for path, size in sizes.items()]
        return items

    def _specs(self) -> list[Spec]:
        specs = [spec for name in self.datasets.names() for spec in self.datasets.needed(name)]
        return specs + [spec for run in self.runs.all() for spec in run.architecture.inputs.pins.labelled().values()]
