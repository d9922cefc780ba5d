"""Run tasks on Dask. A task writes its results to the shared file system, and returns only a small report."""

import logging
import math
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from distributed import Client, KilledWorker, as_completed
from distributed.client import FutureCancelledError

from teachtext.base.errors import TeachTextError
from teachtext.base.interrupts import on_interrupt
from teachtext.base.progress import progress_bar
from teachtext.cluster.compute import Compute
from teachtext.cluster.worker import Job, Task, hardware, stop
from teachtext.store.spec import Spec

log = logging.getLogger(__name__)

Result = TypeVar("Result")

TASKS_PER_WORKER = 4
SAVE_ON_STOP_SECONDS = 60.0
CHECK_SECONDS = 5.0
RESTART_SECONDS = 30.0


class Cluster:
    """A Dask client, with the settings that every job on it gets."""

    def __init__(self, client: Client, compute: Compute, expected_workers: int) -> None:
        self.client, self.compute, self.expected_workers = client, compute, expected_workers
        self.next_check, self.empty_checks = 0.0, 0
        if expected_workers != 1 or not compute.local_workers():
            client.forward_logging("teachtext")

    def run(
        self,
        label: str,
        unit: str,
        function: Callable[[Job, Any], Result],
        items: Sequence,
        largest_task: int,
        specs: Iterable[Spec] = (),
    ) -> list[Result]:
        """Call `function(job, part)` on parts of the items, under one progress bar. `specs` are its encoders."""
        sharing = self._sharing()
        job = Job(
            name=secrets.token_hex(8),
            compute=self.compute,
            specs=frozenset(spec.key for spec in specs),
            sharing=sharing,
        )
        # Several tasks per worker even out their speeds, and bound what a lost worker takes with it.
        workers = max(len(sharing), self.expected_workers)
        size = min(largest_task, math.ceil(len(items) / (workers * TASKS_PER_WORKER if workers > 1 else 1)))
        interrupted, results = threading.Event(), []
        with progress_bar(label, len(items), unit) as bar, on_interrupt(interrupted.set):
            self.client.subscribe_topic(job.name, lambda event: bar.update(min(event[1], bar.total - bar.n)))
            tasks = (Task(function, job, items[start : start + size], start) for start in range(0, len(items), size))
            # Only this holds the futures, and it lets go of each: a held one would run again if its worker died.
            pending = as_completed((self.client.submit(task, pure=False) for task in tasks), loop=self.client.loop)
            try:
                while not pending.is_empty() and not interrupted.wait(0.02):
                    results += [future.result() for future in pending.next_batch(block=False)]
                    self._check_for_workers()
            except (KilledWorker, FutureCancelledError) as error:
                cause = "Workers died again and again" if isinstance(error, KilledWorker) else "The scheduler was lost"
                raise TeachTextError(
                    f"{cause}, perhaps for lack of memory; see Dask's logs. Finished work is saved, so run this again."
                ) from error
            finally:
                self._wind_down(job, pending)
            if not interrupted.is_set():
                bar.update(bar.total - bar.n)
        return results

    def _wind_down(self, job: Job, pending: as_completed) -> None:
        """Let the tasks that are left save what they have."""
        if self.client.status != "running":
            return
        if not pending.is_empty():
            deadline = time.monotonic() + SAVE_ON_STOP_SECONDS
            while not pending.is_empty() and time.monotonic() < deadline:
                if not self.client.run(stop, job.name, on_error="ignore"):
                    break
                time.sleep(0.1)
                pending.next_batch(block=False)
            if time.monotonic() >= deadline:
                log.warning("A task did not stop in time, so its last minute of work is not saved.")
            pending.clear()
        self.client.unsubscribe_topic(job.name)

    def _check_for_workers(self) -> None:
        """Dask waits for ever when its workers are gone. On a cluster more may come; on this machine, none."""
        if time.monotonic() < self.next_check:
            return
        self.next_check = time.monotonic() + CHECK_SECONDS
        self.empty_checks = 0 if self.client.nthreads() else self.empty_checks + 1
        if self.compute.local_workers():
            if self.empty_checks * CHECK_SECONDS > RESTART_SECONDS:
                raise TeachTextError("The workers have died. Finished work is saved, so run this again.")
        elif self.empty_checks == 1:
            hint = " If none comes, see squeue, and logs/ in the workspace." if self.compute.slurm else ""
            log.info("Waiting for a worker.%s", hint)

    def _sharing(self) -> dict[str, int]:
        while not self.client.nthreads():
            self._check_for_workers()
            time.sleep(0.5)
        workers = dict(self.client.run(hardware, on_error="ignore").values())
        counts = Counter(workers.values())
        return {name: counts[shared] for name, shared in workers.items()}
