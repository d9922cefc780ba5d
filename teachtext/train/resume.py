"""The state that a killed run resumes from."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from teachtext.base.errors import StorageError
from teachtext.models.weights import load_tensors, load_weights, save_tensors
from teachtext.train.step import Step

REMEDY = "Delete that file to train from the start."


@dataclass
class Progress:
    """A record for each finished epoch, the losses of the one under way, and the weights of the best.

    A model that starts trained has a record for epoch 0.
    """

    history: list[dict[str, Any]] = field(default_factory=list)
    losses: list[Tensor] = field(default_factory=list)
    best_epoch: int | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def epochs(self) -> int:
        return self.history[-1]["epoch"] if self.history else 0


def save_state(path: Path, step: Step, progress: Progress) -> None:
    groups = {"model": step.model.state_dict(), "best": progress.best_weights, **step.optimizer.state()}
    tensors = {f"{group}/{name}": tensor for group, state in groups.items() for name, tensor in state.items()}
    position = [progress.history, [float(loss) for loss in progress.losses], progress.best_epoch]
    save_tensors(path, tensors, {"progress": json.dumps(position)})


def load_state(path: Path, step: Step) -> Progress:
    """Put the model and the optimiser back as `save_state` found them, if it has been called."""
    if not path.exists():
        return Progress()
    tensors, about = load_tensors(path, REMEDY)
    if "progress" not in about:
        raise StorageError(f"{path} is not the state of a run. {REMEDY}")
    groups: dict[str, dict[str, Tensor]] = {"best": {}}
    for key, tensor in tensors.items():
        group, name = key.split("/", 1)
        groups.setdefault(group, {})[name] = tensor
    load_weights(step.model, groups.pop("model"), path, REMEDY)
    history, losses, best_epoch = json.loads(about["progress"])
    progress = Progress(history, list(torch.tensor(losses, device=step.device)), best_epoch, groups.pop("best"))
    step.optimizer.restore(groups)
    return progress
