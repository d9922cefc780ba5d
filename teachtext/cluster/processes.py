"""Dask worker processes on this machine."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from distributed import LocalCluster, Security

from teachtext.base.errors import TeachTextError
from teachtext.cluster.runner import SCHEDULER

CLOSE_SECONDS = 15


@contextmanager
def worker_processes(count: int) -> Iterator[LocalCluster]:
    """Workers on loopback, with TLS keys made for this call: whoever can reach a scheduler can run code.

    They start through `dask worker`, since LocalCluster's own would import the user's script again. They find the
    modules that this process finds, and they are gone when the block has ended.
    """
    security = Security.temporary()
    cluster = LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        security=security,
        scheduler_kwargs=dict(SCHEDULER),
        silence_logs=logging.CRITICAL,
    )
    with cluster, tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += [f"--nworkers={count}", "--nthreads=1", "--name=local", "--memory-limit=0", "--death-timeout=60"]
        command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command += _write_keys(security, Path(folder))
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        log = Path(folder, "log")
        with log.open("w") as output:
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output, start_new_session=True)
        try:
            while len(cluster.scheduler.workers) < count:
                if process.poll() is not None:
                    raise TeachTextError(f"The workers did not start. Try --workers 1. {log.read_text()[-500:]}")
                time.sleep(0.05)
            yield cluster
        finally:
            # Workers that got the same signal as this process have left the scheduler, and may still be saving.
            if len(cluster.scheduler.workers) < count:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(CLOSE_SECONDS)
            _kill_with_children(process)


def _write_keys(security: Security, folder: Path) -> list[str]:
    """Save a worker's keys, and return the options of `dask worker` that name them."""
    keys = security.get_tls_config_for_role("worker")
    options = []
    for name, flag in (("ca_file", "--tls-ca-file"), ("cert", "--tls-cert"), ("key", "--tls-key")):
        (folder / name).write_text(keys[name])
        options.append(f"{flag}={folder / name}")
    return options


def _kill_with_children(process: subprocess.Popen) -> None:
    """Wait for the workers' end too: until then, they hold their GPUs' memory."""
    children = psutil.Process(process.pid).children() if process.poll() is None else []
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    deadline = time.monotonic() + CLOSE_SECONDS
    for child in children:
        with suppress(psutil.NoSuchProcess):
            while child.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)
