"""The geometry of line charts. The template draws them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

LEFT, RIGHT, TOP, BOTTOM = 46, 428, 10, 230  # The plot's edges, in a view of 440 x 272.
TICKS = 5


class Line(NamedTuple):
    """`style` numbers the run, so that it looks the same in each chart. `mark` is the x of a point to ring."""

    name: str
    style: int
    points: Sequence[tuple[float, float]]
    mark: float | None = None


@dataclass(frozen=True)
class Chart:
    """The lines' points and marks, and the ticks' first values, are positions in the view."""

    title: str
    x_label: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def chart(title: str, x_label: str, lines: Sequence[Line], logarithmic: bool = False) -> Chart | None:
    """Of whole x values and of y values from zero up. None if no line has a point."""
    if not (lines := [line for line in lines if line.points]):
        return None
    xs, ys = zip(*(point for line in lines for point in line.points), strict=True)
    last, y_ticks = max(*xs, 2), _ticks(max(ys) or 1)
    if logarithmic:
        steps = (1, 2, 5) if last <= 2000 else (1,)
        x_ticks: list[float] = [step * 10**power for power in range(9) for step in steps if step * 10**power <= last]
    else:
        x_ticks = [tick for tick in _ticks(last) if tick <= last and tick == int(tick)]

    def across(x: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (math.log(x, last) if logarithmic else x / last), 1)

    def down(y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * y / y_ticks[-1], 1)

    placed = [
        line._replace(
            points=[(across(x), down(y)) for x, y in line.points], mark=None if line.mark is None else across(line.mark)
        )
        for line in lines
    ]
    return Chart(
        title, x_label, placed, [(across(x), f"{x:g}") for x in x_ticks], [(down(y), f"{y:g}") for y in y_ticks]
    )


def _ticks(highest: float) -> list[float]:
    """Round numbers from zero to at least `highest`."""
    unit = 10.0 ** math.floor(math.log10(highest / TICKS))
    step = next(factor * unit for factor in (1, 2, 5, 10, 20) if factor * unit * TICKS >= highest)
    return [index * step for index in range(math.ceil(highest / step) + 1)]
