"""An index as the columns of one score matrix: first every stored video, then their windows, then their scenes."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from teachtext.evaluate.hubness import Hubness
from teachtext.models.base import Embedding
from teachtext.models.embedded import select
from teachtext.retriever import Retriever
from teachtext.search.segment import RANKED, IndexSegment

Scorer = Callable[[Embedding], Tensor]  # From videos to the (Q, V) scores of some queries.


class Columns:
    """A video is known by its position among the stored ones, which is also its first column.

    `live` maps each wanted key to that position. A video that is not wanted, or is stored twice, scores -inf.
    """

    def __init__(self, retriever: Retriever, segments: Sequence[IndexSegment], wanted: set[str]) -> None:
        self._segments, self._device = segments, retriever.memory.device
        self._firsts = [0, *accumulate(len(segment.keys) for segment in segments)]
        self.keys = [key for segment in segments for key in segment.keys]
        self.live = {key: video for video, key in reversed(list(enumerate(self.keys))) if key in wanted}
        is_live = torch.zeros(len(self.keys), dtype=torch.bool)
        is_live[list(self.live.values())] = True
        self._blocks: list[Embedding] = []
        self._ends: dict[str, Tensor] = {}
        owners, hubs, width = [], [], 0
        for kind in RANKED:
            counts = torch.cat([segment.counts(kind) for segment in segments])
            self._ends[kind] = width + torch.cat([counts.new_zeros(1), counts.cumsum(0)])
            width += int(counts.sum())
            for segment, first in zip(segments, self._firsts, strict=False):
                if embedding := segment.embedding(kind):
                    self._blocks.append(tuple(map(retriever.memory.place, embedding)))
                    owners.append(first + segment.owners(kind))
                    if retriever.bank:
                        hubs.append(segment.hubness(kind, is_live[owners[-1]], retriever))
        self.owners = torch.cat(owners).to(self._device)
        self.scene_counts = self._ends["scene"].diff()
        self._dead = (~is_live.to(self._device)[self.owners]).nonzero()[:, 0]
        self._hubs: dict[bool, Hubness] = {}
        if hubs:
            self._offsets = torch.cat([own.offsets for own in hubs])
            without_scenes = hubs[: len(hubs) - sum(bool(segment.embedding("scene")) for segment in segments)]
            self._hubs = {True: Hubness.join(without_scenes), False: Hubness.join(hubs[: len(segments)])}

    def scores(self, scorer: Scorer) -> Tensor:
        """(Q, columns)"""
        parts = [scorer(tuple(part.to(self._device) for part in block)) for block in self._blocks]
        return torch.cat(parts, dim=1).index_fill_(1, self._dead, -torch.inf)

    def without_hubs(self, scores: Tensor, windows: bool) -> Tensor:
        """Scores after the bank's correction. Whole videos, and `windows` if they count, say where it applies."""
        if not self._hubs:
            return scores
        hubs = self._hubs[windows]
        return scores - self._offsets * hubs.applies(scores[:, : len(hubs.offsets)])

    def of(self, video: int, kind: str) -> slice:
        """A video's columns of one kind."""
        return slice(*self._ends[kind][video : video + 2].tolist())

    def locate(self, video: int) -> tuple[IndexSegment, int]:
        """The segment that stores a video, and its position there."""
        number = bisect_right(self._firsts, video) - 1
        return self._segments[number], video - self._firsts[number]

    def wholes(self, videos: Sequence[int]) -> Embedding:
        """The embedding of these whole videos, which are in rising order."""
        parts = []
        for block, first, end in zip(self._blocks, self._firsts, self._firsts[1:], strict=False):
            if own := [video - first for video in videos if first <= video < end]:
                parts.append(select(block, torch.tensor(own, device=self._device)))
        return tuple(torch.cat(pieces) for pieces in zip(*parts, strict=True))
