"""Run tasks on Dask. A task writes its results to the shared file system, and returns only a small report."""

import logging
import math
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from distributed import Client, KilledWorker, as_completed
from distributed.client import FutureCancelledError
from distributed.protocol.pickle import dumps

from teachtext.base.errors import InputError, TeachTextError
from teachtext.base.interrupts import on_interrupt
from teachtext.base.plugins import allowed
from teachtext.base.progress import progress_bar
from teachtext.cluster.compute import Compute
from teachtext.cluster.task import Step, Task, name_and_core_group, stop
from teachtext.cluster.worker import Job
from teachtext.store.spec import Spec

log = logging.getLogger(__name__)


# For the schedulers that teachtext starts. Dask serves a status page even without its dashboard. A pre-empted job
# counts against each task that it held.
SCHEDULER = {"dashboard_address": "127.0.0.1:0", "dashboard": False, "allowed_failures": 10}

TASKS_PER_WORKER = 4
CONNECT_SECONDS = 30
SAVE_ON_STOP_SECONDS = 60.0
CHECK_SECONDS = 5.0
RESTART_SECONDS = 30.0


@contextmanager
def client_of(scheduler: Any) -> Iterator[Client]:
    """A client of a Dask cluster, or of a scheduler's address, that gets what the workers log."""
    try:
        client = Client(scheduler, set_as_default=False, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler} ({error}). Give the address that `dask scheduler` prints."
        ) from error
    with client:
        client.forward_logging("teachtext")
        yield client


class Cluster:
    """Dask workers. `replace_workers` is called every few seconds while tasks wait for them."""

    def __init__(
        self,
        client: Client,
        compute: Compute,
        expected_workers: int,
        replace_workers: Callable[[], None] = lambda: None,
    ) -> None:
        self.client, self.compute = client, compute
        self.expected_workers, self.replace_workers = expected_workers, replace_workers
        self.next_check = 0.0
        self.empty_checks = 0

    def run[Result](
        self,
        label: str,
        unit: str,
        function: Callable[[Job, Any], Result],
        items: Sequence,
        largest_task: int,
        specs: Iterable[Spec] = (),
    ) -> list[Result]:
        """Call `function(job, part)` on parts of the items, under one progress bar. `specs` are its encoders."""
        self._wait_for_a_worker()
        step = Step(
            name=secrets.token_hex(8),
            compute=self.compute,
            specs=frozenset(spec.key for spec in specs),
            sharers=self._sharers(),
            plugins=allowed(),
            log_level=logging.getLogger("teachtext").getEffectiveLevel(),
        )
        # Several tasks per worker even out their speeds, and bound what a lost worker takes with it.
        workers = max(len(step.sharers), self.expected_workers)
        wanted_tasks = workers * TASKS_PER_WORKER if workers > 1 else 1
        size = min(largest_task, math.ceil(len(items) / wanted_tasks))
        starts = range(0, len(items), size)
        tasks = (Task(step, start, dumps((function, items[start : start + size]))) for start in starts)

        results = []
        interrupted = threading.Event()
        with progress_bar(label, len(items), unit) as bar, on_interrupt(interrupted.set):

            def advance(event: tuple[float, int]) -> None:
                _, count = event
                bar.update(min(count, bar.total - bar.n))  # A task that runs again counts its items again.

            self.client.subscribe_topic(step.name, advance)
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
                self._wind_down(step, pending)
            if not interrupted.is_set():
                bar.update(bar.total - bar.n)
        return results

    def _wind_down(self, step: Step, pending: as_completed) -> None:
        """Let the tasks that are left save what they have."""
        if self.client.status != "running":
            return
        if not pending.is_empty():
            deadline = time.monotonic() + SAVE_ON_STOP_SECONDS
            while not pending.is_empty() and time.monotonic() < deadline:
                if not self.client.run(stop, step.name, on_error="ignore"):
                    break
                time.sleep(0.1)
                pending.next_batch(block=False)
            if time.monotonic() >= deadline:
                log.warning("A task did not stop in time, so its last minute of work is not saved.")
            pending.clear()
        self.client.unsubscribe_topic(step.name)

    def _wait_for_a_worker(self) -> None:
        while not self.client.nthreads():
            self._check_for_workers()
            time.sleep(0.5)

    def _check_for_workers(self) -> None:
        """Dask waits for ever when its workers are gone. On a cluster more may come; on this machine, none."""
        if time.monotonic() < self.next_check:
            return
        self.next_check = time.monotonic() + CHECK_SECONDS
        self.replace_workers()
        self.empty_checks = 0 if self.client.nthreads() else self.empty_checks + 1
        if self.compute.local_workers():
            if self.empty_checks * CHECK_SECONDS > RESTART_SECONDS:
                raise TeachTextError("The workers have died. Finished work is saved, so run this again.")
        elif self.empty_checks == 1:
            hint = " If none comes, see squeue, and logs/ in the workspace." if self.compute.slurm else ""
            log.info("Waiting for a worker.%s", hint)

    def _sharers(self) -> dict[str, int]:
        """By each worker's name, how many workers run on its cores."""
        groups = dict(self.client.run(name_and_core_group, on_error="ignore").values())
        sizes = Counter(groups.values())
        return {name: sizes[group] for name, group in groups.items()}
