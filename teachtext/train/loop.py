"""The one training loop. A step's randomness comes from the seed and its place, so a resumed run repeats exactly."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from teachtext.base.devices import seed_torch
from teachtext.base.errors import TeachTextError
from teachtext.base.progress import progress_bar
from teachtext.batches.loader import Examples
from teachtext.batches.tensors import Memory
from teachtext.evaluate.held_out import held_out_ranks
from teachtext.evaluate.metrics import selection_key, summarize
from teachtext.train.config import Training
from teachtext.train.resume import Progress
from teachtext.train.step import Step


def train(
    name: str, step: Step, progress: Progress, validation: Examples | None, memory: Memory, epochs: int | None = None
) -> Iterator[None]:
    """Take the steps that are left. It yields after each, when `progress` describes the model exactly.

    With `epochs` it stops early, on the same schedule.
    """
    training = step.config.training
    epochs = epochs or training.epochs
    if validation and step.model.starts_trained and not progress.history:
        _record({"epoch": 0}, step, progress, validation, memory)
    with progress_bar(name, epochs, "epoch", progress.epochs) as bar:
        for epoch in range(progress.epochs + 1, epochs + 1):
            random = np.random.default_rng([training.seed, epoch])
            batches = epoch_batches(step.examples.queries.clip_of, training, random)
            seeds = random.integers(2**63, size=len(batches)).tolist()
            for index in range(len(progress.losses), len(batches)):
                seed_torch(seeds[index], memory.device)
                number = (epoch - 1) * len(batches) + index
                step.optimizer.before(number, len(batches))
                progress.losses.append(step(batches[index]))
                step.optimizer.after(number)
                yield
            record: dict = {"epoch": epoch, "loss": float(torch.stack(progress.losses).mean())}
            if not math.isfinite(record["loss"]):
                raise TeachTextError(
                    f"The loss is not finite in epoch {epoch}. Use a lower --learning-rate and another --name."
                )
            progress.losses.clear()
            _record(record, step, progress, validation, memory)
            if validation:
                bar.set_postfix_str(f"val geomean {record['val']['geomean']:.1f}", refresh=False)
            bar.update()


def _record(record: dict, step: Step, progress: Progress, validation: Examples | None, memory: Memory) -> None:
    """Add an epoch to the history, and keep its weights if they are the best so far."""
    if validation:
        record["val"] = summarize(held_out_ranks(step.model, validation, memory)[0])
        is_best = all(selection_key(record["val"]) >= selection_key(past["val"]) for past in progress.history)
        if step.config.training.keep_best and is_best:
            progress.best_epoch = record["epoch"]
            weights = step.model.state_dict()
            progress.best_weights = {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}
    progress.history.append(record)


def epoch_batches(clip_of: Tensor, training: Training, random: np.random.Generator) -> list[Tensor]:
    """Positions of captions, in shuffled batches.

    Each round takes another caption of every clip. No batch spans two rounds, so none holds a clip twice.
    """
    counts, size = torch.bincount(clip_of).cpu().numpy(), training.batch_size
    starts, first = counts.cumsum() - counts, random.integers(counts)
    # A small remainder joins the batch before it. Alone, its statistics and its gradient would be mostly noise.
    cuts = list(range(size, len(counts) - max(size // 2, 2) + 1, size))
    batches: list[Tensor] = []
    for turn in range(training.rounds):
        order = random.permutation(starts + (first + turn) % counts)
        batches += torch.from_numpy(order).to(clip_of.device).tensor_split(cuts)
    return batches
