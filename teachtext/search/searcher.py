"""Search with one model: rank the videos of its index for a sentence, or for a picture."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from teachtext.base.process import default_products
from teachtext.datasets.dataset import Dataset
from teachtext.evaluate.generic import generic_sentences
from teachtext.models.base import Embedding, inner_products
from teachtext.retriever import Retriever
from teachtext.search import chance
from teachtext.search.chance import Chance
from teachtext.search.columns import Columns
from teachtext.search.index import Index
from teachtext.search.ranking import ExactRanking, Ranking, ShortlistedRanking
from teachtext.search.shards import Coder, Shard
from teachtext.search.shortlist import Shortlist, is_worth_coding

QUERIES_AT_ONCE = 64
SCORES_AT_ONCE = 1 << 25


class Searcher:
    def __init__(self, retriever: Retriever, index: Index, dataset: Dataset) -> None:
        self.retriever, self.index, self.dataset = retriever, index, dataset
        # Codes are made for sentences, and a model that reads imported text can only be exported.
        self._is_coded = retriever.has_text_encoders and is_worth_coding(retriever.model, index)
        memory = retriever.memory
        # A GPU scores all that it can hold sooner than a CPU scans the codes.
        self._is_exact = not self._is_coded or memory.holds(index.size)
        memory = memory if self._is_exact else replace(memory, resident=False)
        self.columns = Columns(retriever, index.segments, {video.key for video in dataset.videos}, memory)
        # By key, so that the order in which videos were indexed decides nothing.
        self.sample = np.sort([self.columns.live[key] for key in heapq.nsmallest(chance.VIDEOS, self.columns.live)])

    @cached_property
    def sampled(self) -> Embedding:
        """The whole videos of `sample`."""
        return self.columns.gathered(self.sample)

    @cached_property
    def chance(self) -> Chance:
        generic = self.retriever.encode_generic(generic_sentences(chance.SENTENCES))
        return Chance.of(self.retriever.score(generic, self.sampled))

    @cached_property
    def penalties(self) -> Tensor:
        """For each column. Those of whole videos are 0."""
        counts, positions = np.unique(self.columns.scene_counts, return_inverse=True)
        owners = self.columns.owners
        by_video = torch.tensor([self.chance.penalty(count) for count in counts.tolist()])[positions]
        penalties = by_video.to(owners.device)[owners]
        penalties[: len(self.columns.keys)] = 0
        return penalties

    @cached_property
    def shortlist(self) -> Shortlist | None:
        """None where every column is scored."""
        shards = [] if self._is_exact else self.shards()
        return Shortlist(self.columns, shards) if shards else None

    def shards(self) -> list[Shard]:
        """The codes of a large index, brought up to date."""
        return Coder(self.retriever, self.columns, self.penalties).updated(self.index) if self._is_coded else []

    def rankings(self, queries: Sequence[str], qb_norm: bool, windows: bool) -> Iterator[Ranking]:
        shortlist = self.shortlist
        size = QUERIES_AT_ONCE if shortlist else SCORES_AT_ONCE // len(self.columns.owners)
        size = max(1, min(QUERIES_AT_ONCE, size))
        for start in range(0, len(queries), size):
            batch = queries[start : start + size]
            with default_products() if len(batch) == 1 else nullcontext():
                text = self.retriever.encode_text(batch)
                plain = None if shortlist else self.columns.scores(partial(self.retriever.score, text))
            for row in range(len(batch)):
                query = tuple(part[row : row + 1] for part in text)
                about = self, partial(self.retriever.score, query), query, qb_norm, windows
                yield ShortlistedRanking(*about) if plain is None else ExactRanking(*about, plain[row])

    @torch.no_grad()
    def like(self, video: Embedding, windows: bool) -> Ranking:
        """By the cosine with one video's vector."""
        model = self.retriever.model
        wanted = normalize(model.video_vectors(video))

        def scorer(videos: Embedding) -> Tensor:
            return inner_products(wanted, normalize(model.video_vectors(videos)))

        return ExactRanking(self, scorer, None, False, windows, self.columns.scores(scorer)[0])

    def stored(self, key: str, time: float | None) -> Embedding:
        """The embedding of an indexed video or, in one that has scenes, of the scene at `time`."""
        video = self.columns.live[key]
        if time is None or not self.columns.scene_counts[video]:
            return self.columns.gathered(np.array([video]))
        segment, position = self.columns.locate(video)
        scene = max(int(segment.scenes(position).spans[:, 0].searchsorted(time, "right")) - 1, 0)
        return self.columns.gathered(np.array([self.columns.of(video, "scene").start + scene]))
