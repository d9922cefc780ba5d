"""Join a video's scenes into moments: stretches that match a query, each with a start and an end."""

from typing import NamedTuple

import numpy as np

MOST_MOMENTS = 10
WHOLE_SECONDS = 20.0  # A video no longer than this is one moment.
# As shares of the way from a typical score up to a peak.
SAME_MOMENT = 0.7
ANOTHER_MOMENT = 0.75


class Scenes(NamedTuple):
    """A video's (T,) times and their (T, 2) starts and ends, in seconds and in order."""

    times: np.ndarray
    spans: np.ndarray


class Windows(NamedTuple):
    """A video's (W, 2) starts and ends, and their (W,) scores."""

    spans: np.ndarray = np.empty((0, 2))
    scores: np.ndarray = np.empty(0)


class Moment(NamedTuple):
    """`time` is that of its best scene. `behind` is how far it scores below the video's best moment."""

    start: float
    end: float
    time: float
    behind: float


def spans_between(times: np.ndarray) -> np.ndarray:
    """For rows that were taken at even times: each stands for the time up to half way to its neighbours."""
    if not len(times):
        return np.empty((0, 2))
    last_gap = times[-1] - times[-2] if len(times) > 1 else 2 * times[0]
    edges = np.concatenate([[0.0], (times[:-1] + times[1:]) / 2, [times[-1] + last_gap / 2]])
    return np.column_stack([edges[:-1], edges[1:]])


def find_moments(scenes: Scenes, scores: np.ndarray, windows: Windows, typical: float) -> list[Moment]:
    """Best first. A moment grows from a peak over the neighbouring scenes that score nearly as well.

    A window lends its score to its best scene, if that is higher. `typical` is the score of what does not match.
    """
    if not len(scores):
        return []
    if scenes.spans[-1, 1] <= WHOLE_SECONDS:
        return [Moment(0.0, float(scenes.spans[-1, 1]), float(scenes.times[scores.argmax()]), 0.0)]
    firsts, ends = scenes.times.searchsorted(windows.spans + np.array([-1e-6, 1e-6])).T
    lent = np.where(ends > firsts, windows.scores, -np.inf)
    typical, top = min(typical, float(np.median(scores))), max(scores.max(), lent.max(initial=-np.inf))
    least = typical + ANOTHER_MOMENT * (top - typical)
    peaks, taken = scores.copy(), np.zeros(len(scores), bool)
    for window in np.flatnonzero(lent >= least):
        best = firsts[window] + scores[firsts[window] : ends[window]].argmax()
        peaks[best] = max(peaks[best], lent[window])
    moments: list[Moment] = []
    for peak in np.argsort(-peaks, kind="stable"):
        if len(moments) == MOST_MOMENTS or peaks[peak] < least:
            break
        if taken[peak]:
            continue
        alike = ~taken & (scores >= typical + SAME_MOMENT * (scores[peak] - typical))
        first, last = _run_around(peak, alike)
        # What is left at the edge of a better moment belongs to it, and is not another.
        if not taken[max(first - 1, 0) : last + 2].any():
            start, end = scenes.spans[first, 0], scenes.spans[last, 1]
            moments.append(Moment(float(start), float(end), float(scenes.times[peak]), float(top - peaks[peak])))
        taken[first : last + 1] = True
    return moments


def _run_around(position: int, alike: np.ndarray) -> tuple[int, int]:
    first = last = position
    while first > 0 and alike[first - 1]:
        first -= 1
    while last + 1 < len(alike) and alike[last + 1]:
        last += 1
    return first, last
