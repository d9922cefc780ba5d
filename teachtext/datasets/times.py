"""Read the times of a caption: a start and an end, or a cell that holds spans."""

import re
from functools import lru_cache

from teachtext.datasets.columns import Columns

Span = tuple[float | None, float | None]

NO_TIME = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?|[.,]\d+)(e[+-]?\d\d?)?\s*(?:s|secs?|seconds)?")
RANGE = re.compile(rf"(?P<first>{CLOCK.pattern})(?:\s*(?:-->|-|\u2013|to|, |;)\s*|\s+)(?P<last>{CLOCK.pattern})")


@lru_cache(maxsize=4096)
def span(first: str, last: str) -> Span:
    """The seconds that two cells give. Either may be empty."""
    start, end = _seconds(first), _seconds(last)
    if end is not None and end <= (start or 0):
        raise ValueError(f"the end ({last.strip()}) is not after the start ({first.strip() or 0}). Correct the times")
    return start, end


def listed_spans(columns: Columns, cells: list[str]) -> list[Span]:
    """The spans in a record's `timestamps`, `relevant_windows` or the like, in seconds."""
    for at in columns.spans:
        if pairs := _pairs(cells[at].strip()):
            spans = [span(first, last) for first, last in pairs]
            fps = _seconds(cells[columns.place("fps")])
            if not fps or columns.plain[at] == "relevantwindows":
                return spans
            if _are_frames(pairs, spans, _seconds(cells[columns.place("duration")])):
                return [(round(int(first) / fps, 6), round(int(last) / fps, 6)) for first, last in pairs]
            return spans
    return []


def _pairs(cell: str) -> list[tuple[str, str]]:
    """The starts and ends in "[1, 2]", "[[1, 2], [5, 6]]" or "0:01-0:02". Other text, such as a date, has none."""
    if not cell.startswith(("[", "(")):
        match = RANGE.fullmatch(cell) if len(cell) < 100 else None
        return [(match["first"], match["last"])] if match else []
    pairs = []
    for part in re.split(r"[\])]", cell):
        times = re.findall(r"""[^\s,;'"\[(]+""", part)
        if len(times) == 2:
            pairs.append((times[0], times[1]))
        elif times:
            raise ValueError(f"{cell[:60]!r} is no span. Write [start, end] in seconds")
    return pairs


def _are_frames(pairs: list[tuple[str, str]], spans: list[Span], duration: float | None) -> bool:
    """Whether spans beside a frame rate count frames, as in TACoS. Raises ValueError if they could be either."""
    times = [time for pair in pairs for time in pair]
    if any(":" in time for time in times):
        return False
    whole = all(time.isdecimal() for time in times)
    fit_as_seconds = duration is not None and all((end or 0) <= duration + 1 for _, end in spans)
    if whole == fit_as_seconds:
        raise ValueError(
            f"{times[0]} to {times[1]} could be frames or seconds. For frames, give whole numbers and an fps but no "
            "duration. For seconds, remove the fps"
        )
    return whole


def _seconds(cell: str) -> float | None:
    if len(cell) < 20 and cell.replace(".", "", 1).isdecimal():
        return float(cell)
    value = cell.strip().casefold()
    if value in NO_TIME:
        return None
    clock = CLOCK.fullmatch(value) if len(value) <= 40 else None
    if not clock or re.match(r"[1-9]\d{0,2},\d{3}(?!\d)", value):
        raise ValueError(f"{cell[:60]!r} is not a clear time. Write seconds as 1234.5, or a clock time as 0:20:34.5")
    hours, minutes, seconds, exponent = clock.groups("")
    return round(3600 * int(hours or 0) + 60 * int(minutes or 0) + float(seconds.replace(",", ".") + exponent), 6)
