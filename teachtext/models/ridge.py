"""Ridge regression from sums that are gathered batch by batch."""

from functools import partial

import torch
from torch import Tensor

PENALTIES = (1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0)  # Times the mean eigenvalue of the features' Gram matrix.


class Ridge:
    """The sums that a linear regression of (N, K) targets on (N, F) features needs.

    They are float64: with fewer rows than features, the residuals that choose the penalty are lost in float32.
    """

    def __init__(self, features: int, targets: int, device: torch.device) -> None:
        self.count = 0
        zeros = partial(torch.zeros, dtype=torch.float64, device=device)
        self.x, self.y = zeros(features), zeros(targets)
        self.xx, self.xy, self.yy = zeros((features, features)), zeros((features, targets)), zeros(())

    def add(self, x: Tensor, y: Tensor) -> None:
        x, y = x.double(), y.double()
        self.count += len(x)
        self.x += x.sum(dim=0)
        self.y += y.sum(dim=0)
        self.xx.addmm_(x.T, x)
        self.xy.addmm_(x.T, y)
        self.yy += y.square().sum()

    def solve(self) -> tuple[Tensor, Tensor]:
        """The (F, K) weights and the (K,) bias, with the penalty that generalised cross-validation favours."""
        x_mean, y_mean = self.x / self.count, self.y / self.count
        values, vectors = torch.linalg.eigh(self.xx - torch.outer(self.x, x_mean))
        values = values.clamp(min=0)
        projected = vectors.T @ (self.xy - torch.outer(self.x, y_mean))  # (F, K)
        energy, total = projected.square().sum(dim=1), self.yy - self.y @ y_mean

        def error(penalty: Tensor) -> float:
            residual = total - (energy * (values + 2 * penalty) / (values + penalty) ** 2).sum()
            freedom = self.count - 1 - (values / (values + penalty)).sum()
            return float(residual.clamp(min=0) / freedom.clamp(min=1e-3) ** 2)

        penalty = min((share * values.mean().clamp(min=1e-12) for share in PENALTIES), key=error)
        weight = vectors @ (projected / (values + penalty)[:, None])
        return weight.float(), (y_mean - x_mean @ weight).float()
