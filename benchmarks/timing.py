"""Timing and reporting."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

from teachtext import Workspace
from teachtext.base.process import prepare_process

ROWS_FILE = "TEACHTEXT_BENCH_ROWS"
LEAST_COSINE, LEAST_MEAN_COSINE_IN_INT8 = 0.999, 0.998

prepare_process()  # Both sides of each comparison get the settings of the command line.


def timed(function: Callable) -> tuple[float, object]:
    """The seconds that a call takes, and its result."""
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def median_seconds(function: Callable, repeats: int, warm_ups: int = 1) -> float:
    return statistics.median([timed(function)[0] for _ in range(warm_ups + repeats)][warm_ups:])


def whole_command(workspace: Workspace, *arguments: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of `teachtext ARGUMENTS` in a process of its own."""
    arguments = (*arguments, "--workspace", workspace.path, "--cache", workspace.cache.root)
    # A process inherits its parent's peak, so the command is started from a small one.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    command = [sys.executable, "-c", script, sys.executable, "-m", "teachtext", *map(str, arguments)]
    seconds, done = timed(lambda: subprocess.run(command, input="", capture_output=True, text=True))
    if done.returncode:
        raise SystemExit(done.stderr[-2000:])
    return seconds, float(done.stdout)


def record(work: str, **figures: object) -> None:
    """Print a row, and hand it to `python -m benchmarks` if that is running."""
    shown = (
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in figures.items()
        if value
    )
    print(f"{work}: {', '.join(shown)}", flush=True)
    if path := os.environ.get(ROWS_FILE):
        with open(path, "a") as file:
            print(json.dumps({"work": work, **figures}), file=file)


def report(work: str, baseline: str, theirs: float, ours: float) -> None:
    """A row with the baseline's time over teachtext's."""
    record(work, seconds=ours, baseline=baseline, baseline_seconds=theirs, ratio=theirs / ours)


def require_same(ours: list[np.ndarray], theirs: list[np.ndarray], int8: bool = False) -> None:
    """A faster path counts only if its rows agree with the baseline's: each of them, or in int8 on average."""
    a, b = (np.concatenate(rows).astype(np.float64) for rows in (ours, theirs))
    cosines = (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    print(f"  cosine between the two: mean {cosines.mean():.5f}, lowest {cosines.min():.5f}")
    agree = cosines.mean() >= LEAST_MEAN_COSINE_IN_INT8 if int8 else cosines.min() >= LEAST_COSINE
    if not agree:
        raise SystemExit("The two sides disagree.")
