"""Stage two: train runs, and compare them."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack, cast, overload

from teachtext.base.devices import explain_gpu_memory
from teachtext.base.errors import InputError, MissingFeaturesError
from teachtext.base.files import Location, user_path
from teachtext.base.options import checked
from teachtext.base.plugins import remember
from teachtext.base.results import EvaluationResult, RunSummary, StudentSummary
from teachtext.cluster.compute import Compute
from teachtext.cluster.spread import spreader
from teachtext.exchange.sources import ARRAY_FILES
from teachtext.experiments.curves import require_tensorboard
from teachtext.experiments.rank_files import refuse_other_file, write_ranks
from teachtext.experiments.sweep import read_sweep
from teachtext.models import ZERO_SHOT
from teachtext.models.features import Features
from teachtext.report.table import too_few_videos
from teachtext.workspace.arguments import ComputeOptions, DistillOptions, Names, TrainOptions
from teachtext.workspace.base import Base, feature_names, split_names

if TYPE_CHECKING:
    from teachtext.experiments.evaluation import Evaluation, Evaluator, Scoring
    from teachtext.experiments.requests import Request

log = logging.getLogger(__name__)

MAX_TOP = 1000


class Experiments(Base):
    @overload
    def train(self, dataset: str, *, name: str, seeds: None = None, **options: Unpack[TrainOptions]) -> RunSummary: ...
    @overload
    def train(self, dataset: str, *, name: str, seeds: int, **options: Unpack[TrainOptions]) -> list[RunSummary]: ...
    def train(self, dataset: str, *, name: str, seeds: int | None = None, **options: Any) -> Any:
        """Train a run, or resume it, and return its summary; with `seeds`, a list of them."""
        where, tensorboard = _compute(options), options.pop("tensorboard", None)
        summaries = self._train(dataset, _requests(name, seeds=seeds, **options), where, tensorboard)
        return summaries[0] if seeds is None else summaries

    @overload
    def distill(
        self, dataset: str, *, name: str, seeds: None = None, **options: Unpack[DistillOptions]
    ) -> StudentSummary: ...
    @overload
    def distill(
        self, dataset: str, *, name: str, seeds: int, **options: Unpack[DistillOptions]
    ) -> list[StudentSummary]: ...
    def distill(self, dataset: str, *, name: str, seeds: int | None = None, **options: Any) -> Any:
        """Train a student, after the teachers that do not exist yet. Its summary says what it gained."""
        options["teachers"] = split_names(options.get("teachers"))
        where, tensorboard = _compute(options), options.pop("tensorboard", None)
        summaries = self._train(dataset, _requests(name, seeds=seeds, **options), where, tensorboard)
        from teachtext.experiments.gains import Gains

        here = bool(where.local_workers())  # A cluster's login node is no place to load encoders.
        finished = [run for run in self.runs.all(quietly=True) if run.finished]
        gains = Gains(finished, self.datasets, self.cache, self._memory(where.device if here else "cpu"), timed=here)
        students = [{**summary, "gain": gains.of(self.runs.read(summary["run"]))} for summary in summaries]
        return students[0] if seeds is None else students

    def sweep(
        self,
        file: Location,
        *,
        dataset: str | None = None,
        tensorboard: Location | None = None,
        **compute: Unpack[ComputeOptions],
    ) -> list[RunSummary]:
        """Train the runs of a sweep file that are not finished yet, and return the summaries of all."""
        others = dict(compute)
        where = _compute(others)  # Which takes its own options out.
        if others:
            raise InputError(f"sweep has no option {min(others)!r}. Put training options in the file.")
        named, runs = read_sweep(user_path(file))
        if not (dataset := dataset or named):
            raise InputError(f'{file} names no dataset. Add dataset = "NAME" at its top, or pass --dataset.')
        try:
            requests = [request for name, options in runs for request in _requests(name, **options)]
            return self._train(dataset, requests, where, tensorboard)
        except InputError as error:
            raise InputError(f"In {file}: {error}") from error

    @explain_gpu_memory()
    def evaluate(
        self,
        *runs: Names | Location,
        dataset: str | None = None,
        split: str = "test",
        against: Location | None = None,
        qb_norm: bool = True,
        dual_softmax: bool = False,
        dual_scale: float | None = None,
        moments: bool = False,
        ranks: Location | None = None,
        video_ranks: Location | None = None,
        top: int = 5,
        save_scores: Location | None = None,
        truth: Location | None = None,
        device: str = "auto",
    ) -> list[EvaluationResult]:
        """Score runs: each on its dataset as it was when training began, or on the named one as it is now.

        A name that `seeds` was given stands for all its runs, and a dataset's for the scorer of its plain search.
        A file's name stands for the score matrix in it. docs/experiments.md explains the options.
        """
        names = self._run_names([os.fspath(run) if isinstance(run, os.PathLike) else run for run in runs])
        baseline = self.runs.seeds(os.fspath(against)) if against else []
        files = {way: user_path(file) for way, file in (("t2v", ranks), ("v2t", video_ranks)) if file}
        for way, file in files.items():
            refuse_other_file(file, "--ranks" if way == "t2v" else "--video-ranks")
        if len({file.resolve() for file in files.values()}) < len(files):
            raise InputError("--ranks and --video-ranks name one file. Give each its own.")
        if dual_scale is not None and not dual_softmax:
            raise InputError("--dual-scale goes with --dual-softmax. Add that, or leave it out.")
        from teachtext.experiments.evaluation import Scoring
        from teachtext.search.moment_recall import moment_recall

        scoring = Scoring(
            dual_softmax=dual_softmax,
            dual_scale=None if dual_scale is None else checked("dual_scale", dual_scale, float, gt=0),
            top=checked("top", top, int, ge=0, le=MAX_TOP) if files else None,
            save_to=user_path(save_scores) if save_scores else None,
            truth=user_path(truth) if truth else None,
            moments=moment_recall if moments else None,
        )
        evaluations, evaluators = self._evaluations([*names, *baseline], dataset, split, device, qb_norm, scoring)
        results = self._compare(evaluations, evaluators, baseline[0] if baseline else None)
        for way, file in files.items():
            write_ranks(file, way, evaluations, top)
        return cast(list[EvaluationResult], results)

    def _train(
        self, dataset: str, requests: list[Request], where: Compute, tensorboard: Location | None
    ) -> list[RunSummary]:
        from teachtext.experiments.schedule import train_all

        if tensorboard:
            require_tensorboard()
        data, folder = self._load(dataset), user_path(tensorboard) if tensorboard else None
        for name in {name for request in requests for name in request.also}:
            self._load(name)  # Refuses one that is not ready.
        self.cache.register(self.path)
        remember(self.path, [name for request in requests for name in request.components])
        with spreader(where, self.path) as spread:
            runs = train_all(requests, data, self.datasets, self.cache, self.runs, spread, folder)
        return [run.summary() for run in runs]

    def _run_names(self, runs: Sequence[Names]) -> list[str]:
        names = [seeded for given in runs for name in split_names(given) for seeded in self.runs.seeds(name)]
        if not names:
            raise InputError("No run is named. Give at least one: teachtext status lists them.")
        return names

    def _compare(
        self,
        evaluations: Sequence[Evaluation],
        evaluators: Sequence[Evaluator],
        against: str | None,
        besides: Sequence[Evaluation] = (),
    ) -> list[dict[str, Any]]:
        """A result for each evaluation, with its difference from the baseline and its dataset's zero-shot row."""
        from teachtext.experiments.compare import compare

        results = compare(evaluations, against, besides)
        zero_shot = {evaluator.dataset.snapshot: self._zero_shot(evaluator) for evaluator in evaluators}
        for result, evaluation in zip(results, (*evaluations, *besides), strict=True):
            result["zero_shot"] = zero_shot.get(evaluation.dataset.snapshot)
        if note := too_few_videos(results):
            log.warning(note)
        return results

    def _evaluations(
        self,
        names: Sequence[str],
        dataset: str | None,
        split: str,
        device: str,
        qb_norm: bool = True,
        scoring: Scoring | None = None,
    ) -> tuple[list[Evaluation], list[Evaluator]]:
        """An evaluation for each distinct run, and an evaluator for each state of a dataset that they used."""
        files = list(filter(self._is_file, names))
        runs = {name: None if name in files or self._is_dataset(name) else self.runs.finished(name) for name in names}
        from teachtext.experiments.evaluation import Evaluator, Scoring

        scoring = scoring or Scoring()
        if scoring.truth and not files:
            raise InputError("--truth goes with a file of scores. Name one, or leave --truth out.")
        if scoring.moments and files:
            raise InputError(f"{files[0]} holds scores, and so gives no moments. Leave out it or --moments.")
        evaluations, evaluators = [], {}
        for given, run in runs.items():
            if given in files:
                evaluations.append(scoring.file(given, split, qb_norm))
                continue
            name = dataset or run.dataset if run else given
            current = self.datasets.current(name)
            snapshot = run.snapshot if run and run.reads_captions and not dataset else current
            if (name, snapshot) not in evaluators:
                if snapshot != current:
                    log.warning(
                        f"{given} is scored on {name} as it was when the run began. "
                        f"For its present state, pass --dataset {name}."
                    )
                data = self._load(name) if snapshot == current else self.datasets.load(name, snapshot)
                evaluators[name, snapshot] = Evaluator(
                    data, split, self.datasets, self.cache, self._memory(device), scoring
                )
            evaluator = evaluators[name, snapshot]
            evaluations.append(evaluator.run(run, qb_norm) if run else evaluator.untrained(qb_norm))
        return evaluations, list(evaluators.values())

    def _is_file(self, name: str) -> bool:
        """Whether it names a score matrix. The name of a run or a dataset wins."""
        return name.lower().endswith(ARRAY_FILES) and not self.runs.has(name) and name not in self.datasets.names()

    def _is_dataset(self, name: str) -> bool:
        """A run's name wins over a dataset's."""
        return not self.runs.has(name) and self.datasets.has(name)

    def _zero_shot(self, evaluator: Evaluator) -> dict[str, Any] | None:
        """The result of the dataset's aligned pair, if it has one that covers the split."""
        from teachtext.retriever import Retriever

        name = evaluator.dataset.name
        evaluator = replace(evaluator, scoring=replace(evaluator.scoring, top=None, save_to=None, moments=None))
        try:
            features = Features(name, self.datasets.pins(name), self.cache)
            return evaluator.score(Retriever.untrained(features, evaluator.memory, ZERO_SHOT)).summary()
        except MissingFeaturesError, InputError:
            return None


def _compute(options: dict[str, Any]) -> Compute:
    if "precision" in options:
        raise InputError(
            "precision is an option of extract. Training uses bfloat16 on a GPU, else float32. Leave it out."
        )
    return Compute.take(options)


def _requests(
    name: str,
    /,
    *,
    text: Names = None,
    experts: Names = None,
    teachers: Names = None,
    teacher_experts: Names = None,
    teacher_model: Any = None,
    recipe: str | None = None,
    also: Names = None,
    init: str | None = None,
    seeds: int | None = None,
    **options: Any,
) -> list[Request]:
    from teachtext.experiments.requests import Request

    request = Request.of(
        name,
        options,
        teacher_model,
        recipe,
        texts=feature_names(text, "text"),
        experts=feature_names(experts, "experts"),
        teachers=None if teachers is None else feature_names(teachers, "text"),
        teacher_experts=feature_names(teacher_experts, "experts"),
        also=split_names(also),
        init=None if init is None else checked("init", init, str),
    )
    return request.over_seeds(seeds)
