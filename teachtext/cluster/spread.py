"""Run independent calls, such as training runs, on the workers that extraction uses."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from teachtext.base.interrupts import on_interrupt
from teachtext.cluster.compute import Compute

if TYPE_CHECKING:
    from teachtext.cluster.runner import Cluster
    from teachtext.cluster.worker import Job

Call = Callable[[str, Callable[[], bool]], None]
"""Takes a device, and a function that says whether to save and return early."""


@contextmanager
def spreader(compute: Compute, scratch: Path) -> Iterator[Callable[[Sequence[Call]], None]]:
    """Give a function that runs calls side by side and waits for them. Workers start when first needed."""
    with ExitStack() as stack:

        @cache
        def cluster() -> "Cluster":
            from teachtext.cluster.connect import connect

            return stack.enter_context(connect(compute, scratch))

        def spread(calls: Sequence[Call]) -> None:
            # What would occupy one worker of this machine runs in this process, with its own progress bar.
            if min(compute.local_workers(), len(calls)) == 1:
                for call in calls:
                    interrupted = threading.Event()
                    with on_interrupt(interrupted.set):
                        call(compute.device, interrupted.is_set)
            elif calls:
                cluster().run("training", "run", _call, calls, largest_task=1)

        yield spread


def _call(job: "Job", calls: Sequence[Call]) -> None:
    for call in calls:
        call(job.device, lambda: job.stopping)
        job.advance(1)
