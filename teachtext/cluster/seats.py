"""How worker processes on one machine share out its GPUs and cores, whoever starts them and whenever."""

import fcntl
import functools
import itertools
import os
import socket
import tempfile

from teachtext.base.devices import gpu_count
from teachtext.base.files import digest
from teachtext.cluster.worker import allowed_cores, granted_cores


def own_device(chosen: str) -> str:
    """The device of this worker. Workers that see the same GPUs take one each, wherever their cores are."""
    if chosen in ("auto", "cuda") and (gpus := gpu_count()):
        return f"cuda:{take_seat(gpu_group()) % gpus}"
    return chosen


def own_cores(sharers: int) -> int:
    """This worker's share of its cores, which at least `sharers` workers use."""
    sharers = max(sharers, take_seat(core_group()) + 1)
    return max(1, granted_cores() // sharers)


def gpu_group() -> str:
    """A value that is equal for workers which see the same GPUs. SLURM numbers each job's GPUs from 0."""
    return digest([socket.gethostname(), os.environ.get("SLURM_JOB_ID"), os.environ.get("CUDA_VISIBLE_DEVICES")])


def core_group() -> str:
    """A value that is equal for workers which run on the same cores."""
    return digest([socket.gethostname(), os.environ.get("SLURM_JOB_ID"), allowed_cores()])


@functools.cache
def take_seat(group: str) -> int:
    """The lowest number that no other worker of the group holds. It is kept until exit."""
    for seat in itertools.count():
        path = os.path.join(tempfile.gettempdir(), f"teachtext-{os.getuid()}-{group}-{seat}.lock")
        descriptor = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
        else:
            break
    return seat
