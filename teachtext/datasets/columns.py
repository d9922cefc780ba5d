"""Recognise the columns of a captions file under the names that people give them."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from teachtext.datasets.split_words import plain

PART = "(t|time|timestamps?|segment|span|moment)?"
SECONDS = "(time|timestamp)?(s|secs?|seconds)?"
# For each column: its own name, other names, and names that count only when there is nothing better.
NAMES = {
    "video": (
        "video",
        "video(id|name|path|file|filename)|file|filename|filepath|path|videos",
        "clip|clipid|clipname|vid|vidname|imageid|id|name",
    ),
    "caption": (r"captions?\d*", r"sentences?\d*|captiontext|encap", r"(description|text|query|desc)s?\d*"),
    "split": ("split", "splits|subset|partition|datasplit", "set", "(data|dataset)?split(name|label)?"),
    "group": ("group", "group(id|name)"),
    "start": ("start", "(start|begin)(time)?(s|secs?|seconds)?", f"{PART}(start|begin){SECONDS}"),
    "end": ("end", "(end|stop)(time)?(s|secs?|seconds)?", f"{PART}(end|stop){SECONDS}"),
    "spans": ("(timestamp|relevantwindow|window|segment|span|moment|interval|timerange|timespan)s?|time|ts",),
    "fps": ("fps|framerate",),
    "duration": ("duration",),
}
SINGLE = ("video", "split", "group", "start", "end")
LINES_ABOVE_HEADER = 50


class Columns:
    """The positions of the known columns in a header. There may be several captions, as in caption1, caption2.

    `unit` is what the records' numbers count. `split` is the one that their sheet or list is named after.
    `labels` tell apart the columns whose headers are blank or alike.
    """

    def __init__(self, header: Sequence[str], unit: str = "line", split: str = "") -> None:
        self.header, self.unit, self.split = [name.strip() for name in header], unit, split
        self.plain = [plain(name) for name in header]
        counts = Counter(self.header)
        self.labels = [name if name and counts[name] == 1 else f"{name}#{at}" for at, name in enumerate(self.header, 1)]
        self.places = {column: self._find(patterns) for column, patterns in NAMES.items()}
        self.captions = self.places["caption"]
        self.complete = bool(self.places["video"] and self.captions)
        self.has_bounds = bool(self.places["start"] or self.places["end"])
        self.spans = [] if self.has_bounds else self.places["spans"]
        self.known = {at for column in ("caption", *SINGLE) for at in self.places[column]}

    def _find(self, patterns: Sequence[str]) -> list[int]:
        for pattern in patterns:
            if places := [at for at, name in enumerate(self.plain) if re.fullmatch(pattern, name)]:
                return places
        return []

    def place(self, column: str) -> int:
        """A column's position, or -1 if the header lacks it."""
        return self.places[column][0] if self.places[column] else -1

    def check(self) -> None:
        """Raise ValueError if a column is missing, or could be one of several."""
        if not self.complete:
            raise ValueError(f"there is no video or no caption among {', '.join(self.header)}. Use those two names")
        unclear = [column for column in SINGLE if len(self.places[column]) > 1]
        if len({re.sub(r"s?\d*$", "", self.plain[at]) for at in self.captions}) > 1:
            unclear.append("caption")
        if unclear:
            found = " or ".join(self.header[at] for at in self.places[unclear[0]])
            raise ValueError(f"the {unclear[0]} could be {found}. Name only the one that you mean {unclear[0]}")


# The number of a line, a row or a JSON record, its columns, and a cell for each.
Record = tuple[int, Columns, list[str]]


@lru_cache(maxsize=64)
def columns_of(keys: tuple[str, ...], split: str = "") -> Columns:
    """The columns of a record that has these keys."""
    return Columns(keys, "record", split)
