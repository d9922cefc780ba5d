"""Score a finished run on a split that it has not seen."""

import logging
from typing import Any

from teachtext.base.errors import InputError, LeakError, some
from teachtext.datasets.dataset import SPLITS, Dataset
from teachtext.store.cache import Cache
from teachtext.train.data import Loader
from teachtext.train.runs import Run, Seen
from teachtext.train.scoring import measure
from teachtext.train.tensors import Memory
from teachtext.train.weights import load_model

log = logging.getLogger(__name__)


def evaluate(run: Run, dataset: Dataset, split: str, cache: Cache, memory: Memory) -> dict[str, Any]:
    """Metrics in both directions, with the counts of what was scored and what was left out."""
    if split not in SPLITS:
        raise InputError(f"There is no split {split!r}. Use one of: {', '.join(SPLITS)}.")
    refuse_leak(f"The run {run.name!r}", run.seen(), dataset, split)
    loader = Loader(cache, run.architecture, memory, dataset.name, run.name)
    examples, left_out = loader.examples(dataset.clips(split), f"the {split} split")
    if examples is None:
        raise InputError(
            f"The {split} split of {dataset.name!r} has no usable captioned video. Put {split} in the split column "
            f"of some captions, run extract, and evaluate with --dataset {dataset.name}; or choose another --split."
        )
    missing = int(dataset.source.get("missing", 0)) if split == "test" else 0
    if missing:
        log.warning("The test split names %d more videos, which the videos folder lacks.", missing)
    return {
        "run": run.name,
        "dataset": dataset.name,
        "split": split,
        "videos": len(examples.gallery.clips),
        "queries": len(examples.queries.clip_of),
        "left_out": len(left_out) + missing,
        "left_out_videos": left_out,
        **measure(load_model(run, memory.device), examples, memory),
    }


def refuse_leak(subject: str, seen: Seen, dataset: Dataset, split: str) -> None:
    """Held-out videos must not have trained a model, and test videos must not have chosen its epoch either."""
    barred = {"train": frozenset(), "val": seen.trained, "test": seen.trained | seen.selected}[split]
    if names := [video.name for video in dataset.videos if video.split == split and video.key in barred]:
        raise LeakError(
            f"{subject} has seen {len(names)} {split} videos of {dataset.name!r} in training or validation, itself "
            f"or through a teacher or its text embedding: {some(names)}. A score on them would be too high. "
            "Train it again on this dataset's splits, or move those videos to train."
        )
