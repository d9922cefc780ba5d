"""What a report says of single queries: which teachers get them right, and what distillation did to them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from teachtext.datasets.dataset import Clip
from teachtext.evaluate.bootstrap import paired_bootstrap
from teachtext.experiments.compare import label_of
from teachtext.experiments.evaluation import Evaluation
from teachtext.experiments.identity import stored_differences
from teachtext.experiments.runs import Dropped, Run

ALONE_SHOWN = 4
CHANGES_SHOWN = 8

Series = Sequence[Evaluation]  # The seeds of one model, in order.


class Query(NamedTuple):
    """A caption, and the mean rank of its clip for each of some series."""

    clip: Clip
    caption: str
    ranks: tuple[float, ...]


class Share(NamedTuple):
    """How many queries a series ranks first, how many of those no other does, and the clearest of them."""

    name: str
    right: float
    alone: float
    examples: list[Query]


@dataclass(frozen=True)
class Overlap:
    """Counts of the queries, and of those that any and all of the series rank first, as means over seeds."""

    queries: int
    by_any: float
    by_all: float
    shares: list[Share]


@dataclass(frozen=True)
class Changes:
    """The ranks of each query are the baseline's, then the student's. `geomean` is the gain, with its interval."""

    baseline: str
    differences: list[str]
    geomean: dict[str, float]
    queries: int
    better: int
    worse: int
    helped: list[Query]
    hurt: list[Query]


class Doubt(NamedTuple):
    """A training caption, how many seeds' teachers ranked it badly, and its mean rank among those."""

    video: str
    caption: str
    rank: float
    seeds: int


def overlap(all_series: Sequence[Series]) -> Overlap:
    """Seeds are compared in order. A shorter series starts again, until each has had its seeds equally often."""
    queries, ranks = _shared(all_series)
    turns = math.lcm(*map(len, ranks))
    right, alone = np.zeros((2, len(ranks), len(queries)))
    by_any = by_all = 0
    for turn in range(turns):
        hits = np.stack([seeds[turn % len(seeds)] <= 1 for seeds in ranks])  # (series, Q)
        right += hits
        alone += hits & (hits.sum(axis=0) == 1)
        by_any += int(hits.any(axis=0).sum())
        by_all += int(hits.all(axis=0).sum())
    shares = []
    for index, series in enumerate(all_series):
        nearest_rival = np.min([seeds.mean(axis=0) for other, seeds in enumerate(ranks) if other != index], axis=0)
        clearest = np.lexsort((-nearest_rival, -alone[index]))
        is_clear = (alone[index] > turns / 2) & (ranks[index].mean(axis=0) < nearest_rival)
        examples = _one_for_each_clip((queries[query] for query in clearest if is_clear[query]), ALONE_SHOWN)
        shares.append(Share(label_of(series), right[index].sum() / turns, alone[index].sum() / turns, examples))
    return Overlap(len(queries), by_any / turns, by_all / turns, shares)


def changes(baseline: Series, student: Series) -> Changes:
    """By the ratio of the ranks, since 20 to 1 matters more than 120 to 101."""
    queries, (theirs, ours) = _shared([baseline, student])
    gain = paired_bootstrap(list(ours), list(theirs), [query.clip.video.name for query in queries])["geomean"]
    queries.sort(key=lambda query: query.ranks[1] / query.ranks[0])
    better = [query for query in queries if query.ranks[1] < query.ranks[0]]
    worse = [query for query in reversed(queries) if query.ranks[1] > query.ranks[0]]
    shown = (_one_for_each_clip(group, CHANGES_SHOWN) for group in (better, worse))
    different = _confounders(runs_of(baseline), runs_of(student))
    return Changes(label_of(baseline), different, gain, len(queries), len(better), len(worse), *shown)


def doubts(seeds: Iterable[Sequence[Dropped]]) -> list[Doubt]:
    """Each seed's list of captions as one. Those that the most seeds list come first, and then the worst."""
    ranks: dict[tuple[str, str, int], list[float]] = {}
    for rows in seeds:
        repeats: Counter[tuple[str, str]] = Counter()  # A video may have the same caption twice.
        for row in rows:
            repeats[key := (row["video"], row["caption"])] += 1
            ranks.setdefault((*key, repeats[key]), []).append(row["rank"])
    joined = [Doubt(video, caption, fmean(own), len(own)) for (video, caption, _), own in ranks.items()]
    return sorted(joined, key=lambda doubt: (-doubt.seeds, -doubt.rank))


def untaught(student: Run, runs: Iterable[Run]) -> Run | None:
    """The first run without teachers that has the student's model and data, and the most of its options."""
    ours = student.architecture.model, student.architecture.inputs, student.data
    untaught_runs = (run for run in runs if run.finished and not run.teachers)
    alike = [run for run in untaught_runs if (run.architecture.model, run.architecture.inputs, run.data) == ours]
    return min(alike, key=lambda run: len(stored_differences(student, run)), default=None)


def runs_of(series: Series) -> list[Run]:
    """A dataset's untrained scorer has none."""
    return [evaluation.run for evaluation in series if evaluation.run]


def _confounders(baselines: Sequence[Run], students: Sequence[Run]) -> list[str]:
    """What else than the teaching could move the ranks before any hub correction."""
    if not baselines:
        return ["being trained at all"]
    found = stored_differences(students[0], baselines[0])
    found = [name for name in found if name not in ("--teachers", "--qb-norm", "--seed")]
    same_seeds = [run.seed for run in baselines] == [run.seed for run in students]
    return found if same_seeds else [*found, "their seeds"]


def _shared(all_series: Sequence[Series]) -> tuple[list[Query], list[np.ndarray]]:
    """The queries of the clips that every run could score, and each series' (seeds, Q) ranks of them."""
    common = set.intersection(*(set(evaluation.clips) for series in all_series for evaluation in series))
    clips = [clip for clip in all_series[0][0].clips if clip in common]

    def ranks_of(evaluation: Evaluation) -> list[float]:
        flat = iter(evaluation.t2v.tolist())
        by_clip = {clip: [next(flat) for _ in clip.captions] for clip in evaluation.clips}
        return [rank for clip in clips for rank in by_clip[clip]]

    ranks = [np.array([ranks_of(evaluation) for evaluation in series]) for series in all_series]
    means = zip(*(seeds.mean(axis=0).tolist() for seeds in ranks), strict=True)
    return [Query(clip, caption, next(means)) for clip in clips for caption in clip.captions], ranks


def _one_for_each_clip(queries: Iterable[Query], most: int) -> list[Query]:
    first: dict[Clip, Query] = {}
    for query in queries:
        if len(first) < most:
            first.setdefault(query.clip, query)
    return list(first.values())
