"""The results of `evaluate` as a table for a terminal, Markdown, LaTeX or CSV."""

import textwrap
from typing import Any

from teachtext.base.spreadsheets import csv_text
from teachtext.cli.latex import latex_table
from teachtext.cli.tables import printable, table
from teachtext.report.table import (
    COUNTS,
    DIRECTIONS,
    DUAL_SOFTMAX,
    METRICS,
    MOMENT_METRICS,
    Row,
    cells,
    explain_corrections,
    rows_of,
    too_few_videos,
)

FORMATS = ("table", "markdown", "latex", "csv")


def show_evaluation(results: list[dict[str, Any]], style: str = "table") -> str:
    rows = list(rows_of(results))
    if style == "csv":
        return _csv(rows)
    parts = []
    mark = DUAL_SOFTMAX if any(result["dual_softmax"] for result in results) else ""
    for way, title in _tables(rows).items():
        header, body = cells(rows, way, all_counts=style == "table" and way in DIRECTIONS)
        caption = f"{title}, {results[0]['split']} split. {too_few_videos(results)}".strip().removesuffix(".")
        if style == "table":
            parts.append(f"{title}\n{table(header, body)}\n{mark}".rstrip())
        elif style == "markdown":
            parts.append(f"{caption}\n\n{table(header, body, 'pipe')}\n\n{mark}".rstrip().replace("_", r"\_"))
        else:
            parts.append(f"% {printable(caption)}\n{latex_table(header, body, mark)}")
    if note := explain_corrections(results):
        parts.append(textwrap.indent(textwrap.fill(note, 110), "% " if style == "latex" else ""))
    return "\n\n".join(parts)


def _tables(rows: list[Row]) -> dict[str, str]:
    """The title of each table, by its key in the results."""
    if any(row.figures.get("moments") for row in rows):
        return {**DIRECTIONS, "moments": "Moments in a caption's own video"}
    return DIRECTIONS


def _csv(rows: list[Row]) -> str:
    """A line for each row and direction, with numbers unrounded."""
    header = ["run", "seeds", "dataset", "split", *COUNTS, "direction"]
    header += [f"{name}{part}" for name in METRICS for part in ("", " deviation")]
    header += ["qb_norm", "against", "geomean difference", "geomean difference low", "geomean difference high"]
    header += ["clips", "too_few_videos", "dual_softmax", "saw_test_queries"]
    if "moments" in _tables(rows):
        header += [f"{name}{part}" for name in MOMENT_METRICS for part in ("", " deviation")]
    lines = []
    for way in _tables(rows):
        for row in (row for row in rows if row.figures.get(way)):
            line = {**row.result, "run": row.name, "seeds": row.seeds, "direction": way, "qb_norm": None}
            for name, (mean, deviation) in row.figures[way].items():
                line |= {name: mean, f"{name} deviation": deviation}
            if way == "t2v":
                line["qb_norm"] = "/".join(row.corrections)
            if way == "t2v" and (difference := row.result.get("difference")):
                value, low, high = difference["geomean"].values()
                line |= {"against": difference["against"], "geomean difference": value}
                line |= {"geomean difference low": low, "geomean difference high": high}
            lines.append([line.get(name) for name in header])
    return csv_text(header, lines).rstrip("\n")
