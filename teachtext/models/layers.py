"""Layers that treat all experts at once.

The experts' vectors lie side by side in one (B, sum of widths) tensor. Nothing here branches on a tensor's
values, so a step can be replayed as a CUDA graph.
"""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

MOMENTUM, EPSILON = 0.1, 1e-5  # Those of torch's batch norm.


class MaskedBatchNorm(nn.Module):
    """Batch normalisation whose statistics count real rows only.

    A channel with fewer than two real rows uses its running statistics, and leaves them as they are.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`x` is (N, C) and finite; `mask` is (N, C) or (N, 1), or None if all N >= 2 rows are real."""
        x = x.float()
        if mask is None or not self.training:
            return nn.functional.batch_norm(
                x, self.running_mean, self.running_var, self.weight, self.bias, self.training, MOMENTUM, EPSILON
            )
        count = mask.sum(dim=0)
        share, enough = mask / count.clamp(min=1), count >= 2
        centred = x - (mean := torch.where(enough, (x * share).sum(dim=0), self.running_mean))
        variance = torch.where(enough, (centred.square() * share).sum(dim=0), self.running_var)
        with torch.no_grad():
            self.running_mean.lerp_(mean, MOMENTUM)
            self.running_var.lerp_(variance * torch.where(enough, count / (count - 1), 1.0), MOMENTUM)
        return torch.addcmul(self.bias, centred, self.weight * (variance + EPSILON).rsqrt())


class WideLinear(nn.Linear):
    """A linear layer whose weight gradient is costly to store. Use it once in a step: that does not accumulate.

    The text projection holds most of a model's parameters. On a CPU, fresh memory for its gradient costs more than the
    product that fills it, so each gradient is written over the last. With `keeps_factors` there is no gradient: the
    optimiser takes `factors`, which are the (B, out) gradient of the output and the (B, in) input.
    """

    keeps_factors = False
    factors: tuple[Tensor, Tensor]
    gradient: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        if (x.is_cuda and not self.keeps_factors) or not (self.training and torch.is_grad_enabled()):
            return super().forward(x)

        def store(upstream: Tensor) -> None:
            if self.keeps_factors:
                self.factors = upstream, x.detach()
            else:
                self.weight.grad = self.gradient = torch.mm(upstream.T.float(), x.detach(), out=self.gradient)

        y = nn.functional.linear(x, self.weight.detach(), self.bias)
        y.register_hook(store)
        return y


class BlockLinear(nn.Module):
    """A linear layer for each expert. Neighbours of one shape are stacked into one batched product."""

    def __init__(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        super().__init__()
        runs = [(len(list(run)), *shape) for shape, run in groupby(zip(inputs, outputs, strict=True))]
        self.sizes = [count * width_in for count, width_in, _ in runs]
        self.weights = nn.ParameterList(_like_linear(width_in, count, width_in, out) for count, width_in, out in runs)
        self.bias = nn.Parameter(torch.cat([_like_linear(width_in, count * out) for count, width_in, out in runs]))

    def forward(self, x: Tensor) -> Tensor:
        parts = [
            (part.unflatten(1, weight.shape[:2]).transpose(0, 1) @ weight).transpose(0, 1).flatten(1)
            for part, weight in zip(x.split(self.sizes, dim=1), self.weights, strict=True)
        ]
        return torch.cat(parts, dim=1) + self.bias


def _like_linear(fan_in: int, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5)


class Layout(nn.Module):
    """Which channels belong to which expert."""

    members: Tensor

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = list(widths)
        owners = torch.repeat_interleave(torch.tensor(self.widths))
        self.register_buffer("members", one_hot(owners).float(), persistent=False)  # (channels, E)

    def spread(self, per_expert: Tensor) -> Tensor:
        """(B, E) to (B, channels)."""
        with torch.autocast(per_expert.device.type, enabled=False):
            return per_expert.float() @ self.members.T

    def unit(self, x: Tensor, length: Tensor | float = 1.0) -> Tensor:
        """Scale each expert's vector to length 1, or to a (B, E) `length`."""
        x = x.float()
        with torch.autocast(x.device.type, enabled=False):
            squares = x.square() @ self.members
        return x * self.spread(squares.clamp(min=1e-24).rsqrt() * length)


class Gate(nn.Module):
    """The gate of each expert's gated embedding unit: y * sigmoid(BN(W y + b)), before it is normalised."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.linear, self.norm = BlockLinear(widths, widths), MaskedBatchNorm(sum(widths))

    def forward(self, y: Tensor, mask: Tensor | None = None, context: Tensor | float = 0.0) -> Tensor:
        return y * torch.sigmoid(self.norm(self.linear(y), mask) + context)
