"""What one query makes of an index: the best videos, and any video's score and moments."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from teachtext.evaluate.hubness import Hubness
from teachtext.models.base import Embedding
from teachtext.search.columns import Scorer
from teachtext.search.moments import Moment, Windows, find_moments

if TYPE_CHECKING:
    from teachtext.search.searcher import Searcher

ROUNDING = 1e-6  # Scores of the same vectors differ by less, however they were batched.


class Match(NamedTuple):
    """How a video matches. `window` is the part that gave the score, or None if the whole did."""

    score: float
    plain_score: float
    window: list[float] | None
    moments: list[Moment]


@dataclass
class Ranking(ABC):
    """A plain score is the model's, and any other has had its corrections. `text` is None for a picture."""

    searcher: Searcher
    scorer: Scorer
    text: Embedding | None
    qb_norm: bool
    windows: bool
    _known: dict[tuple[int, str], tuple[Tensor, Tensor]] = field(default_factory=dict, init=False)

    def best(self, count: int, keys: Collection[str] | None) -> list[str]:
        """The keys of the best videos, among `keys` if given, in no order."""
        columns = self.searcher.columns
        among = None if keys is None else [columns.live[key] for key in keys if key in columns.live]
        if among is None or len(among) > count:
            among = self._best(min(count, len(columns.live)), among)
        return [columns.keys[video] for video in among]

    def scores(self, keys: Iterable[str]) -> dict[str, float]:
        """Of those videos that the model can score."""
        columns = self.searcher.columns
        videos = np.array(sorted(columns.live[key] for key in keys if key in columns.live), np.int64)
        plain, best = self._plain(videos), {}
        wholes = zip(videos.tolist(), plain[:, None], self._corrected(plain, videos)[:, None], strict=True)
        for video, own_plain, own in wholes:
            self._known[video, "whole"] = own_plain, own
            best[columns.keys[video]] = max(float(part.max()) for part in (own, *self._parts(video).values()))
        return best

    def match(self, key: str) -> Match:
        columns = self.searcher.columns
        video = columns.live[key]
        segment, position = columns.locate(video)
        plain, score = map(float, self._scores(video, "whole"))
        if embedding := segment.moments(position):
            moments = tuple(part.to(columns.owners.device).float() for part in embedding)
            scores = self.scorer(moments)[0] + (score - plain)
        else:
            scores = self._scores(video, "scene")[1]
        windows, window = Windows(), None
        for kind, parts in self._parts(video).items():
            spans, part = segment.spans(kind, position), int(parts.argmax())
            if kind == "window":
                windows = Windows(spans, parts.cpu().numpy())
            if parts[part] > score:
                plain, score = float(self._scores(video, kind)[0][part]), float(parts[part])
                window = spans[part].round(3).tolist()
        typical = float(self._sample_scores[1].median())
        return Match(
            score, plain, window, find_moments(segment.scenes(position), scores.cpu().numpy(), windows, typical)
        )

    def bar(self, videos: int) -> float:
        """The score of a weak match among so many videos."""
        plain, scores = self._sample_scores
        correction = float((scores - plain).mean())
        return self.searcher.chance.bar(float(scores.median()) - correction, videos) + correction

    def weights(self) -> dict[str, float | None]:
        """Each expert's weight; None for each expert of a model that joins several without weighting them."""
        retriever = self.searcher.retriever
        names = [expert.name for expert in retriever.architecture.inputs.experts]
        with torch.no_grad():
            weights = retriever.model.expert_weights(self.text) if self.text else None
        if weights is None:
            return dict.fromkeys(names, 1.0 if len(names) == 1 else None)
        return dict(zip(names, weights[0].tolist(), strict=True))

    @abstractmethod
    def _best(self, count: int, among: list[int] | None) -> list[int]:
        """There are at least `count` videos to choose from."""

    @abstractmethod
    def _plain(self, columns: slice | np.ndarray) -> Tensor:
        """The plain scores of a stretch of one block, or of any columns in rising order."""

    @abstractmethod
    def _plain_sample(self) -> Tensor:
        """The plain scores of the searcher's sample."""

    @abstractmethod
    def _finds_hub(self, hubs: Hubness) -> bool:
        """Whether QB-Norm applies."""

    @cached_property
    def _lowers_hubs(self) -> bool:
        hubs = self.searcher.columns.hubs(self.windows)
        return self.qb_norm and (hubs is None or self._finds_hub(hubs))

    @cached_property
    def _sample_scores(self) -> tuple[Tensor, Tensor]:
        """Plain, and corrected."""
        plain = self._plain_sample()
        return plain, self._corrected(plain, self.searcher.sample)

    def _corrected(self, plain: Tensor, columns: slice | np.ndarray) -> Tensor:
        scores = plain - self.searcher.columns.offsets[columns] if self._lowers_hubs else plain
        return scores - self.searcher.penalties[columns] if self.text else scores

    def _scores(self, video: int, kind: str) -> tuple[Tensor, Tensor]:
        """Of a video's columns of one kind: plain, and corrected."""
        if (video, kind) not in self._known:
            columns = self.searcher.columns.of(video, kind)
            plain = self._plain(columns)
            self._known[video, kind] = plain, self._corrected(plain, columns)
        return self._known[video, kind]

    def _parts(self, video: int) -> dict[str, Tensor]:
        """The scores of a long video's windows and scenes, if they count."""
        columns = {kind: self.searcher.columns.of(video, kind) for kind in ("window", "scene") if self.windows}
        return {kind: self._scores(video, kind)[1] for kind, own in columns.items() if own.stop > own.start}


@dataclass
class ExactRanking(Ranking):
    """From the plain score of every column."""

    plain: Tensor

    def _best(self, count: int, among: list[int] | None) -> list[int]:
        columns, scores = self.searcher.columns, self._corrected(self.plain, slice(None))
        best = scores[: len(columns.keys)]
        if self.windows:
            best = best.scatter_reduce(0, columns.owners[len(best) :], scores[len(best) :], "amax")
        if among is None:
            return best.topk(count).indices.tolist()
        positions = torch.tensor(among, device=best.device)
        return positions[best[positions].topk(count).indices].tolist()

    def _plain(self, columns: slice | np.ndarray) -> Tensor:
        return self.plain[columns]

    def _plain_sample(self) -> Tensor:
        return self._plain(self.searcher.sample)

    def _finds_hub(self, hubs: Hubness) -> bool:
        return bool(hubs.applies(self.plain[None, : len(hubs.offsets)]))


@dataclass
class ShortlistedRanking(Ranking):
    """Scores only the columns that it is asked about, and those that the searcher's shortlist proposes."""

    def _best(self, count: int, among: list[int] | None) -> list[int]:
        return self._search(count, among, "scene" if self.windows else "whole", corrected=True)

    def _plain(self, columns: slice | np.ndarray) -> Tensor:
        if isinstance(columns, slice):
            return self.searcher.columns.scores_in(self.scorer, columns)
        return self.searcher.columns.scores_at(self.scorer, columns)

    def _plain_sample(self) -> Tensor:
        return self.scorer(self.searcher.sampled)[0]

    def _finds_hub(self, hubs: Hubness) -> bool:
        kinds = ("whole", "window") if self.windows else ("whole",)
        (video,) = self._search(1, None, kinds[-1], corrected=False)
        best = torch.cat([self._plain(self.searcher.columns.of(video, kind)) for kind in kinds]).max()
        return bool(self._plain(hubs.best_at.unique().cpu().numpy()).max() > best - ROUNDING)

    def _search(self, count: int, among: list[int] | None, last_kind: str, corrected: bool) -> list[int]:
        """The best videos by their columns of the kinds up to `last_kind`."""
        shortlist = self.searcher.shortlist
        assert shortlist
        assert self.text

        def scores(own: slice | np.ndarray) -> np.ndarray:
            plain = self._plain(own)
            return (self._corrected(plain, own) if corrected else plain).cpu().numpy()

        vector = self.searcher.retriever.model.text_vectors(self.text)[0].cpu().numpy()
        query = np.append(vector, -np.array([corrected and self._lowers_hubs, corrected], np.float32))
        return shortlist.best(query, scores, count, among, self.searcher.columns.end_of(last_kind))
