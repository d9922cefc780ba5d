"""Match a query by its meaning: the cosine between sentence embeddings, set against what chance gives."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from teachtext.search.words.corpus import Corpus
from teachtext.search.words.hits import HITS_PER_VIDEO, MIN_STRENGTH, Hit
from teachtext.search.words.segment import WordSegment

CHANCE, CLEAR = 0.45, 0.8
MAX_STRENGTH = 0.9


def meaning_hits(corpus: Corpus, queries: np.ndarray, videos: Collection[str] | None, limit: int) -> list[list[Hit]]:
    """`queries` is (Q, D), with rows of length 1."""
    cosines = [_cosines(segment, queries) for segment in corpus.segments]
    return [_hits(corpus, [own[query] for own in cosines], videos, limit) for query in range(len(queries))]


def _cosines(segment: WordSegment, queries: np.ndarray) -> np.ndarray:
    """(Q, L). NumPy has no quick product in float16."""
    import torch

    return (torch.from_numpy(queries).half() @ torch.from_numpy(segment.vectors).T).float().numpy()


def _with_next(segment: WordSegment, cosines: np.ndarray) -> np.ndarray:
    """The cosines with the mean of each line and the next, for a sentence that was cut in two."""
    return np.where(segment.joins, (cosines + np.roll(cosines, -1)) / segment.pair_norms.clip(min=1e-6), -1)


def _hits(corpus: Corpus, cosines: Sequence[np.ndarray], videos: Collection[str] | None, limit: int) -> list[Hit]:
    alone = dict(zip(corpus.segments, cosines, strict=True))
    best = {segment: np.maximum(own, _with_next(segment, own) - 0.03) for segment, own in alone.items()}
    hits: list[Hit] = []
    matched: set[str] = set()
    for segment, line, owners in corpus.best_lines([own - CHANCE for own in best.values()], videos, HITS_PER_VIDEO):
        if len(matched) >= 2 * limit:
            break
        cosine = float(best[segment][line])
        chance = CHANCE + 0.005 * math.log(corpus.size * corpus.line_count(owners[0]))
        strength = MAX_STRENGTH * min((cosine - chance) / (CLEAR - chance), 1)
        if strength >= MIN_STRENGTH:
            end = line + (2 if cosine > alone[segment][line] else 1)
            hits += [corpus.hit(video, segment, range(line, end), strength) for video in owners]
            matched.update(owners)
    return hits
