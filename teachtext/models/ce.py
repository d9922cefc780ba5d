"""Collaborative Experts (Liu et al., 2019)."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.functional import linear, mish

from teachtext.base.options import option
from teachtext.batches.inputs import Inputs
from teachtext.models.layers import MaskedBatchNorm
from teachtext.models.mixture import PooledMixture


class CollaborativeExperts(PooledMixture):
    """Experts share one width, and each is gated by its relations to all that the video has."""

    @dataclass(frozen=True, kw_only=True)
    class Options(PooledMixture.Options):
        width: int = option(768, "Width that the experts share.", ge=1, le=16384)

    def __init__(self, inputs: Inputs, options: Options) -> None:
        width, count = options.width, len(inputs.experts)
        super().__init__(inputs, options, [width] * count)
        self.pair, self.pair_norm = nn.Linear(2 * width, width), MaskedBatchNorm(width)
        self.hidden, self.hidden_norm = nn.Linear(width, width), MaskedBatchNorm(width)
        self.relation, self.relation_norm = nn.Linear(width, width), MaskedBatchNorm(count * width)

    def gated(self, projected: Tensor, present: Tensor, mask: Tensor) -> Tensor:
        unit = self.layout.unit(projected)
        experts = unit.unflatten(1, (present.shape[1], -1))  # (B, E, D)
        pairs = present[:, :, None] & present[:, None, :]  # (B, E, E)
        # The relation network's first layer is a sum of a term for each member of a pair, and its last layer
        # commutes with the mean over partners. So only the middle one runs on all E * E pairs.
        member, partner = (linear(experts, half) for half in self.pair.weight.chunk(2, dim=1))
        hidden = ((member + self.pair.bias)[:, :, None] + partner[:, None, :]).flatten(0, 2)
        hidden = mish(self.pair_norm(hidden, pairs.view(-1, 1)))
        hidden = mish(self.hidden_norm(self.hidden(hidden), pairs.view(-1, 1))).unflatten(0, pairs.shape)
        shares = pairs / pairs.sum(dim=2, keepdim=True).clamp(min=1)
        relations = self.relation((hidden * shares[..., None]).sum(dim=2)).flatten(1)  # (B, E * D)
        return self.gate(unit, mask, self.relation_norm(relations, mask))
