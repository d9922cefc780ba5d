"""Start or reach the workers that the user chose."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from teachtext.cluster.compute import Compute
from teachtext.cluster.in_process import InProcess

if TYPE_CHECKING:
    from teachtext.cluster.runner import Cluster

LATE_WORKERS = 4  # Workers may join someone else's scheduler at any time, so there are tasks for at least this many.


@contextmanager
def connect(compute: Compute, scratch: Path) -> Iterator[InProcess | Cluster]:
    """The workers that `compute` names. `scratch` is a folder that they share, for logs and short-lived keys."""
    local_workers = compute.local_workers()
    if local_workers == 1:
        yield InProcess(compute)
        return

    from teachtext.cluster.processes import worker_processes
    from teachtext.cluster.runner import Cluster, client_of
    from teachtext.cluster.slurm import slurm_jobs
    from teachtext.cluster.tls import independent_connections

    with _quiet_dask(), independent_connections():
        if compute.scheduler is not None:
            with client_of(compute.scheduler) as client:
                yield Cluster(client, compute, LATE_WORKERS)
        elif compute.slurm is not None:
            with slurm_jobs(compute.slurm, scratch / "logs") as jobs, client_of(jobs.cluster) as client:
                yield Cluster(client, compute, jobs.expected_workers, replace_workers=jobs.replace_ended)
        else:
            with worker_processes(local_workers) as cluster, client_of(cluster) as client:
                yield Cluster(client, compute, local_workers)


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Keep Dask's account of each connection out of the caller's log, for as long as the workers are in use."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Couldn't detect a suitable IP address|Sending large graph")
            yield
    finally:
        logger.setLevel(level)
