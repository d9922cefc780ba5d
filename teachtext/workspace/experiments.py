"""Stage two: train runs and compare them."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teachtext.base.errors import InputError, MissingFeaturesError
from teachtext.base.files import staged, user_path
from teachtext.base.spreadsheets import csv_text
from teachtext.cluster.compute import Compute
from teachtext.cluster.spread import spreader
from teachtext.train.choose import Chooser
from teachtext.train.config import ZERO_SHOT, TrainConfig
from teachtext.train.requests import Request
from teachtext.train.runs import Run
from teachtext.train.sweep import read_sweep
from teachtext.workspace.base import Base, Location, Names, feature_names, split_names

if TYPE_CHECKING:
    from teachtext.train.evaluate import Evaluation, Evaluator

log = logging.getLogger(__name__)

RANKS_HEADER = ("run", "video", "start", "end", "caption", "rank")


class Experiments(Base):
    def train(self, dataset: str, *, name: str, **options: Any) -> Any:
        """Train a run, or resume it, and return its summary; with `seeds`, a list of them.

        The options are `text`, `experts`, `recipe`, `seeds`, and the fields of `TrainConfig` and of `Compute`.
        """
        where = Compute.take(options)
        summaries = [run.summary() for run in self._train(dataset, _requests(name, **options), where)]
        return summaries[0] if options.get("seeds") is None else summaries

    def distill(self, dataset: str, *, name: str, teachers: Names = None, **options: Any) -> Any:
        """Train a student, after the teachers that do not exist yet.

        The options are those of `train`, `teacher_model` and `teacher_experts`.
        """
        return self.train(dataset, name=name, teachers=teachers or [], **options)

    def sweep(self, file: Location, *, dataset: str | None = None, **compute: Any) -> list[dict[str, Any]]:
        """Train the runs of a sweep file that are not finished yet, and return the summaries of all."""
        where, (named, runs) = Compute.take(compute), read_sweep(user_path(file))
        if compute:
            raise InputError(f"sweep has no option {min(compute)!r}. Put training options in the file.")
        if not (dataset := dataset or named):
            raise InputError(f'{file} names no dataset. Add dataset = "NAME" at its top, or pass --dataset.')
        try:
            requests = [request for name, options in runs for request in _requests(name, **options)]
        except InputError as error:
            raise InputError(f"In {file}: {error}") from error
        return [run.summary() for run in self._train(dataset, requests, where)]

    def evaluate(
        self,
        *runs: Names,
        dataset: str | None = None,
        split: str = "test",
        against: str | None = None,
        qb_norm: bool = True,
        ranks: Location | None = None,
        device: str = "auto",
    ) -> list[dict[str, Any]]:
        """Score runs: each on its dataset as it was when training began, or on the named one as it is now.

        A name that `seeds` was given stands for all its runs. `ranks` is a CSV file to write each query's rank to.
        """
        names = self._run_names(runs)
        baseline = self.runs.seeds(against) if against else []
        if ranks and user_path(ranks).exists() and not _holds_ranks(user_path(ranks)):
            raise InputError(f"{ranks} exists, and is not a file of ranks. Give --ranks the name of a new file.")
        evaluations, evaluators = self._evaluations([*names, *baseline], dataset, split, device, qb_norm)
        results = self._compare(evaluations, evaluators, min(baseline, default=None))
        if ranks:
            rows = (
                (result["run"], clip.video.name, clip.start, clip.end, caption, rank)
                for result, evaluation in zip(results, evaluations, strict=True)
                for clip, caption, rank in evaluation.queries()
            )
            with staged(user_path(ranks)) as temporary:
                temporary.write_text(csv_text(RANKS_HEADER, rows), "utf-8", "backslashreplace")
        return results

    def _train(self, dataset: str, requests: list[Request], where: Compute) -> list[Run]:
        data = self._whole(dataset)
        from teachtext.train.trainer import train

        self.cache.register(self.path)
        with spreader(where, self.path) as spread:
            return train(requests, data, self.datasets, self.cache, self.runs, spread)

    def _run_names(self, runs: Sequence[Names]) -> list[str]:
        names = [seeded for given in runs for name in split_names(given) for seeded in self.runs.seeds(name)]
        if not names:
            raise InputError("No run is named. Give at least one: teachtext status lists them.")
        return names

    def _compare(
        self, evaluations: "Sequence[Evaluation]", evaluators: "Sequence[Evaluator]", against: str | None
    ) -> list[dict[str, Any]]:
        """A result for each evaluation, with its difference from the baseline and its dataset's zero-shot row."""
        from teachtext.train.compare import compare

        results = compare(evaluations, against)
        zero_shot = {evaluator.dataset.snapshot: self._zero_shot(evaluator) for evaluator in evaluators}
        for result, evaluation in zip(results, evaluations, strict=True):
            result["zero_shot"] = zero_shot[evaluation.dataset.snapshot]
        return results

    def _evaluations(
        self, names: Sequence[str], dataset: str | None, split: str, device: str, qb_norm: bool = True
    ) -> "tuple[list[Evaluation], list[Evaluator]]":
        """An evaluation for each distinct run, and an evaluator for each state of a dataset that they used."""
        runs = [self.runs.finished(name) for name in dict.fromkeys(names)]
        from teachtext.train.evaluate import Evaluator

        evaluations, evaluators = [], {}
        for run in runs:
            name = dataset or run.dataset
            snapshot = run.snapshot if run.config.reads_captions and not dataset else self.datasets.current(name)
            if (name, snapshot) not in evaluators:
                if not (current := snapshot == self.datasets.current(name)):
                    log.warning(
                        "%s is scored on %s as it was when the run began. For its present state, pass --dataset %s.",
                        *(run.name, name, name),
                    )
                data = self._whole(name) if current else self.datasets.load(name, snapshot)
                evaluators[name, snapshot] = Evaluator(data, split, self.cache, self._memory(device))
            evaluations.append(evaluators[name, snapshot].run(run, qb_norm))
        return evaluations, list(evaluators.values())

    def _zero_shot(self, evaluator: "Evaluator") -> dict[str, Any] | None:
        """The result of the dataset's aligned pair, if it has one that covers the split."""
        name = evaluator.dataset.name
        try:
            chooser = Chooser(name, self.datasets.pins(name), self.cache)
            return evaluator.zero_shot(chooser.architecture(TrainConfig(model=ZERO_SHOT))).summary()
        except (MissingFeaturesError, InputError):
            return None


def _requests(
    name: str,
    /,
    *,
    text: Names = None,
    experts: Names = None,
    teachers: Names = None,
    teacher_experts: Names = None,
    teacher_model: str | None = None,
    recipe: str | None = None,
    seeds: int | None = None,
    **options: Any,
) -> list[Request]:
    request = Request(
        name=name,
        options={key: value for key, value in options.items() if value is not None},
        texts=feature_names(text, "text"),
        experts=feature_names(experts, "experts"),
        recipe=str(recipe).lower() if recipe else None,
        teachers=None if teachers is None else feature_names(teachers, "text"),
        teacher_experts=feature_names(teacher_experts, "experts"),
        teacher_model=teacher_model,
    )
    return request.over_seeds(seeds)


def _holds_ranks(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(100).strip() in (b"", ",".join(RANKS_HEADER).encode())
