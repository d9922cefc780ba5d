"""The results of `evaluate` as a table for a terminal, Markdown, LaTeX or CSV."""

import re
from collections.abc import Callable
from typing import Any

from teachtext.base.spreadsheets import csv_text
from teachtext.cli.tables import table
from teachtext.train.results import COUNTS, DIRECTIONS, METRICS, Row, betas_of, cells, rows_of


def _terminal(rows: list[Row]) -> str:
    return "\n\n".join(f"{title}\n{table(*cells(rows, way, counts=True))}" for way, title in DIRECTIONS.items())


def _markdown(rows: list[Row]) -> str:
    def line(row: list[Any]) -> str:
        return "| " + " | ".join(str(cell).replace("_", r"\_") for cell in row) + " |"

    parts = []
    for way, title in DIRECTIONS.items():
        header, body = cells(rows, way, counts=False)
        rule = "|---|" + "--:|" * (len(header) - 1)
        parts.append("\n".join([_title(title, rows), "", line(header), rule, *map(line, body)]))
    return "\n\n".join(parts)


def _latex(rows: list[Row]) -> str:
    def line(row: list[Any]) -> str:
        text = " & ".join(re.sub("[_%]", r"\\\g<0>", str(cell)) for cell in row)
        return text.replace("±", r"$\pm$").replace("β", r"$\beta$") + r" \\"

    parts = []
    for way, title in DIRECTIONS.items():
        header, body = cells(rows, way, counts=False)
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
        line += [figure for name in METRICS for figure in row.figures[way].get(name, (None, None))]
        if way == "t2v":
            difference = row.result.get("difference")
            line += [betas_of(row), *([difference["against"], *difference["geomean"].values()] if difference else [])]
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
