"""What all parts of the API share: the workspace's folders, and how arguments are read."""

import os
from collections.abc import Collection
from typing import TYPE_CHECKING

from teachtext.base.errors import InputError
from teachtext.base.files import Location, user_path
from teachtext.base.plugins import allow, remembered
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import Dataset
from teachtext.embeddings.registry import feature_name
from teachtext.experiments.runs import Runs
from teachtext.pipeline.shards import waits_for_shards
from teachtext.store.cache import Cache
from teachtext.workspace.arguments import Names

if TYPE_CHECKING:
    from teachtext.batches.tensors import Memory


class Base:
    def __init__(self, path: Location | None = None, cache: Location | None = None, plugins: Names = None) -> None:
        self.path = user_path(path or os.environ.get("TEACHTEXT_WORKSPACE") or "workspace")
        self.cache = Cache(user_path(cache or os.environ.get("TEACHTEXT_CACHE") or self.path / "cache"))
        self.datasets = Catalog(self.path / "datasets")
        self.runs = Runs(self.path / "runs")
        allow([*split_names(plugins), *remembered(self.path)])

    def _load(self, name: str) -> Dataset:
        dataset = self.datasets.load(name)
        if waits_for_shards(dataset):
            raise InputError(
                f"Some shards of {name!r} have not run yet. Wait for them, or run: teachtext extract {name}"
            )
        return dataset

    def _memory(self, device: str) -> Memory:
        from teachtext.base.devices import announce_device, choose_device
        from teachtext.batches.tensors import Memory

        self.cache.register(self.path)
        announce_device(choose_device(device))
        return Memory(choose_device(device), self.path)


def split_names(names: Names) -> list[str]:
    if names is None:
        return []
    parts = names.split(",") if isinstance(names, str) else names
    if not (isinstance(parts, Collection) and all(isinstance(part, str) for part in parts)):
        raise InputError(f"{names!r} is not a list of names. Give names as text, with commas between them.")
    return [name for part in parts if (name := part.strip())]


def feature_names(names: Names, kind: str) -> list[str]:
    """Names of a dataset's features, however they were typed: as for extract, or as status prints them."""
    return [feature_name(name.removeprefix(f"{kind}/")) for name in split_names(names)]
