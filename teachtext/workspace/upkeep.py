"""Look at a workspace, and look after its cache."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from teachtext.base.errors import InputError
from teachtext.base.files import user_path
from teachtext.pipeline.status import dataset_status
from teachtext.store import upkeep
from teachtext.store.spec import Spec
from teachtext.workspace.base import Base, Location


class Upkeep(Base):
    def status(self, dataset: str | None = None) -> dict[str, Any]:
        """The state of one dataset and its runs, or of all."""
        names = [dataset] if dataset else self.datasets.names()
        return {
            "datasets": [
                dataset_status(self.datasets.load(name), self.datasets.pins(name), self.cache) for name in names
            ],
            "runs": [run.summary() for run in self.runs.all() if dataset in (None, run.dataset)],
        }

    def cache_verify(self) -> dict[str, Any]:
        """Check every segment. Damaged ones are listed and set aside, for the next extract to replace."""
        return upkeep.verify(self.cache)

    def cache_compact(self) -> dict[str, int]:
        """Merge small segments into fewer files."""
        return upkeep.compact(self.cache)

    def cache_prune(self, *, delete: bool = False, forget: Location | Sequence[Location] = ()) -> dict[str, Any]:
        """List, or delete, the features that no dataset or run uses in any workspace that shares the cache."""
        gone = {user_path(path) for path in ([forget] if isinstance(forget, str | PathLike) else forget)}

        def users() -> list[Path]:
            return [path for path in self.cache.workspaces() if path not in gone or (path / "datasets").exists()]

        def in_use() -> list[Spec]:
            if unseen := [path for path in users() if not (path / "datasets").is_dir()]:
                raise InputError(
                    f"The workspace {unseen[0]} shares this cache and cannot be seen from here, so what it needs is "
                    f"unknown. If it was moved, run extract in it. If it is gone, add: --forget {unseen[0]}"
                )
            return [spec for path in {self.path, *users()} for spec in Upkeep(path, self.cache.root)._specs()]

        items = upkeep.prune(self.cache, in_use, delete)
        for path in gone.difference(users()) if delete else ():
            self.cache.forget(path)
        return {"deleted": delete, "workspaces": [str(path) for path in users()], "items": items}

    def _specs(self) -> list[Spec]:
        pins = [*map(self.datasets.pins, self.datasets.names()), *(run.architecture.pins for run in self.runs.all())]
        return [spec for pinned in pins for spec in pinned.labelled().values()]
