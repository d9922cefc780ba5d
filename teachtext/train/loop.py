"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from teachtext.base.errors import TeachTextError
from teachtext.base.files import SAVE_SECONDS
from teachtext.base.progress import progress_bar
from teachtext.store.cache import Cache
from teachtext.train.config import TrainConfig
from teachtext.train.data import Examples
from teachtext.train.measure import choose_bank, ranks
from teachtext.train.metrics import merit, summarize
from teachtext.train.models import build_model
from teachtext.train.models.scorer import Scorer
from teachtext.train.runs import Run
from teachtext.train.scoring import Embedded
from teachtext.train.step import Step
from teachtext.train.tensors import Memory
from teachtext.train.weights import Progress, load_state, save_bank, save_state, save_tensors


def train(
    run: Run,
    examples: Examples,
    validation: Examples | None,
    teachers: Sequence[Embedded],
    memory: Memory,
    cache: Cache,
    stopping: Callable[[], bool],
) -> None:
    """Train a run from its saved state, if it has one, and keep the best epoch on validation data.

    Once `stopping()` is true, this saves the state and returns. A step's randomness comes from the seed and
    its place alone, so a resumed run repeats an unbroken one.
    """
    devices = [memory.device] if memory.device.type == "cuda" else []
    with torch.random.fork_rng(devices):  # The caller's random numbers stay as they were.
        _seed(run.config.seed, memory.device)
        model = build_model(run.architecture).to(memory.device)
        model.start(examples, run.config, cache)
        step = Step(model, examples, teachers, run.config)
        progress = load_state(run.state_path, step)
        next_save = time.monotonic() + SAVE_SECONDS
        for _ in _steps(run, step, progress, validation, memory):
            stop = stopping()
            if stop or time.monotonic() >= next_save:
                if run.finished:  # Another job has trained the same run.
                    break
                save_state(run.state_path, step, progress)
                run.save_history({"best_epoch": progress.best_epoch, "epochs": progress.history}, finished=False)
                next_save = time.monotonic() + SAVE_SECONDS
                if stop:
                    return
    if not run.finished:
        if progress.best_weights:
            model.load_state_dict(progress.best_weights)
        kept = progress.epochs if progress.best_epoch is None else progress.best_epoch
        finish(run, model, {"best_epoch": kept, "epochs": progress.history}, examples, validation, memory)
    run.discard_state()


def finish(
    run: Run, model: Scorer, history: dict, examples: Examples, validation: Examples | None, memory: Memory
) -> None:
    """Let validation data decide on QB-Norm, and store the run. The weights come last: they mark it as finished."""
    bank = choose_bank(model, examples, validation, memory) if validation and run.config.qb_norm else None
    if bank:
        save_bank(run, bank)
    run.save_history({**history, "qb_norm": bank.beta if bank else None}, finished=True)
    save_tensors(run.weights_path, model.state_dict())


def _steps(run: Run, step: Step, progress: Progress, validation: Examples | None, memory: Memory) -> Iterator[None]:
    """Take the steps that are left. It yields after each, when `progress` describes the model exactly."""
    config = run.config
    if validation and step.model.starts_trained and not progress.history:
        _record({"epoch": 0}, step, progress, validation, memory)
    with progress_bar(run.name, config.epochs, "epoch", progress.epochs) as bar:
        for epoch in range(progress.epochs + 1, config.epochs + 1):
            random = np.random.default_rng([config.seed, epoch])
            batches = epoch_batches(step.examples.queries.clip_of, config, random)
            seeds = random.integers(2**63, size=len(batches)).tolist()
            for index in range(len(progress.losses), len(batches)):
                _seed(seeds[index], memory.device)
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
        record["val"] = summarize(ranks(step.model, validation, memory)[0])
        if step.config.keep_best and all(merit(record["val"]) >= merit(past["val"]) for past in progress.history):
            progress.best_epoch = record["epoch"]
            progress.best_weights = {name: tensor.clone() for name, tensor in step.model.state_dict().items()}
    progress.history.append(record)


def epoch_batches(clip_of: Tensor, config: TrainConfig, random: np.random.Generator) -> list[Tensor]:
    """Positions of captions, in shuffled batches.

    Each round takes another caption of every clip. No batch spans two rounds, so none holds a clip twice.
    """
    counts = torch.bincount(clip_of).cpu().numpy()
    first, size = random.integers(counts), config.batch_size
    # A small remainder joins the batch before it. Alone, its statistics and its gradient would be mostly noise.
    cuts = list(range(size, len(counts) - max(size // 2, 2) + 1, size))
    rounds = [random.permutation(counts.cumsum() - counts + (first + turn) % counts) for turn in range(config.rounds)]
    return [batch for order in rounds for batch in torch.from_numpy(order).to(clip_of.device).tensor_split(cuts)]


def _seed(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
