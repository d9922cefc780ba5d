"""Put a report's parts together as HTML."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from teachtext.datasets.dataset import Dataset
from teachtext.experiments.evaluation import Evaluation
from teachtext.experiments.runs import Run
from teachtext.media.playback import footage
from teachtext.media.timeline import BadVideoError
from teachtext.report import charts
from teachtext.report.charts import Chart, Line, chart
from teachtext.report.findings import Changes, Overlap, run_of
from teachtext.report.table import DIRECTIONS, cells, rows_of, too_few_videos
from teachtext.search.video_files import NoVideoFileError, VideoFiles

THUMBNAIL_SIDE = 288
MOST_POINTS = 400


@dataclass(frozen=True, kw_only=True)
class Study:
    """What is known of one student. `notes` say why a part is lacking. `trained_on` is its training data."""

    run: Run
    dataset: Dataset
    trained_on: Dataset
    teachers: Overlap | None = None
    changes: Changes | None = None
    notes: list[str] = field(default_factory=list)


def render(
    evaluations: Sequence[Evaluation],
    results: list[dict[str, Any]],
    studies: list[Study],
    rivals: Overlap | None,
    fingerprints: Path,
) -> str:
    """`rivals` compares the runs themselves, where none of them is a student. `fingerprints` remembers hashes."""
    environment = Environment(
        loader=PackageLoader("teachtext.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["rank"] = "{:g}".format
    rows = list(rows_of(results))
    return environment.get_template("report.html").render(
        results=results,
        warning=too_few_videos(results),
        dataset=evaluations[0].dataset,
        tables={title: cells(rows, way, all_counts=False) for way, title in DIRECTIONS.items()},
        recall=[_recall(evaluations, way, title) for way, title in DIRECTIONS.items()],
        curves=list(filter(None, _curves([run_of(evaluation) for evaluation in evaluations]))),
        studies=studies,
        rivals=rivals,
        plot=charts,
        thumbnail=_Thumbnails(fingerprints),
    )


def _recall(evaluations: Sequence[Evaluation], way: str, title: str) -> Chart | None:
    lines = []
    for style, evaluation in enumerate(evaluations):
        ranks = np.sort(getattr(evaluation, way).numpy())
        ks = np.unique(np.geomspace(1, len(evaluation.clips), 80).round())
        recalls = 100 * ranks.searchsorted(ks, "right") / len(ranks)
        lines.append(Line(run_of(evaluation).name, style, list(zip(ks.tolist(), recalls.tolist(), strict=True))))
    return chart(f"{title}, R@K in percent", "K", lines, logarithmic=True)


def _curves(runs: Sequence[Run]) -> list[Chart | None]:
    losses, merits = [], []
    for style, run in enumerate(runs):
        history = run.history()
        epochs, kept = history["epochs"], history["best_epoch"]
        every = 1 + len(epochs) // MOST_POINTS
        epochs = [row for row in epochs if row["epoch"] % every == 0 or row["epoch"] == kept]
        losses.append(Line(run.name, style, [(row["epoch"], row["loss"]) for row in epochs if "loss" in row], kept))
        merits.append(
            Line(run.name, style, [(row["epoch"], row["val"]["geomean"]) for row in epochs if "val" in row], kept)
        )
    return [chart("Training loss", "epoch", losses), chart("Validation geomean", "epoch", merits)]


class _Thumbnails:
    def __init__(self, fingerprints: Path) -> None:
        self._fingerprints = fingerprints
        self._datasets: dict[str, tuple[VideoFiles, dict[str, str]]] = {}

    def __call__(self, dataset: Dataset, name: str, start: float | None = None, end: float | None = None) -> str | None:
        """The middle of a video or of its part as a data URL, if the file that was encoded is there."""
        if dataset.snapshot not in self._datasets:
            keys = {video.name: video.key for video in dataset.videos}
            self._datasets[dataset.snapshot] = VideoFiles(dataset, self._fingerprints), keys
        files, keys = self._datasets[dataset.snapshot]
        time = None if start is None and end is None else ((start or 0) + (end or start or 0)) / 2
        try:
            with files.find(keys[name]).reading() as path:
                picture = footage(path).thumbnail(time, THUMBNAIL_SIDE)
        except (NoVideoFileError, BadVideoError, OSError):
            return None
        return f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"
