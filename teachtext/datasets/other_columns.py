"""Look through the columns that a captions file has besides the known ones, so that no split or time is dropped."""

import logging
import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from teachtext.base.errors import InputError, some
from teachtext.datasets.columns import Columns
from teachtext.datasets.split_words import looks_like_split, plain, split_named

log = logging.getLogger(__name__)

SAMPLE = 20  # Distinct values that are kept of a column. A column of splits has fewer.
MAY_HOLD_SPLITS = re.compile("split|subset|partition|phase|fold(?!er)|stage|usage|^mode$|train.*test")
FLAGS = {"0", "1", "0.0", "1.0", "true", "false", "yes", "no", "y", "n", "x"}

TIME_UNIT = "frame|time|stamp|code|tc|ms|milli|sec|min|pts|idx|index|pos|offset|num|number|no|id|in|at|s|onds|utes|f"
BOUND = f"(clip|segment|span|event|action|caption|t|{TIME_UNIT})*(start|begin|end|stop)({TIME_UNIT})*"
HOLDS_TIMES = re.compile(f"{BOUND}|timestamps?|timecodes?|relevantwindows?|onset")
MAY_HOLD_TIMES = re.compile(".*(time|stamp|window|segment|span|frame)s?|from|to|in|out|offset|t[01s]?|sec|seconds?")
# Neither a date, nor the nine or more digits of the seconds since 1970.
TIME = re.compile(r"\d{1,8}([:.,;]\d+)*\s*(m?s)?")
LIST_OF_TIMES = re.compile(r"""[\[(][\[(\s'"]*\d""")

# The position of a column, and the values that were seen in it.
Watched = list[tuple[int, set[str]]]


class OtherColumns:
    """A sample of each unknown column's values: from the rows that have no split, and from those with no times."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unsplit: dict[str, set[str]] = defaultdict(set)
        self._untimed: dict[str, set[str]] = defaultdict(set)

    def watched(self, columns: Columns) -> tuple[Watched, Watched]:
        """What to `sample` of a row that has no split, and of one that has no times."""
        others = [(at, name) for at, name in enumerate(columns.labels) if at not in columns.known]
        for_splits = [(at, self._unsplit[name]) for at, name in others]
        for_times = [(at, self._untimed[name]) for at, name in others if may_hold_times(columns.plain[at])]
        return for_splits, [] if columns.has_bounds else for_times

    def split_column(self) -> str | None:
        """The label of the column whose values are splits. One that only seems to state them is an error."""
        found = [name for name, values in self._unsplit.items() if self._holds_splits(name, _filled(values))]
        if len(found) > 1:
            raise InputError(f"{self._path}: the split could be {' or '.join(found)}. Name the one you mean split.")
        return found[0] if found else None

    def _holds_splits(self, name: str, values: list[str]) -> bool:
        if not values:
            return False
        if all(map(split_named, values)):
            return True
        hinted = bool(MAY_HOLD_SPLITS.search(plain(name)))
        alike = {plain(value) for value in values if looks_like_split(value)}
        # One such word among others is no sign: "train" is also a category of videos.
        partly_splits = len(alike) >= (1 if hinted else 2) and len(values) < SAMPLE
        flags = looks_like_split(name) and all(value.casefold() in FLAGS for value in values)
        if partly_splits or flags or len(alike) == len(values):
            raise InputError(
                f"{self._path}: the column {name!r} seems to state a split, but holds {some(values)}. Give a column "
                "split with train, val or test in every row, or remove this one."
            )
        if hinted:
            log.warning(
                "%s: the column %r (%s) does not say which videos are for testing. To choose them, give a column "
                "split with train, val or test.",
                *(self._path, name, some(values)),
            )
        return False

    def check_times(self) -> None:
        """Refuse times that were not read, and name the columns that may have held some."""
        for name, values in self._untimed.items():
            lists = [value for value in _filled(values) if LIST_OF_TIMES.match(value)]
            times = lists or [value for value in _filled(values) if TIME.fullmatch(value)]
            if not times:
                continue
            message = (
                f"{self._path}: the column {name!r} seems to hold times, such as {times[0][:40]}, in a form that is "
                "not read. Give the columns start and end in seconds, or rename it if captions describe whole videos."
            )
            if lists or HOLDS_TIMES.fullmatch(plain(name)):
                raise InputError(message)
            log.warning("%s", message)


@lru_cache(maxsize=256)
def may_hold_times(plain_name: str) -> bool:
    if re.fullmatch("(n|num|total|numberof)(frames|segments)", plain_name):
        return False
    return bool(HOLDS_TIMES.fullmatch(plain_name) or MAY_HOLD_TIMES.fullmatch(plain_name))


def sample(watched: Watched, cells: list[str]) -> None:
    for at, values in watched:
        if len(values) <= SAMPLE:
            values.add(cells[at])


def _filled(values: set[str]) -> list[str]:
    return sorted(filter(None, map(str.strip, values)))
