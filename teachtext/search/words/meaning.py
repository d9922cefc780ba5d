"""Match a query by its meaning: the cosine between sentence embeddings, set against what chance gives."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from teachtext.embeddings.registry import TextEncoder
from teachtext.search.words.corpus import Corpus
from teachtext.search.words.hits import HITS_PER_VIDEO, MIN_STRENGTH, Hit
from teachtext.search.words.segment import WordSegment

# An encoder puts all that it does not understand in one place, where any code is like any name or any "Okay".
GIBBERISH = ("qzx", "vrelk", "Tobrin", "KX_27", "uh", "mnop wug")
# A line of a word or two is like many sentences. Its cosine loses this, times the logarithm of how much shorter it is.
SHORT_PENALTY, ENOUGH_WORDS = 0.12, 5
PAIR_PENALTY = 0.03  # For two lines that are read as one.
# Strength is a logistic curve of the cosine. Its middle rises with the logarithm of the number of lines.
MIDDLE, MIDDLE_RISE, WIDTH = 0.38, 0.02, 0.05
MAX_STRENGTH = 0.5  # A query may as well describe a picture, and then talk about its subject is not what it asks for.


class QueryEncoder:
    def __init__(self, encoder: TextEncoder) -> None:
        self._encoder = encoder
        self._gibberish = _unit(self._vectors(GIBBERISH).mean(axis=0))

    def encode(self, queries: Sequence[str]) -> np.ndarray:
        """(Q, D), less each query's likeness to gibberish. A row is short if little of its query was understood."""
        vectors = self._vectors(queries)
        return vectors - np.outer(vectors @ self._gibberish, self._gibberish)

    def _vectors(self, texts: Sequence[str]) -> np.ndarray:
        return _unit(np.stack([rows.mean(axis=0, dtype=np.float32) for rows in self._encoder.encode(texts)]))


def meaning_hits(
    corpus: Corpus, vector: np.ndarray, query_words: int, videos: Collection[str] | None, limit: int
) -> list[Hit]:
    middle = MIDDLE + MIDDLE_RISE * math.log(corpus.size)
    least = middle - WIDTH * math.log(MAX_STRENGTH / MIN_STRENGTH - 1)
    cosines = {segment: _cosines(segment, vector, query_words) for segment in corpus.segments}
    scores = [np.maximum(alone, paired) - least for alone, paired in cosines.values()]

    hits: list[Hit] = []
    matched: set[str] = set()
    for segment, line, owners in corpus.best_lines(scores, videos, HITS_PER_VIDEO):
        alone, paired = (float(own[line]) for own in cosines[segment])
        strength = MAX_STRENGTH / (1 + math.exp((middle - max(alone, paired)) / WIDTH))
        lines = range(line, line + 2 if paired > alone else line + 1)
        hits += [corpus.hit(video, segment, lines, strength) for video in owners]
        matched.update(owners)
        if len(matched) > limit:
            break
    return hits


def _cosines(segment: WordSegment, vector: np.ndarray, query_words: int) -> tuple[np.ndarray, np.ndarray]:
    """Two (L,) arrays: for each line, and for its mean with the next line, since a sentence may be cut in two."""
    import torch  # NumPy has no quick product in float16.

    def penalty(lengths: np.ndarray) -> np.ndarray:
        return SHORT_PENALTY * np.log(np.maximum(min(query_words, ENOUGH_WORDS) / lengths, 1))

    alone = torch.mv(torch.from_numpy(segment.vectors), torch.from_numpy(vector).half()).float().numpy()
    paired = (alone + np.roll(alone, -1)) / segment.pair_norms.clip(min=1e-6)
    paired -= PAIR_PENALTY + penalty(segment.lengths + np.roll(segment.lengths, -1))
    return alone - penalty(segment.lengths), np.where(segment.joins, paired, -1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-6)
