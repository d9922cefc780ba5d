"""Keep a number of SLURM jobs with Dask workers in the queue.

dask-jobqueue writes their scripts. It does not submit them, since it never asks SLURM whether a job is still there.
"""

import logging
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Security

from teachtext.base.errors import InputError, TeachTextError
from teachtext.cluster.runner import SCHEDULER

log = logging.getLogger(__name__)

QUEUE_SECONDS = 20.0  # The least time between two questions to SLURM, whose controller serves a whole site.
TRIES_PER_JOB = 3
# A job's cores go to decoding, and its memory limit is SLURM's to enforce.
WORKER_OPTIONS = ["--nthreads=1", "--memory-limit=0", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


@dataclass
class Submitted:
    id: str
    name: str  # Of its worker. Dask adds -0, -1 and so on where a job has several.
    has_connected: bool = False


class SlurmJobs:
    """The jobs of one scheduler. A job that ends is replaced, unless jobs keep ending before their workers connect."""

    def __init__(self, cluster: Any, count: int, workers_per_job: int) -> None:
        self.cluster, self.count = cluster, count
        self.expected_workers = count * workers_per_job
        self.jobs: list[Submitted] = []
        self.submissions = 0
        self.failures = 0  # Since a worker last connected.
        self.last_failure = ""
        self.next_question = time.monotonic() + QUEUE_SECONDS
        self.site_options: list[str] = []

    def start(self) -> None:
        self._fill()
        if not self.jobs:
            raise InputError(f"{self.last_failure} Correct the [slurm] settings.")

    def replace_ended(self) -> None:
        workers = [str(worker.name) for worker in list(self.cluster.scheduler.workers.values())]
        silent = []
        for job in self.jobs:
            if not any(worker.startswith(job.name) for worker in workers):
                silent.append(job)
            elif not job.has_connected:
                job.has_connected = True
                self.failures = 0
        if time.monotonic() < self.next_question:
            return
        self.next_question = time.monotonic() + QUEUE_SECONDS
        self._drop_ended(silent)
        self._fill()
        if not self.jobs and self._has_given_up():
            raise TeachTextError(
                f"{self.failures} SLURM jobs in a row gave no worker. {self.last_failure} "
                "Finished work is saved, so run this again once that is mended."
            )

    def cancel(self) -> None:
        if self.jobs:
            _call("scancel", *self.site_options, *(job.id for job in self.jobs))

    def _has_given_up(self) -> bool:
        return self.failures >= TRIES_PER_JOB * self.count

    def _drop_ended(self, jobs: list[Submitted]) -> None:
        if not jobs:
            return
        queue = _call("squeue", *self.site_options, "--all", "--noheader", f"--user={os.getuid()}", "--format=%i")
        if queue.returncode:
            log.warning("squeue failed (%s), so jobs that have ended are not replaced yet.", _complaint(queue))
            return
        for job in jobs:
            if job.id in queue.stdout.split():
                continue
            self.jobs.remove(job)
            if not job.has_connected:
                logs = self.cluster.new_spec["options"]["log_directory"]
                self._fail(
                    f"Job {job.id} ended before its worker connected: see its log in {logs}, and check that the "
                    f"nodes can run teachtext and reach {self._address()}."
                )

    def _fill(self) -> None:
        while len(self.jobs) < self.count and not self._has_given_up():
            name = f"teachtext-{self.submissions}-worker"
            self.submissions += 1
            spec = self.cluster.new_spec
            script = spec["cls"](self._address(), name=name, **spec["options"]).job_script()
            answer = _call("sbatch", "--parsable", text=script)
            if answer.returncode:
                self._fail(f"SLURM refuses the job ({_complaint(answer)}).")
                return
            # The answer is ID, or ID;CLUSTER at a site that has several.
            job_id, _, site = answer.stdout.split()[-1].partition(";")
            self.site_options = [f"--clusters={site}"] if site else []
            self.jobs.append(Submitted(job_id, name))

    def _fail(self, message: str) -> None:
        # While other jobs go on, the command does not end, so this is the only word of it.
        if self.jobs and message != self.last_failure:
            log.warning("%s", message)
        self.failures += 1
        self.last_failure = message

    def _address(self) -> str:
        return self.cluster.scheduler.contact_address or self.cluster.scheduler.address


def _call(*command: str, text: str = "") -> subprocess.CompletedProcess[str]:
    # A user's own defaults for squeue and scancel could hide jobs from them.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    # In a session of its own, Ctrl-C does not end it halfway.
    return subprocess.run(command, input=text, env=environment, capture_output=True, text=True, start_new_session=True)


def _complaint(answer: subprocess.CompletedProcess[str]) -> str:
    return " ".join(answer.stderr.split())


@contextmanager
def slurm_jobs(settings: Mapping[str, Any], logs: Path) -> Iterator[SlurmJobs]:
    """Submit the jobs that the [slurm] table describes, and cancel them at the end."""
    cluster, count = slurm_cluster(settings, logs)
    with cluster:
        for command in ("sbatch", "squeue", "scancel"):
            if not shutil.which(command):
                raise InputError(f"--slurm needs the {command} command. Run this on a login node of the cluster.")
        jobs = SlurmJobs(cluster, count, settings.get("processes", 1))
        try:
            jobs.start()
            yield jobs
        finally:
            jobs.cancel()


def slurm_cluster(settings: Mapping[str, Any], logs: Path) -> tuple[Any, int]:
    """A SLURMCluster that has submitted nothing, and the number of jobs asked for."""
    options = {
        "jobs": 1,
        "processes": 1,
        "job_name": "teachtext",
        "log_directory": str(logs),
        "shared_temp_directory": str(logs),
        "security": True,
        "silence_logs": logging.CRITICAL,
        **{name.replace("-", "_"): value for name, value in settings.items()},
    }
    _check(options)
    count = options.pop("jobs")
    if options["security"] is False:
        log.warning("With security = false, whoever can reach the scheduler can run code as you on its workers.")
        options["security"] = None  # That is how dask-jobqueue says it.
    cluster_class = _import_slurm_cluster()
    logs.mkdir(parents=True, exist_ok=True)
    try:
        options["worker_extra_args"] = [*WORKER_OPTIONS, *options.get("worker_extra_args", ())]
        options["scheduler_options"] = {**SCHEDULER, **options.get("scheduler_options", {})}
        return cluster_class(**options), count
    except (ValueError, TypeError, AttributeError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"The [slurm] settings are wrong: {cause} They are those of dask-jobqueue.") from error


def _check(options: Mapping[str, Any]) -> None:
    if not {"cores", "memory"} <= options.keys():
        raise InputError(
            '--slurm needs a [slurm] table in the --config file, with at least cores = 8 and memory = "32GB" '
            "for each job, and optionally jobs = N."
        )
    for name in ("jobs", "processes"):
        if not isinstance(options[name], int) or options[name] < 1:
            raise InputError(f"The [slurm] table has {name} = {options[name]!r}. Give a whole number, at least 1.")
    if not isinstance(options["security"], bool | Security | None):
        raise InputError(f"The [slurm] table has security = {options['security']!r}. Give true or false.")
    if "n_workers" in options:
        raise InputError("The [slurm] table has n_workers. Give the number of jobs instead, as jobs = N.")


def _import_slurm_cluster() -> Any:
    interrupt = signal.getsignal(signal.SIGINT)
    try:
        from dask_jobqueue import SLURMCluster
    except ImportError as error:
        raise InputError("--slurm needs the extra slurm. Run: pip install 'teachtext[slurm]'") from error
    if signal.getsignal(signal.SIGINT) is not interrupt:  # That import makes Ctrl-C exit as if all were well.
        signal.signal(signal.SIGINT, interrupt)
    return SLURMCluster
