"""Finish the runs that some requests need, each after its teachers and the run that it starts from."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import Dataset
from teachtext.experiments.curves import curves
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
    tensorboard: Path | None = None,
) -> list[Run]:
    """`spread` runs jobs that do not depend on each other, and returns when all are done."""
    planner = Planner(dataset, datasets, cache, runs)
    wanted = [planner.add(request) for request in requests]
    if done := [run.name for run in wanted if run.finished]:
        log.info("Already trained: %s", ", ".join(done))
    for run in (run for run in wanted if run.finished and tensorboard):
        with curves(tensorboard, run.name) as write:
            write(run.history()["epochs"])
    needed = {run.name for run in wanted if not run.finished}
    needed |= {teacher.name for name in needed for teacher in planner.planned[name][1]}
    waiting = [
        TrainingJob(
            run=run,
            teachers=tuple(teachers),
            start=planner.starts.get(name),
            datasets=datasets,
            runs=runs,
            cache=cache,
            tensorboard=tensorboard,
        )
        for name, (run, teachers) in planner.planned.items()
        if name in needed
    ]
    while waiting := [job for job in waiting if not job.run.finished]:
        ready = [job for job in waiting if all(source.finished for source in job.sources)]
        spread(ready)
        for job in ready:
            wait_until_finished(job.run)
    return [runs.finished(run.name) for run in wanted]
