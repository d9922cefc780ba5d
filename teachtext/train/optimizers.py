"""The optimiser of a model's parameter groups, with its schedule."""

import math
import shutil
import sysconfig
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from teachtext.base.devices import training_dtype
from teachtext.models.base import Group
from teachtext.models.layers import WideLinear
from teachtext.train.config import Training

WARM_UP = 0.1  # The share of all steps, under the cosine schedule.
LOOKAHEAD_STEPS, LOOKAHEAD_SHARE = 6, 0.5
FEWEST_FUSED_WEIGHTS = 1 << 24  # A smaller layer gains less than compiling the kernel takes.
# Ranger is RAdam inside Lookahead. BERT's Adam is AdamW without the bias correction.
CONSTANTS = {"ranger": ((0.95, 0.999), 1e-5), "bert-adam": ((0.9, 0.98), 1e-6)}


def rate_factor(training: Training, step: int, steps_per_epoch: int) -> float:
    """The share of the highest rate at a step, counted from 0."""
    if training.schedule == "decay":
        return training.rate_decay ** (step // steps_per_epoch)
    progress = (step + 0.5) / (training.epochs * steps_per_epoch)
    return progress / WARM_UP if progress < WARM_UP else (1 + math.cos(math.pi * progress)) / 2


def layers_to_fuse(model: nn.Module, training: Training, device: torch.device) -> list[WideLinear]:
    """Those that `fused_update` can take. Clipping needs their gradients, and Triton compiles a module of Python's."""
    if training_dtype(device) != torch.bfloat16 or training.clip_norm:
        return []
    if not (find_spec("triton") and shutil.which("gcc") and Path(sysconfig.get_path("include"), "Python.h").exists()):
        return []
    wide = [layer for layer in model.modules() if isinstance(layer, WideLinear) and layer.weight.requires_grad]
    return [layer for layer in wide if layer.weight.numel() >= FEWEST_FUSED_WEIGHTS]


class Optimizer:
    """`update` can be captured in a CUDA graph. `before` and `after` surround it, outside the graph.

    The weights of the `fused` layers get the same steps from one kernel. Their moments are kept with the others'.
    """

    def __init__(
        self, groups: list[Group], training: Training, device: torch.device, fused: Sequence[WideLinear] = ()
    ) -> None:
        self.training, self.groups = training, [group for group in groups if group.parameters]
        self.parameters = [parameter for group in self.groups for parameter in group.parameters]
        # A graph reads the rates from memory, so they are tensors that are changed in place.
        self.rates = [torch.tensor(group.rate, device=device) for group in self.groups]
        settings = [
            {"params": group.parameters, "lr": rate, "weight_decay": group.decay}
            for group, rate in zip(self.groups, self.rates, strict=True)
        ]
        self.betas, self.eps = CONSTANTS.get(training.optimizer, ((0.9, 0.999), 1e-8))
        shared: dict[str, Any] = {"betas": self.betas, "eps": self.eps, "capturable": device.type == "cuda"}
        self.rectified = training.optimizer in ("radam", "ranger")
        self.inner = (
            torch.optim.RAdam(settings, decoupled_weight_decay=True, **shared)
            if self.rectified
            else torch.optim.AdamW(settings, fused=True, **shared)
        )
        self.slow = [fast.detach().clone() for fast in self.parameters] if training.optimizer == "ranger" else []
        group_of: dict[Tensor, Group] = {parameter: group for group in self.groups for parameter in group.parameters}
        self.fused = [
            (layer, group_of[layer.weight], torch.zeros(4, device=device))
            for layer in fused
            if layer.weight in group_of
        ]
        for layer, _, _ in self.fused:
            layer.keeps_factors = True
            moments = {name: torch.zeros_like(layer.weight) for name in ("exp_avg", "exp_avg_sq")}
            self.inner.state[layer.weight] = {"step": torch.zeros((), device=device), **moments}

    def before(self, step: int, steps_per_epoch: int) -> None:
        factor = rate_factor(self.training, step, steps_per_epoch)
        if self.training.optimizer == "bert-adam":
            factor *= (1 - self.betas[0] ** (step + 1)) / math.sqrt(1 - self.betas[1] ** (step + 1))
        for rate, group in zip(self.rates, self.groups, strict=True):
            rate.fill_(group.rate * factor)
        for _, group, terms in self.fused:
            values = self._terms(group.rate * factor, group.decay, step + 1)
            for term, value in zip(terms, values, strict=True):
                term.fill_(value)  # A copy from main memory would wait for the device.

    def _terms(self, rate: float, decay: float, count: int) -> tuple[float, float, float, float]:
        """Step number `count` of AdamW or RAdam, as the terms of `fused_update.update`."""
        beta1, beta2 = self.betas
        keep, rate, correction = 1 - rate * decay, rate / (1 - beta1**count), 1 - beta2**count
        if not self.rectified:
            return keep, rate, 1 / math.sqrt(correction), self.eps
        # Algorithm 2 of Liu et al., ICLR 2020, with torch's threshold.
        longest = 2 / (1 - beta2) - 1
        length = longest - 2 * count * beta2**count / correction
        if length <= 5:
            return keep, rate, 0.0, 1.0
        rectifier = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
        return keep, rate * math.sqrt(rectifier * correction), 1.0, self.eps

    def update(self, loss: Tensor) -> None:
        self.inner.zero_grad()
        loss.backward()
        if self.training.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.parameters, self.training.clip_norm)
        self.inner.step()
        for layer, _, terms in self.fused:
            from teachtext.train import fused_update  # Only a torch for GPUs brings Triton.

            state = self.inner.state[layer.weight]
            state["step"] += 1
            fused_update.update(layer.weight, state, *layer.factors, self.betas, terms)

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
