"""A table of results as a booktabs tabular."""

from collections.abc import Sequence
from typing import Any

from teachtext.cli.tables import printable
from teachtext.report.table import METRICS, MOMENT_METRICS, Figure

LOWER_IS_BETTER = ("MdR", "MnR")
ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "β": r"$\beta$",
        "†": r"$\dagger$",
    }
)


def latex_table(header: Sequence[str], body: Sequence[Sequence[Any]], footnote: str = "") -> str:
    """Each metric's best value on each dataset is bold."""
    rows = [[_written(cell) for cell in row] for row in body]
    for row, column in _best_cells(header, body):
        rows[row][column] = rf"\textbf{{{rows[row][column]}}}"
    numeric = [any(isinstance(cell, int | Figure) for cell in column) for column in zip(*body, strict=True)]
    sides = "".join("r" if is_numeric else "l" for is_numeric in numeric)
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", _line(list(map(_written, header))), r"\midrule"]
    lines += [*map(_line, rows), r"\bottomrule"]
    if footnote:
        lines.append(_line([rf"\multicolumn{{{len(header)}}}{{l}}{{\footnotesize {_written(footnote)}}}"]))
    return "\n".join([*lines, r"\end{tabular}"])


def _best_cells(header: Sequence[str], body: Sequence[Sequence[Any]]) -> list[tuple[int, int]]:
    """By the mean as it is printed, so that equal figures are all bold. A figure with no rival is not."""
    rivals: dict[tuple[str, int], dict[int, float]] = {}
    for row, cells in enumerate(body):
        dataset = cells[header.index("dataset")] if "dataset" in header else ""
        for column, (name, cell) in enumerate(zip(header, cells, strict=True)):
            if cell and name in (*METRICS, *MOMENT_METRICS):
                sign = -1 if name in LOWER_IS_BETTER else 1
                rivals.setdefault((dataset, column), {})[row] = sign * float(cell.split()[0])
    return [
        (row, column)
        for (_, column), values in rivals.items()
        for row, value in values.items()
        if len(values) > 1 and value == max(values.values())
    ]


def _written(cell: Any) -> str:
    text = printable(str(cell)).translate(ESCAPES)
    return text.replace("-", "$-$") if isinstance(cell, Figure) else text


def _line(cells: Sequence[str]) -> str:
    line = " & ".join(cells) + r" \\"
    return "{}" + line if line.startswith(("[", "*")) else line  # The line break before it would take these.
