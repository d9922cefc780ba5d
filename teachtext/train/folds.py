"""Cross-validation: whether training on these clips beats the model's start on clips that it has not seen."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor

from teachtext.batches.loader import Examples, Queries
from teachtext.batches.tensors import Memory
from teachtext.evaluate.held_out import clearly_better, corrected_ranks
from teachtext.evaluate.hubness import Bank
from teachtext.evaluate.metrics import SMALLEST_GALLERY
from teachtext.models.base import Model
from teachtext.models.embedded import Embedded, select
from teachtext.train import loop
from teachtext.train.resume import Progress
from teachtext.train.step import Step

FOLDS = 3
FEW_CAPTIONS, FEW_CLIPS = 2000, 200  # With as many of both, training is trusted without a check.
STANDARD_ERRORS = 3.0  # The folds share training clips, so their errors are larger than they seem.


def are_few(examples: Examples) -> bool:
    return len(examples.queries.text_of) < FEW_CAPTIONS or len(examples.gallery.clips) < FEW_CLIPS


def beats_start(
    step: Step,
    start: Model,
    epochs: int,
    validation: Examples | None,
    bank_of: Callable[[Model, Examples], Bank | None],
    memory: Memory,
) -> bool:
    """Whether `epochs` of training are clearly better than none, each with its correction of hubs.

    `step` holds the model after that many. The validation clips test it, and so are one more fold.
    """
    trials = [(step, validation)] if validation else []
    if len(step.examples.gallery.clips) >= SMALLEST_GALLERY:
        trials += _folds(step, start, epochs, memory)
    trained: list[Tensor] = []
    untrained: list[Tensor] = []
    clip_of, clips = [], 0
    for trial, held_out in trials:
        for ranks, model in ((trained, trial.model), (untrained, start)):
            ranks.append(corrected_ranks(model, held_out, bank_of(model, trial.examples), memory))
        clip_of.append(held_out.queries.clip_of + clips)
        clips += len(held_out.gallery.clips)
    if not trials:
        return False
    return clearly_better(torch.cat(trained), torch.cat(untrained), torch.cat(clip_of), STANDARD_ERRORS)


def _folds(step: Step, start: Model, epochs: int, memory: Memory) -> Iterator[tuple[Step, Examples]]:
    """For each fold, a model that was trained on the others, and the fold itself."""
    count = len(step.examples.gallery.clips)
    fold_of = torch.arange(count, device=step.device) * FOLDS // count  # A video's clips lie next to each other.
    for fold in range(FOLDS):
        others = fold_of != fold
        trial = Step(deepcopy(start), _part(step.examples, others), _parts(step.teachers, others), step.config)
        for _ in loop.train(f"check {fold + 1} of {FOLDS}", trial, Progress(), None, memory, epochs):
            pass
        yield trial, _part(step.examples, ~others)


def _part(examples: Examples, chosen: Tensor) -> Examples:
    """The clips where the (V,) mask is True, with their captions."""
    queries = examples.queries
    own, new_position = chosen[queries.clip_of], chosen.cumsum(dim=0) - 1
    gallery = examples.gallery.select(chosen.nonzero()[:, 0])
    return Examples(gallery, Queries(queries.texts, queries.text_of[own], new_position[queries.clip_of[own]]))


def _parts(teachers: Sequence[Embedded], chosen: Tensor) -> list[Embedded]:
    index = chosen.nonzero()[:, 0]
    return [replace(own, videos=select(own.videos, index), present=own.present[index]) for own in teachers]
