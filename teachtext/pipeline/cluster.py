"""Run tasks on Dask. A task writes its features to the cache itself, and returns only a small report."""

import logging
import os
import secrets
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from distributed import Client, as_completed, get_worker

from teachtext.base.progress import progress_bar
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

Result = TypeVar("Result")

_stopped: set[str] = set()


@dataclass(frozen=True, kw_only=True)
class Job:
    """What the tasks of one step share. Its methods run on workers."""

    cache: Cache
    device: str
    precision: str
    name: str

    def encoder(self, spec: Spec, load: Callable[..., Result]) -> Result:
        """The encoder of a spec, loaded once per worker. Those of the previous job make room for it."""
        worker = get_worker()
        job, loaded = getattr(worker, "teachtext_encoders", (None, {}))
        if job != self.name:
            loaded = {}
            worker.teachtext_encoders = self.name, loaded
        if spec.key not in loaded:
            loaded[spec.key] = load(spec, self.cache, self.device, self.precision)
        return loaded[spec.key]

    def advance(self, items: int) -> None:
        get_worker().log_event(self.name, items)

    @property
    def stopping(self) -> bool:
        """Whether the user interrupted. A task then saves what it has, and returns."""
        return self.name in _stopped


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Cluster:
    """A Dask client, with the settings that every job on it gets."""

    def __init__(self, client: Client, cache: Cache, device: str, precision: str) -> None:
        self.client, self.cache, self.device, self.precision = client, cache, device, precision

    def run(self, label: str, unit: str, task: Callable[[Job, Any], Result], parts: Sequence[Sequence]) -> list[Result]:
        """Call `task(job, part)` for each part, under one progress bar that counts the parts' items."""
        job = Job(cache=self.cache, device=self.device, precision=self.precision, name=secrets.token_hex(8))
        with progress_bar(label, sum(map(len, parts)), unit) as bar:
            self.client.subscribe_topic(job.name, lambda event: bar.update(min(event[1], bar.total - bar.n)))
            # Dask would search a list for tasks, item by item; inside a callable it is left alone.
            futures = {self.client.submit(_Task(task, job, part), pure=False) for part in parts}
            results = []
            try:
                for future in as_completed(futures, loop=self.client.loop):
                    results.append(future.result())
                    futures.remove(future)  # A future that is held would run again if its worker died.
            finally:
                if futures:
                    self.client.run(_stop, job.name)
                    list(as_completed(futures, loop=self.client.loop))
                self.client.unsubscribe_topic(job.name)
            bar.update(bar.total - bar.n)
        return results


@dataclass(frozen=True, repr=False)
class _Task:
    function: Callable
    job: Job
    part: Sequence

    def __call__(self) -> Any:
        return None if self.job.stopping else self.function(self.job, self.part)


def _stop(job: str) -> None:
    _stopped.add(job)


@contextmanager
def connect(cache: Cache, device: str, precision: str) -> Iterator[Cluster]:
    """A cluster of one worker thread in this process. It takes no tasks from outside, and needs no main guard."""
    with warnings.catch_warnings(), _terminate_as_interrupt():
        warnings.filterwarnings("ignore", "Couldn't detect a suitable IP address")
        with Client(
            processes=False,
            n_workers=1,
            threads_per_worker=1,
            memory_limit=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
            set_as_default=False,
        ) as client:
            try:
                yield Cluster(client, cache, device, precision)
            finally:
                client.run(_unload)


def _unload(dask_worker: Any) -> None:
    with suppress(AttributeError):
        del dask_worker.teachtext_encoders


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C, so that finished work is saved."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
