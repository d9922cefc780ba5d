"""The optimiser of a model's parameter groups, with its schedule."""

import math

import torch
from torch import Tensor

from teachtext.models.base import Group
from teachtext.train.config import Training

WARM_UP = 0.1  # The share of all steps, under the cosine schedule.
LOOKAHEAD_STEPS, LOOKAHEAD_SHARE = 6, 0.5
# Ranger is RAdam inside Lookahead. BERT's Adam is AdamW without the bias correction.
CONSTANTS = {"ranger": ((0.95, 0.999), 1e-5), "bert-adam": ((0.9, 0.98), 1e-6)}


def rate_factor(training: Training, step: int, steps_per_epoch: int) -> float:
    """The share of the highest rate at a step, counted from 0."""
    if training.schedule == "decay":
        return training.rate_decay ** (step // steps_per_epoch)
    progress = (step + 0.5) / (training.epochs * steps_per_epoch)
    return progress / WARM_UP if progress < WARM_UP else (1 + math.cos(math.pi * progress)) / 2


class Optimizer:
    """`update` can be captured in a CUDA graph. `before` and `after` surround it, outside the graph."""

    def __init__(self, groups: list[Group], training: Training, device: torch.device) -> None:
        self.training, self.groups = training, [group for group in groups if group.parameters]
        self.parameters = [parameter for group in self.groups for parameter in group.parameters]
        # A graph reads the rates from memory, so they are tensors that are changed in place.
        self.rates = [torch.tensor(group.rate, device=device) for group in self.groups]
        settings = [
            {"params": group.parameters, "lr": rate, "weight_decay": group.decay}
            for group, rate in zip(self.groups, self.rates, strict=True)
        ]
        self.betas, eps = CONSTANTS.get(training.optimizer, ((0.9, 0.999), 1e-8))
        capturable = device.type == "cuda"
        self.inner = (
            torch.optim.RAdam(settings, betas=self.betas, eps=eps, decoupled_weight_decay=True, capturable=capturable)
            if training.optimizer in ("radam", "ranger")
            else torch.optim.AdamW(settings, betas=self.betas, eps=eps, fused=True, capturable=capturable)
        )
        self.slow = [fast.detach().clone() for fast in self.parameters] if training.optimizer == "ranger" else []

    def before(self, step: int, steps_per_epoch: int) -> None:
        factor = rate_factor(self.training, step, steps_per_epoch)
        if self.training.optimizer == "bert-adam":
            factor *= (1 - self.betas[0] ** (step + 1)) / math.sqrt(1 - self.betas[1] ** (step + 1))
        for rate, group in zip(self.rates, self.groups, strict=True):
            rate.fill_(group.rate * factor)

    def update(self, loss: Tensor) -> None:
        self.inner.zero_grad()
        loss.backward()
        if self.training.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.parameters, self.training.clip_norm)
        self.inner.step()

    @torch.no_grad()
    def after(self, step: int) -> None:
        if self.slow and (step + 1) % LOOKAHEAD_STEPS == 0:
            for slow, fast in zip(self.slow, self.parameters, strict=True):
                fast.copy_(slow.lerp_(fast, LOOKAHEAD_SHARE))

    def state(self) -> dict[str, dict[str, Tensor]]:
        """Its tensors in named groups: one for each parameter's number, and "slow"."""
        groups = {str(index): tensors for index, tensors in self.inner.state_dict()["state"].items()}
        return {**groups, "slow": {str(index): tensor for index, tensor in enumerate(self.slow)}}

    def restore(self, groups: dict[str, dict[str, Tensor]]) -> None:
        for index, slow in enumerate(self.slow):
            slow.copy_(groups["slow"][str(index)])
        state = {int(index): tensors for index, tensors in groups.items() if index != "slow"}
        self.inner.load_state_dict({**self.inner.state_dict(), "state": state})
        for group, rate in zip(self.inner.param_groups, self.rates, strict=True):
            group["lr"] = rate  # Loading made a copy of it.
