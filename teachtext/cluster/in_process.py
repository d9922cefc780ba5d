"""Run tasks in the calling thread. One worker needs no scheduler, starts at once and leaves nothing behind."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from teachtext.base.interrupts import on_interrupt
from teachtext.base.progress import progress_bar
from teachtext.cluster.compute import Compute
from teachtext.cluster.worker import Job, granted_cores
from teachtext.store.spec import Spec

if TYPE_CHECKING:
    from tqdm import tqdm


@dataclass(kw_only=True)
class InProcessJob(Job):
    bar: tqdm
    interrupted: threading.Event

    @property
    def stopping(self) -> bool:
        return self.interrupted.is_set()

    def advance(self, items: int) -> None:
        self.bar.update(items)


@dataclass(frozen=True)
class InProcess:
    """Does what `Cluster` does, with this process as the only worker."""

    compute: Compute

    def run[Result](
        self,
        label: str,
        unit: str,
        function: Callable[[Job, Any], Result],
        items: Sequence,
        largest_task: int,
        specs: Iterable[Spec] = (),
    ) -> list[Result]:
        results = []
        interrupted = threading.Event()
        with progress_bar(label, len(items), unit) as bar, on_interrupt(interrupted.set):
            job = InProcessJob(
                compute=self.compute,
                device=self.compute.device,
                cores=granted_cores(),
                encoders={},
                bar=bar,
                interrupted=interrupted,
            )
            for start in range(0, len(items), largest_task):
                if not job.stopping:
                    results.append(function(job, items[start : start + largest_task]))
        return results
