"""Clips of one video that share footage. They are never each other's negatives, in a loss or in the ranks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from teachtext.datasets.dataset import Clip


@dataclass(frozen=True)
class Overlaps:
    """The (V,) spans of some clips in seconds, and their groups: clips that overlap, directly or through others."""

    starts: Tensor
    ends: Tensor
    groups: Tensor
    group_count: int

    @classmethod
    def find(cls, clips: Sequence[Clip], videos: Sequence[str], device: torch.device) -> Self | None:
        """`videos` tells the clips' videos apart. None if no two clips overlap."""
        if len(set(videos)) == len(videos):
            return None
        starts = [clip.start or 0.0 for clip in clips]
        ends = [math.inf if clip.end is None else clip.end for clip in clips]
        groups, count, last_video, last_end = [0] * len(clips), 0, None, 0.0
        for index in sorted(range(len(clips)), key=lambda index: (videos[index], starts[index])):
            if videos[index] != last_video or starts[index] >= last_end:
                count, last_video, last_end = count + 1, videos[index], 0.0
            last_end = max(last_end, ends[index])
            groups[index] = count - 1
        if count == len(clips):
            return None
        spans = torch.tensor([starts, ends], dtype=torch.float64, device=device)
        return cls(spans[0], spans[1], torch.tensor(groups, device=device), count)

    def between(self, rows: Tensor, columns: Tensor | slice) -> Tensor:
        """Whether each clip of `rows` overlaps each of `columns`. A clip overlaps itself."""
        same_group = self.groups[rows, None] == self.groups[columns]
        return (
            same_group & (self.starts[rows, None] < self.ends[columns]) & (self.ends[rows, None] > self.starts[columns])
        )

    def best_of_groups(self, scores: Tensor) -> Tensor:
        """From (Q, V) scores of clips to (Q, groups), so that the same footage counts as one rival."""
        best = scores.new_full((len(scores), self.group_count), -torch.inf)
        return best.scatter_reduce_(1, self.groups.expand_as(scores), scores, "amax")
