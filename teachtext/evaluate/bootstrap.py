"""How sure a difference between two models is."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 2000
RESAMPLES_AT_ONCE = 100
COMPARED = (1, 5, 10)


def paired_bootstrap(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], videos: Sequence[str]
) -> dict[str, dict[str, float]]:
    """The mean metrics of our runs' ranks less those of theirs, each as a "value" with a 95% "low" and "high".

    `videos` names each query's video. Both sides are measured on the same resampled videos, and a video brings all
    its queries with their ranks. The interval does not cover the luck of the seeds.
    """
    _, video_of = np.unique(videos, return_inverse=True)
    sizes = np.bincount(video_of)
    hits = np.array([[np.bincount(video_of, ranks <= k) for k in COMPARED] for ranks in (*ours, *theirs)])

    def differences(counts: np.ndarray) -> np.ndarray:
        """(V, R) counts of each video in R samples, to (metrics, R)."""
        recalls = 100 * (hits @ counts) / (sizes @ counts)  # (runs, K, R)
        metrics = np.concatenate([recalls, np.cbrt(recalls.prod(axis=1, keepdims=True))], axis=1)
        return metrics[: len(ours)].mean(axis=0) - metrics[len(ours) :].mean(axis=0)

    random, even, samples = np.random.default_rng(0), np.full(len(sizes), 1 / len(sizes)), []
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        samples.append(differences(random.multinomial(len(sizes), even, RESAMPLES_AT_ONCE).T.astype(float)))
    lows, highs = np.percentile(np.hstack(samples), [2.5, 97.5], axis=1)
    values = differences(np.ones((len(sizes), 1)))[:, 0]
    names = [*(f"R@{k}" for k in COMPARED), "geomean"]
    return {
        name: {"value": float(value), "low": float(low), "high": float(high)}
        for name, value, low, high in zip(names, values, lows, highs, strict=True)
    }
