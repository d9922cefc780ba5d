"""A task as a Dask worker gets it, and how the worker makes ready for it."""

import logging
import pickle
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from distributed import Event, Reschedule, get_worker
from distributed.core import Status

from teachtext.base.devices import choose_device, forget_announcements
from teachtext.base.plugins import allow
from teachtext.base.process import prepare_process
from teachtext.cluster.compute import Compute
from teachtext.cluster.seats import core_group, own_cores, own_device
from teachtext.cluster.worker import Encoders, Job

_encoders: Encoders = {}
_stopped: set[str] = set()
_one_task_at_a_time = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Step:
    """What the tasks under one progress bar share."""

    name: str
    compute: Compute
    specs: frozenset[str]  # The keys of its encoders. A worker unloads any others.
    sharers: dict[str, int]  # By a worker's name, how many workers shared its cores when the step began.
    plugins: list[str]
    log_level: int


@dataclass(kw_only=True)
class DaskJob(Job):
    step: str

    @property
    def stopping(self) -> bool:
        return self.step in _stopped or _closing()

    def advance(self, items: int) -> None:
        get_worker().log_event(self.step, items)


@dataclass(frozen=True, repr=False)
class Task:
    """`function(job, part)` as one callable.

    `work` holds the two, pickled. So Dask does not search the part item by item, and nothing of the user's is
    imported by the scheduler, or by a worker before it knows the user's plugins.
    """

    step: Step
    number: int
    work: bytes

    def __call__(self) -> Any:
        with _one_task_at_a_time:
            if self.step.name in _stopped:
                return None
            job = self._prepare_worker()
            function, part = pickle.loads(self.work)
            begun = Event(f"{self.step.name}-{self.number}")
            job.again = begun.is_set()
            begun.set()
            with _closed_by_its_nanny():
                result = function(job, part)
            if _closing():
                raise Reschedule
            begun.clear()
            return result

    def _prepare_worker(self) -> DaskJob:
        prepare_process()  # First, since torch reads some of its settings as it is imported.
        import torch

        step = self.step
        allow(step.plugins)
        logging.getLogger("teachtext").setLevel(step.log_level)
        forget_announcements()
        for key in [key for key in _encoders if key[0] not in step.specs]:
            del _encoders[key]

        workers_per_job = (step.compute.slurm or {}).get("processes", 1)
        cores = own_cores(step.sharers.get(str(get_worker().name), workers_per_job))
        torch.set_num_threads(cores)  # Dask gives it one.
        device = own_device(step.compute.device)
        if device.startswith("cuda:"):
            # Or whatever names no card, such as a stream or a library's scratch memory, would go to the first.
            torch.cuda.set_device(choose_device(device))
        return DaskJob(step=step.name, compute=step.compute, device=device, cores=cores, encoders=_encoders)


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


def name_and_core_group(dask_worker: Any) -> tuple[str, str]:
    return str(dask_worker.name), core_group()


def stop(step: str) -> None:
    _stopped.add(step)


def _closing() -> bool:
    return get_worker().status in (Status.closing, Status.closing_gracefully, Status.closed)
