"""The HTML report on some runs."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from teachtext.base.devices import explain_gpu_memory
from teachtext.base.errors import InputError, MissingFeaturesError
from teachtext.base.files import staged, user_path
from teachtext.base.results import ReportResult
from teachtext.experiments.runs import Run
from teachtext.workspace.arguments import Location, Names
from teachtext.workspace.experiments import Experiments

if TYPE_CHECKING:
    from teachtext.experiments.evaluation import Evaluation
    from teachtext.report.page import Study

MARK = b'content="teachtext report"'


class Reporting(Experiments):
    @explain_gpu_memory()
    def report(
        self,
        *runs: Names,
        to: Location = "report.html",
        dataset: str | None = None,
        split: str = "test",
        against: str | None = None,
        qb_norm: bool = True,
        device: str = "auto",
    ) -> ReportResult:
        """Score runs as `evaluate` does, with the students' teachers and baselines, and write one HTML file."""
        names = self._run_names(runs)
        baselines, target = self.runs.seeds(against) if against else [], user_path(to)
        if target.exists() and not _is_report(target):
            raise InputError(f"{to} exists, and is not a report. Give --to the name of a new file.")
        # A student's baselines are scored on its videos, whatever the dataset was when they began.
        taught = any(self.runs.finished(name).teachers for name in names)
        named, evaluators = self._evaluations(
            names if taught else [*names, *baselines], dataset, split, device, qb_norm
        )
        from teachtext.report.findings import overlap, run_of
        from teachtext.report.page import render

        evaluator_of = {evaluator.dataset.snapshot: evaluator for evaluator in evaluators}
        scored = {(run_of(evaluation).name, evaluation.dataset.snapshot): evaluation for evaluation in named}

        def beside(student: "Evaluation", run: Run) -> "Evaluation":
            """Another run on the student's videos."""
            if (key := (run.name, student.dataset.snapshot)) not in scored:
                scored[key] = evaluator_of[key[1]].run(run, qb_norm)
            return scored[key]

        # One seed speaks for its series.
        first_of_series: dict[str, Evaluation] = {}
        for evaluation in named:
            first_of_series.setdefault(run_of(evaluation).series, evaluation)
        firsts = list(first_of_series.values())
        students = [first for first in firsts if run_of(first).teachers and run_of(first).name in names]
        studies = [self._study(student, baselines, beside) for student in students]
        rivals = [first for first in firsts if first.dataset is named[0].dataset]
        evaluations = list(scored.values())
        untaught = next((study.changes.baseline for study in studies if study.changes), None)
        results = self._compare(evaluations, evaluators, min(baselines, default=untaught))
        compared = overlap(rivals) if len(rivals) > 1 and not studies else None
        page = render(evaluations, results, studies, compared, self.cache.fingerprints)
        with staged(target) as temporary:
            temporary.write_text(page, "utf-8", "backslashreplace")
        return {"to": str(target), "runs": [result["run"] for result in results]}

    def _study(
        self, student: "Evaluation", baselines: list[str], beside: "Callable[[Evaluation, Run], Evaluation]"
    ) -> "Study":
        from teachtext.report.findings import changes, overlap, run_of, untaught
        from teachtext.report.page import Study

        run, others, teachers, notes = run_of(student), self.runs.all(), [], []
        for name, identity in sorted(run.teachers.items()):
            same = [other for other in others if other.finished and other.identity == identity]
            try:
                if same:
                    teachers.append(beside(student, min(same, key=lambda other: other.name != name)))
                else:
                    notes.append(f"The teacher {name} is left out: it has been deleted or replaced.")
            except MissingFeaturesError as error:
                notes.append(f"The teacher {name} is left out. {error}")
        if len(teachers) == 1:
            notes.append(f"There is one teacher, {run_of(teachers[0]).name}, so there are none to compare.")
        named = [other for other in others if other.name in baselines and other.name != run.name]
        baseline = min(named, key=lambda other: other.seed != run.seed) if named else untaught(run, others)
        if not baseline:
            notes.append(
                "To see which queries distillation helped and hurt, train the same model on the same features with "
                "teachtext train, or name a run with --against."
            )
        for other in others:
            if baseline and other.finished and other.series == baseline.series and other.identity != baseline.identity:
                beside(student, other)  # The table compares whole series.
        return Study(
            run=run,
            dataset=student.dataset,
            trained_on=self.datasets.load(run.dataset, run.snapshot) if run.options.get("denoise") else student.dataset,
            teachers=overlap(teachers) if len(teachers) > 1 else None,
            changes=changes(beside(student, baseline), student) if baseline else None,
            notes=notes,
        )


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(200)
    return not start or MARK in start
