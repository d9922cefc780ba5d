"""Put a report's parts together as HTML."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from teachtext.experiments.compare import label_of
from teachtext.report import charts
from teachtext.report.charts import Chart, Line, chart
from teachtext.report.findings import Series, overlap, runs_of
from teachtext.report.studies import Study
from teachtext.report.table import DIRECTIONS, Figure, Row, cells, explain_corrections, rows_of, too_few_videos
from teachtext.report.thumbnails import Thumbnails

MOST_POINTS = 400
MOST_CAPTIONS = 300
UNDER_THE_NAME = {
    "seeds": "{} seeds",
    "dataset": "on {}",
    "videos": "{:,} videos",
    "clips": "{:,} clips",
    "left out": "{:,} left out",
}


class TableRow(NamedTuple):
    name: str
    about: list[str]
    cells: dict[str, Any]


def render(
    all_series: Sequence[Series], results: list[dict[str, Any]], studies: list[Study], thumbnails: Thumbnails
) -> str:
    """Where no run is a student, the queries of the series themselves are compared."""
    environment = Environment(
        loader=PackageLoader("teachtext.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = lambda value: f"{value:,.1f}".removesuffix(".0")
    environment.tests["figure"] = lambda cell: isinstance(cell, Figure)
    rows, dataset = list(rows_of(results)), all_series[0][0].dataset
    rivals = [series for series in all_series if series[0].dataset is dataset]
    return environment.get_template("report.html").render(
        results=results,
        warning=too_few_videos(results),
        corrections=explain_corrections(results),
        dataset=dataset,
        seeded=[series for series in all_series if len(series) > 1],
        label_of=label_of,
        tables={title: _table(rows, way, _roles(all_series, studies)) for way, title in DIRECTIONS.items()},
        recall=[_recall(all_series, way, title) for way, title in DIRECTIONS.items()],
        curves=list(filter(None, _curves(all_series))),
        studies=studies,
        rivals=overlap(rivals) if len(rivals) > 1 and not studies else None,
        plot=charts,
        thumbnails=thumbnails,
        most_captions=MOST_CAPTIONS,
    )


def _table(rows: list[Row], way: str, roles: dict[str, str]) -> tuple[list[str], list[TableRow]]:
    """The cells of `evaluate`, geomeans first. What was scored goes under the name, so that a table fits on a page."""
    header, body = cells(rows, way, all_counts=False)
    columns = [column for column in header[1:] if column not in UNDER_THE_NAME]
    columns.sort(key=lambda column: not column.startswith("geomean"))
    table = []
    for name, *values in body:
        row = dict(zip(header[1:], values, strict=True))
        if row.get("seeds") == 1:
            del row["seeds"]
        about = [form.format(row[column]) for column, form in UNDER_THE_NAME.items() if row.get(column)]
        if name in roles:
            about.insert(0, roles[name])
        table.append(TableRow(name, about, {column: row[column] for column in columns}))
    return columns, table


def _roles(all_series: Sequence[Series], studies: Sequence[Study]) -> dict[str, str]:
    """What each row is, by its name."""
    names = {
        "untrained search": [label_of(series) for series in all_series if not runs_of(series)],
        "student": [study.name for study in studies],
        "baseline": [label_of(study.baseline) for study in studies if study.baseline],
        "teacher": [label_of(teacher) for study in studies for teacher in study.teachers],
    }
    return {name: ", ".join(role for role in names if name in names[role]) for own in names.values() for name in own}


def _recall(all_series: Sequence[Series], way: str, title: str) -> Chart | None:
    lines = []
    for style, series in enumerate(all_series):
        ks, seeds = np.unique(np.geomspace(1, len(series[0].clips), 80).round()), []
        for evaluation in series:
            ranks = np.sort(getattr(evaluation, way).numpy())
            recalls = 100 * ranks.searchsorted(ks, "right") / len(ranks)
            seeds.append(dict(zip(ks.tolist(), recalls.tolist(), strict=True)))
        lines.append(Line.over_seeds(label_of(series), style, seeds))
    return chart(f"{title}, R@K in percent", "K", lines, logarithmic=True)


def _curves(all_series: Sequence[Series]) -> list[Chart | None]:
    loss_lines, merit_lines = [], []
    for style, series in enumerate(all_series):
        histories = [run.history() for run in runs_of(series)]
        kept, losses, merits = [history["best_epoch"] for history in histories], [], []
        every = 1 + max((len(history["epochs"]) for history in histories), default=0) // MOST_POINTS
        for history in histories:
            epochs = [row for row in history["epochs"] if row["epoch"] % every == 0 or row["epoch"] in kept]
            losses.append({row["epoch"]: row["loss"] for row in epochs if "loss" in row})
            merits.append({row["epoch"]: row["val"]["geomean"] for row in epochs if "val" in row})
        loss_lines.append(Line.over_seeds(label_of(series), style, losses, kept))
        merit_lines.append(Line.over_seeds(label_of(series), style, merits, kept))
    return [chart("Training loss", "epoch", loss_lines), chart("Validation geomean", "epoch", merit_lines)]
