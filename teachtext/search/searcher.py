"""Exact search: score every row of an index, and name each result's best moment."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from teachtext.base.process import default_products
from teachtext.datasets.dataset import Dataset
from teachtext.evaluate.qbnorm import Hubness
from teachtext.models.base import Embedding
from teachtext.retriever import Retriever
from teachtext.search.index import Index
from teachtext.search.segment import RANKED
from teachtext.search.views import WINDOW_SECONDS

QUERIES_AT_ONCE = 64
SCORES_AT_ONCE = 1 << 25


class Searcher:
    """Ranks the columns of a score matrix: first a column for each stored video, then one for each window."""

    def __init__(self, retriever: Retriever, index: Index, dataset: Dataset) -> None:
        self.retriever, self.index, self.dataset, device = retriever, index, dataset, retriever.memory.device
        self._firsts = [0, *accumulate(len(segment.keys) for segment in index.segments)]
        self._keys = [key for segment in index.segments for key in segment.keys]
        self.names, self._copies = _names(self._keys, dataset)
        live = torch.tensor([name is not None for name in self.names])
        self._live_count = int(live.sum())
        self._blocks: list[Embedding] = []
        owners, hubs = [], []
        for kind in RANKED:
            for segment, first in zip(index.segments, self._firsts, strict=False):
                if embedding := segment.embedding(kind):
                    self._blocks.append(tuple(map(retriever.memory.place, embedding)))
                    owners.append(first + segment.owners(kind))
                    hubs += [segment.hubness(kind, live[owners[-1]], retriever)] if retriever.bank else []
        self._owners = torch.cat(owners).to(device)
        self._dead = (~live.to(device)[self._owners]).nonzero()[:, 0]
        self._starts = torch.cat([segment.tensors["window.times"] for segment in index.segments])
        self._hubs = {True: Hubness.join(hubs), False: Hubness.join(hubs[: len(index.segments)])} if hubs else {}

    def search(self, queries: Sequence[str], top: int, qb_norm: bool = True, windows: bool = True) -> Iterator[dict]:
        """For each query: the "query", its "results" with the best first, and the weight of each of the "experts".

        A result has its video's "key", which `VideoFiles.mark_stale` turns into what users see.
        """
        size = max(1, min(QUERIES_AT_ONCE, SCORES_AT_ONCE // len(self._owners)))
        for start in range(0, len(queries), size):
            batch = queries[start : start + size]
            with default_products() if len(batch) == 1 else nullcontext():
                answers = self._batch(batch, top, qb_norm, windows)
            yield from answers

    @torch.no_grad()
    def _batch(self, queries: Sequence[str], top: int, qb_norm: bool, windows: bool) -> list[dict[str, Any]]:
        videos, text = len(self.names), self.retriever.encode_text(queries)
        blocks = self._blocks if windows else self._blocks[: len(self.index.segments)]
        plain = torch.cat([self._score(text, block) for block in blocks], dim=1)  # (Q, columns)
        plain.index_fill_(1, self._dead[self._dead < plain.shape[1]], -torch.inf)
        bank = self.retriever.bank if qb_norm else None
        scores = best = self._hubs[windows].normalize(plain) if bank else plain
        if scores.shape[1] > videos:
            owners = self._owners[videos:].expand(len(queries), -1)
            best = scores[:, :videos].scatter_reduce(1, owners, scores[:, videos:], "amax")
        answers = []
        for row, chosen in enumerate(best.topk(min(top, self._live_count)).indices):
            query, columns = tuple(part[row : row + 1] for part in text), self._best_columns(scores[row], chosen)
            starts = [float(self._starts[column - videos]) if column >= videos else None for column in columns]
            figures = (matrix[row, columns].tolist() for matrix in (scores, plain))
            times = self._moments(query, chosen.tolist(), starts)
            results = [
                {
                    "video": name,
                    "score": score,
                    "time": time,
                    "window": None if start is None else [start, start + WINDOW_SECONDS],
                    "qb_norm": bank.beta if bank else None,
                    "plain_score": plain_score,
                    "key": self._keys[video],
                }
                for video, start, time, score, plain_score in zip(chosen.tolist(), starts, times, *figures, strict=True)
                for name in (self.names[video], *self._copies.get(video, ()))
            ]
            results.sort(key=lambda result: (-result["score"], result["video"]))
            answers.append({"query": queries[row], "results": results[:top], "experts": self._weights(query)})
        return answers

    def _score(self, text: Embedding, videos: Embedding) -> Tensor:
        return self.retriever.model.score(text, tuple(part.to(self.retriever.memory.device) for part in videos))

    def _best_columns(self, scores: Tensor, chosen: Tensor) -> list[int]:
        """For each chosen video, the column that gave it its score."""
        videos, columns = len(self.names), chosen.tolist()
        if len(scores) > videos:
            firsts, ends = (torch.searchsorted(self._owners[videos:], bound) + videos for bound in (chosen, chosen + 1))
            for position, (first, end) in enumerate(zip(firsts.tolist(), ends.tolist(), strict=True)):
                if (
                    end > first
                    and scores[window := first + int(scores[first:end].argmax())] > scores[columns[position]]
                ):
                    columns[position] = window
        return columns

    def _moments(self, text: Embedding, videos: list[int], starts: list[float | None]) -> list[float | None]:
        """The time whose rows alone score best in each video, within its window if it has one."""
        times, parts = [], []
        for video, start in zip(videos, starts, strict=True):
            position = bisect_right(self._firsts, video) - 1
            video_times, embedding = self.index.segments[position].moments(video - self._firsts[position])
            first, end = 0, len(video_times)
            if start is not None:
                first, end = bisect_right(video_times, start - 1e-6), bisect_right(video_times, start + WINDOW_SECONDS)
            times.append(video_times[first:end])
            parts += [[part[first:end] for part in embedding]] if end > first else []
        if not parts:
            return starts
        stored = zip(zip(*parts, strict=True), self._blocks[0], strict=True)
        moments = tuple(torch.cat(pieces).float().expand(-1, *like.shape[1:]) for pieces, like in stored)
        scores = self._score(text, moments)[0].cpu().split([len(candidates) for candidates in times])
        return [
            round(candidates[int(score.argmax())], 3) if candidates else start
            for candidates, score, start in zip(times, scores, starts, strict=True)
        ]

    def _weights(self, text: Embedding) -> dict[str, float | None]:
        """None for each expert of a model that joins several without weighting them."""
        names = [expert.name for expert in self.retriever.architecture.inputs.experts]
        weights = self.retriever.model.expert_weights(text)
        if weights is None:
            return dict.fromkeys(names, 1.0 if len(names) == 1 else None)
        return dict(zip(names, weights[0].tolist(), strict=True))


def _names(keys: Sequence[str], dataset: Dataset) -> tuple[list[str | None], dict[int, list[str]]]:
    """Each stored video's name, or None if it has gone or is stored twice; and the names of identical files."""
    positions = dict(zip(reversed(keys), reversed(range(len(keys))), strict=True))
    names: list[str | None] = [None] * len(keys)
    copies: dict[int, list[str]] = {}
    for video in dataset.videos:
        if (position := positions.get(video.key)) is None:
            continue
        if names[position] is None:
            names[position] = video.name
        else:
            copies.setdefault(position, []).append(video.name)
    return names, copies
