"""Several evaluations side by side: the spread over seeds, and each series' difference from a baseline."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from teachtext.evaluate.bootstrap import paired_bootstrap
from teachtext.experiments.evaluation import Evaluation

log = logging.getLogger(__name__)

FILE_SEED = re.compile(r"-seed\d+(?=\.\w+$)")


def compare(
    evaluations: Sequence[Evaluation], against: str | None = None, besides: Sequence[Evaluation] = ()
) -> list[dict[str, Any]]:
    """Each evaluation's summary, with its "series" and that series' "difference" from the baseline.

    Runs that differ only in their seeds are one series. The baseline is that of the run `against`, or the first.
    Those `besides` follow, in series of their own, so that they change no figure of the others.
    """
    summaries = {id(evaluation): evaluation.summary() for evaluation in (*evaluations, *besides)}
    all_series = [*series_of(evaluations), *series_of(besides)]
    baseline = baseline_of(all_series, against)
    for series in all_series:
        members = [summaries[id(evaluation)] for evaluation in series]
        spread = {way: _spread([member[way] for member in members]) for way in ("t2v", "v2t")}
        moments = _spread([member["moments"] for member in members]) if series[0].moments else None
        difference = None if series is baseline else _difference(series, baseline)
        for member in members:
            member["series"] = {"name": label_of(series), "runs": _names(series), **spread, "moments": moments}
            member["difference"] = difference
    return list(summaries.values())


def baseline_of(all_series: Sequence[list[Evaluation]], against: str | None) -> list[Evaluation]:
    return next((series for series in all_series if against in _names(series)), all_series[0])


def _difference(ours: Sequence[Evaluation], theirs: Sequence[Evaluation]) -> dict[str, Any] | None:
    """From text to video. None if the sides' queries differ."""
    both = (*ours, *theirs)
    by_name = any(evaluation.file for evaluation in both)  # A file of scores does not know its videos' bytes.
    queries, ranks = zip(*(_in_order(evaluation, by_name) for evaluation in both), strict=True)
    if any(own != queries[0] for own in queries) or len({len(evaluation.clips) for evaluation in both}) > 1:
        log.warning("%s was scored on other videos than the baseline, so it gets no difference.", label_of(ours))
        return None
    videos = [name for name, *_ in queries[0]]
    return {"against": label_of(theirs), **paired_bootstrap(ranks[: len(ours)], ranks[len(ours) :], videos)}


def _in_order(evaluation: Evaluation, by_name: bool) -> tuple[list[tuple], np.ndarray]:
    """Its queries and their ranks, in an order that does not depend on that of a file's rows."""
    ranked = sorted(
        ((clip.video.name, "" if by_name else clip.video.key, clip.start or 0, clip.end or 0, caption), rank)
        for clip, caption, rank in evaluation.queries()
    )
    return [query for query, _ in ranked], np.array([rank for _, rank in ranked])


def series_of(evaluations: Sequence[Evaluation]) -> list[list[Evaluation]]:
    """Each in the order of its seeds. A seed that comes again starts a new series."""
    series: dict[tuple, list[Evaluation]] = {}
    seen: Counter[tuple] = Counter()
    for evaluation in evaluations:
        run = evaluation.run
        key = run.series if run else FILE_SEED.sub("", evaluation.file), evaluation.dataset.snapshot
        seed = run.seed if run else evaluation.file
        series.setdefault((key, seen[key, seed]), []).append(evaluation)
        seen[key, seed] += 1
    return [sorted(own, key=lambda member: member.run.seed if member.run else 0) for own in series.values()]


def _spread(runs: list[dict[str, float]]) -> dict[str, dict[str, float | None]]:
    """Each metric's mean and sample deviation. One run has no deviation."""
    values = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    return {
        name: {"mean": float(sample.mean()), "deviation": float(sample.std(ddof=1)) if len(sample) > 1 else None}
        for name, sample in values.items()
    }


def _names(series: Sequence[Evaluation]) -> list[str]:
    return [evaluation.name for evaluation in series]


def label_of(series: Sequence[Evaluation]) -> str:
    """The name that `--seeds` was given. The teachers that `distill` trains end in a hash instead of a seed."""
    stems = {re.sub(r"-seed\d+$|^(teacher-.+)-[0-9a-f]{8}$", r"\1", FILE_SEED.sub("", name)) for name in _names(series)}
    return stems.pop() if len(stems) == 1 and len(series) > 1 else ", ".join(_names(series))
