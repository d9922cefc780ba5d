"""Several evaluations side by side: the spread over seeds, and how sure a difference is."""

import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from teachtext.train.evaluate import Evaluation

log = logging.getLogger(__name__)

RESAMPLES = 2000
RESAMPLES_AT_ONCE = 100
COMPARED = (1, 5, 10)


def compare(evaluations: Sequence[Evaluation], against: str | None = None) -> list[dict[str, Any]]:
    """Each evaluation's summary, with its "series" and that series' "difference" from the baseline.

    Runs that differ only in their seeds are one series. The baseline is that of the run `against`, or the first.
    """
    summaries, series = [evaluation.summary() for evaluation in evaluations], _series(evaluations)
    names = [[summaries[index]["run"] for index in members] for members in series]
    baseline = next((position for position, runs in enumerate(names) if against in runs), 0)
    for position, members in enumerate(series):
        spread = {way: _spread([summaries[index][way] for index in members]) for way in ("t2v", "v2t")}
        sides = ([evaluations[index] for index in side] for side in (members, series[baseline]))
        found = None if position == baseline else difference(*sides)
        for index in members:
            summaries[index]["series"] = {"name": _label(names[position]), "runs": names[position], **spread}
            summaries[index]["difference"] = found and {"against": _label(names[baseline]), **found}
    return summaries


def difference(ours: Sequence[Evaluation], theirs: Sequence[Evaluation]) -> dict[str, Any] | None:
    """The mean text-to-video metrics of `ours` less those of `theirs`, each with a 95% interval.

    It is a paired bootstrap: both sides are measured on the same resampled videos, and a video brings all its
    captions with their ranks. It does not cover the luck of the seeds. None if the sides' queries differ.
    """
    if any(run.clips != ours[0].clips for run in (*ours, *theirs)):
        log.warning(
            "%s was scored on other videos than the baseline, so it gets no difference.", ours[0].summary()["run"]
        )
        return None
    _, video_of = np.unique([clip.video.name for clip in ours[0].clips for _ in clip.captions], return_inverse=True)
    sizes = np.bincount(video_of)
    hits = np.array([[np.bincount(video_of, run.t2v.numpy() <= k) for k in COMPARED] for run in (*ours, *theirs)])

    def differences(counts: np.ndarray) -> np.ndarray:
        """(V, R) counts of each video in R samples, to (metrics, R)."""
        recalls = 100 * (hits @ counts) / (sizes @ counts)  # (runs, K, R)
        metrics = np.concatenate([recalls, np.cbrt(recalls.prod(axis=1, keepdims=True))], axis=1)
        return metrics[: len(ours)].mean(axis=0) - metrics[len(ours) :].mean(axis=0)

    random, even = np.random.default_rng(0), np.full(len(sizes), 1 / len(sizes))
    draws = (random.multinomial(len(sizes), even, RESAMPLES_AT_ONCE).T for _ in range(RESAMPLES // RESAMPLES_AT_ONCE))
    low, high = np.percentile(np.hstack([differences(draw.astype(float)) for draw in draws]), [2.5, 97.5], axis=1)
    rows = np.column_stack([differences(np.ones((len(sizes), 1))), low, high]).tolist()
    names = [*(f"R@{k}" for k in COMPARED), "geomean"]
    return {name: dict(zip(("value", "low", "high"), row, strict=True)) for name, row in zip(names, rows, strict=True)}


def _series(evaluations: Sequence[Evaluation]) -> list[list[int]]:
    """Positions of the evaluations, series by series. A seed that comes again starts a new one."""
    series: dict[tuple, list[int]] = {}
    seen: list[tuple] = []
    for index, evaluation in enumerate(evaluations):
        assert evaluation.run is not None
        key = evaluation.run.series, evaluation.dataset.snapshot
        series.setdefault((key, seen.count((key, evaluation.run.config.seed))), []).append(index)
        seen.append((key, evaluation.run.config.seed))
    return list(series.values())


def _spread(runs: list[dict[str, float]]) -> dict[str, dict[str, float | None]]:
    """Each metric's mean and sample deviation. One run has no deviation."""
    values = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    return {
        name: {"mean": float(sample.mean()), "deviation": float(sample.std(ddof=1)) if len(sample) > 1 else None}
        for name, sample in values.items()
    }


def _label(names: list[str]) -> str:
    stems = {re.sub(r"-seed\d+$", "", name) for name in names}
    return stems.pop() if len(stems) == 1 and len(names) > 1 else ", ".join(names)
