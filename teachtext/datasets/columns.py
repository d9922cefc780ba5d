"""Recognise the columns of a captions file under the names that people give them."""

import re
from collections.abc import Sequence
from functools import lru_cache

# For each column: its own name, other names, and names that count only when there is nothing better.
NAMES = {
    "video": (
        "video",
        "video(id|name|path|file|filename)|file|filename|filepath|path|videos",
        "clip|clipid|clipname|vid|imageid|id|name",
    ),
    "caption": (r"captions?\d*", r"sentences?\d*|captiontext|encap", r"(description|text|query|desc)s?\d*"),
    "split": ("split", "splits|subset|partition|datasplit", "set"),
    "group": ("group", "group(id|name)"),
    "start": ("start", "(start|begin)(time)?(s|secs?|seconds)?"),
    "end": ("end", "(end|stop)(time)?(s|secs?|seconds)?"),
}
SPLIT_NAMES = {
    "": "",
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Columns:
    """The positions of the known columns in a header. There may be several captions, as in caption1, caption2."""

    def __init__(self, header: Sequence[str]) -> None:
        self.header = [name.strip() for name in header]
        plain = [re.sub(r"[\W_]+", "", name).casefold() for name in header]
        self.places: dict[str, list[int]] = {}
        for column, patterns in NAMES.items():
            matches = ([at for at, name in enumerate(plain) if re.fullmatch(pattern, name)] for pattern in patterns)
            self.places[column] = next(filter(None, matches), [])
        self.captions = self.places["caption"]
        self.complete = bool(self.places["video"] and self.captions)
        self._kinds = {re.sub(r"s?\d*$", "", plain[at]) for at in self.captions}

    def check(self) -> None:
        """Raise ValueError if a column is missing, or could be one of several."""
        if not self.complete:
            raise ValueError(f"there is no video or no caption among {', '.join(self.header)}. Use those two names")
        for column, places in self.places.items():
            if len(self._kinds if column == "caption" else places) > 1:
                found = " or ".join(self.header[at] for at in places)
                raise ValueError(f"the {column} could be {found}. Name only the one that you mean {column}")


# The number of a line or of a JSON record, its columns, and a cell for each.
Record = tuple[int, Columns, list[str]]


@lru_cache(maxsize=64)
def columns_of(header: tuple[str, ...]) -> Columns:
    return Columns(header)
