"""Keep the codes of a large index up to date, in immutable files beside its segments.

A shard holds the codes of some segments, and is of use for as long as all of those are in the index. It is trained
on its own vectors, so a library may drift as it grows.
"""

import json
import logging
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn.functional import pad
from tqdm import tqdm

from teachtext.base.checksums import verify_checksum
from teachtext.base.errors import StorageError
from teachtext.base.files import visible
from teachtext.base.progress import progress_bar
from teachtext.evaluate.generic import generic_sentences
from teachtext.retriever import Retriever
from teachtext.search.codes import Codes
from teachtext.search.columns import Block, Columns
from teachtext.search.index import SHARD_NAME, SMALL_BYTES, Index, retire
from teachtext.search.segment import IndexSegment, save_with_checksum

log = logging.getLogger(__name__)

# In bytes of the segments.
SHARD_BYTES = 2 << 30
UNCODED_BYTES = 64 << 20  # New videos are scored exactly until there are this many.

TRAINING_COLUMNS = 4096
COLUMNS_AT_ONCE = 1024


@dataclass(frozen=True)
class Shard:
    """`places` has the column of each code, counted as if the index had only these `segments`."""

    segments: list[IndexSegment]
    codes: Codes
    places: np.ndarray

    @classmethod
    def open(cls, path: Path, segments: dict[str, IndexSegment], memory: Path) -> Self | None:
        """Read it whole. None if it is damaged or gone, or needs a segment that is not among these."""
        name = re.fullmatch(SHARD_NAME, path.name)
        assert name
        try:
            verify_checksum(path, name["checksum"], memory, remedy="")
            with safe_open(path, "pt") as file:
                own = [segments[name] for name in json.loads(file.metadata()["segments"])]
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return cls(own, Codes.from_tensors(tensors), tensors["places"].numpy().copy())
        except StorageError, SafetensorError, OSError, RuntimeError, KeyError:  # faiss raises RuntimeError.
            return None

    def save(self, folder: Path, names: dict[IndexSegment, str]) -> Path:
        """`names` has the names of the segments' files."""
        about = {"segments": json.dumps([names[segment] for segment in self.segments])}
        return save_with_checksum(
            folder, "codes", {**self.codes.tensors(), "places": torch.from_numpy(self.places)}, about
        )

    def columns(self, columns: Columns) -> np.ndarray:
        """The column of each code."""
        return _positions(_blocks(self.segments, columns))[self.places]


@dataclass(frozen=True)
class Coder:
    """A column's vector is followed by its offset and its penalty, so that a query can subtract those."""

    retriever: Retriever
    columns: Columns
    penalties: Tensor

    def updated(self, index: Index) -> list[Shard]:
        """The index's shards, after making those that it lacks if its folder takes them."""
        names = {segment: segment.mapped[0].name for segment in index.segments if segment.mapped}
        free, shards = {name: segment for segment, name in names.items()}, {}
        paths = visible(index.folder, SHARD_NAME)
        for path in paths:
            if shard := Shard.open(path, free, self.retriever.cache.fingerprints):
                shards[path] = shard
                for segment in shard.segments:
                    del free[names[segment]]
        if index.bundled or not os.access(index.folder, os.W_OK):
            return list(shards.values())
        uncoded = [segment for segment in free.values() if segment.size >= SMALL_BYTES]  # Smaller ones get merged.
        made = []
        if _size(uncoded) > UNCODED_BYTES:
            # Smaller shards are made again with them, so that there are few, and each video is seldom coded again.
            for path in sorted(shards, key=lambda path: _size(shards[path].segments)):
                if _size(shards[path].segments) <= min(_size(uncoded), SHARD_BYTES / 2):
                    uncoded += shards.pop(path).segments
            made = self._stored(uncoded, index.folder, names)
        retire([path for path in paths if path not in shards], index.folder)
        return [*shards.values(), *made]

    def _stored(self, segments: list[IndexSegment], folder: Path, names: dict[IndexSegment, str]) -> list[Shard]:
        queries, shards = self._queries(), []
        count = sum(len(block.embedding[0]) for block in _blocks(segments, self.columns))
        with progress_bar("quantising the index", count, "vector") as bar:
            for group in _groups(segments):
                shards.append(self._shard(group, queries, bar))
                try:
                    shards[-1].save(folder, names)
                except (OSError, StorageError) as error:
                    log.warning("The index's codes cannot be saved (%s), so the next search makes them again.", error)
        return shards

    @torch.no_grad()
    def _queries(self) -> Tensor:
        """Like those to come: with and without the offsets."""
        retriever = self.retriever
        texts = [retriever.encode_generic(generic_sentences()), *([retriever.bank.texts] if retriever.bank else [])]
        queries = pad(torch.cat([retriever.model.text_vectors(text).cpu() for text in texts]), (0, 2), value=-1.0)
        queries[::2, -2] = 0
        return queries

    def _shard(self, segments: list[IndexSegment], queries: Tensor, bar: tqdm) -> Shard:
        blocks = _blocks(segments, self.columns)
        drawn = np.sort(np.random.default_rng(0).choice(_positions(blocks), TRAINING_COLUMNS))
        parts = [(block, drawn[(block.columns.start <= drawn) & (drawn < block.columns.stop)]) for block in blocks]
        sample = torch.cat([self._vectors(block, columns)[0] for block, columns in parts if len(columns)])
        codes, places, done = Codes.trained(sample, queries), [], 0
        for block in blocks:
            for start in range(block.columns.start, block.columns.stop, COLUMNS_AT_ONCE):
                columns = np.arange(start, min(start + COLUMNS_AT_ONCE, block.columns.stop))
                vectors, owners = self._vectors(block, columns)
                codes.add(vectors)
                places.append(done + owners.numpy().astype(np.int32))
                done += len(columns)
                bar.update(len(columns))
        return Shard(segments, codes, np.concatenate(places))

    @torch.no_grad()
    def _vectors(self, block: Block, columns: np.ndarray) -> tuple[Tensor, Tensor]:
        """Those of some of a block's columns, and the position of each one's column among these."""
        model, embedding = self.retriever.model, self.columns.gathered(columns)
        if block.kind == "whole":
            vectors, owners = model.peak_vectors(embedding)
        else:  # The frames of a window are scenes too, and so have their own vectors.
            vectors = model.video_vectors(embedding)
            owners = torch.arange(len(vectors), device=vectors.device)
        lowered = torch.stack([self.columns.offsets[columns], self.penalties[columns]], dim=1)
        return torch.cat([vectors, lowered[owners]], dim=1).cpu(), owners.cpu()


def _blocks(segments: Sequence[IndexSegment], columns: Columns) -> list[Block]:
    """Segment by segment, since their order in the index may change."""
    return [block for segment in segments for block in columns.blocks if block.segment is segment]


def _positions(blocks: Sequence[Block]) -> np.ndarray:
    return np.concatenate([np.arange(block.columns.start, block.columns.stop, dtype=np.int32) for block in blocks])


def _size(segments: Sequence[IndexSegment]) -> int:
    return sum(segment.size for segment in segments)


def _groups(segments: list[IndexSegment]) -> list[list[IndexSegment]]:
    """Of about the same size, so that threads which scan them finish together."""
    count = min(len(segments), math.ceil(_size(segments) / SHARD_BYTES))
    return [segments[first::count] for first in range(count)]
