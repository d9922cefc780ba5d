"""A run's tensors on disk: its final weights, and the state that a killed run resumes from."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from teachtext.base.errors import StorageError
from teachtext.base.files import staged
from teachtext.train.models import build_model
from teachtext.train.models.scorer import Scorer
from teachtext.train.qbnorm import Bank
from teachtext.train.runs import Run
from teachtext.train.step import Step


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
    try:
        tensors, metadata = _load_tensors(path, "Delete that file to train from the start.")
    except FileNotFoundError:
        return Progress()
    groups: dict[str, dict[str, Tensor]] = {"best": {}}
    for key, tensor in tensors.items():
        group, name = key.split("/", 1)
        groups.setdefault(group, {})[name] = tensor.clone()
    step.model.load_state_dict(groups.pop("model"))
    history, losses, best_epoch = json.loads(metadata["progress"])
    progress = Progress(history, list(torch.tensor(losses, device=step.device)), best_epoch, groups.pop("best"))
    step.optimizer.restore(groups)
    return progress


def load_model(run: Run, device: torch.device) -> Scorer:
    """A finished run's model, in evaluation mode."""
    with torch.device("meta"):  # Random weights would only be overwritten.
        model = build_model(run.architecture)
    tensors, _ = _load_tensors(run.weights_path, "Delete the run and train it again.")
    model.load_state_dict(tensors, assign=True)
    return model.to(device).eval().requires_grad_(False)


def save_bank(run: Run, bank: Bank) -> None:
    save_tensors(run.bank_path, {str(index): tensor for index, tensor in enumerate((bank.owners, *bank.texts))})


def load_bank(run: Run, device: torch.device) -> Bank | None:
    """A finished run's query bank, if it uses QB-Norm."""
    if not (beta := run.history().get("qb_norm")):
        return None
    tensors, _ = _load_tensors(run.bank_path, "Delete the run and train it again.")
    owners, *texts = (tensors[str(index)].to(device) for index in range(len(tensors)))
    return Bank(tuple(texts), owners, beta)


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    with staged(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            save_file(tensors, temporary, metadata)
        except SafetensorError as error:
            raise StorageError(f"Cannot write {path} ({error}). Free some disk space and run this again.") from error
        temporary.chmod(mode)  # safetensors ignores the umask, which would lock the user's group out.


def _load_tensors(path: Path, remedy: str) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
    except SafetensorError as error:
        raise StorageError(f"{path} is damaged ({error}). {remedy}") from error
