"""The results of `evaluate` as the rows and cells of a table, for any format to draw."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

METRICS = ("R@1", "R@5", "R@10", "R@50", "MdR", "MnR", "geomean")
DIRECTIONS = {"t2v": "Text to video", "v2t": "Video to text"}
COUNTS = ("videos", "queries", "left_out")

Result = Mapping[str, Any]


class Figure(str):
    """A number that is already written out."""


class Row(NamedTuple):
    """A series of seeds, the zero-shot scorer or a paper. `figures` holds (mean, deviation) by direction and metric."""

    name: str
    result: Result
    figures: dict[str, dict[str, tuple[float, float | None]]]
    seeds: int | None = None
    betas: str = ""  # QB-Norm's, for each seed unless all are the same.


def rows_of(results: Sequence[Result]) -> Iterator[Row]:
    for result in results:
        series = result["series"]
        if series["runs"][0] == result["run"]:
            yield _series_row(result, [other["qb_norm"] for other in results if other["run"] in series["runs"]])
            if paper := result["published"]:
                yield _single_row(f"{paper['recipe']} (published)", paper)
    shown = [
        result["t2v"] for result in results if result["zero_shot"] and result["model"] == result["zero_shot"]["model"]
    ]
    for zero_shot in (result["zero_shot"] for result in results):
        if zero_shot and zero_shot["t2v"] not in shown:
            shown.append(zero_shot["t2v"])
            yield _single_row(f"({zero_shot['model']})", zero_shot)


def _series_row(result: Result, betas: list[float | None]) -> Row:
    series, figures = result["series"], {}
    for way in DIRECTIONS:
        figures[way] = {name: (spread["mean"], spread["deviation"]) for name, spread in series[way].items()}
    written = [f"{beta:g}" if beta else "off" for beta in betas]
    return Row(series["name"], result, figures, len(betas), "/".join(written if len(set(written)) > 1 else written[:1]))


def _single_row(name: str, result: Result) -> Row:
    return Row(
        name, result, {way: {key: (value, None) for key, value in result.get(way, {}).items()} for way in DIRECTIONS}
    )


def cells(rows: list[Row], way: str, all_counts: bool) -> tuple[list[str], list[list[Any]]]:
    """One direction's header and cells. A column that would say nothing is left out."""
    rows = [row for row in rows if row.figures[way]]

    def column(name: str) -> list[Any]:
        return [row.result.get(name, "") for row in rows]

    columns: dict[str, list[Any]] = {"run": [row.name for row in rows]}
    if len(set(column("dataset")) - {""}) > 1:
        columns["dataset"] = column("dataset")
    if any((row.seeds or 0) > 1 for row in rows):
        columns["seeds"] = [row.seeds or "" for row in rows]
    if all_counts:
        columns["split"] = column("split")
    columns["videos"] = column("videos")
    if column("clips") != column("videos"):
        columns["clips"] = column("clips")
    if all_counts:
        columns["queries"] = column("queries")
    if all_counts or any(column("left_out")):
        columns["left out"] = column("left_out")
    for name in METRICS:
        columns[name] = [_figure(*row.figures[way][name]) if name in row.figures[way] else "" for row in rows]
    if way == "t2v" and any(row.betas not in ("", "off") for row in rows):
        columns["QB-Norm β"] = [row.betas for row in rows]
    if way == "t2v" and (difference := next(filter(None, column("difference")), None)):
        columns[f"geomean less {difference['against']} [95%]"] = list(map(_interval, column("difference")))
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def too_few_videos(results: Sequence[Result]) -> str:
    """A warning if some gallery is too small for its figures to mean anything."""
    if not (sizes := [result["videos"] for result in results if result["too_few_videos"]]):
        return ""
    return (
        f"These figures mean little: among only {min(sizes)} videos, even random weights score high. "
        "Put more captioned videos in this split."
    )


def _figure(mean: float, deviation: float | None) -> Figure:
    return Figure(f"{mean:.1f}" if deviation is None else f"{mean:.1f} ± {deviation:.1f}")


def _interval(difference: Result | None) -> str:
    return Figure("{value:+.1f} [{low:+.1f}, {high:+.1f}]".format(**difference["geomean"])) if difference else ""
