"""Losses that rank each true pair above the false ones of its row and its column."""

from dataclasses import dataclass

import torch
from torch import Tensor

from teachtext.base.options import option
from teachtext.train.losses.base import Batch, Loss


@dataclass(frozen=True, kw_only=True)
class InfoNCE(Loss):
    """Cross-entropy over each row and each column, averaged."""

    replayable = True

    def __call__(self, batch: Batch) -> Tensor:
        true = torch.eye(len(batch.scores), dtype=torch.bool, device=batch.scores.device)
        logits = (batch.scale * batch.scores).masked_fill(~(true | batch.negatives), -torch.inf)
        return -(logits.log_softmax(dim=1) + logits.log_softmax(dim=0)).diagonal().mean() / 2


@dataclass(frozen=True, kw_only=True)
class MaxMargin(Loss):
    """The hinge in both directions, averaged over the false pairs."""

    margin: float = option(0.2, "The margin of the hinge.", ge=0)

    replayable, uses_scale = True, False
    weight_beside = 1.0  # As in the TeachText paper.

    def __call__(self, batch: Batch) -> Tensor:
        scores, true = batch.scores, batch.scores.diagonal()
        hinges = (self.margin + scores - true[:, None]).relu() + (self.margin + scores - true[None, :]).relu()
        return (hinges * batch.negatives).sum() / (2 * batch.negatives.sum().clamp(min=1))
