"""An index as the columns of one score matrix: first every stored video, then their windows, then their scenes."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from teachtext.batches.tensors import Memory
from teachtext.evaluate.hubness import Hubness
from teachtext.models.base import Embedding
from teachtext.retriever import Retriever
from teachtext.search.segment import RANKED, IndexSegment

Scorer = Callable[[Embedding], Tensor]  # From videos to the (Q, V) scores of some queries.
GATHERED_AT_ONCE = 256  # So few that their copy is scored from the processor's cache.


class Block(NamedTuple):
    """One segment's columns of one kind."""

    segment: IndexSegment
    kind: str
    columns: slice
    embedding: Embedding


class Columns:
    """A video is known by its position among the stored ones, which is also its first column.

    `live` maps each wanted key to that position. A video that is not wanted, or is stored twice, scores -inf.
    `owners` has each column's video, and `offsets` what the bank lowers it by.
    """

    def __init__(
        self, retriever: Retriever, segments: Sequence[IndexSegment], wanted: set[str], memory: Memory
    ) -> None:
        self._segments, self._device = segments, memory.device
        self._firsts = [0, *accumulate(len(segment.keys) for segment in segments)]
        self.keys = [key for segment in segments for key in segment.keys]
        self.live = {key: video for video, key in reversed(list(enumerate(self.keys))) if key in wanted}
        self.is_live = torch.zeros(len(self.keys), dtype=torch.bool)
        self.is_live[list(self.live.values())] = True
        self.blocks: list[Block] = []
        self._ends: dict[str, np.ndarray] = {}
        owners, hubs, width = [], [], 0
        for kind in RANKED:
            counts = np.concatenate([segment.counts(kind).numpy() for segment in segments])
            self._ends[kind] = width + np.concatenate([[0], counts.cumsum()])
            for segment, first in zip(segments, self._firsts, strict=False):
                if embedding := segment.embedding(kind):
                    columns = slice(width, width + len(embedding[0]))
                    self.blocks.append(Block(segment, kind, columns, tuple(map(memory.place, embedding))))
                    width = columns.stop
                    owners.append(first + segment.owners(kind))
                    if retriever.bank:
                        hubs.append(segment.hubness(kind, self.is_live[owners[-1]], retriever))
        self._starts = [block.columns.start for block in self.blocks]
        self.owners = torch.cat(owners).to(self._device)
        self.scene_counts = np.diff(self._ends["scene"])
        self._dead = (~self.is_live.to(self._device)[self.owners]).nonzero()[:, 0]
        self.offsets = torch.cat([own.offsets for own in hubs]) if hubs else torch.zeros(width, device=self._device)
        self._hubs: dict[bool, Hubness] = {}
        if retriever.beta:
            without_scenes = hubs[: sum(block.kind != "scene" for block in self.blocks)]
            self._hubs = {True: Hubness.join(without_scenes), False: Hubness.join(hubs[: len(segments)])}

    def hubs(self, windows: bool) -> Hubness | None:
        """Under QB-Norm, that of the first columns, which say where it applies: whole videos, and `windows` too."""
        return self._hubs.get(windows)

    def scores(self, scorer: Scorer) -> Tensor:
        """(Q, columns)"""
        parts = [scorer(tuple(part.to(self._device) for part in block.embedding)) for block in self.blocks]
        return torch.cat(parts, dim=1).index_fill_(1, self._dead, -torch.inf)

    def scores_in(self, scorer: Scorer, columns: slice) -> Tensor:
        """One query's scores of some neighbouring columns of one block."""
        if columns.start == columns.stop:
            return torch.empty(0, device=self._device)
        block = self.blocks[bisect_right(self._starts, columns.start) - 1]
        rows = slice(columns.start - block.columns.start, columns.stop - block.columns.start)
        return scorer(tuple(part[rows].to(self._device) for part in block.embedding))[0]

    def scores_at(self, scorer: Scorer, columns: np.ndarray) -> Tensor:
        """One query's scores of any columns, which are in rising order."""
        scores = [torch.empty(0, device=self._device)]
        for own in np.split(columns, columns.searchsorted([self._ends[kind][0] for kind in RANKED[1:]])):
            for start in range(0, len(own), GATHERED_AT_ONCE):
                scores.append(scorer(self.gathered(own[start : start + GATHERED_AT_ONCE]))[0])
        return torch.cat(scores)

    def gathered(self, columns: np.ndarray) -> Embedding:
        """The embedding of some columns of one kind, which are in rising order."""
        numbers, firsts = np.unique(np.searchsorted(self._starts, columns, "right") - 1, return_index=True)
        parts = []
        for number, own in zip(numbers, np.split(columns, firsts[1:]), strict=True):
            block = self.blocks[number]
            rows = torch.from_numpy(own - block.columns.start)
            parts.append([part.index_select(0, rows.to(part.device)).to(self._device) for part in block.embedding])
        return tuple(torch.cat(pieces) for pieces in zip(*parts, strict=True))

    def of(self, video: int, kind: str) -> slice:
        """A video's columns of one kind."""
        return slice(*self._ends[kind][video : video + 2].tolist())

    def end_of(self, kind: str) -> int:
        """The number of columns of this kind and those before it."""
        return int(self._ends[kind][-1])

    def locate(self, video: int) -> tuple[IndexSegment, int]:
        """The segment that stores a video, and its position there."""
        number = bisect_right(self._firsts, video) - 1
        return self._segments[number], video - self._firsts[number]
