"""What a task sees of the worker that runs it: its device, its cores, its encoders, and whether to stop."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from teachtext.base.devices import announce_device, choose_device, encoder_dtype
from teachtext.base.errors import EncoderError
from teachtext.cluster.compute import Compute
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec


class Encoder:
    """A loaded encoder that takes smaller batches from the moment that its GPU runs out of memory."""

    def __init__(self, model: Any, name: str) -> None:
        self.model, self.name = model, name
        self.limit: int | None = None

    def encode(self, inputs: Sequence) -> list:
        import torch

        outputs: list = []
        while len(outputs) < len(inputs):
            batch = inputs[len(outputs) :][: self.limit]
            try:
                outputs += self.model.encode(batch)
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise _too_large(self.name) from error
                self.limit = len(batch) // 2
        return outputs


def _too_large(name: str) -> EncoderError:
    return EncoderError(f"The GPU has too little memory for {name}. Add fewer encoders at a time, or use --device cpu.")


Encoders = dict[tuple[str, str, str], Encoder]
"""Loaded encoders, by their spec's key, their device and their precision."""


@dataclass(kw_only=True)
class Job(ABC):
    """A task's view of its worker, which is this process or one of Dask's.

    `cores` is the worker's share of them. `again` says that a worker which was lost had begun this task, and may
    have saved a part.
    """

    compute: Compute
    device: str
    cores: int
    encoders: Encoders
    again: bool = False

    @property
    @abstractmethod
    def stopping(self) -> bool:
        """Whether the user interrupted or the worker is closing. A task then saves what it has, and returns."""

    @abstractmethod
    def advance(self, items: int) -> None:
        """Move the progress bar."""

    def encoder(self, spec: Spec, cache: Cache, load: Callable[..., Any]) -> Encoder:
        """The encoder of a spec, loaded once per worker."""
        import torch

        precision, name = self.compute.precision, spec.checkpoint.location
        device = choose_device(self.device)
        dtype = encoder_dtype(device, precision)
        key = (spec.key, self.device, precision)
        if key not in self.encoders:
            try:
                self.encoders[key] = Encoder(load(spec, cache, self.device, precision), name)
            except torch.OutOfMemoryError as error:
                raise _too_large(name) from error
        announce_device(device, "int8" if getattr(self.encoders[key].model, "int8", None) else dtype)
        return self.encoders[key]


def allowed_cores() -> list[int]:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def granted_cores() -> int:
    """How many cores this process should use: SLURM may grant fewer than it lets a job see."""
    allowed = len(allowed_cores())
    return min(allowed, int(os.environ.get("SLURM_CPUS_PER_TASK", allowed)))
