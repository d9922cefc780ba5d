"""The geometry of line charts. The template draws them as SVG."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

LEFT, RIGHT, TOP, BOTTOM = 46, 428, 10, 230  # The plot's edges, in a view of 440 x 272.
TICKS = 5
MARKERS = 3

Point = tuple[float, float]


class Line(NamedTuple):
    """`style` numbers the series, so that it looks the same in each chart.

    `band` is the outline of its seeds' range, `rings` are points to ring, and `chart` adds the `markers`.
    """

    name: str
    style: int
    points: Sequence[Point]
    band: Sequence[Point] = ()
    rings: Sequence[Point] = ()
    markers: Sequence[Point] = ()

    @classmethod
    def over_seeds(
        cls, name: str, style: int, seeds: Sequence[Mapping[Any, float]], ringed: Iterable[float | None] = ()
    ) -> Line:
        """The mean of the seeds' y at each x. `ringed` has an x for each seed."""
        ys = {x: [seed[x] for seed in seeds if x in seed] for x in sorted({x for seed in seeds for x in seed})}
        band = [(x, min(ys[x])) for x in ys] + [(x, max(ys[x])) for x in reversed(ys)]
        rings = [(x, seed[x]) for seed, x in zip(seeds, ringed, strict=False) if x is not None and x in seed]
        return cls(name, style, [(x, fmean(ys[x])) for x in ys], band if len(seeds) > 1 else (), rings)


@dataclass(frozen=True)
class Chart:
    """All the lines' points, and the ticks' first values, are positions in the view."""

    title: str
    x_label: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def chart(title: str, x_label: str, lines: Sequence[Line], logarithmic: bool = False) -> Chart | None:
    """Of whole x values and of y values from zero up. None if no line has a point."""
    if not (lines := [line for line in lines if line.points]):
        return None
    xs, ys = zip(*(point for line in lines for point in (*line.points, *line.band)), strict=True)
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

    def place(points: Sequence[Point]) -> list[Point]:
        return [(across(x), down(y)) for x, y in points]

    placed = []
    for index, line in enumerate(lines):
        points = place(line.points)
        markers = _markers(points, (index + 0.5) / len(lines))
        placed.append(Line(line.name, line.style, points, place(line.band), place(line.rings), markers))
    return Chart(
        title, x_label, placed, [(across(x), f"{x:g}") for x in x_ticks], [(down(y), f"{y:g}") for y in y_ticks]
    )


def _markers(points: Sequence[Point], shift: float) -> list[Point]:
    """Evenly along a line, and shifted by a share of their spacing, so that those of equal lines all show."""
    xs, ys = zip(*points, strict=True)
    at = xs[0] + (xs[-1] - xs[0]) * (np.arange(MARKERS) + shift) / MARKERS
    return list(zip(at.round(1).tolist(), np.interp(at, xs, ys).round(1).tolist(), strict=True))


def _ticks(highest: float) -> list[float]:
    """Round numbers from zero to at least `highest`."""
    unit = 10.0 ** math.floor(math.log10(highest / TICKS))
    step = next(factor * unit for factor in (1, 2, 5, 10, 20) if factor * unit * TICKS >= highest)
    return [index * step for index in range(math.ceil(highest / step) + 1)]
