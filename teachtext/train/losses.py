"""Ranking losses on a (B, B) matrix of scores whose diagonal holds the true pairs."""

import torch
from torch import Tensor

from teachtext.train.config import TrainConfig


def max_margin(scores: Tensor, margin: float) -> Tensor:
    """The hinge in both directions, averaged over all false pairs."""
    size, true = len(scores), scores.diagonal()
    hinges = (margin + scores - true[:, None]).relu() + (margin + scores - true[None, :]).relu()
    false = ~torch.eye(size, dtype=torch.bool, device=scores.device)
    return (hinges * false).sum() / (2 * size * (size - 1))


def info_nce(scores: Tensor, scale: Tensor | float) -> Tensor:
    """Cross-entropy over each row and each column, averaged."""
    logits = scale * scores
    return -(logits.log_softmax(dim=1) + logits.log_softmax(dim=0)).diagonal().mean() / 2


def ranking_loss(scores: Tensor, scale: Tensor | float, config: TrainConfig) -> Tensor:
    return max_margin(scores, config.margin) if config.loss == "max-margin" else info_nce(scores, scale)
