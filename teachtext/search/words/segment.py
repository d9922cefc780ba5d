"""A segment of the word index: some items' lines, in one immutable safetensors file.

Its tensor "database" is a SQLite database. That is read into memory, so SQLite never locks or maps a file on NFS.
"""

import json
import re
import sqlite3
import weakref
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from teachtext.base.checksums import verify_checksum
from teachtext.base.errors import StorageError
from teachtext.base.files import FORMATS, KEY, UNIQUE, check_format, staged, unique_name
from teachtext.base.fingerprints import file_key
from teachtext.search.words.frequency import languages_of
from teachtext.search.words.tokens import index_terms, words
from teachtext.store.segment import Rows

SEGMENT_NAME = rf"{UNIQUE}-(?P<checksum>{KEY})\.safetensors"
# Lines that are further apart than this are not read as one passage. Rows without spans are timed by their middles.
MAX_PAUSE_SECONDS, MAX_STEP_SECONDS = 3.0, 8.0
LANGUAGE_SAMPLES, LANGUAGE_LINES = 200, 10
SCHEMA = """
    CREATE TABLE lines (text BLOB);
    CREATE VIRTUAL TABLE terms USING fts5(line, content='', columnsize=0, tokenize='ascii');
"""


class WordSegment:
    """Lines lie item by item, in order of time. `address` says which source and feature they are of.

    `spans` is (L, 2), and NaN for lines with no time. `joins` is (L,), and True where the next line continues this
    one. `vectors` is (L, D) with rows of length 1, and D is 0 if there are none. `pair_norms` is (L,): the length of
    the sum of a line's vector and the next one's. `lengths` is (L,): a line's number of words, infinite if unknown.
    """

    def __init__(self, address: str, tensors: dict[str, np.ndarray]) -> None:
        self.address, self._tensors = address, tensors
        about = json.loads(tensors["about"].tobytes())
        self.keys: list[str] = about["keys"]
        self.languages: list[str] = about["languages"]
        self.counts, self.spans, self.joins = tensors["counts"], tensors["spans"], tensors["joins"]
        self.vectors, self.pair_norms, self.lengths = tensors["vectors"], tensors["pair_norms"], tensors["lengths"]
        self._offsets = np.concatenate([[0], np.cumsum(self.counts)])

    @classmethod
    def build(cls, address: str, items: Mapping[str, Rows], exact: bool) -> Self:
        """Each item has at least one row. Without `exact`, the texts can be shown and not searched."""
        ordered = [_in_order(rows) for rows in items.values()]
        counts = np.array([len(rows.values) for rows in ordered])
        texts: list[str | None] = []
        for rows in ordered:
            texts += rows.words if rows.words else [None] * len(rows.values)
        spans = np.concatenate([_spans(rows) for rows in ordered]).astype(np.float32)
        vectors = np.concatenate([rows.values for rows in ordered], dtype=np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)
        longest_pauses = np.where(spans[:, 0] == spans[:, 1], MAX_STEP_SECONDS, MAX_PAUSE_SECONDS)
        joins = np.append(spans[1:, 0] - spans[:-1, 1] <= longest_pauses[:-1], False)
        joins[np.cumsum(counts) - 1] = False
        sampled = ordered[:: 1 + len(ordered) // LANGUAGE_SAMPLES]
        languages = languages_of([" ".join(rows.words[:LANGUAGE_LINES]) for rows in sampled if rows.words])
        about = json.dumps({"keys": list(items), "languages": sorted(languages)})
        tensors: dict[str, np.ndarray] = {
            "about": np.frombuffer(about.encode(), np.uint8),
            "counts": counts,
            "lengths": np.array([max(len(words(text)), 1) if text else np.inf for text in texts], np.float32),
            "spans": spans,
            "joins": joins,
            "vectors": vectors.astype(np.float16),
            "pair_norms": np.r_[np.linalg.norm(vectors[:-1] + vectors[1:], axis=1), 1].astype(np.float32),
            "database": np.frombuffer(_database(texts, exact), np.uint8),
        }
        return cls(address, tensors)

    @classmethod
    def open(cls, path: Path, fingerprints: Path) -> Self | None:
        """None if the file is damaged or gone."""
        name = re.fullmatch(SEGMENT_NAME, path.name)
        assert name
        try:
            verify_checksum(path, name["checksum"], fingerprints, remedy="")
        except StorageError:
            return None
        try:
            with safe_open(path, "np") as file:
                about = file.metadata() or {}
                check_format(int(about["format"]), "words", path)
                return cls(about["address"], {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        except SafetensorError, OSError, KeyError, ValueError:
            return None

    def save(self, folder: Path) -> Path:
        """Write a new file, and return its path."""
        temporary = folder / f".tmp-{unique_name()}"
        with staged(temporary) as unsynced:
            unsynced.write_bytes(save(self._tensors, {"format": str(FORMATS["words"]), "address": self.address}))
        return temporary.replace(folder / f"{unique_name()}-{file_key(temporary)}.safetensors")

    def rows(self, item: int) -> Rows:
        """An item as `build` takes it."""
        lines = self.lines(item)
        return Rows(self.vectors[lines], None, self.spans[lines], self.texts(lines) or None)

    def lines(self, item: int) -> range:
        return range(self._offsets[item], self._offsets[item + 1])

    def texts(self, lines: range) -> list[str]:
        """Empty for lines that were stored without their words."""
        query = "SELECT text FROM lines WHERE rowid >= ? AND rowid < ? ORDER BY rowid"
        found = self._connection.execute(query, (lines.start, lines.stop))
        return [text.decode("utf-8", "surrogatepass") for (text,) in found]

    def lines_with(self, alternatives: Sequence[str]) -> np.ndarray:
        """The lines that have any of these terms, or phrases of terms. A term has only letters and digits."""
        expression = " OR ".join(f'"{phrase}"' for phrase in alternatives)
        query = "SELECT group_concat(rowid) FROM terms WHERE terms MATCH ?"
        (found,) = self._connection.execute(query, (expression,)).fetchone()
        return np.fromstring(found or "", np.int64, sep=",")

    @cached_property
    def items(self) -> np.ndarray:
        """The position of each line's item."""
        return np.repeat(np.arange(len(self.keys), dtype=np.int32), self.counts)

    @cached_property
    def paragraphs(self) -> np.ndarray:
        """A number for each line, which lines share if they continue one another."""
        return np.concatenate([[0], np.cumsum(~self.joins[:-1])])

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        connection = sqlite3.connect(":memory:", check_same_thread=False, cached_statements=0)
        connection.deserialize(self._tensors["database"].data)
        weakref.finalize(self, connection.close)
        return connection


def _spans(rows: Rows) -> np.ndarray:
    if rows.spans is not None:
        return rows.spans
    if rows.times is not None:
        return np.stack([rows.times, rows.times], axis=1)
    return np.full((len(rows.values), 2), np.nan)


def _in_order(rows: Rows) -> Rows:
    if len(rows.values) == 1:
        return rows
    spans = _spans(rows)
    order = np.argsort(spans[:, 0], kind="stable")
    return Rows(rows.values[order], None, spans[order], rows.words and [rows.words[line] for line in order])


def _database(texts: Sequence[str | None], exact: bool) -> bytes:
    known = [(line, text) for line, text in enumerate(texts) if text is not None]
    connection = sqlite3.connect(":memory:")
    connection.executescript(SCHEMA)
    # A file's name may hold bytes that are not UTF-8, which SQLite refuses as text.
    encoded = ((line, text.encode("utf-8", "surrogatepass")) for line, text in known)
    connection.executemany("INSERT INTO lines (rowid, text) VALUES (?, ?)", encoded)
    if exact:
        terms = ((line, index_terms(text)) for line, text in known)
        connection.executemany("INSERT INTO terms (rowid, line) VALUES (?, ?)", terms)
    connection.commit()
    data = connection.serialize()
    connection.close()
    return data
