"""Where work runs, as the user chose it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from teachtext.base.devices import gpu_count
from teachtext.base.errors import InputError

PRECISIONS = ("auto", "float32", "float16", "bfloat16")


@dataclass(frozen=True, kw_only=True)
class Compute:
    """By default, a worker for each GPU of this machine, or one for its CPU.

    `slurm` holds the arguments of dask-jobqueue's SLURMCluster, and `jobs`, the number of jobs to keep.
    """

    device: str = "auto"
    precision: str = "auto"
    workers: int | None = None
    scheduler: str | None = None
    slurm: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise InputError(f"There is no precision {self.precision!r}. Use one of: {', '.join(PRECISIONS)}.")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers is {self.workers}. Use at least 1.")
        if sum(choice is not None for choice in (self.workers, self.scheduler, self.slurm)) > 1:
            raise InputError("--workers, --scheduler and --slurm each say where the work runs. Give only one.")

    @classmethod
    def take(cls, options: dict[str, Any]) -> Self:
        """Build from keyword options, and remove those that it used."""
        return cls(**{field.name: options.pop(field.name) for field in fields(cls) if field.name in options})

    def local_workers(self) -> int:
        """How many workers run on this machine: none if they are a scheduler's or SLURM's."""
        if self.scheduler is not None or self.slurm is not None:
            return 0
        if self.workers or self.device not in ("auto", "cuda"):
            return self.workers or 1
        return max(1, gpu_count())
