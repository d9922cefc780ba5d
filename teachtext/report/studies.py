"""Find and score what a student is compared with: the teachers of all its seeds, and its baseline."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from teachtext.base.errors import MissingFeaturesError
from teachtext.datasets.dataset import Dataset
from teachtext.experiments.compare import label_of
from teachtext.experiments.evaluation import Evaluation, Evaluator
from teachtext.experiments.runs import Run
from teachtext.report.findings import Changes, Doubt, Overlap, Series, changes, doubts, overlap, runs_of, untaught


@dataclass(frozen=True, kw_only=True)
class Study:
    """What is known of one series of students. `notes` say why a part is lacking.

    `doubtful` is None if a run did not record its doubtful captions.
    """

    name: str
    runs: list[Run]
    dataset: Dataset
    teachers: list[Series]
    baseline: Series | None
    overlap: Overlap | None
    changes: Changes | None
    dropped: list[Doubt]
    doubtful: list[Doubt] | None
    notes: list[str]


class Studies:
    """`named` holds the runs that the user named, as `evaluate` scores them. `stored` has the workspace's runs."""

    def __init__(
        self, named: Sequence[Series], evaluators: Sequence[Evaluator], stored: Sequence[Run], qb_norm: bool
    ) -> None:
        self._named, self._qb_norm = named, qb_norm
        self._stored = [run for run in stored if run.finished]
        self._evaluators = {id(own.dataset): own for own in evaluators}
        self._scored = {(own.name, id(own.dataset), qb_norm): own for series in named for own in series if own.run}

    def of(self, student: Series, against: Series | None) -> Study:
        runs, dataset = runs_of(student), student[0].dataset
        teachers, notes = self._teachers(runs, dataset)
        if len(teachers) == 1:
            notes.append(f"There is one teacher, {label_of(teachers[0])}, so there are none to compare.")
        baseline, found = against or self._untaught(runs[0], dataset), None
        if not baseline or baseline is student:
            notes.append(
                "To see which queries distillation helped and hurt, train the same model on the same features with "
                "teachtext train, or name another run with --against."
            )
        elif any(own.dataset is not dataset and own.clips != student[0].clips for own in baseline):
            notes.append(f"{label_of(baseline)} was scored on other videos. To compare them, pass --dataset.")
        else:
            found = changes(self._uncorrected(baseline), self._uncorrected(student))
        doubtful = [rows for run in runs if (rows := run.doubtful()) is not None]
        return Study(
            name=label_of(student),
            runs=runs,
            dataset=dataset,
            teachers=teachers,
            baseline=baseline,
            overlap=overlap(teachers) if len(teachers) > 1 else None,
            changes=found,
            dropped=doubts(run.dropped() for run in runs),
            doubtful=doubts(doubtful) if len(doubtful) == len(runs) else None,
            notes=notes,
        )

    def besides(self, studies: Sequence[Study]) -> list[Evaluation]:
        """The teachers and baselines that need rows of their own. They are copies, as some may be named too."""
        groups: dict[tuple[str, int], dict[str, Evaluation]] = {}
        for series in (series for study in studies for series in (*study.teachers, study.baseline or [])):
            for own in series:
                if own.run:
                    groups.setdefault((own.run.series, id(own.dataset)), {}).setdefault(own.run.identity, own)
        named = {(own.run.identity, id(own.dataset)) for series in self._named for own in series if own.run}
        return [
            replace(own)
            for (_, dataset), group in groups.items()
            if any((identity, dataset) not in named for identity in group)
            for own in group.values()
        ]

    def _teachers(self, students: Sequence[Run], dataset: Dataset) -> tuple[list[Series], list[str]]:
        """Each teacher with its counterparts for the student's other seeds; and a note on each that is left out."""
        places: dict[tuple[str, int], dict[str, Evaluation]] = {}
        notes = []
        for student in students:
            taken: Counter[str] = Counter()  # Several seeds of one model may teach the same student.
            for name, identity in sorted(student.teachers.items()):
                if not (same := [run for run in self._stored if run.identity == identity]):
                    notes.append(f"The teacher {name} is left out: it has been deleted or replaced.")
                    continue
                teacher = min(same, key=lambda run: run.name != name)
                taken[teacher.series] += 1
                try:
                    evaluation = self._score(teacher, dataset, self._qb_norm)
                except MissingFeaturesError as error:
                    notes.append(f"The teacher {name} is left out. {error}")
                else:
                    places.setdefault((teacher.series, taken[teacher.series]), {})[identity] = evaluation
        return [list(place.values()) for place in places.values()], list(dict.fromkeys(notes))

    def _untaught(self, student: Run, dataset: Dataset) -> Series | None:
        """The series of the student's model without teachers: as the user named it, or else whole."""
        named = [series for series in self._named if series[0].dataset is dataset]
        if not (nearest := untaught(student, [*(run for series in named for run in runs_of(series)), *self._stored])):
            return None
        for series in named:
            if nearest.series in [run.series for run in runs_of(series)]:
                return series
        # Of two runs with one seed, the one that was trained under the same name wins.
        alike = [run for run in self._stored if run.series == nearest.series]
        stem = re.sub(r"-seed\d+$", "", nearest.name)
        seeds = {run.seed: run for run in sorted(alike, key=lambda run: run.name.startswith(stem))}
        return [self._score(seeds[seed], dataset, self._qb_norm) for seed in sorted(seeds)]

    def _uncorrected(self, series: Series) -> Series:
        """A hub correction moves ranks too, and differs between runs."""
        return [self._score(own.run, own.dataset, qb_norm=False) if own.hub_correction else own for own in series]

    def _score(self, run: Run | None, dataset: Dataset, qb_norm: bool) -> Evaluation:
        evaluator = self._evaluators[id(dataset)]
        if run is None:
            return evaluator.untrained(qb_norm)
        if (key := (run.name, id(dataset), qb_norm)) not in self._scored:
            self._scored[key] = evaluator.run(run, qb_norm)
        return self._scored[key]
