"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from teachtext.base.errors import TeachTextError
from teachtext.base.progress import progress_bar
from teachtext.train.data import Examples
from teachtext.train.models import build_model
from teachtext.train.runs import Run
from teachtext.train.scoring import measure
from teachtext.train.step import Step
from teachtext.train.teachers import Teacher
from teachtext.train.tensors import Memory
from teachtext.train.weights import Progress, load_state, save_state, save_tensors

SAVE_SECONDS = 40.0


def train(
    run: Run,
    examples: Examples,
    validation: Examples | None,
    teachers: Sequence[Teacher],
    memory: Memory,
    stopping: Callable[[], bool],
) -> None:
    """Train a run from its saved state, if it has one, and keep the best epoch on validation data.

    Once `stopping()` is true, this saves the state and returns. A step's randomness comes from the seed and
    its place alone, so a resumed run repeats an unbroken one.
    """
    with torch.random.fork_rng(devices=[]):  # The caller's random numbers stay as they were.
        torch.default_generator.manual_seed(run.config.seed)
        model = build_model(run.architecture).to(memory.device)
        if run.config.standardize:
            model.standardize(examples.queries.texts, examples.gallery.experts)
        step = Step(model, examples, teachers, run.config)
        progress = load_state(run.state_path, step)
        next_save = time.monotonic() + SAVE_SECONDS
        for _ in _steps(run, step, progress, validation, memory):
            stop = stopping()
            if stop or time.monotonic() >= next_save:
                if run.finished:  # Another job has trained the same run.
                    break
                save_state(run.state_path, step, progress)
                run.save_history(progress.history, progress.best_epoch, finished=False)
                next_save = time.monotonic() + SAVE_SECONDS
                if stop:
                    return
    if not run.finished:
        run.save_history(progress.history, progress.best_epoch or run.config.epochs, finished=True)
        save_tensors(run.weights_path, progress.best_weights or model.state_dict())
    run.discard_state()


def _steps(run: Run, step: Step, progress: Progress, validation: Examples | None, memory: Memory) -> Iterator[None]:
    """Take the steps that are left. It yields after each, when `progress` describes the model exactly."""
    config = run.config
    with progress_bar(run.name, config.epochs, "epoch", len(progress.history)) as bar:
        for epoch in range(len(progress.history) + 1, config.epochs + 1):
            random = np.random.default_rng([config.seed, epoch])
            step.rate.fill_(config.learning_rate * config.rate_decay ** (epoch - 1))
            batches = epoch_batches(step.examples.queries.clip_of, config.batch_size, random)
            seeds = random.integers(2**63, size=len(batches)).tolist()
            for index in range(len(progress.losses), len(batches)):
                torch.default_generator.manual_seed(seeds[index])
                progress.losses.append(step(batches[index]))
                yield
            record: dict = {"epoch": epoch, "loss": float(torch.stack(progress.losses).mean())}
            if not math.isfinite(record["loss"]):
                raise TeachTextError(f"The loss is not finite in epoch {epoch}. Train with a lower --learning-rate.")
            progress.history.append(record)
            progress.losses.clear()
            if validation:
                record["val"] = measure(step.model, validation, memory)["t2v"]
                bar.set_postfix_str(f"val geomean {record['val']['geomean']:.1f}", refresh=False)
                if not progress.best_epoch or _merit(record) >= _merit(progress.history[progress.best_epoch - 1]):
                    progress.best_epoch = epoch
                    progress.best_weights = {name: own.clone() for name, own in step.model.state_dict().items()}
            bar.update()


def epoch_batches(clip_of: Tensor, batch_size: int, random: np.random.Generator) -> Sequence[Tensor]:
    """Positions of captions: one drawn for each clip, in shuffled batches of at least two."""
    counts = torch.bincount(clip_of).cpu().numpy()
    drawn = random.permutation(counts.cumsum() - counts + random.integers(counts))
    return torch.from_numpy(drawn).to(clip_of.device).tensor_split(list(range(batch_size, len(drawn) - 1, batch_size)))


def _merit(record: dict) -> tuple[float, float]:
    """The mean rank decides between epochs whose recalls are equal, as they often are on a few videos."""
    return record["val"]["geomean"], -record["val"]["MnR"]
