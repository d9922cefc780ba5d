"""Losses on a (B, B) matrix of scores whose diagonal holds the true pairs."""

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from teachtext.train.config import TrainConfig


def max_margin(scores: Tensor, margin: float) -> Tensor:
    """The hinge in both directions, averaged over all false pairs."""
    size, true = len(scores), scores.diagonal()
    hinges = (margin + scores - true[:, None]).relu() + (margin + scores - true[None, :]).relu()
    false = ~torch.eye(size, dtype=torch.bool, device=scores.device)
    return (hinges * false).sum() / (2 * size * (size - 1))


def info_nce(scores: Tensor, scale: float) -> Tensor:
    """Cross-entropy over each row and each column, averaged."""
    logits = scale * scores
    return -(logits.log_softmax(dim=1) + logits.log_softmax(dim=0)).diagonal().mean() / 2


def ranking_loss(scores: Tensor, config: TrainConfig) -> Tensor:
    return max_margin(scores, config.margin) if config.loss == "max-margin" else info_nce(scores, config.scale)


def distillation_loss(scores: Tensor, teachers: Tensor, present: Tensor) -> Tensor:
    """TeachText's loss: the mean Huber distance to the mean of the (N, B, B) teachers' scores.

    `present` is (N, B): which videos each teacher can score. A video that none can score adds nothing.
    """
    count = present.sum(dim=0)  # (B,)
    target = (teachers * present[:, None, :]).sum(dim=0) / count.clamp(min=1)
    return (huber_loss(scores, target, reduction="none") * (count > 0)).mean()
