"""Losses that hold a student's scores for a batch to its teachers'.

N teachers give (N, Q, V) scores. `present` is (N, V): which videos each can score. A video that no teacher can score
adds nothing.
"""

from abc import abstractmethod
from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import huber_loss

from teachtext.base.options import option
from teachtext.train.losses.base import Batch, DistillLoss

TINY = 1e-12
FAR = 1e4


@dataclass(frozen=True, kw_only=True)
class ScoreLoss(DistillLoss):
    """Joins the teachers' scores into one target. Subclasses compare the student's with it."""

    replayable, uses_scale = True, False

    def __call__(self, batch: Batch) -> Tensor:
        (teachers, present), scores = batch.teacher_scores(), batch.scores
        known = present.any(dim=0)
        if self.rescale:
            mean, deviation = moments(scores.detach(), known)
            teachers = standardized(teachers, present) * deviation + mean
        scores, teachers = self.transform(scores, known), self.transform(teachers, present)
        target = aggregate(teachers, present, self.aggregate)
        if self.rescale and self.aggregate != "mean":
            # The teachers follow the student's mean. Their maximum would always lie above it, and push it up for ever.
            target = target + _mean(scores.detach() - target, known)
        return self.compare(scores, target, known, batch.scale)

    def transform(self, scores: Tensor, present: Tensor) -> Tensor:
        """What is compared in place of the scores. It must rise with them."""
        return scores

    @abstractmethod
    def compare(self, scores: Tensor, target: Tensor, known: Tensor, scale: Tensor | float) -> Tensor:
        """The loss of (Q, V) scores, over the videos that are `known` to some teacher."""


@dataclass(frozen=True, kw_only=True)
class Huber(ScoreLoss):
    """TeachText's: the mean Huber distance between the two matrices."""

    weight = 300.0

    def compare(self, scores: Tensor, target: Tensor, known: Tensor, scale: Tensor | float) -> Tensor:
        return (huber_loss(scores, target, reduction="none") * known).mean()


@dataclass(frozen=True, kw_only=True)
class RankK(ScoreLoss):
    """The Huber distance over each caption's highest targets."""

    rank_k: int = option(10, "How many of each caption's best videos count.", ge=1)

    weight = 100.0

    def compare(self, scores: Tensor, target: Tensor, known: Tensor, scale: Tensor | float) -> Tensor:
        highest = target.masked_fill(~known, -FAR).topk(min(self.rank_k, len(known))).indices
        return (huber_loss(scores, target, reduction="none") * known).gather(1, highest).mean()


@dataclass(frozen=True, kw_only=True)
class Pdist(Huber):
    """The Huber distance on the distances between unit vectors with these cosines, each matrix over its mean."""

    weight = 1000.0

    def transform(self, scores: Tensor, present: Tensor) -> Tensor:
        distances = (2 - 2 * scores).clamp(min=1e-6).sqrt()
        return -distances / _mean(distances, present).clamp(min=TINY)


@dataclass(frozen=True, kw_only=True)
class KL(ScoreLoss):
    """The divergence of the student's softmax from the target's, averaged over rows and over columns."""

    temperature: float = option(3.0, "Divides the logits of student and teachers.", gt=0)

    weight, uses_scale = 18.0, True

    def compare(self, scores: Tensor, target: Tensor, known: Tensor, scale: Tensor | float) -> Tensor:
        factor = scale / self.temperature
        logits = (factor * scores).masked_fill(~known, -FAR)
        target_logits = (factor * target).detach().masked_fill(~known, -FAR)
        total = scores.new_zeros(())
        for axis, count in ((1, len(scores)), (0, known.sum().clamp(min=1))):
            ours, theirs = logits.log_softmax(dim=axis), target_logits.log_softmax(dim=axis)
            total = total + (theirs.exp() * (theirs - ours) * known).sum() / count
        return total / 2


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


def _mean(scores: Tensor, present: Tensor) -> Tensor:
    share = present / (present.sum(dim=-1, keepdim=True).clamp(min=1) * scores.shape[-2])
    return (scores * share[..., None, :]).sum(dim=(-2, -1), keepdim=True)
