"""The results of `evaluate` as a table for a terminal, Markdown, LaTeX or CSV."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from teachtext.base.spreadsheets import csv_text
from teachtext.cli.tables import Figure, table

METRICS = ("R@1", "R@5", "R@10", "R@50", "MdR", "MnR", "geomean")
DIRECTIONS = {"t2v": "Text to video", "v2t": "Video to text"}
COUNTS = ("videos", "queries", "left_out")


class Row(NamedTuple):
    """A series of seeds, the zero-shot scorer or a paper. `figures` holds (mean, deviation) by direction and metric."""

    name: str
    seeds: int | None
    result: dict[str, Any]
    figures: dict[str, dict[str, tuple[float, float | None]]]


def rows_of(results: list[dict[str, Any]]) -> Iterator[Row]:
    def single(name: str, result: dict[str, Any]) -> Row:
        figures: Any = {way: {key: (own, None) for key, own in result.get(way, {}).items()} for way in DIRECTIONS}
        return Row(name, None, result, figures)

    for result in results:
        if (series := result["series"])["runs"][0] == result["run"]:
            figures = {way: {key: tuple(own.values()) for key, own in series[way].items()} for way in DIRECTIONS}
            betas = [own["qb_norm"] for own in results if own["run"] in series["runs"]]
            yield Row(series["name"], len(series["runs"]), {**result, "betas": betas}, figures)
            if paper := result["published"]:
                yield single(f"{paper['recipe']} (published)", paper)
    shown = [own["t2v"] for own in results if own["model"] == "zero-shot"]
    for zero_shot in (own["zero_shot"] for own in results):
        if zero_shot and zero_shot["t2v"] not in shown:
            shown.append(zero_shot["t2v"])
            yield single("(zero-shot)", zero_shot)


def _cells(rows: list[Row], way: str, counts: bool) -> tuple[list[str], list[list[Any]]]:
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
        columns["QB-Norm β"] = [_betas(row) for row in rows]
    differences = [row.result.get("difference") for row in rows]
    if way == "t2v" and (some := next(filter(None, differences), None)):
        columns[f"geomean less {some['against']} [95%]"] = [
            Figure("{value:+.1f} [{low:+.1f}, {high:+.1f}]".format(**own["geomean"])) if own else ""
            for own in differences
        ]
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def _figure(mean: float, deviation: float | None) -> Figure:
    return Figure(f"{mean:.1f}" if deviation is None else f"{mean:.1f} ± {deviation:.1f}")


def _betas(row: Row) -> str:
    betas = [f"{own:g}" if own else "off" for own in row.result.get("betas", ())]
    return "/".join(betas if len(set(betas)) > 1 else betas[:1])


def _terminal(rows: list[Row]) -> str:
    return "\n\n".join(f"{title}\n{table(*_cells(rows, way, counts=True))}" for way, title in DIRECTIONS.items())


def _markdown(rows: list[Row]) -> str:
    def line(cells: list[Any]) -> str:
        return "| " + " | ".join(str(cell).replace("_", r"\_") for cell in cells) + " |"

    parts = []
    for way, title in DIRECTIONS.items():
        header, body = _cells(rows, way, counts=False)
        rule = "|---|" + "--:|" * (len(header) - 1)
        parts.append("\n".join([_title(title, rows), "", line(header), rule, *map(line, body)]))
    return "\n\n".join(parts)


def _latex(rows: list[Row]) -> str:
    def line(cells: list[Any]) -> str:
        text = " & ".join(re.sub("[_%]", r"\\\g<0>", str(cell)) for cell in cells)
        return text.replace("±", r"$\pm$").replace("β", r"$\beta$") + r" \\"

    parts = []
    for way, title in DIRECTIONS.items():
        header, body = _cells(rows, way, counts=False)
        begin = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
        lines = [r"\hline", line(header), r"\hline", *map(line, body), r"\hline", r"\end{tabular}"]
        parts.append("\n".join([f"% {_title(title, rows)}", begin, *lines]))
    return "\n\n".join(parts)


def _title(direction: str, rows: list[Row]) -> str:
    return f"{direction}, {rows[0].result['split']} split"


def _csv(rows: list[Row]) -> str:
    """A line for each row and direction, with numbers unrounded."""
    header = ["run", "seeds", "dataset", "split", *COUNTS, "direction"]
    header += [f"{name}{part}" for name in METRICS for part in ("", " deviation")]
    header += ["qb_norm", "against", *(f"geomean difference{part}" for part in ("", " low", " high"))]
    lines = []
    for row, way in ((row, way) for way in DIRECTIONS for row in rows if row.figures[way]):
        line = [row.name, row.seeds, *(row.result.get(name) for name in ("dataset", "split", *COUNTS)), way]
        line += [own for name in METRICS for own in row.figures[way].get(name, (None, None))]
        if way == "t2v":
            difference = row.result.get("difference")
            line += [_betas(row), *([difference["against"], *difference["geomean"].values()] if difference else [])]
        lines.append(line + [None] * (len(header) - len(line)))
    return csv_text(header, lines).rstrip("\n")


FORMATS: dict[str, Callable[[list[Row]], str]] = {
    "table": _terminal,
    "markdown": _markdown,
    "latex": _latex,
    "csv": _csv,
}


def show_evaluation(results: list[dict[str, Any]], style: str = "table") -> str:
    return FORMATS[style](list(rows_of(results)))
