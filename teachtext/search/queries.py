"""Check what a user asks. Nothing here imports torch, so a mistake is answered at once."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from numbers import Integral

from teachtext.base.errors import InputError
from teachtext.base.files import read_input, user_path

MAX_QUERY_CHARACTERS = 20_000
MAX_FILE_BYTES = 100 << 20
MAX_LINES = 1_000_000
STANDARD_INPUT = "-"
PICTURES = "pictures"  # All that the model reads of a video.
SOURCES = (PICTURES, "speech", "subtitles", "ocr", "captions", "paths")


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to search. `only` names sources, and `within` folders, videos or patterns. Empty means all.

    The page shows its errors too, so those of its filters name no option of the command.
    """

    top: int = 10
    qb_norm: bool = True
    windows: bool = True
    only: Sequence[str] = ()
    within: Sequence[str] = ()
    after: str | date | None = None
    before: str | date | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.top, Integral) or self.top < 1:
            raise InputError(f"--top is {self.top!r}. Ask for at least 1 result.")
        if unknown := [source for source in self.only if source not in SOURCES]:
            raise InputError(f"There is no source {unknown[0]!r}. Choose among: {', '.join(SOURCES)}.")
        first, end = self.days()
        if first >= end:
            raise InputError(f"No day is from {first} on and before {end}. Swap the two dates, or choose a later end.")

    @property
    def reads_pictures(self) -> bool:
        return not self.only or PICTURES in self.only

    @property
    def reads_words(self) -> bool:
        return set(self.only) != {PICTURES}

    def require_pictures(self) -> None:
        if not self.reads_pictures:
            raise InputError("What looks alike is found by pictures. Add them to the sources, or choose no source.")

    def days(self) -> tuple[date, date]:
        """The first day that passes, and the first that no longer does."""
        return _day(self.after) or date.min, _day(self.before) or date.max


def _day(given: str | date | None) -> date | None:
    """A month or a year stands for its first day."""
    if not given:
        return None
    if isinstance(given, date):
        return date(given.year, given.month, given.day)
    for form in ("%Y-%m-%d", "%Y-%m", "%Y"):
        with suppress(ValueError):
            return datetime.strptime(str(given).strip(), form).date()
    raise InputError(f"{given!r} is not a date. Write it as 2024-06-01, 2024-06 or 2024.")


def checked_query(query: str) -> str:
    """The query with single spaces, as captions have them."""
    if not isinstance(query, str):
        raise InputError(f"The query {query!r} is not text. Give a sentence, or a list of sentences.")
    query = " ".join(query.split())
    if not 0 < len(query) <= MAX_QUERY_CHARACTERS:
        raise InputError(f"The query has {len(query)} characters. Give a sentence of up to {MAX_QUERY_CHARACTERS}.")
    try:
        query.encode()
    except UnicodeError as error:
        raise InputError(f"The query {query[:80]!r} is not valid UTF-8. Type it again.") from error
    return query


def read_queries(file: str) -> list[str]:
    """The lines that are not empty, of a file or of standard input."""
    name = "Standard input" if file == STANDARD_INPUT else file
    data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1) if file == STANDARD_INPUT else _read_file(file)
    if len(data) > MAX_FILE_BYTES or data.count(b"\n") > MAX_LINES:
        raise InputError(
            f"{name} has more than {MAX_FILE_BYTES >> 20} MiB or {MAX_LINES:,} lines. "
            "Split the queries into several files."
        )
    try:
        lines = data.decode("utf-8-sig").splitlines()
    except UnicodeError as error:
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8, with one query on each line.") from error
    queries = []
    for number, line in enumerate(lines, 1):
        try:
            queries += [checked_query(line)] if line.strip() else []
        except InputError as error:
            raise InputError(f"{name}, line {number}: {error}") from error
    if not queries:
        raise InputError(f"{name} holds no query. Put one sentence on each line.")
    return queries


def _read_file(file: str) -> bytes:
    """A plain file, or a pipe that has a writer already, as the shell's <(...) does."""
    path = user_path(file)
    if not (path.is_fifo() or path.is_char_device()):
        return read_input(path, "a file of queries", MAX_FILE_BYTES)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:  # A plain open would wait for a writer.
        os.set_blocking(pipe.fileno(), True)
        data = pipe.read(MAX_FILE_BYTES + 1)
    if not data:
        raise InputError(f"{file} is a pipe, and nothing was written to it. Give a file, or pipe into --queries -.")
    return data
