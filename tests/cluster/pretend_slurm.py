"""sbatch, squeue and scancel for a queue that is a folder. A job is a process group, and its id is its leader's."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil


def install(folder):
    """Make the three commands in a folder, which then also holds a file for each job."""
    folder.mkdir()
    for name in ("sbatch", "squeue", "scancel"):
        (folder / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" "{__file__}" "{folder}" {name} "$@"\n')
        (folder / name).chmod(0o755)


def submitted(folder):
    return [int(path.stem) for path in folder.glob("*.job")]


def running(folder):
    jobs = []
    for job in submitted(folder):
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(job).status() != psutil.STATUS_ZOMBIE:
                jobs.append(job)
    return jobs


def cancel(job):
    with suppress(ProcessLookupError):
        os.killpg(job, signal.SIGKILL)


def sbatch(folder):
    script = sys.stdin.read()
    if "#SBATCH -p closed" in script:
        sys.exit("sbatch: error: invalid partition specified: closed")
    with (folder / "output").open("a") as output:
        job = subprocess.Popen(["bash", "-c", script], stdout=output, stderr=output, start_new_session=True)
    (folder / f"{job.pid}.job").write_text(script)
    print(job.pid)


if __name__ == "__main__":
    folder, command, *arguments = sys.argv[1:]
    if command == "sbatch":
        sbatch(Path(folder))
    elif command == "squeue":
        print(*running(Path(folder)), sep="\n")
    else:
        for job in arguments:
            cancel(int(job))
