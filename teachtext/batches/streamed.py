"""Items too large to hold, which each batch reads from the cache's own files."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor

from teachtext.batches.inputs import Input
from teachtext.batches.rows import keep_rows, part_of
from teachtext.batches.tensors import Padded, Ragged
from teachtext.datasets.dataset import Clip
from teachtext.store.feature import Feature
from teachtext.store.segment import Rows


class Streamed(Ragged):
    """`values` holds only the numbers of the kept rows. It stays on the CPU, so no step becomes a CUDA graph."""

    def __init__(
        self, source: Input, feature: Feature, keys: Sequence[str], clips: Sequence[Clip] | None, device: torch.device
    ) -> None:
        self.feature, self.keys = feature, keys
        kept = [np.empty(0, np.int64)] * len(keys)
        for position, rows in feature.read(keys, mapped=True):
            numbers = Rows(np.arange(len(rows.values)), rows.times)
            part = part_of(numbers, clips[position], source.spec.modality) if clips else numbers
            kept[position] = keep_rows(source, part)
        lengths = torch.tensor([len(numbers) for numbers in kept])
        super().__init__(torch.from_numpy(np.concatenate(kept)), lengths.cumsum(0) - lengths, lengths, device)

    @property
    def batch_size(self) -> int:
        return self._items_per_batch(self.feature.width)

    def select(self, index: Tensor) -> Self:
        selected = copy(self)
        selected.keys = [self.keys[position] for position in index.tolist()]
        selected.starts, selected.lengths = self.starts[index], self.lengths[index]
        return selected

    def take(self, index: Tensor) -> Padded:
        starts, lengths, numbers = self.starts[index].tolist(), self.lengths[index].tolist(), self.values.numpy()
        shape = len(index), max(1, *lengths), self.feature.width
        staging = torch.zeros(shape, dtype=torch.half, pin_memory=index.is_cuda)
        batch = staging.numpy()
        for place, rows in self.feature.read([self.keys[position] for position in index.tolist()], mapped=True):
            batch[place, : lengths[place]] = rows.values[numbers[starts[place] :][: lengths[place]]]
        mask = torch.arange(batch.shape[1], device=index.device) < self.lengths[index, None]
        return Padded(staging.to(index.device, non_blocking=True).float(), mask)
