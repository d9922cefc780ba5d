"""Some videos, the hubs, score high for many sentences. A bank of sentences shows which, so that they can be lowered.

Nearest-neighbour normalisation (Chowdhury et al., EMNLP 2024) lowers each video by a share of its best scores in the
bank. QB-Norm's dynamic inverted softmax (Bogolin et al., CVPR 2022) lowers each by how well the whole bank matches
it, and only for a query whose best video is also the best of some caption in the bank.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from teachtext.batches.loader import Examples
from teachtext.models.base import Embedding, Model
from teachtext.models.embedded import as_embedding, select

BANK_SIZE = 4096
BETAS = (10.0, 20.0, 50.0, 100.0)
NEIGHBOURS = 0.02  # The share of the bank that counts as a video's nearest.
NEIGHBOUR_WEIGHT = 0.75
NOBODY = -1  # The owner of a sentence that describes no video.
VIDEOS_PER_PRODUCT = 512


class Hubness(NamedTuple):
    """What a bank says of V videos. Parts of a gallery can be measured apart and joined."""

    offsets: Tensor  # (V,) what each is lowered by.
    best: Tensor  # (bank,) each caption's highest score. Empty if every query is corrected.
    best_at: Tensor  # (bank,) the video that has it.

    @classmethod
    def join(cls, parts: Sequence[Hubness]) -> Hubness:
        """Of the parts' videos, one after another."""
        starts = torch.tensor([0, *(len(part.offsets) for part in parts[:-1])]).cumsum(0).tolist()
        best, part_of = torch.stack([part.best for part in parts]).max(dim=0)
        positions = torch.stack([part.best_at + start for part, start in zip(parts, starts, strict=True)])
        return cls(torch.cat([part.offsets for part in parts]), best, positions.gather(0, part_of[None])[0])

    def normalize(self, scores: Tensor) -> Tensor:
        """(Q, V) scores, with the rows that it `applies` to lowered. Rows no longer compare with each other."""
        return scores - self.offsets * self.applies(scores)

    def applies(self, scores: Tensor) -> Tensor | bool:
        """To which rows: under QB-Norm, the (Q, 1) whose best video is a hub."""
        if not len(self.best):
            return True
        # By score, not by position, so that the order of identical videos decides nothing.
        return (scores[:, self.best_at.unique()].amax(dim=1) == scores.amax(dim=1))[:, None]


@dataclass(frozen=True)
class Bank:
    """A model's embeddings of sentences, and the `video_ids` of the videos that they describe.

    `beta` is QB-Norm's inverse temperature. Without one, it corrects by nearest neighbours.
    """

    texts: Embedding
    owners: Tensor
    beta: float | None = None

    @classmethod
    @torch.no_grad()
    def of(cls, model: Model, training: Examples) -> Self:
        """Up to BANK_SIZE captions, spread evenly over the clips."""
        queries = training.queries
        count = min(len(queries.text_of), BANK_SIZE)
        chosen = torch.arange(count) * len(queries.text_of) // count
        batches = queries.text_of[chosen].split(min(text.batch_size for text in queries.texts))
        parts = [as_embedding(model.eval().encode_text(queries.take(index))) for index in batches]
        owners = video_ids([clip.video.key for clip in training.gallery.clips]).to(queries.clip_of.device)
        return cls(tuple(torch.cat(pieces) for pieces in zip(*parts, strict=True)), owners[queries.clip_of[chosen]])

    @property
    def usable(self) -> int:
        """The fewest sentences that any video is held against, since its own captions do not count."""
        counts = self.owners[self.owners != NOBODY].unique(return_counts=True)[1]
        return len(self.owners) - max(counts.tolist(), default=0)

    def select(self, index: Tensor) -> Bank:
        return Bank(select(self.texts, index), self.owners[index], self.beta)

    def hubness(self, model: Model, videos: Embedding, ids: Tensor) -> Hubness:
        return self.hubness_at([self.beta], model, videos, ids)[0]

    @torch.no_grad()
    def hubness_at(self, betas: Sequence[float | None], model: Model, videos: Embedding, ids: Tensor) -> list[Hubness]:
        """For each beta. The bank is scored once."""
        parts, device = [], self.owners.device
        for own_ids, *part in zip(*(tensor.split(VIDEOS_PER_PRODUCT) for tensor in (ids, *videos)), strict=True):
            scores = model.score(self.texts, tuple(tensor.to(device) for tensor in part))
            # Search covers the training videos too, and matching its own captions does not make one a hub.
            is_own = self.owners[:, None] == own_ids.to(device)
            scores, others = scores.masked_fill(is_own, -1.0), (~is_own).sum(dim=0)
            parts.append([_qb_norm(scores, beta) if beta else _neighbours(scores, others) for beta in betas])
        return [Hubness.join(pieces) for pieces in zip(*parts, strict=True)]


def _qb_norm(scores: Tensor, beta: float) -> Hubness:
    return Hubness((beta * scores).logsumexp(dim=0) / beta, *scores.max(dim=1))


def _neighbours(scores: Tensor, others: Tensor) -> Hubness:
    """`others` has for each video the number of sentences that are not its own."""
    counts = (NEIGHBOURS * others.double()).round().long().clamp(min=1)  # (V,)
    sums = scores.topk(int(counts.max()), dim=0).values.cumsum(dim=0)
    offsets = NEIGHBOUR_WEIGHT * sums.gather(0, counts[None] - 1)[0] / counts
    return Hubness(offsets, offsets.new_empty(0), offsets.new_empty(0, dtype=torch.long))


def video_ids(keys: Sequence[str]) -> Tensor:
    """Videos' keys as integers."""
    return torch.tensor([int(key[:15], 16) for key in keys], dtype=torch.long)
