"""What a report says of single queries: which teachers get them right, and what distillation did to them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from teachtext.datasets.dataset import Clip
from teachtext.experiments.evaluation import Evaluation
from teachtext.experiments.identity import stored_differences
from teachtext.experiments.runs import Run

ALONE_SHOWN = 4
CHANGES_SHOWN = 8


class Query(NamedTuple):
    """A caption, and the rank of its clip for each of some runs."""

    clip: Clip
    caption: str
    ranks: tuple[float, ...]


class Share(NamedTuple):
    """How many queries a run ranks first, how many of those no other does, and the clearest of them."""

    name: str
    right: int
    alone: int
    examples: list[Query]


@dataclass(frozen=True)
class Overlap:
    """Counts of the queries, and of those that any and all of the runs rank first."""

    queries: int
    by_any: int
    by_all: int
    shares: list[Share]


@dataclass(frozen=True)
class Changes:
    """The ranks of each query are the baseline's, then the student's."""

    baseline: str
    differences: list[str]
    queries: int
    better: int
    worse: int
    helped: list[Query]
    hurt: list[Query]


def overlap(evaluations: Sequence[Evaluation]) -> Overlap:
    queries = _shared(evaluations)
    hits = [sum(rank <= 1 for rank in query.ranks) for query in queries]
    shares = []
    for index, evaluation in enumerate(evaluations):
        alone = [query for query, count in zip(queries, hits, strict=True) if count == 1 and query.ranks[index] <= 1]
        examples = _one_for_each_clip(sorted(alone, key=lambda query: -sorted(query.ranks)[1]), ALONE_SHOWN)
        right = sum(query.ranks[index] <= 1 for query in queries)
        shares.append(Share(run_of(evaluation).name, right, len(alone), examples))
    return Overlap(len(queries), sum(map(bool, hits)), hits.count(len(evaluations)), shares)


def changes(baseline: Evaluation, student: Evaluation) -> Changes:
    """By the ratio of the ranks, since 20 to 1 matters more than 120 to 101."""
    queries = sorted(_shared([baseline, student]), key=lambda query: math.log(query.ranks[1] / query.ranks[0]))
    better = [query for query in queries if query.ranks[1] < query.ranks[0]]
    worse = [query for query in reversed(queries) if query.ranks[1] > query.ranks[0]]
    shown = (_one_for_each_clip(group, CHANGES_SHOWN) for group in (better, worse))
    different = differences(run_of(baseline), run_of(student))
    return Changes(run_of(baseline).name, different, len(queries), len(better), len(worse), *shown)


def untaught(student: Run, runs: Iterable[Run]) -> Run | None:
    """The run without teachers that has the student's model and data, and the most of its options."""
    ours = student.architecture.model, student.architecture.inputs, student.data
    untaught_runs = (run for run in runs if run.finished and not run.teachers)
    alike = [run for run in untaught_runs if (run.architecture.model, run.architecture.inputs, run.data) == ours]
    return min(alike, key=lambda run: len(differences(run, student)), default=None)


def differences(baseline: Run, student: Run) -> list[str]:
    """What tells two runs apart, besides the teaching."""
    return [name for name in stored_differences(student, baseline) if name != "--teachers"]


def run_of(evaluation: Evaluation) -> Run:
    assert evaluation.run is not None
    return evaluation.run


def _shared(evaluations: Sequence[Evaluation]) -> list[Query]:
    """The queries of the clips that every run could score."""
    ranks: list[dict[Clip, list[float]]] = []
    for evaluation in evaluations:
        flat = iter(evaluation.t2v.tolist())
        ranks.append({clip: [next(flat) for _ in clip.captions] for clip in evaluation.clips})
    return [
        Query(clip, caption, tuple(caption_ranks))
        for clip in ranks[0]
        if all(clip in others for others in ranks)
        for caption, *caption_ranks in zip(clip.captions, *(others[clip] for others in ranks), strict=True)
    ]


def _one_for_each_clip(queries: Iterable[Query], most: int) -> list[Query]:
    first: dict[Clip, Query] = {}
    for query in queries:
        if len(first) < most:
            first.setdefault(query.clip, query)
    return list(first.values())
