"""Large tensors that live on the device when they fit, and batches drawn from them."""

import math
import resource
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import torch
from torch import Tensor

ALWAYS_FITS = 64 << 20
HEADROOM = 0.125  # The share of a GPU that is left for activations.
VALUES_PER_BATCH = {"cpu": 1 << 21, "cuda": 1 << 26}


class Padded(NamedTuple):
    """(B, T, D) float32 rows, and the (B, T) mask of the real ones. Padding holds arbitrary finite values."""

    values: Tensor
    mask: Tensor


@dataclass(frozen=True)
class Memory:
    """Where tensors go: the device, else main memory, else a nameless file in `scratch` that is mapped.

    `reserved` bytes of a GPU are kept for a model that is still to come. Without `resident`, nothing goes there.
    """

    device: torch.device
    scratch: Path
    reserved: int = 0
    resident: bool = True

    def zeros(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """A tensor in main memory or mapped, to fill and then to `place`."""
        size = math.prod(shape) * dtype.itemsize
        if size <= ALWAYS_FITS or size <= _free_memory() // 3:
            return torch.zeros(shape, dtype=dtype)
        with tempfile.TemporaryFile(dir=self.scratch) as file:
            return torch.from_numpy(np.memmap(file, np.uint8, "w+", shape=size)).view(dtype).view(shape)

    def holds(self, size: int) -> bool:
        """Whether this many bytes can live on a GPU, and leave room to compute."""
        if self.device.type != "cuda" or not self.resident:
            return False
        headroom = torch.cuda.mem_get_info(self.device)[1] * HEADROOM
        return size + self.reserved + headroom <= self.free()

    def place(self, tensor: Tensor) -> Tensor:
        """Move to the device, if it holds the tensor."""
        return tensor.to(self.device) if self.holds(tensor.nbytes) else tensor

    def free(self) -> int:
        """The bytes that the device can still give."""
        if self.device.type != "cuda":
            return _free_memory()
        idle = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + idle


def _free_memory() -> int:
    from distributed.system import MEMORY_LIMIT  # Unlike psutil, this knows the limit of a container or batch job.

    used, address_space = psutil.Process().memory_info(), resource.getrlimit(resource.RLIMIT_AS)[0]
    free = min(psutil.virtual_memory().available, MEMORY_LIMIT - used.rss)
    return free if address_space == resource.RLIM_INFINITY else min(free, address_space - used.vms)


def take(tensor: Tensor, index: Tensor) -> Tensor:
    """Rows of a tensor wherever it lives, on the index's device."""
    rows = tensor.index_select(0, index.flatten().to(tensor.device)).to(index.device)
    return rows.view(*index.shape, *tensor.shape[1:])


class Ragged:
    """Items with different numbers of rows, in one (N, D) tensor. An absent item has none."""

    def __init__(self, values: Tensor, starts: Tensor, lengths: Tensor, device: torch.device) -> None:
        self.values, self.starts, self.lengths = values, starts.to(device), lengths.to(device)
        self.longest = max(1, int(lengths.max()))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def batch_size(self) -> int:
        """How many items to embed at a time."""
        return min(1024, self._items_per_batch(self.values.shape[1])) if self.lengths.is_cuda else 256

    def _items_per_batch(self, width: int) -> int:
        return max(1, VALUES_PER_BATCH[self.lengths.device.type] // (self.longest * max(width, 1)))

    def select(self, index: Tensor) -> Ragged:
        """Some of the items, without a copy of their rows."""
        return Ragged(self.values, self.starts[index], self.lengths[index], index.device)

    def take(self, index: Tensor) -> Padded:
        lengths = self.lengths[index]
        # A CUDA graph needs the same shape each time. In main memory, less padding is less work.
        longest = self.longest if self.values.is_cuda else max(1, int(lengths.max()))
        steps = torch.arange(longest, device=index.device)
        mask = steps < lengths[:, None]
        return Padded(take(self.values, (self.starts[index, None] + steps) * mask).float(), mask)
