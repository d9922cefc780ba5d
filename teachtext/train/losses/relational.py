"""Relational knowledge distillation (Park et al., CVPR 2019)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from teachtext.train.losses.base import Batch, DistillLoss

TINY = 1e-12


@dataclass(frozen=True, kw_only=True)
class Relational(DistillLoss):
    """Distance and angle terms, among the batch's texts and among the videos that every teacher has."""

    weight, replayable, uses_scale = 100.0, True, False

    def __call__(self, batch: Batch) -> Tensor:
        videos = torch.stack([teacher.present for teacher in batch.teachers]).all(dim=0)
        vectors = [side.vectors() for side in (batch.student, *batch.teachers)]
        total = batch.scores.new_zeros(())
        for side, real in enumerate((torch.ones_like(videos), videos)):
            ours, *theirs = (_relations(pair[side], real) for pair in vectors)
            for term, weight in enumerate((1, 2)):
                target = torch.stack([relations[term] for relations in theirs]).mean(dim=0)
                total = total + weight * huber_loss(ours[term], target)
        return total

    def unused(self) -> dict[str, str]:
        return dict.fromkeys(("aggregate", "rescale"), "with --distill-loss relational")


def _relations(vectors: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """(B, B) distances over their mean, and the (B, B, B) cosines of the angles at the first index."""
    # Inner products give both without the (B, B, D) differences. They cancel for near vectors, hence float64.
    gram = vectors.double() @ vectors.double().T
    sides = gram[None] - gram[:, :, None] - gram[:, None] + gram.diagonal()[:, None, None]
    sides = sides.float()  # <j - i, k - i>
    squares = sides.diagonal(dim1=1, dim2=2)
    apart = real[None] & real[:, None] & (squares > TINY)
    lengths = squares.clamp(min=TINY).sqrt()
    distances, inverse = lengths * apart, apart / lengths
    mean = distances.sum() / apart.sum().clamp(min=1)
    return distances / mean.clamp(min=TINY), sides * inverse[:, :, None] * inverse[:, None]
