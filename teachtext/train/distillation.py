"""Losses that hold a student to its teachers on one batch.

N teachers give (N, Q, V) scores. `present` is (N, V): which videos each can score. Nothing here branches on a
tensor's values, so a step can be replayed as a CUDA graph.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from teachtext.train.config import TrainConfig

TINY = 1e-12
FAR = 1e4


def distillation_loss(
    scores: Tensor, teachers: Tensor, present: Tensor, scale: Tensor | float, config: TrainConfig
) -> Tensor:
    """The loss that `config` names on the student's (Q, V) scores. A video that no teacher can score adds nothing."""
    known = present.any(dim=0)
    if config.rescale:
        mean, deviation = moments(scores.detach(), known)
        teachers = standardized(teachers, present) * deviation + mean
    if config.distill_loss == "pdist":
        scores, teachers = relative_distances(scores, known), relative_distances(teachers, present)
    # A distance falls as a score rises, so "min" and "max" are of the negated distances.
    sign = -1 if config.distill_loss == "pdist" else 1
    target = sign * aggregate(sign * teachers, present, config.aggregate)
    if config.rescale and config.aggregate != "mean":
        # The teachers follow the student's mean. Their maximum would always lie above it, and push it up without end.
        target = target + _mean(scores.detach() - target, known)
    if config.distill_loss == "kl":
        factor = scale / config.temperature
        return kl(factor * scores, (factor * target).detach(), known)
    errors = huber_loss(scores, target, reduction="none") * known
    if config.distill_loss == "rank-k":
        errors = errors.gather(1, target.masked_fill(~known, -FAR).topk(min(config.rank_k, len(known))).indices)
    return errors.mean()


def aggregate(teachers: Tensor, present: Tensor, how: str) -> Tensor:
    """The "mean", "min" or "max" over the teachers that have each video; 0 where none has."""
    has = present[:, None, :]
    if how == "mean":
        return (teachers * has).sum(dim=0) / has.sum(dim=0).clamp(min=1)
    sign = 1 if how == "max" else -1
    return sign * (sign * teachers).masked_fill(~has, -FAR).amax(dim=0) * has.any(dim=0)


def moments(scores: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and deviation of each (Q, V) matrix, over the videos that are present."""
    mean = _mean(scores, present)
    return mean, _mean((scores - mean).square(), present).clamp(min=TINY).sqrt()


def standardized(scores: Tensor, present: Tensor) -> Tensor:
    mean, deviation = moments(scores, present)
    return (scores - mean) / deviation


def relative_distances(scores: Tensor, present: Tensor) -> Tensor:
    """Pdist: the distance between unit vectors with these cosines, over its mean in the batch."""
    distances = (2 - 2 * scores).clamp(min=1e-6).sqrt()
    return distances / _mean(distances, present).clamp(min=TINY)


def kl(logits: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """The divergence of the student's softmax from the target's, averaged over rows and over columns."""
    total = logits.new_zeros(())
    for axis, count in ((1, len(logits)), (0, known.sum().clamp(min=1))):
        ours, theirs = (scores.masked_fill(~known, -FAR).log_softmax(dim=axis) for scores in (logits, target))
        total = total + (theirs.exp() * (theirs - ours) * known).sum() / count
    return total / 2


def relational_loss(student: Sequence[Tensor], teachers: Sequence[Sequence[Tensor]], present: Tensor) -> Tensor:
    """Park et al.'s distance and angle terms, among the batch's texts and among its videos.

    Each model gives its (B, D) text vectors and video vectors. Only the videos that every teacher has take part.
    """
    total, videos = torch.zeros((), device=present.device), present.all(dim=0)
    for side, real in enumerate((torch.ones_like(videos), videos)):
        ours, *theirs = (_relations(vectors[side], real) for vectors in (student, *teachers))
        for term, weight in enumerate((1, 2)):
            target = torch.stack([relations[term] for relations in theirs]).mean(dim=0)
            total = total + weight * huber_loss(ours[term], target)
    return total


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


def _mean(scores: Tensor, present: Tensor) -> Tensor:
    share = present / (present.sum(dim=-1, keepdim=True).clamp(min=1) * scores.shape[-2])
    return (scores * share[..., None, :]).sum(dim=(-2, -1), keepdim=True)
