"""A score matrix that is computed a part at a time: its ranks, its best results, and dual softmax."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from teachtext.batches.loader import Examples
from teachtext.batches.overlaps import Overlaps
from teachtext.batches.tensors import Memory
from teachtext.datasets.dataset import Clip
from teachtext.evaluate.hubness import Bank, video_ids
from teachtext.evaluate.metrics import SCORES_HELD, ScoreTile, rank
from teachtext.models.base import Model
from teachtext.models.embedded import Embedded

EVERY = slice(None)


class Best(NamedTuple):
    """For each of N queries, the (N, K) scores and positions of its best results, best first."""

    scores: Tensor
    positions: Tensor


@dataclass(frozen=True, kw_only=True)
class ScoreMatrix:
    """The (Q, V) scores of the clips' captions, clip by clip. A clip without captions is only a rival.

    `t2v` and `v2t` give parts of it as each direction ranks it. `correct` then maps whole rows of `t2v` to new ones.
    """

    clips: Sequence[Clip]
    clip_of: Tensor
    t2v: ScoreTile
    v2t: ScoreTile
    correct: Callable[[Tensor], Tensor] | None = None
    dtype: torch.dtype = torch.float32

    @classmethod
    def of(cls, model: Model, examples: Examples, memory: Memory, bank: Bank | None) -> Self:
        embedded, clips, queries = Embedded.of(model, examples, memory), examples.gallery.clips, examples.queries

        def scores(rows: slice, columns: slice) -> Tensor:
            return embedded.scores(queries.text_of[rows], columns)

        correct = None
        if bank:
            correct = bank.hubness(model, embedded.videos, video_ids([clip.video.key for clip in clips])).normalize
        return cls(clips=clips, clip_of=queries.clip_of, t2v=scores, v2t=scores, correct=correct)

    def ranks(self) -> tuple[Tensor, Tensor]:
        """A rank for each caption, and one for each clip that has a caption."""
        overlaps = Overlaps.find(self.clips, [clip.video.name for clip in self.clips], self.clip_of.device)
        size, corrections = len(self.clips), [self.correct] if self.correct else []
        t2v, v2t, *corrected = rank(self.t2v, self.clip_of, size, None, overlaps, corrections, self.dtype)
        if self.v2t is not self.t2v:
            _, v2t = rank(self.v2t, self.clip_of, size, None, overlaps, dtype=self.dtype)
        return (corrected[0] if corrected else t2v).cpu(), v2t[self.clip_of.unique()].cpu()

    def blocks(self) -> Iterator[slice]:
        """All rows, a few at a time."""
        height = max(1, SCORES_HELD // len(self.clips))
        return (slice(start, start + height) for start in range(0, len(self.clip_of), height))

    def corrected(self, rows: slice) -> Tensor:
        """Whole rows, as text to video ranks them."""
        scores = self.t2v(rows, EVERY)
        return self.correct(scores) if self.correct else scores

    def best(self, count: int) -> tuple[Best, Best]:
        """Each caption's best clips, and each clip's best captions."""
        for_captions, scores, positions = [], torch.empty(len(self.clips), 0), torch.empty(len(self.clips), 0).long()
        for rows in self.blocks():
            for_captions.append(self.corrected(rows).cpu().topk(min(count, len(self.clips))))
            block = self.v2t(rows, EVERY).cpu().T  # (V, rows)
            candidates = torch.cat([positions, (rows.start + torch.arange(block.shape[1])).expand_as(block)], dim=1)
            scores, kept = torch.cat([scores, block], dim=1).topk(min(count, candidates.shape[1]))
            positions = candidates.gather(1, kept)
        return Best(*map(torch.cat, zip(*for_captions, strict=True))), Best(scores, positions)

    def dual_softmax(self, scale: float) -> ScoreMatrix:
        """Each logit times its softmax over all queries of the direction, in place of any other correction."""

        def logits(rows: slice, columns: slice) -> Tensor:
            return scale * self.v2t(rows, columns).double()  # In float32, small weights would be 0, and tie.

        sums = [(block.logsumexp(dim=0), block.logsumexp(dim=1)) for block in (logits(b, EVERY) for b in self.blocks())]
        over_captions = torch.stack([part for part, _ in sums]).logsumexp(dim=0)  # (V,)
        over_clips = torch.cat([part for _, part in sums])  # (Q,)

        def t2v(rows: slice, columns: slice) -> Tensor:
            part = logits(rows, columns)
            return part * (part - over_captions[columns]).exp()

        def v2t(rows: slice, columns: slice) -> Tensor:
            part = logits(rows, columns)
            return part * (part - over_clips[rows, None]).exp()

        return replace(self, t2v=t2v, v2t=v2t, correct=None, dtype=torch.float64)
