"""The results of `evaluate` as the rows and cells of a table, for any format to draw."""

from collections.abc import Iterator
from typing import Any, NamedTuple

METRICS = ("R@1", "R@5", "R@10", "R@50", "MdR", "MnR", "geomean")
DIRECTIONS = {"t2v": "Text to video", "v2t": "Video to text"}
COUNTS = ("videos", "queries", "left_out")


class Figure(str):
    """A number that is already written out."""


class Row(NamedTuple):
    """A series of seeds, the zero-shot scorer or a paper. `figures` holds (mean, deviation) by direction and metric."""

    name: str
    seeds: int | None
    result: dict[str, Any]
    figures: dict[str, dict[str, tuple[float, float | None]]]


def rows_of(results: list[dict[str, Any]]) -> Iterator[Row]:
    def single(name: str, result: dict[str, Any]) -> Row:
        figures: Any = {way: {key: (value, None) for key, value in result.get(way, {}).items()} for way in DIRECTIONS}
        return Row(name, None, result, figures)

    for result in results:
        if (series := result["series"])["runs"][0] == result["run"]:
            figures = {way: {key: tuple(spread.values()) for key, spread in series[way].items()} for way in DIRECTIONS}
            betas = [other["qb_norm"] for other in results if other["run"] in series["runs"]]
            yield Row(series["name"], len(series["runs"]), {**result, "betas": betas}, figures)
            if paper := result["published"]:
                yield single(f"{paper['recipe']} (published)", paper)
    shown = [other["t2v"] for other in results if other["model"] == "zero-shot"]
    for zero_shot in (other["zero_shot"] for other in results):
        if zero_shot and zero_shot["t2v"] not in shown:
            shown.append(zero_shot["t2v"])
            yield single("(zero-shot)", zero_shot)


def cells(rows: list[Row], way: str, counts: bool) -> tuple[list[str], list[list[Any]]]:
    """One direction's header and cells. A column that would say nothing is left out."""
    rows = [row for row in rows if row.figures[way]]
    columns: dict[str, list[Any]] = {"run": [row.name for row in rows]}
    if len({row.result["dataset"] for row in rows if "dataset" in row.result}) > 1:
        columns["dataset"] = [row.result.get("dataset", "") for row in rows]
    if any((row.seeds or 0) > 1 for row in rows):
        columns["seeds"] = [row.seeds or "" for row in rows]
    for name in ("split", *COUNTS) if counts else ("left_out",) * any(row.result.get("left_out") for row in rows):
        columns[name.replace("_", " ")] = [row.result.get(name, "") for row in rows]
    for name in METRICS:
        columns[name] = [_figure(*row.figures[way][name]) if name in row.figures[way] else "" for row in rows]
    if way == "t2v" and any(any(row.result.get("betas", ())) for row in rows):
        columns["QB-Norm β"] = [betas_of(row) for row in rows]
    differences = [row.result.get("difference") for row in rows]
    if way == "t2v" and (some := next(filter(None, differences), None)):
        columns[f"geomean less {some['against']} [95%]"] = [
            Figure("{value:+.1f} [{low:+.1f}, {high:+.1f}]".format(**difference["geomean"])) if difference else ""
            for difference in differences
        ]
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def _figure(mean: float, deviation: float | None) -> Figure:
    return Figure(f"{mean:.1f}" if deviation is None else f"{mean:.1f} ± {deviation:.1f}")


def betas_of(row: Row) -> str:
    betas = [f"{beta:g}" if beta else "off" for beta in row.result.get("betas", ())]
    return "/".join(betas if len(set(betas)) > 1 else betas[:1])
