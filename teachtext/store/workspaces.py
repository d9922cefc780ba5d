"""Which workspaces use a cache, so that prune can ask each what it needs.

A workspace is known by the name of an empty file in its `identity/`, which moves with it. Jobs that start together
may each make one, and all of those count. A registration that is named by the hash of its path knows no identity.
"""

import secrets
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypedDict

from teachtext.base.errors import StorageError
from teachtext.base.files import KEY, KEY_BYTES, read_record, text_key, visible, write_record


class _Record(TypedDict):
    path: str


class Registration(NamedTuple):
    """A file in the cache's `workspaces/`, and where its workspace was last used."""

    file: Path
    workspace: Path

    @property
    def by_path(self) -> bool:
        return self.file.stem == text_key(str(self.workspace))

    def in_place(self) -> bool:
        """Whether that workspace, and not another of its name, can be seen there."""
        same = self.by_path or (self.workspace / "identity" / self.file.stem).exists()
        return same and (self.workspace / "datasets").is_dir()


def registrations(cache: Path) -> list[Registration]:
    return [_read(file) for file in visible(cache / "workspaces", f"{KEY}.json")]


def register(cache: Path, workspace: Path) -> None:
    """Record where a workspace is now. A cache that cannot be written stays as it is."""
    folder = cache / "workspaces"
    by_path = folder / f"{text_key(str(workspace))}.json"
    owns_cache = cache.resolve().parent == workspace.resolve()
    with suppress(OSError):
        if owns_cache and not (workspace / "identity").exists() and not by_path.exists():
            _forget_former_path(cache)
        try:
            files = [folder / f"{identity}.json" for identity in _identities(folder, workspace, owns_cache)]
        except OSError:  # The workspace is read-only.
            files = [by_path]
        for file in files:
            if _last_place(file) != workspace:
                write_record(file, "workspace", {"path": str(workspace)})
        if by_path not in files:
            by_path.unlink(missing_ok=True)


def _identities(folder: Path, workspace: Path, owns_cache: bool) -> list[str]:
    """A copy of a workspace gets a new identity, unless it took its own copy of the cache along."""
    identities = []
    for mark in visible(workspace / "identity", KEY):
        place = _last_place(folder / f"{mark.name}.json") or workspace
        original = place / "identity" / mark.name
        if original.exists() and not place.samefile(workspace) and not owns_cache:
            mark.unlink(missing_ok=True)
        else:
            identities.append(mark.name)
    if not identities:
        identities = [secrets.token_hex(KEY_BYTES)]
        (workspace / "identity").mkdir(parents=True, exist_ok=True)
        (workspace / "identity" / identities[0]).touch()
    return identities


def _forget_former_path(cache: Path) -> None:
    """The workspace around a cache is not registered where it is, so a lone path that leads nowhere was its own."""
    with suppress(StorageError):
        lost = [entry for entry in registrations(cache) if entry.by_path and not entry.in_place()]
        if len(lost) == 1:
            lost[0].file.unlink(missing_ok=True)


def _last_place(file: Path) -> Path | None:
    try:
        return _read(file).workspace
    except FileNotFoundError, StorageError:
        return None


def _read(file: Path) -> Registration:
    remedy = (
        "It names a workspace that uses this cache. Run teachtext cache prune, without --delete, in each of them, "
        "which registers it again. If the file is still damaged then, delete it."
    )
    return Registration(file, Path(read_record(file, "workspace", _Record, remedy)["path"]))
