"""Exact search with one model: score every row of its index, and find each result's moments."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from teachtext.base.process import default_products
from teachtext.datasets.dataset import Dataset
from teachtext.evaluate.generic import generic_sentences
from teachtext.models.base import Embedding, inner_products
from teachtext.models.embedded import select
from teachtext.retriever import Retriever
from teachtext.search import chance
from teachtext.search.chance import Chance
from teachtext.search.columns import Columns, Scorer
from teachtext.search.index import Index
from teachtext.search.moments import Moment, Window, find_moments

QUERIES_AT_ONCE = 64
SCORES_AT_ONCE = 1 << 25


class Match(NamedTuple):
    """How a video matches. `window` is the part that gave the score, or None if the whole did."""

    score: float
    plain_score: float
    window: list[float] | None
    moments: list[Moment]


class Searcher:
    def __init__(self, retriever: Retriever, index: Index, dataset: Dataset) -> None:
        self.retriever, self.index, self.dataset = retriever, index, dataset
        self.columns = Columns(retriever, index.segments, {video.key for video in dataset.videos})
        # By key, so that the order in which videos were indexed decides nothing.
        self.sample = sorted(self.columns.live[key] for key in heapq.nsmallest(chance.VIDEOS, self.columns.live))

    @cached_property
    def chance(self) -> Chance:
        generic = self.retriever.encode_generic(generic_sentences(chance.SENTENCES))
        return Chance.of(self.retriever.score(generic, self.columns.wholes(self.sample)))

    @cached_property
    def _penalties(self) -> Tensor:
        """For each column after those of the whole videos."""
        counts, positions = self.columns.scene_counts.unique(return_inverse=True)
        penalties = torch.tensor([self.chance.penalty(count) for count in counts.tolist()])[positions]
        owners = self.columns.owners[len(self.columns.keys) :]
        return penalties.to(owners.device)[owners]

    def rankings(self, queries: Sequence[str], qb_norm: bool, windows: bool) -> Iterator["Ranking"]:
        size = max(1, min(QUERIES_AT_ONCE, SCORES_AT_ONCE // len(self.columns.owners)))
        for start in range(0, len(queries), size):
            batch = queries[start : start + size]
            with default_products() if len(batch) == 1 else nullcontext():
                text = self.retriever.encode_text(batch)
                plain = self.columns.scores(partial(self.retriever.score, text))
            scores = self.columns.without_hubs(plain, windows) if qb_norm else plain
            if len(self._penalties):
                scores = torch.cat([scores[:, : -len(self._penalties)], self._parts(scores) - self._penalties], dim=1)
            for row in range(len(batch)):
                query = tuple(part[row : row + 1] for part in text)
                scorer = partial(self.retriever.score, query)
                yield Ranking(self, scorer, plain[row], scores[row], windows, query)

    @torch.no_grad()
    def like(self, video: Embedding, windows: bool) -> "Ranking":
        """By the cosine with one video's vector."""
        model = self.retriever.model
        wanted = normalize(model.video_vectors(video))

        def scorer(videos: Embedding) -> Tensor:
            return inner_products(wanted, normalize(model.video_vectors(videos)))

        scores = self.columns.scores(scorer)[0]
        return Ranking(self, scorer, scores, scores, windows, None)

    def stored(self, key: str, time: float | None) -> Embedding:
        """The embedding of an indexed video or, in one that has scenes, of the scene at `time`."""
        video = self.columns.live[key]
        segment, position = self.columns.locate(video)
        if time is None or not self.columns.scene_counts[video]:
            return self.columns.wholes([video])
        scenes, embedding = segment.scenes(position)
        scene = max(int(scenes.spans[:, 0].searchsorted(time, "right")) - 1, 0)
        return select(embedding, torch.tensor([scene], device=self.retriever.memory.device))

    def _parts(self, scores: Tensor) -> Tensor:
        return scores[:, len(self.columns.keys) :]


@dataclass(frozen=True)
class Ranking:
    """One query's scores of every column, before and after the corrections. `text` is None for a picture."""

    searcher: Searcher
    scorer: Scorer
    plain: Tensor
    scores: Tensor
    windows: bool
    text: Embedding | None

    def best(self, count: int, keys: set[str] | None) -> list[str]:
        """The keys of the best videos, among `keys` if given."""
        columns = self.searcher.columns
        best = self.scores[: len(columns.keys)]
        if self.windows:
            best = best.scatter_reduce(0, columns.owners[len(best) :], self.scores[len(best) :], "amax")
        if keys is None:
            chosen = best.topk(min(count, len(columns.live))).indices
        else:
            among = [columns.live[key] for key in keys if key in columns.live]
            positions = torch.tensor(among, dtype=torch.long, device=best.device)
            chosen = positions[best[positions].topk(min(count, len(among))).indices]
        return [columns.keys[video] for video in chosen.tolist()]

    def score(self, key: str) -> float | None:
        """None for a video that the model cannot score."""
        video = self.searcher.columns.live.get(key)
        return None if video is None else float(self.scores[self._best_column(video)[0]])

    def match(self, key: str) -> Match:
        columns = self.searcher.columns
        video = columns.live[key]
        segment, position = columns.locate(video)
        scenes, embedding = segment.scenes(position)
        if columns.scene_counts[video]:
            scores = self.scores[columns.of(video, "scene")]
        elif embedding:
            device = self.scores.device
            correction = self.scores[video] - self.plain[video]
            scores = self.scorer(tuple(part.to(device).float() for part in embedding))[0] + correction
        else:
            scores = self.scores[:0]
        windows = []
        if self.windows:
            window_scores = self.scores[columns.of(video, "window")].tolist()
            spans = segment.spans("window", position).tolist()
            windows = [Window(start, end, score) for (start, end), score in zip(spans, window_scores, strict=True)]
        column, kind, part = self._best_column(video)
        return Match(
            score=float(self.scores[column]),
            plain_score=float(self.plain[column]),
            window=None if kind == "whole" else segment.spans(kind, position)[part].round(3).tolist(),
            moments=find_moments(scenes, scores.cpu().numpy(), windows, self._typical),
        )

    def bar(self, videos: int) -> float:
        """The score of a weak match among so many videos."""
        sample = self.searcher.sample
        correction = float((self.scores[sample] - self.plain[sample]).mean())
        return self.searcher.chance.bar(self._typical - correction, videos) + correction

    def weights(self) -> dict[str, float | None]:
        """Each expert's weight; None for each expert of a model that joins several without weighting them."""
        retriever = self.searcher.retriever
        names = [expert.name for expert in retriever.architecture.inputs.experts]
        with torch.no_grad():
            weights = retriever.model.expert_weights(self.text) if self.text else None
        if weights is None:
            return dict.fromkeys(names, 1.0 if len(names) == 1 else None)
        return dict(zip(names, weights[0].tolist(), strict=True))

    @cached_property
    def _typical(self) -> float:
        return float(self.scores[self.searcher.sample].median())

    def _best_column(self, video: int) -> tuple[int, str, int]:
        """The column that gives a video its score, its kind, and its position among the video's of that kind."""
        best = video, "whole", 0
        for kind in ("window", "scene") if self.windows else ():
            own = self.searcher.columns.of(video, kind)
            if own.stop > own.start:
                part = int(self.scores[own].argmax())
                if self.scores[own.start + part] > self.scores[best[0]]:
                    best = own.start + part, kind, part
        return best
