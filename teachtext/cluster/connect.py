"""Start or reach Dask workers. Any scheduler that teachtext starts takes tasks from its own user alone."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from distributed import Client, LocalCluster, Security

from teachtext.base.errors import InputError, TeachTextError
from teachtext.cluster.compute import Compute
from teachtext.cluster.runner import Cluster
from teachtext.cluster.worker import unload_encoders

# Dask serves a status page even without its dashboard. A pre-empted job counts against each task that it held.
SCHEDULER = {"dashboard_address": "127.0.0.1:0", "dashboard": False, "allowed_failures": 10}
QUIET = {"silence_logs": logging.CRITICAL}
CONNECT_SECONDS = 30
CLOSE_SECONDS = 15
LATE_WORKERS = 4  # Workers may join someone else's scheduler at any time, so there are tasks for at least this many.


@contextmanager
def connect(compute: Compute, scratch: Path) -> Iterator[Cluster]:
    """The workers that `compute` names. `scratch` is a folder that they share, for logs and short-lived keys."""
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.filterwarnings("ignore", "Couldn't detect a suitable IP address|Sending large graph")
        workers = compute.local_workers()
        if compute.scheduler is not None:
            target, workers = compute.scheduler, LATE_WORKERS
        elif compute.slurm is not None:
            target, workers = stack.enter_context(_slurm(compute.slurm, scratch))
        else:
            target = stack.enter_context(_in_process() if workers == 1 else _processes(workers))
        try:
            client = stack.enter_context(Client(target, set_as_default=False, timeout=CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {target} ({error}). Give the address that `dask scheduler` prints."
            ) from error
        yield Cluster(client, compute, expected_workers=workers)


@contextmanager
def _in_process() -> Iterator[LocalCluster]:
    """One worker thread. It starts at once, and a script that uses it needs no main guard."""
    options = {"processes": False, "memory_limit": 0, "worker_dashboard_address": "127.0.0.1:0", **QUIET}
    try:
        with LocalCluster(n_workers=1, threads_per_worker=1, scheduler_kwargs=dict(SCHEDULER), **options) as cluster:
            yield cluster
    finally:
        unload_encoders()


@contextmanager
def _processes(count: int) -> Iterator[LocalCluster]:
    """Worker processes on loopback, with TLS keys made for this call: whoever can reach a scheduler can run code.

    They start through `dask worker`, since LocalCluster's own would import the user's script again.
    """
    security = Security.temporary()
    options = {"host": "127.0.0.1", "security": security, "scheduler_kwargs": dict(SCHEDULER), **QUIET}
    with LocalCluster(n_workers=0, **options) as cluster, tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += [f"--nworkers={count}", "--nthreads=1", "--name=local", "--memory-limit=0", "--death-timeout=60"]
        command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        for name, text in security.get_tls_config_for_role("worker").items():
            if name in ("ca_file", "cert", "key"):
                Path(folder, name).write_text(text)
                command.append(f"--tls-{name.replace('_', '-')}={folder}/{name}")
        log = Path(folder, "log")
        with log.open("w") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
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
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def _slurm(settings: Mapping[str, Any], scratch: Path) -> Iterator[tuple[Any, int]]:
    """A cluster of SLURM jobs, and how many workers it will have. Jobs that end are submitted again."""
    cluster, jobs = slurm_cluster(settings, scratch / "logs")
    with cluster:
        _check_submission(cluster.job_script())
        cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)
        yield cluster, jobs * settings.get("processes", 1)


def slurm_cluster(settings: Mapping[str, Any], logs: Path) -> tuple[Any, int]:
    """A SLURMCluster that has submitted nothing yet, and the number of jobs asked for."""
    interrupt = signal.getsignal(signal.SIGINT)
    try:
        from dask_jobqueue import SLURMCluster
    except ImportError as error:
        raise InputError("--slurm needs the extra slurm. Run: pip install 'teachtext[slurm]'") from error
    if signal.getsignal(signal.SIGINT) is not interrupt:  # That import makes Ctrl-C exit as if all were well.
        signal.signal(signal.SIGINT, interrupt)
    options = {name.replace("-", "_"): value for name, value in settings.items()}
    jobs = options.pop("jobs", 1)
    if not (isinstance(jobs, int) and jobs >= 1 and {"cores", "memory"} <= options.keys()):
        raise InputError(
            '--slurm needs a [slurm] table in the --config file, with at least cores = 8 and memory = "32GB" '
            "for each job, and optionally jobs = N."
        )
    defaults = {"processes": 1, "job_name": "teachtext", "log_directory": str(logs), "shared_temp_directory": str(logs)}
    logs.mkdir(parents=True, exist_ok=True)
    # The job's cores go to decoding, and its memory limit is SLURM's to enforce.
    extra = ["--nthreads=1", "--memory-limit=0", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    try:
        options["worker_extra_args"] = [*extra, *options.get("worker_extra_args", ())]
        options["scheduler_options"] = {**SCHEDULER, **options.get("scheduler_options", {})}
        return SLURMCluster(**{**defaults, "security": True, **QUIET, **options}), jobs
    except (ValueError, TypeError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"The [slurm] settings are wrong: {cause} They are those of dask-jobqueue.") from error


def _check_submission(script: str) -> None:
    """dask-jobqueue would retry a job that SLURM refuses for ever, and in silence."""
    if not shutil.which("sbatch"):
        raise InputError("--slurm needs the sbatch command. Run this on a login node of the cluster.")
    trial = subprocess.run(["sbatch", "--test-only"], input=script, capture_output=True, text=True)
    if trial.returncode:
        raise InputError(f"SLURM refuses the job ({' '.join(trial.stderr.split())}). Correct the [slurm] settings.")
