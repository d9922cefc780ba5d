"""A shard's distinct videos or texts as an index of keys, with the way back from a key to its video or text."""

from collections.abc import Collection, Iterator
from itertools import batched

import numpy as np

from teachtext.base.keys import BINARY_KEY, KeyIndex
from teachtext.base.tables import decoded, fixed_bytes
from teachtext.datasets.dataset import Dataset, Video
from teachtext.pipeline.shards import Shard

EVERYTHING = Shard()


class VideoItems:
    """`keys` and `owned` have an entry for each row of `table`. Of identical files, one that is not `away` counts."""

    def __init__(self, dataset: Dataset, shard: Shard = EVERYTHING, away: Collection[str] = ()) -> None:
        table = self.table = dataset.video_table
        self.keys, self.owned = table.binary_keys(), np.ones(len(table), bool)
        if shard.count > 1:
            self.owned = np.array([shard.owns(video.name) for video in table.stream()], bool)
        usable, is_away = self.owned & ~table.among("key", [""]), table.among("name", away)
        self._positions = np.concatenate([np.flatnonzero(usable & ~is_away), np.flatnonzero(usable & is_away)])
        self.index = KeyIndex(self.keys[self._positions])

    def chosen(self, wanted: np.ndarray) -> Iterator[Video]:
        """A video for each slot where `wanted` is true, in the dataset's order."""
        return self.table.take(np.sort(self._positions[self.index.firsts[wanted]]))

    def rounds(self, wanted: np.ndarray, size: int) -> Iterator[tuple[Video, ...]]:
        return batched(self.chosen(wanted), size)


class TextItems:
    """The captions, and unless `only_captions` is set the sentences too."""

    def __init__(self, dataset: Dataset, shard: Shard = EVERYTHING, only_captions: bool = False) -> None:
        tables = dataset.tables()
        self._tables = [tables["captions"]] if only_captions else [tables["captions"], tables["sentences"]]
        self._owned = np.empty(sum(map(len, self._tables)), bool)
        keys, row, count = np.empty(len(self._owned), BINARY_KEY), 0, 0
        for table in self._tables:
            for batch in table.batches("key"):
                part = fixed_bytes(batch["key"])
                owned = self._owned[row : row + len(part)] = shard.owns_keys(part)
                own = part if owned.all() else part[owned]
                keys[count : count + len(own)] = own
                row, count = row + len(part), count + len(own)
        self.index = KeyIndex(keys[:count])

    def rounds(self, wanted: np.ndarray, size: int) -> Iterator[tuple[str, ...]]:
        """The text of each slot where `wanted` is true, `size` at a time."""
        return batched(self._chosen(wanted), size)

    def _chosen(self, wanted: np.ndarray) -> Iterator[str]:
        among_owned = np.zeros(np.count_nonzero(self._owned), bool)
        among_owned[self.index.firsts[wanted]] = True
        chosen = self._owned.copy()
        chosen[self._owned] = among_owned
        for table in self._tables:
            for batch in table.batches_at(np.flatnonzero(chosen[: len(table)]), "text"):
                yield from decoded(batch["text"])
            chosen = chosen[len(table) :]


Items = VideoItems | TextItems
