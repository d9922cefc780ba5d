"""Where work runs, as the user chose it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from teachtext.base.devices import gpu_count
from teachtext.base.errors import InputError
from teachtext.base.options import pick, settable


@dataclass(frozen=True, kw_only=True)
class Compute:
    """By default, a worker for each GPU of this machine, or one for its CPU.

    `slurm` holds the arguments of dask-jobqueue's SLURMCluster, and `jobs`, the number of jobs to keep.
    """

    device: str = "auto"
    precision: Literal["auto", "float32", "float16", "bfloat16", "int8"] = "auto"
    workers: int | None = None
    scheduler: str | None = None
    slurm: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers is {self.workers}. Use at least 1.")
        if sum(choice is not None for choice in (self.workers, self.scheduler, self.slurm)) > 1:
            raise InputError("--workers, --scheduler and --slurm each say where the work runs. Give only one.")

    @classmethod
    def take(cls, options: dict[str, Any]) -> Self:
        """Build from keyword options, and remove those that it used."""
        return pick(cls, {name: options.pop(name) for name in settable(cls) if name in options})

    def local_workers(self) -> int:
        """How many workers run on this machine: none if they are a scheduler's or SLURM's."""
        if self.scheduler is not None or self.slurm is not None:
            return 0
        if self.workers or self.device not in ("auto", "cuda"):
            return self.workers or 1
        return max(1, gpu_count())
