"""Finish the runs that some requests need, each after its teachers."""

import logging
from collections.abc import Callable, Sequence

from teachtext.base.errors import StorageError
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import Dataset
from teachtext.store.cache import Cache
from teachtext.train.fit import Fit
from teachtext.train.planner import Planner
from teachtext.train.requests import Request
from teachtext.train.runs import Run, Runs

log = logging.getLogger(__name__)


def train(
    requests: Sequence[Request],
    dataset: Dataset,
    datasets: Catalog,
    cache: Cache,
    runs: Runs,
    spread: Callable[[Sequence[Fit]], None],
) -> list[Run]:
    """`spread` carries out fits that do not depend on each other, and returns when all are done."""
    planner = Planner(dataset, datasets.pins(dataset.name), cache, runs)
    wanted = [planner.add(request) for request in requests]
    if done := [run.name for run in wanted if run.finished]:
        log.info("Already trained: %s", ", ".join(done))
    needed = {run.name for run in wanted if not run.finished}
    needed |= {teacher.name for name in needed for teacher in planner.planned[name][1]}
    waiting = [
        Fit(run=run, teachers=tuple(teachers), datasets=datasets, runs=runs, cache=cache)
        for name, (run, teachers) in planner.planned.items()
        if name in needed
    ]
    while waiting := [fit for fit in waiting if not fit.run.finished]:
        spread(ready := [fit for fit in waiting if all(teacher.finished for teacher in fit.teachers)])
        if not all(fit.run.finished for fit in ready):
            raise StorageError(f"The workers finished, but {runs.root} lacks their runs. They must share it.")
    return [runs.finished(run.name) for run in wanted]
