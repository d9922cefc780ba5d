"""How well the moments that search gives for a timed caption, in its own video, match the caption's times."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from teachtext.base.errors import InputError
from teachtext.batches.loader import Loader
from teachtext.datasets.dataset import Clip, Dataset
from teachtext.models.base import Embedding
from teachtext.models.embedded import embed_texts
from teachtext.retriever import Retriever
from teachtext.search.index import updated
from teachtext.search.searcher import Searcher

RECALL_AT, LEAST_IOU = (1, 5), (0.5, 0.7)
ROUNDING = 1e-6  # Times are stored as float32.

Span = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class CachedQueries(Retriever):
    """Reads its queries from the cache, so that imported text serves too."""

    features: Loader
    dataset: Dataset

    def loader(self, dataset: str) -> Loader:
        return self.features

    def encode_text(self, sentences: str | Sequence[str]) -> Embedding:
        return self._joined([embed_texts(self.model, self.features.texts(sentences), self.memory)])

    def encode_generic(self, sentences: Sequence[str]) -> Embedding:
        """Where nothing can encode them, as many training captions stand in."""
        if not any(text.spec.is_imported for text in self.architecture.inputs.texts):
            return super().encode_generic(sentences)
        captions = [caption for clip in self.dataset.training_clips() for caption in clip.captions]
        if not captions:
            raise InputError(
                "With imported text, --moments needs some training captions, to learn how high scores are by chance. "
                f"Give {self.dataset.name!r} a train split."
            )
        return self.encode_text(captions[:: max(len(captions) // len(sentences), 1)])


def moment_recall(retriever: Retriever, loader: Loader, dataset: Dataset, clips: Sequence[Clip]) -> dict[str, float]:
    """A sentence that describes several parts of one video is one query, and any of those parts is right."""
    truth: dict[tuple[str, str], list[Span]] = {}
    for clip in clips:
        if clip.end is not None:
            for caption in clip.captions:
                truth.setdefault((clip.video.key, caption), []).append((clip.start or 0.0, clip.end))
    if not truth:
        raise InputError(f"No caption in this split of {dataset.name!r} has a start and an end. Leave out --moments.")
    parts = {field.name: getattr(retriever, field.name) for field in fields(retriever)}
    cached = CachedQueries(**parts, features=loader, dataset=dataset)
    with TemporaryDirectory() as folder:
        searcher = Searcher(cached, updated(Path(folder), cached, dataset), dataset)
        rankings = searcher.rankings([caption for _, caption in truth], qb_norm=True, windows=True)
        found = [
            [(moment.start, moment.end) for moment in ranking.match(key).moments]
            for (key, _), ranking in zip(truth, rankings, strict=True)
        ]
    return summarize_moments(found, list(truth.values()))


def summarize_moments(found: Sequence[Sequence[Span]], truth: Sequence[Sequence[Span]]) -> dict[str, float]:
    """In percent: the queries with a close enough moment among their first K, and the first one's mean IoU."""
    best = {
        count: np.array([_best_iou(moments[:count], spans) for moments, spans in zip(found, truth, strict=True)])
        for count in RECALL_AT
    }
    recalls = {
        f"R@{count} IoU {least}": 100 * float((best[count] >= least - ROUNDING).mean())
        for count in RECALL_AT
        for least in LEAST_IOU
    }
    return {**recalls, "mIoU": 100 * float(best[1].mean())}


def _best_iou(moments: Sequence[Span], spans: Sequence[Span]) -> float:
    best = 0.0
    for start, end in moments:
        for true_start, true_end in spans:
            if (shared := min(end, true_end) - max(start, true_start)) > 0:
                best = max(best, shared / (max(end, true_end) - min(start, true_start)))
    return best
