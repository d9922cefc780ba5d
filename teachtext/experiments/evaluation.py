"""Score a finished run on a split that it has not seen."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from teachtext.base.code_hash import code_hash
from teachtext.base.errors import InputError, LeakError, MissingFeaturesError
from teachtext.base.files import user_path
from teachtext.batches.loader import Examples, Loader
from teachtext.batches.overlaps import Overlaps
from teachtext.batches.tensors import Memory
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import ALL, SPLITS, Clip, Dataset
from teachtext.datasets.splits import FEWEST_TO_SPLIT
from teachtext.evaluate.matrix import EVERY, Best, ScoreMatrix
from teachtext.evaluate.metrics import SMALLEST_GALLERY, summarize
from teachtext.experiments.leaks import refuse_leak
from teachtext.experiments.published import published
from teachtext.experiments.runs import RESTORE, Run
from teachtext.experiments.score_files import About, read_scores, save_scores
from teachtext.experiments.stand_ins import stand_ins
from teachtext.models import MODELS, ZERO_SHOT
from teachtext.models.features import Features
from teachtext.retriever import Retriever
from teachtext.store.cache import Cache

log = logging.getLogger(__name__)

CLIP_SCALE = 100.0  # From cosines to logits, for scores that come with no factor of their own.
LARGEST_COSINE = 1.5  # With room for a learned correction.


def retriever_of(run: Run, cache: Cache, memory: Memory) -> Retriever:
    model = run.architecture.model
    if "model" in run.code and run.code["model"] != code_hash(MODELS.stored(model)):
        log.warning(
            f"The code of {model} has changed since {run.name} was trained, and its weights now run in the new code. "
            "If the change alters what it computes, train it again under another --name."
        )
    return Retriever.open(run.folder, run.architecture, cache, memory, run=run.name, owner=run.identity, remedy=RESTORE)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The ranks of one model on one split. `run` is None for a dataset's untrained scorer, or a `file` of scores."""

    run: Run | None
    model: str
    dataset: Dataset
    split: str
    clips: Sequence[Clip]
    left_out: list[str]
    t2v: Tensor  # A rank for each caption, clip by clip.
    v2t: Tensor  # A rank for each clip that has a caption.
    qb_norm: float | None
    hub_correction: str | None
    file: str = ""
    dual_softmax: float | None = None  # Its scale.
    best: dict[str, Best] = field(default_factory=dict)  # By direction.
    moments: dict[str, float] | None = None

    @property
    def name(self) -> str:
        if self.run:
            return self.run.name
        return self.file or (ZERO_SHOT if self.model == ZERO_SHOT else self.dataset.name)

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
        if run and self.split == "test" and run.dataset == self.dataset.name and not self.dual_softmax:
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
            "dual_softmax": self.dual_softmax,
            "saw_test_queries": bool(self.dual_softmax),
            "t2v": summarize(self.t2v),
            "v2t": summarize(self.v2t),
            "moments": self.moments,
            "published": paper,
        }


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """What is asked for beyond plain ranks."""

    dual_softmax: bool = False
    dual_scale: float | None = None
    top: int | None = None  # How many of each query's best results to keep.
    save_to: Path | None = None  # A folder for the score matrices.
    truth: Path | None = None  # For the files of scores that hold none.
    moments: Callable[[Retriever, Loader, Dataset, Sequence[Clip]], dict[str, float]] | None = None

    def evaluation(self, matrix: ScoreMatrix, scale: float, about: About, **source: Any) -> Evaluation:
        """`scale` turns the matrix into logits, and `source` has the fields that say what was scored."""
        dual_scale = self.dual_scale or scale if self.dual_softmax else None
        if dual_scale:
            matrix, about = matrix.dual_softmax(dual_scale), replace(about, qb_norm=None, hub_correction=None)
        t2v, v2t = matrix.ranks()
        return Evaluation(
            split=about.split,
            clips=matrix.clips,
            left_out=list(about.left_out),
            t2v=t2v,
            v2t=v2t,
            qb_norm=about.qb_norm,
            hub_correction=about.hub_correction,
            dual_softmax=dual_scale,
            best={} if self.top is None else dict(zip(("t2v", "v2t"), matrix.best(self.top), strict=True)),
            **source,
        )

    def file(self, file: str, split: str, qb_norm: bool) -> Evaluation:
        """Of a score matrix that was saved, here or elsewhere."""
        matrix, about = read_scores(user_path(file), self.truth)
        about = replace(about, split=about.split or split)
        if not qb_norm:
            matrix, about = replace(matrix, t2v=matrix.v2t), replace(about, qb_norm=None, hub_correction=None)
        if self.dual_softmax and not self.dual_scale:
            largest = max(float(matrix.v2t(rows, EVERY).abs().max()) for rows in matrix.blocks())
            if largest > LARGEST_COSINE:
                raise InputError(
                    f"The scores of {file} reach {largest:g}, so they are no cosines. Give --dual-scale, the factor "
                    "that makes logits of them: 1 if they are logits."
                )
        dataset = Dataset(name=about.dataset, videos=[clip.video for clip in matrix.clips])
        return self.evaluation(matrix, CLIP_SCALE, about, run=None, model="scores", dataset=dataset, file=file)


@dataclass(frozen=True)
class Evaluator:
    """Scores models on one split of one dataset."""

    dataset: Dataset
    split: str
    datasets: Catalog
    cache: Cache
    memory: Memory
    scoring: Scoring = field(default_factory=Scoring)

    def __post_init__(self) -> None:
        if self.split not in (*SPLITS, ALL):
            raise InputError(f"There is no split {self.split!r}. Use one of: {', '.join(SPLITS)}, {ALL}.")
        if self.split in ("test", ALL) and (missing := int(self.dataset.source.get("missing", 0))):
            log.warning("The test split names %d more videos, which the videos folder lacks.", missing)

    def run(self, run: Run, qb_norm: bool = True) -> Evaluation:
        """With the run's QB-Norm, if it has one and `qb_norm` is left on."""
        if run.trains_on_val and self.split == "val" and run.dataset == self.dataset.name:
            raise LeakError(
                f"{run.name!r} was trained with --train-on-val, so it has seen that split. Use --split test."
            )
        seen = run.seen().in_dataset(self.dataset, self.datasets)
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
        loader, examples, left_out = self._examples(retriever, run)
        if examples is None and split == ALL:
            raise InputError(f"{dataset.name!r} has no usable captioned video. Give extract or import --captions FILE.")
        if examples is None:
            raise InputError(_nothing_to_score(dataset, split))
        model, scoring = retriever.model, self.scoring
        moments = scoring.moments(retriever, loader, dataset, examples.gallery.clips) if scoring.moments else None
        matrix = ScoreMatrix.of(model, examples, self.memory, retriever.bank)
        about = About(
            dataset=dataset.name,
            split=split,
            left_out=tuple(left_out),
            qb_norm=retriever.beta,
            hub_correction=retriever.hub_correction,
        )
        scale = float(model.logit_scale()) if model.learns else CLIP_SCALE
        evaluation = scoring.evaluation(
            matrix, scale, about, run=run, model=retriever.architecture.model, dataset=dataset, moments=moments
        )
        if scoring.save_to:
            save_scores(scoring.save_to / f"{evaluation.name}.npz", matrix, about)
        return evaluation

    def _examples(self, retriever: Retriever, run: Run | None) -> tuple[Loader, Examples | None, list[str]]:
        """A run reads another dataset's imports; on its own dataset, only if those that trained it fall short."""
        name = self.dataset.name
        loader, clips, purpose = retriever.loader(name), self.dataset.clips(self.split), f"the {self.split} split"
        if run is None or run.dataset == name:
            with suppress(MissingFeaturesError):
                return loader, *loader.examples(clips, purpose)
        others = stand_ins(loader.inputs, name, self.datasets.pins(name), self.cache)
        if run and others:
            names = ", ".join(feature for feature, _ in others)
            log.warning("%s reads %s as imported for %r. They must be from the same encoders.", run.name, names, name)
        loader = replace(loader, stand_ins=others)
        return loader, *loader.examples(clips, purpose)


def _nothing_to_score(dataset: Dataset, split: str) -> str:
    name, captioned = dataset.name, len({caption.video for caption in dataset.captions})
    text = f"The {split} split of {name!r} has no usable captioned video."
    if 0 < captioned < FEWEST_TO_SPLIT and len(dataset.videos_in("train")) == captioned:
        text += f" All {captioned} captioned videos train: with fewer than {FEWEST_TO_SPLIT}, none is held out unasked."
    return (
        f"{text} To score a run, caption other videos, mark them {split} in a split column or add --captions "
        f"{split}=FILE to extract's others, and evaluate with --dataset {name}. To score plain search on all captions, "
        f"run: teachtext evaluate {name} --split all"
    )
