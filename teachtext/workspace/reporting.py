"""The HTML report on some runs."""

import logging
from pathlib import Path

from teachtext.base.devices import explain_gpu_memory
from teachtext.base.errors import InputError
from teachtext.base.files import Location, staged, user_path
from teachtext.base.results import ReportResult
from teachtext.workspace.arguments import Names
from teachtext.workspace.experiments import Experiments

log = logging.getLogger(__name__)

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
        videos: Location | None = None,
        device: str = "auto",
    ) -> ReportResult:
        """Score runs as `evaluate` does, with the students' teachers and baselines, and write one HTML file.

        `videos` is the folder to take pictures from, if it has moved since the last extract.
        """
        names = self._run_names(runs)
        baselines, target = self.runs.seeds(against) if against else [], user_path(to)
        if target.exists() and not _is_report(target):
            raise InputError(f"{to} exists, and is not a report. Give --to the name of a new file.")
        if videos and not user_path(videos).is_dir():
            raise InputError(f"There is no folder {videos}. Give --videos the folder that holds the dataset's videos.")
        evaluations, evaluators = self._evaluations([*names, *baselines], dataset, split, device, qb_norm)
        from teachtext.experiments.compare import baseline_of, series_of
        from teachtext.report.page import render
        from teachtext.report.studies import Studies
        from teachtext.report.thumbnails import Thumbnails

        named = series_of(evaluations)
        baseline = baseline_of(named, baselines[0]) if baselines else None
        students = [own for own in named if any(seed.run and seed.run.teachers and seed.name in names for seed in own)]
        finder = Studies(named, evaluators, self.runs.all(), qb_norm)
        studies = [finder.of(student, baseline) for student in students]
        besides = finder.besides(studies)
        untaught = next((study.baseline[0].name for study in studies if study.baseline), None)
        results = self._compare(evaluations, evaluators, baselines[0] if baselines else untaught, besides)
        thumbnails = Thumbnails(self.datasets, self.cache.fingerprints, user_path(videos) if videos else None)
        page = render([*named, *series_of(besides)], results, studies, thumbnails)
        with staged(target) as temporary:
            temporary.write_text(page, "utf-8", "backslashreplace")
        if note := thumbnails.note():
            log.warning("%s", note)
        return {"to": str(target), "runs": list(dict.fromkeys(result["run"] for result in results))}


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(200)
    return not start or MARK in start
