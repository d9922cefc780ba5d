"""Divide a dataset among the jobs of an array."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from teachtext.base.errors import InputError
from teachtext.base.files import text_key
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import Dataset, Video, VideoTable
from teachtext.datasets.scan import Scan

WAITING = "waiting"


@dataclass(frozen=True)
class Shard:
    """A video belongs to a shard by the hash of its path, and a caption by that of its text.

    So a job knows its share without reading a file, and adding videos moves none.
    """

    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str | None) -> Self:
        if text is None:
            return cls()
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(f"--shard is {text!r}. Give I/N with I from 0 to N - 1, such as 0/4.")
        return cls(int(match[1]), int(match[2]))

    def owns(self, name: str) -> bool:
        return self.count == 1 or int(text_key(name), 16) % self.count == self.index

    def owns_keys(self, keys: np.ndarray) -> np.ndarray:
        """`owns`, for the texts with these binary keys."""
        if self.count == 1:
            return np.ones(len(keys), bool)
        high, low = keys.view(">u8").reshape(-1, 2).T % self.count
        return (high * (2**64 % self.count) + low) % self.count == self.index


def waits_for_shards(dataset: Dataset) -> bool:
    """Whether this is the outline of a new dataset, which stands until every shard has hashed its files."""
    return WAITING in dataset.source


def without_mark(dataset: Dataset) -> Dataset:
    if not waits_for_shards(dataset):
        return dataset
    return replace(dataset, source={key: value for key, value in dataset.source.items() if key != WAITING})


def save_scan(found: Scan, since: str | None, catalog: Catalog) -> bool:
    """Save a scanned dataset once all its files are hashed. Every job that gets that far saves the same one.

    Until then a known dataset stays as it was, and a new one is an outline without keys or splits. Returns False,
    and saves nothing, if another job has changed the dataset `since` the snapshot that the scan began from.
    """
    dataset = found.dataset
    if not found.inventory.whole:
        if since:
            return True
        outline = VideoTable.packed(Video(name, "") for name in found.inventory.names)
        dataset = replace(dataset, videos=outline, source={**dataset.source, WAITING: "shards"})
    saved = catalog.save_if_unchanged(dataset, since)
    if saved and found.memo:
        catalog.save_memo(dataset.name, replace(found.memo, content=dataset.content))
    return saved
