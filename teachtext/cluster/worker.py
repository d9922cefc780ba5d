"""What a task sees of the worker that runs it: its device, its cores, its encoders, and whether to stop."""

import fcntl
import functools
import itertools
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from distributed import Event, Reschedule, get_worker
from distributed.core import Status

from teachtext.base.cpu import keep_freed_memory
from teachtext.base.errors import EncoderError
from teachtext.base.files import digest
from teachtext.cluster.compute import Compute
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

_encoders: dict[tuple[str, str, str], "Encoder"] = {}
_stopped: set[str] = set()
_one_task_at_a_time = threading.Lock()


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


@dataclass(frozen=True, kw_only=True)
class Job:
    """What the tasks of one step share.

    `sharing` gives, by a worker's name, how many workers shared its hardware when the job began.
    `again` tells a task that a worker which was lost had begun it, and may have saved a part.
    """

    name: str
    compute: Compute
    specs: frozenset[str] = frozenset()
    sharing: dict[str, int] = field(default_factory=dict)
    again: bool = False

    @property
    def cores(self) -> int:
        """This worker's share of the cores."""
        granted = min(len(_affinity()), int(os.environ.get("SLURM_CPUS_PER_TASK", 1 << 30)))
        per_job = (self.compute.slurm or {}).get("processes", 1)
        return max(1, granted // max(self.sharing.get(_name(), per_job), _seat() + 1))

    @property
    def device(self) -> str:
        """The chosen device. Workers that see the same GPUs take one each."""
        import torch

        gpus = torch.cuda.device_count()
        return f"cuda:{_seat() % gpus}" if gpus and self.compute.device in ("auto", "cuda") else self.compute.device

    @property
    def stopping(self) -> bool:
        """Whether the user interrupted or the worker is closing. A task then saves what it has, and returns."""
        return self.name in _stopped or _closing()

    def encoder(self, spec: Spec, cache: Cache, load: Callable[..., Any]) -> Encoder:
        """The encoder of a spec, loaded once per worker."""
        import torch

        key, name = (spec.key, self.device, self.compute.precision), spec.checkpoint.location
        if key not in _encoders:
            try:
                _encoders[key] = Encoder(load(spec, cache, *key[1:]), name)
            except torch.OutOfMemoryError as error:
                raise _too_large(name) from error
        return _encoders[key]

    def advance(self, items: int) -> None:
        get_worker().log_event(self.name, items)


@dataclass(frozen=True, repr=False)
class Task:
    """`function(job, part)` as one callable, which Dask passes on without searching the part item by item."""

    function: Callable
    job: Job
    part: Sequence
    number: int

    def __call__(self) -> Any:
        with _one_task_at_a_time:
            keep_freed_memory()
            unload_encoders(keep=self.job.specs)
            if self.job.stopping and not _closing():
                return None
            if _in_process():
                return self.function(self.job, self.part)
            return self._in_a_worker_process()

    def _in_a_worker_process(self) -> Any:
        import torch

        torch.set_num_threads(self.job.cores)  # Dask gives it one.
        begun = Event(f"{self.job.name}-{self.number}")
        job = replace(self.job, again=begun.is_set())
        begun.set()
        with _closed_by_its_nanny():
            result = self.function(job, self.part)
        if _closing():
            raise Reschedule
        begun.clear()
        return result


@contextmanager
def _closed_by_its_nanny() -> Iterator[None]:
    """SLURM sends SIGTERM to every process of a job. A worker under a nanny would die of it, with its work unsaved.

    If it ignores the signal, the nanny closes it in good order.
    """
    worker = get_worker()
    if worker.nanny:
        worker.loop.add_callback(signal.signal, signal.SIGTERM, signal.SIG_IGN)
    try:
        yield
    finally:
        if worker.nanny:
            worker.loop.add_callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)


def hardware(dask_worker: Any) -> tuple[str, str]:
    """A worker's name, and a value that is equal for workers which share their cores and GPUs."""
    return str(dask_worker.name), _hardware()


def _hardware() -> str:
    return digest([socket.gethostname(), *map(os.environ.get, ("SLURM_JOB_ID", "CUDA_VISIBLE_DEVICES")), _affinity()])


def _name() -> str:
    return str(get_worker().name)


def _in_process() -> bool:
    return get_worker().address.startswith("inproc")


def _seat() -> int:
    return 0 if _in_process() else take_seat(_hardware())


@functools.cache
def take_seat(hardware: str) -> int:
    """The lowest number that no other worker on this hardware holds, whenever they start. It is kept until exit."""
    for seat in itertools.count():
        path = os.path.join(tempfile.gettempdir(), f"teachtext-{os.getuid()}-{hardware}-{seat}.lock")
        descriptor = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
        else:
            break
    return seat


def stop(job: str) -> None:
    _stopped.add(job)


def unload_encoders(keep: frozenset[str] = frozenset()) -> None:
    for key in [key for key in _encoders if key[0] not in keep]:
        del _encoders[key]


def _closing() -> bool:
    return get_worker().status in (Status.closing, Status.closing_gracefully, Status.closed)


def _affinity() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))
