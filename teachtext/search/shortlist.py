"""Find the best videos of a large index without scoring them all.

Its codes give an estimate for every column. Columns are scored exactly from the highest estimate down, which shows
how far off this query's estimates are, until it is unlikely that one of the rest belongs among the results.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch

from teachtext.models.base import Model
from teachtext.models.embedded import select
from teachtext.search.columns import Block, Columns
from teachtext.search.index import Index
from teachtext.search.shards import Shard

EXACT_BYTES = 512 << 20  # An index up to this size is scored whole.
MOST_WIDTH = 4096  # The time to train codes grows with its cube.
LISTED, FIRST_SCORED = 8192, 128
MISSED = 0.002  # The share of the results that a search expects to have missed when it stops.
UNLISTED = 4  # What lies below a list counts as this many lists of its last estimate.
MOST_LISTED = 1 / 2  # With more than this share of the codes, it is quicker to score every column in order.

Scores = Callable[[slice | np.ndarray], np.ndarray]  # The exact scores of some columns, which are in rising order.


def is_worth_coding(model: Model, index: Index) -> bool:
    """Whether the index is large, and an inner product comes near the model's score."""
    if index.size <= EXACT_BYTES:
        return False
    wholes = [segment.embedding("whole") for segment in index.segments]
    width = model.video_vectors(select(wholes[0], torch.tensor([0]))).shape[1]
    return width <= MOST_WIDTH and (model.weighs_frames or model.formula(wholes) is None)


class Leaders(NamedTuple):
    """Some videos, best first, each with the best score that it is known to have."""

    videos: np.ndarray
    scores: np.ndarray

    def joined(self, videos: np.ndarray, scores: np.ndarray, count: int) -> Leaders:
        """The best `count` of these and of some columns' videos."""
        videos, scores = np.concatenate([self.videos, videos]), np.concatenate([self.scores, scores])
        best = _first_of_each(videos, np.argsort(-scores))[:count]
        return Leaders(videos[best], scores[best])


class Listed(NamedTuple):
    """Columns and their estimates, highest first. `is_all` if no other column counts."""

    columns: np.ndarray
    estimates: np.ndarray
    is_all: bool


class Shortlist:
    def __init__(self, columns: Columns, shards: Sequence[Shard]) -> None:
        self._columns, self._owners = columns, columns.owners.cpu().numpy()
        self._codes = [(shard.codes, shard.columns(columns)) for shard in shards]
        coded = {segment for shard in shards for segment in shard.segments}
        self._uncoded = [block for block in columns.blocks if block.segment not in coded]
        self._unfiltered: dict[int, list[np.ndarray | None]] = {}

    def best(self, query: np.ndarray, scores: Scores, count: int, among: list[int] | None, end: int) -> list[int]:
        """The best videos by their columns before `end`, among some if given."""
        wanted = self._columns.is_live.numpy()
        if among is not None:
            wanted = np.zeros_like(wanted)
            wanted[among] = True
            masks = self._masks(wanted, end)
        elif not (masks := self._unfiltered.get(end, [])):
            masks = self._unfiltered[end] = self._masks(wanted, end)

        def with_blocks(leaders: Leaders, blocks: Sequence[Block]) -> Leaders:
            for block in blocks:
                videos = self._owners[block.columns]
                if block.columns.start < end and (kept := wanted[videos]).any():
                    leaders = leaders.joined(videos[kept], scores(block.columns)[kept], count)
            return leaders

        leaders = with_blocks(Leaders(np.empty(0, np.int64), np.empty(0, np.float32)), self._uncoded)
        length = max(LISTED, 16 * count)
        while length <= max(LISTED, MOST_LISTED * sum(len(columns) for _, columns in self._codes)):
            leaders, is_sure = self._follow(self._highest(query, length, masks), scores, leaders, count)
            if is_sure:
                return leaders.videos.tolist()
            length *= 8
        return with_blocks(leaders, self._columns.blocks).videos.tolist()

    def _masks(self, wanted: np.ndarray, end: int) -> list[np.ndarray | None]:
        """For each shard, a bit for each code that counts; None if all do."""
        if end == len(self._owners) and wanted.all():
            return [None] * len(self._codes)
        allowed = wanted[self._owners]
        allowed[end:] = False
        return [np.packbits(allowed[columns], bitorder="little") for _, columns in self._codes]

    def _highest(self, query: np.ndarray, length: int, masks: list[np.ndarray | None]) -> Listed:
        """Up to `length` codes with the highest estimates."""
        each = math.ceil(length / len(self._codes))

        def scan(shard: int) -> tuple[np.ndarray, np.ndarray]:
            codes, columns = self._codes[shard]
            positions, estimates = codes.highest(query, each, masks[shard])
            return columns[positions], estimates

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # faiss gives a query one thread.
            found = list(pool.map(scan, range(len(self._codes))))
        floor = max((estimates[-1] for _, estimates in found if len(estimates) == each), default=-math.inf)
        columns, estimates = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(-estimates)[: np.count_nonzero(estimates >= floor)]
        # A column may have several codes, of which the highest stands for it.
        firsts = _first_of_each(columns, order)
        return Listed(columns[firsts].astype(np.int64), estimates[firsts], floor == -math.inf)

    def _follow(self, listed: Listed, scores: Scores, leaders: Leaders, count: int) -> tuple[Leaders, bool]:
        """Score down a list. Also says whether it was long enough."""
        columns, estimates, is_all = listed
        videos, errors = self._owners[columns], np.full(len(columns), np.nan)
        waiting, step = np.arange(len(columns)), FIRST_SCORED
        while len(waiting):
            chosen = waiting[:step]
            chosen = chosen[np.argsort(columns[chosen])]
            exact = scores(columns[chosen])
            errors[chosen] = exact - estimates[chosen]
            leaders = leaders.joined(videos[chosen], exact, count)
            # A leader is among the results whatever its other columns score, and a long video may have thousands.
            waiting = np.flatnonzero(np.isnan(errors) & ~np.isin(videos, leaders.videos))
            if len(leaders.videos) == count:
                chances = _chances(estimates - leaders.scores[-1], errors[~np.isnan(errors)])
                unlisted = 0 if is_all else UNLISTED * len(columns) * chances[-1]
                if chances[waiting].sum() + unlisted < MISSED * count:
                    return leaders, True
            step += step // 2
        return leaders, is_all


def _first_of_each(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Those of the positions in `order` at which a value comes for the first time."""
    return order[np.sort(np.unique(values[order], return_index=True)[1])]


def _chances(leads: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """That each lead and its error add up to more than 0. Errors are taken as normal, like the upper half of these."""
    middle, high = np.quantile(errors, [0.5, 0.975])
    deviation = max((high - middle) / 1.96, 1e-6)
    return torch.special.ndtr(torch.from_numpy((leads + middle) / deviation)).numpy()
