"""The one training loop."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from teachtext.base.errors import TeachTextError
from teachtext.base.progress import progress_bar
from teachtext.train.config import TrainConfig
from teachtext.train.data import Examples
from teachtext.train.models import build_model
from teachtext.train.runs import Run
from teachtext.train.scoring import measure
from teachtext.train.step import Step
from teachtext.train.teachers import Teacher
from teachtext.train.tensors import Memory
from teachtext.train.weights import Progress, load_state, save_state, save_tensors

SAVE_SECONDS = 30.0


def train(
    run: Run, examples: Examples, validation: Examples | None, teachers: Sequence[Teacher], memory: Memory
) -> None:
    """Train a run to its end, from its saved state if it has one, and keep the best epoch on validation data.

    An epoch's randomness comes from the seed and its number alone, so a resumed run repeats an unbroken one.
    """
    config = run.config
    with _own_random_state(memory.device):
        torch.manual_seed(config.seed)
        model = build_model(run.architecture).to(memory.device)
        if config.standardize:
            model.standardize(examples.queries.texts, examples.gallery.experts)
        step = Step(model, examples, teachers, config)
        progress = load_state(run.state_path, step) if run.state_path.exists() else Progress()
        next_save = time.monotonic() + SAVE_SECONDS
        with progress_bar(run.name, config.epochs, "epoch", len(progress.history)) as bar:
            for epoch in range(len(progress.history) + 1, config.epochs + 1):
                record: dict = {"epoch": epoch, "loss": _run_epoch(step, epoch, config)}
                progress.history.append(record)
                if validation:
                    record["val"] = measure(model, validation, memory)["t2v"]
                    bar.set_postfix_str(f"val geomean {record['val']['geomean']:.1f}", refresh=False)
                    if not progress.best_epoch or _merit(record) >= _merit(progress.history[progress.best_epoch - 1]):
                        progress.best_epoch = epoch
                        progress.best_weights = {name: own.clone() for name, own in model.state_dict().items()}
                if (began := time.monotonic()) >= next_save and epoch < config.epochs:
                    save_state(run.state_path, step, progress)
                    run.save_history(progress.history, progress.best_epoch)
                    # Saving a large model must not take more than a tenth of the time.
                    next_save = time.monotonic() + max(SAVE_SECONDS, 9 * (time.monotonic() - began))
                bar.update()
    run.save_history(progress.history, progress.best_epoch or config.epochs)
    save_tensors(run.weights_path, progress.best_weights or model.state_dict())
    run.state_path.unlink(missing_ok=True)


def epoch_batches(clip_of: Tensor, batch_size: int, random: np.random.Generator) -> Sequence[Tensor]:
    """Positions of captions: one drawn for each clip, in shuffled batches of at least two."""
    counts = torch.bincount(clip_of).cpu().numpy()
    drawn = random.permutation(counts.cumsum() - counts + random.integers(counts))
    return torch.from_numpy(drawn).to(clip_of.device).tensor_split(list(range(batch_size, len(drawn) - 1, batch_size)))


def _run_epoch(step: Step, epoch: int, config: TrainConfig) -> float:
    random = np.random.default_rng([config.seed, epoch])
    torch.manual_seed(int(random.integers(2**63)))
    step.rate.fill_(config.learning_rate * config.rate_decay ** (epoch - 1))
    batches = epoch_batches(step.examples.queries.clip_of, config.batch_size, random)
    loss = float(torch.stack([step(batch) for batch in batches]).mean())
    if not math.isfinite(loss):
        raise TeachTextError(f"The loss became {loss} in epoch {epoch}. Train again with a lower --learning-rate.")
    return loss


def _merit(record: dict) -> tuple[float, float]:
    """The mean rank decides between epochs whose recalls are equal, as they often are on a few videos."""
    return record["val"]["geomean"], -record["val"]["MnR"]


@contextmanager
def _own_random_state(device: torch.device) -> Iterator[None]:
    """Leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        yield
