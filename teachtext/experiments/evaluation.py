"""Score a finished run on a split that it has not seen."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from teachtext.base.errors import InputError, MissingFeaturesError, StorageError
from teachtext.batches.loader import Examples
from teachtext.batches.overlaps import Overlaps
from teachtext.batches.tensors import Memory
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import ALL, SPLITS, Clip, Dataset
from teachtext.evaluate.held_out import held_out_ranks
from teachtext.evaluate.metrics import SMALLEST_GALLERY, summarize
from teachtext.experiments.leaks import refuse_leak
from teachtext.experiments.published import published
from teachtext.experiments.runs import RESTORE, Run
from teachtext.experiments.stand_ins import stand_ins
from teachtext.models import ZERO_SHOT
from teachtext.models.features import Features
from teachtext.retriever import Retriever
from teachtext.store.cache import Cache

log = logging.getLogger(__name__)


def retriever_of(run: Run, cache: Cache, memory: Memory) -> Retriever:
    return Retriever.open(run.folder, run.architecture, cache, memory, run=run.name, owner=run.identity, remedy=RESTORE)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The ranks of one model on one split. `run` is None for a dataset's untrained scorer."""

    run: Run | None
    model: str
    dataset: Dataset
    split: str
    clips: Sequence[Clip]
    left_out: list[str]
    t2v: Tensor  # A rank for each caption, clip by clip.
    v2t: Tensor  # A rank for each clip.
    qb_norm: float | None
    hub_correction: str | None

    @property
    def name(self) -> str:
        if self.run:
            return self.run.name
        return ZERO_SHOT if self.model == ZERO_SHOT else self.dataset.name

    def queries(self) -> Iterator[tuple[Clip, str, float]]:
        """Each caption's clip, its text and its rank."""
        captions = ((clip, caption) for clip in self.clips for caption in clip.captions)
        return ((clip, caption, rank) for (clip, caption), rank in zip(captions, self.t2v.tolist(), strict=True))

    def summary(self) -> dict[str, Any]:
        """Metrics in both directions, with the counts of what was scored and what was left out."""
        run, source = self.run, self.dataset.source
        videos, queries = len({clip.video.name for clip in self.clips}), len(self.t2v)
        overlaps = Overlaps.find(self.clips, [clip.video.name for clip in self.clips], self.t2v.device)
        paper = None
        if run and self.split == "test" and run.dataset == self.dataset.name:
            paper = published(run, source.get("benchmark"), videos, queries)
        return {
            "run": self.name,
            "model": self.model,
            "dataset": self.dataset.name,
            "split": self.split,
            "videos": videos,
            "clips": len(self.clips),
            "queries": queries,
            "too_few_videos": (overlaps.group_count if overlaps else len(self.clips)) < SMALLEST_GALLERY,
            "left_out": len(self.left_out) + (int(source.get("missing", 0)) if self.split in ("test", ALL) else 0),
            "left_out_videos": self.left_out,
            "qb_norm": self.qb_norm,
            "hub_correction": self.hub_correction,
            "t2v": summarize(self.t2v),
            "v2t": summarize(self.v2t),
            "published": paper,
        }


@dataclass(frozen=True)
class Evaluator:
    """Scores models on one split of one dataset."""

    dataset: Dataset
    split: str
    datasets: Catalog
    cache: Cache
    memory: Memory

    def __post_init__(self) -> None:
        if self.split not in (*SPLITS, ALL):
            raise InputError(f"There is no split {self.split!r}. Use one of: {', '.join(SPLITS)}, {ALL}.")
        if self.split in ("test", ALL) and (missing := int(self.dataset.source.get("missing", 0))):
            log.warning("The test split names %d more videos, which the videos folder lacks.", missing)

    def run(self, run: Run, qb_norm: bool = True) -> Evaluation:
        """With the run's QB-Norm, if it has one and `qb_norm` is left on."""
        seen = run.seen()
        if run.snapshot != self.dataset.snapshot and seen.trained:
            with suppress(FileNotFoundError, StorageError):  # A run outlives its dataset.
                seen = seen.with_copies(self.datasets.load(run.dataset, run.snapshot), self.dataset)
        refuse_leak(f"The run {run.name!r}", seen, self.dataset, self.split)
        retriever = retriever_of(run, self.cache, self.memory)
        # The bank holds the training captions, which must not normalise themselves.
        return self.score(retriever if qb_norm and self.split != "train" else replace(retriever, bank=None), run)

    def untrained(self, qb_norm: bool = True) -> Evaluation:
        """The scorer of plain search. No caption that is scored is in its bank."""
        name = self.dataset.name
        retriever = Retriever.untrained(Features(name, self.datasets.pins(name), self.cache), self.memory)
        if qb_norm:
            retriever = retriever.with_bank(self.dataset if self.split in ("val", "test") else None)
        return self.score(retriever)

    def score(self, retriever: Retriever, run: Run | None = None) -> Evaluation:
        dataset, split = self.dataset, self.split
        examples, left_out = self._examples(retriever, run)
        if examples is None and split == ALL:
            raise InputError(f"{dataset.name!r} has no usable captioned video. Give extract or import --captions FILE.")
        if examples is None:
            raise InputError(
                f"The {split} split of {dataset.name!r} has no usable captioned video. Give extract --captions "
                f"{split}=FILE or a split column, and evaluate with --dataset {dataset.name}. Or give another --split."
            )
        t2v, v2t = held_out_ranks(retriever.model, examples, self.memory, retriever.bank)
        return Evaluation(
            run=run,
            model=retriever.architecture.model,
            dataset=dataset,
            split=split,
            clips=examples.gallery.clips,
            left_out=left_out,
            t2v=t2v.cpu(),
            v2t=v2t.cpu(),
            qb_norm=retriever.beta,
            hub_correction=retriever.hub_correction,
        )

    def _examples(self, retriever: Retriever, run: Run | None) -> tuple[Examples | None, list[str]]:
        """A run reads another dataset's imports; on its own dataset, only if those that trained it fall short."""
        name = self.dataset.name
        loader, clips, purpose = retriever.loader(name), self.dataset.clips(self.split), f"the {self.split} split"
        if run is None or run.dataset == name:
            with suppress(MissingFeaturesError):
                return loader.examples(clips, purpose)
        others = stand_ins(loader.inputs, name, self.datasets.pins(name), self.cache)
        if run and others:
            names = ", ".join(feature for feature, _ in others)
            log.warning("%s reads %s as imported for %r. They must be from the same encoders.", run.name, names, name)
        return replace(loader, stand_ins=others).examples(clips, purpose)
