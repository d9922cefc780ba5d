"""Score a finished run on a split that it has not seen."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from teachtext.base.errors import InputError
from teachtext.datasets.dataset import SPLITS, Clip, Dataset
from teachtext.store.cache import Cache
from teachtext.train.architecture import Architecture
from teachtext.train.config import ZERO_SHOT
from teachtext.train.data import Loader
from teachtext.train.measure import ranks
from teachtext.train.metrics import summarize
from teachtext.train.models import build_model
from teachtext.train.models.scorer import Scorer
from teachtext.train.published import published
from teachtext.train.qbnorm import Bank
from teachtext.train.runs import Run, refuse_leak
from teachtext.train.tensors import Memory
from teachtext.train.weights import load_bank, load_model

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The ranks of one model on one split. `run` is None for a dataset's own zero-shot scorer."""

    run: Run | None
    dataset: Dataset
    split: str
    clips: Sequence[Clip]
    left_out: list[str]
    t2v: Tensor  # A rank for each caption, clip by clip.
    v2t: Tensor  # A rank for each clip.
    qb_norm: float | None

    def queries(self) -> Iterator[tuple[Clip, str, float]]:
        """Each caption's clip, its text and its rank."""
        captions = ((clip, caption) for clip in self.clips for caption in clip.captions)
        return ((clip, caption, rank) for (clip, caption), rank in zip(captions, self.t2v.tolist(), strict=True))

    def summary(self) -> dict[str, Any]:
        """Metrics in both directions, with the counts of what was scored and what was left out."""
        run, source, tested = self.run, self.dataset.source, self.split == "test"
        sizes = {"videos": len(self.clips), "queries": len(self.t2v)}
        recipe = run.recipe if run and tested and run.dataset == self.dataset.name else None
        return {
            "run": run.name if run else ZERO_SHOT,
            "model": run.config.model if run else ZERO_SHOT,
            "dataset": self.dataset.name,
            "split": self.split,
            **sizes,
            "left_out": len(self.left_out) + (int(source.get("missing", 0)) if tested else 0),
            "left_out_videos": self.left_out,
            "qb_norm": self.qb_norm,
            "t2v": summarize(self.t2v),
            "v2t": summarize(self.v2t),
            "published": published(recipe, source.get("benchmark"), **sizes) if recipe else None,
        }


@dataclass(frozen=True)
class Evaluator:
    """Scores models on one split of one dataset."""

    dataset: Dataset
    split: str
    cache: Cache
    memory: Memory

    def __post_init__(self) -> None:
        if self.split not in SPLITS:
            raise InputError(f"There is no split {self.split!r}. Use one of: {', '.join(SPLITS)}.")
        if self.split == "test" and (missing := int(self.dataset.source.get("missing", 0))):
            log.warning("The test split names %d more videos, which the videos folder lacks.", missing)

    def run(self, run: Run, qb_norm: bool = True) -> Evaluation:
        """With the run's QB-Norm, if it has one and `qb_norm` is left on."""
        refuse_leak(f"The run {run.name!r}", run.seen(), self.dataset, self.split)
        # The bank holds the training captions, which must not normalise themselves.
        bank = load_bank(run, self.memory.device) if qb_norm and self.split != "train" else None
        return self._evaluate(load_model(run, self.memory.device), run.architecture, run, bank)

    def zero_shot(self, architecture: Architecture) -> Evaluation:
        return self._evaluate(build_model(architecture), architecture, None, None)

    def _evaluate(self, model: Scorer, architecture: Architecture, run: Run | None, bank: Bank | None) -> Evaluation:
        dataset, split = self.dataset, self.split
        loader = Loader(self.cache, architecture, self.memory, dataset.name, run.name if run else None)
        examples, left_out = loader.examples(dataset.clips(split), f"the {split} split")
        if examples is None:
            raise InputError(
                f"The {split} split of {dataset.name!r} has no usable captioned video. Put {split} in the split column "
                f"of some captions, run extract, and evaluate with --dataset {dataset.name}; or choose another --split."
            )
        t2v, v2t = ranks(model, examples, self.memory, bank)
        return Evaluation(
            run=run,
            dataset=dataset,
            split=split,
            clips=examples.gallery.clips,
            left_out=left_out,
            t2v=t2v.cpu(),
            v2t=v2t.cpu(),
            qb_norm=bank.beta if bank else None,
        )
