"""Check what a user asks. Nothing here imports torch, so a mistake is answered at once."""

import os
import sys

from teachtext.base.errors import InputError
from teachtext.base.files import read_input, user_path

MAX_QUERY_CHARACTERS = 20_000
MAX_FILE_BYTES = 100 << 20
MAX_LINES = 1_000_000
STANDARD_INPUT = "-"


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
