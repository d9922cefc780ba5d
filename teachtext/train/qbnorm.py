"""QB-Norm's dynamic inverted softmax (Bogolin et al., CVPR 2022), with a bank of training captions.

Some videos, the hubs, score high for many sentences. A query whose best video is also the best of some caption in
the bank has each video's score lowered by how well the whole bank matches that video.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from teachtext.train.data import Queries
from teachtext.train.models.scorer import Embedding, Scorer

BANK_SIZE = 4096
BETAS = (10.0, 20.0, 50.0, 100.0)
VIDEOS_PER_PRODUCT = 512


class Hubness(NamedTuple):
    """What a bank says of V videos. Parts of a gallery can be measured apart and joined."""

    offsets: Tensor  # (V,) logsumexp over the bank of beta * score, divided by beta.
    best: Tensor  # (bank,) each caption's highest score.
    best_at: Tensor  # (bank,) the video that has it.

    @classmethod
    def join(cls, parts: Sequence["Hubness"]) -> "Hubness":
        """Of the parts' videos, one after another."""
        starts = torch.tensor([0, *(len(part.offsets) for part in parts[:-1])]).cumsum(0).tolist()
        best, part_of = torch.stack([part.best for part in parts]).max(dim=0)
        positions = torch.stack([part.best_at + start for part, start in zip(parts, starts, strict=True)])
        return cls(torch.cat([part.offsets for part in parts]), best, positions.gather(0, part_of[None])[0])

    def normalize(self, scores: Tensor) -> Tensor:
        """(Q, V) scores, with the rows whose best video is a hub lowered. Rows no longer compare with each other."""
        # By score, not by position, so that the order of identical videos decides nothing.
        return scores - self.offsets * (scores[:, self.best_at.unique()].amax(dim=1) == scores.amax(dim=1))[:, None]


@dataclass(frozen=True)
class Bank:
    """A model's embeddings of training captions, and the inverse temperature that validation data chose."""

    texts: Embedding
    beta: float

    def hubness(self, model: Scorer, videos: Embedding) -> Hubness:
        return hubness(model, self.texts, videos, [self.beta])[0]


@torch.no_grad()
def bank_texts(model: Scorer, training: Queries) -> Embedding:
    """The embeddings of up to BANK_SIZE training captions, spread evenly over the clips."""
    count = min(len(training.text_of), BANK_SIZE)
    chosen = training.text_of[torch.arange(count) * len(training.text_of) // count]
    batches = chosen.split(min(own.batch_size for own in training.texts))
    parts = [model.eval().encode_text(training.take(index)) for index in batches]
    return tuple(torch.cat(own) for own in zip(*parts, strict=True))


@torch.no_grad()
def hubness(model: Scorer, bank: Embedding, videos: Embedding, betas: Sequence[float]) -> list[Hubness]:
    """For each beta. The bank is scored once."""
    parts = []
    for part in zip(*(own.split(VIDEOS_PER_PRODUCT) for own in videos), strict=True):
        scores = model.score(bank, tuple(own.to(bank[0].device) for own in part))
        best, best_at = scores.max(dim=1)
        parts.append([Hubness((beta * scores).logsumexp(dim=0) / beta, best, best_at) for beta in betas])
    return [Hubness.join(own) for own in zip(*parts, strict=True)]
