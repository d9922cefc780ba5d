"""Run independent calls, such as training runs, on the workers that extraction uses."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from teachtext.base.interrupts import on_interrupt
from teachtext.cluster.compute import Compute

if TYPE_CHECKING:
    from teachtext.cluster.worker import Job

Call = Callable[[str, Callable[[], bool]], None]
"""Takes a device, and a function that says whether to save and return early."""


@contextmanager
def spreader(compute: Compute, scratch: Path) -> Iterator[Callable[[Sequence[Call]], None]]:
    """Give a function that runs calls side by side and waits for them. Workers start when first needed.

    What would occupy one worker of this machine runs in this process, with its own progress bar and all the cores.
    This process and its workers never hold a GPU's memory at once.
    """
    from teachtext.cluster.connect import connect

    cluster = None

    def spread(calls: Sequence[Call]) -> None:
        nonlocal cluster
        if min(compute.local_workers(), len(calls)) == 1:
            workers.close()
            cluster = None
            _call_here(calls, compute.device)
        elif calls:
            if cluster is None:
                cluster = workers.enter_context(connect(compute, scratch))
            cluster.run("training", "run", _call_on_a_worker, calls, largest_task=1)

    with ExitStack() as workers:
        yield spread


def _call_here(calls: Sequence[Call], device: str) -> None:
    import torch

    for call in calls:
        interrupted = threading.Event()
        with on_interrupt(interrupted.set):
            call(device, interrupted.is_set)
    torch.cuda.empty_cache()


def _call_on_a_worker(job: Job, calls: Sequence[Call]) -> None:
    for call in calls:
        call(job.device, lambda: job.stopping)
        job.advance(1)
