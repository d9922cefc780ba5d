"""Timing and reporting."""

import statistics
import time
from collections.abc import Callable

import numpy as np


def timed(function: Callable) -> tuple[float, object]:
    """The seconds that a call takes, and its result."""
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def median_seconds(function: Callable, repeats: int, warm_ups: int = 1) -> float:
    return statistics.median([timed(function)[0] for _ in range(warm_ups + repeats)][warm_ups:])


def report(work: str, baseline: str, theirs: float, ours: float) -> None:
    print(f"{work}: teachtext {ours:.3f} s, {baseline} {theirs:.3f} s, ratio {theirs / ours:.2f}")


def require_same(ours: list[np.ndarray], theirs: list[np.ndarray]) -> None:
    """A faster path counts only if every row agrees with the baseline's."""
    a, b = (np.concatenate(rows).astype(np.float64) for rows in (ours, theirs))
    lowest = ((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min()
    print(f"  lowest cosine between the two: {lowest:.5f}")
    if not lowest >= 0.999:
        raise SystemExit("The two sides disagree.")
