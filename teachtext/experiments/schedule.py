"""Finish the runs that some requests need, each after its teachers."""

import logging
from collections.abc import Callable, Sequence

from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import Dataset
from teachtext.experiments.job import TrainingJob, wait_until_finished
from teachtext.experiments.planner import Planner
from teachtext.experiments.requests import Request
from teachtext.experiments.runs import Run, Runs
from teachtext.store.cache import Cache

log = logging.getLogger(__name__)


def train_all(
    requests: Sequence[Request],
    dataset: Dataset,
    datasets: Catalog,
    cache: Cache,
    runs: Runs,
    spread: Callable[[Sequence[TrainingJob]], None],
) -> list[Run]:
    """`spread` runs jobs that do not depend on each other, and returns when all are done."""
    planner = Planner(dataset, datasets.pins(dataset.name), cache, runs)
    wanted = [planner.add(request) for request in requests]
    if done := [run.name for run in wanted if run.finished]:
        log.info("Already trained: %s", ", ".join(done))
    needed = {run.name for run in wanted if not run.finished}
    needed |= {teacher.name for name in needed for teacher in planner.planned[name][1]}
    waiting = [
        TrainingJob(run=run, teachers=tuple(teachers), datasets=datasets, runs=runs, cache=cache)
        for name, (run, teachers) in planner.planned.items()
        if name in needed
    ]
    while waiting := [job for job in waiting if not job.run.finished]:
        ready = [job for job in waiting if all(teacher.finished for teacher in job.teachers)]
        spread(ready)
        for job in ready:
            wait_until_finished(job.run)
    return [runs.finished(run.name) for run in wanted]
