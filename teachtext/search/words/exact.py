"""Match a query's own words. FTS5 finds the lines that may match, and each is then read with its neighbours."""

import math
from collections.abc import Collection, Iterator
from itertools import chain, pairwise

import numpy as np

from teachtext.search.words.corpus import Corpus
from teachtext.search.words.frequency import MIN_WEIGHT, word_weights
from teachtext.search.words.hits import HITS_PER_VIDEO, MIN_STRENGTH, Hit
from teachtext.search.words.segment import WordSegment
from teachtext.search.words.tokens import Passage, is_unspaced, parts, quoted_phrases, singular_and_plural, words

MAX_WORDS = 200
# Coverage is the share of a query that a passage has. These are no match and a whole one.
LEAST_COVERAGE, FULL_COVERAGE = 0.55, 0.95
# Evidence is in nats. One everyday noun, such as "dog", gives a strength of about 0.5.
EVIDENCE_SCALE = 5.0
PAIR_EVIDENCE = 1.0  # For two words that follow each other as they do in the query.
LENGTH_PENALTY = 0.3  # Times the logarithm of the video's number of lines.
UNORDERED = 0.8  # What is left of the strength if no two words are in the query's order.
QUOTED_STRENGTH = 0.95
# A passage has two lines, and one more for every so many words of the query.
WORDS_PER_LINE, MAX_LINES = 4, 12
LINES_PER_ITEM = 4 * HITS_PER_VIDEO
MIN_READ, MAX_MISSES = 100, 500


class ExactQuery:
    """A query's words, with the weight and the spellings of each, and the phrases that must match."""

    def __init__(self, query: str, languages: Collection[str]) -> None:
        self.words = words(query)[:MAX_WORDS]
        self.phrases = [words(phrase) for phrase in quoted_phrases(query)]
        quoted = set(chain.from_iterable(self.phrases))
        self.quoted = np.array([word in quoted for word in self.words])
        self.weights = np.array(word_weights(self.words, languages))
        self.pairs = [first + second for first, second in pairwise(self.words)]
        self.spellings = [self._spellings(position) for position in range(len(self.words))]
        self.reach = min(1 + len(self.words) // WORDS_PER_LINE, MAX_LINES - 1)

    def _spellings(self, position: int) -> list[str]:
        """A word is found alone, or joined to a neighbour. One character of a run without spaces says too little."""
        before = max(position - 1, 0)
        word, joined = self.words[position], self.pairs[before : position + 1]
        in_run = is_unspaced(word) and sum(map(is_unspaced, self.words[before : position + 2])) > 1
        if in_run and not self.quoted[position]:
            return joined
        return [*singular_and_plural(word), *joined]

    def strength(self, passage: Passage, weights: np.ndarray, video_lines: int) -> float:
        if not all(passage.has("".join(phrase)) for phrase in self.phrases):
            return 0.0
        found = np.array([any(map(passage.has, spellings)) for spellings in self.spellings])
        coverage = (_shares(weights)[found].sum() - LEAST_COVERAGE) / (FULL_COVERAGE - LEAST_COVERAGE)
        in_order = sum(map(passage.has, self.pairs))
        # The longer a passage is, the more easily it has words that do not belong together.
        gaps = max(int(found.sum()) - in_order - 1, 0)
        scatter = gaps * math.log(max(passage.length / len(self.words), 1))
        evidence = weights[found].sum() + PAIR_EVIDENCE * max(in_order - 1, 0)
        evidence -= scatter + LENGTH_PENALTY * math.log(video_lines)
        strength = min(max(coverage, 0), 1) * (1 - math.exp(-((max(evidence, 0) / EVIDENCE_SCALE) ** 1.5)))
        if self.pairs:
            strength *= UNORDERED + (1 - UNORDERED) * in_order / len(self.pairs)
        if self.phrases:
            strength = QUOTED_STRENGTH + (1 - QUOTED_STRENGTH) * strength
        return float(strength)


def exact_hits(corpus: Corpus, query: ExactQuery, videos: Collection[str] | None, limit: int) -> list[Hit]:
    looked_up = np.flatnonzero((query.weights > MIN_WEIGHT) | query.quoted).tolist()
    postings = {
        segment: {word: segment.lines_with(query.spellings[word]) for word in looked_up} for segment in corpus.segments
    }
    # A word that most lines here have, such as "mp4" in paths, says little. A few lines cannot tell that.
    weights = query.weights.copy()
    for word in looked_up:
        lines = sum(corpus.live[segment][own[word]].sum() for segment, own in postings.items())
        weights[word] *= (1 - lines / (corpus.size + 5)) ** 2
    scores = [_candidates(segment, own, query, _shares(weights)) for segment, own in postings.items()]

    hits: list[Hit] = []
    matched: set[str] = set()
    misses = 0
    for read, (segment, line, owners) in enumerate(corpus.best_lines(scores, videos, LINES_PER_ITEM)):
        if misses >= MAX_MISSES or (read >= MIN_READ and len(matched) >= limit):
            break
        video_lines = corpus.line_count(owners[0])
        passages = _passages(segment, line, query.reach)
        strengths = {lines: query.strength(passage, weights, video_lines) for lines, passage in passages}
        best = max(strengths, key=strengths.__getitem__)  # Of equals, this is the shortest.
        if strengths[best] >= MIN_STRENGTH:
            hits += [corpus.hit(video, segment, best, strengths[best]) for video in owners]
            matched.update(owners)
        else:
            misses += 1
    return hits


def _shares(weights: np.ndarray) -> np.ndarray:
    """How much of the query each word is. Squaring lets a name or a code outweigh the words around it."""
    return weights**2 / (weights**2).sum()


def _candidates(
    segment: WordSegment, postings: dict[int, np.ndarray], query: ExactQuery, shares: np.ndarray
) -> np.ndarray:
    """A score for each line: the most coverage that a passage around it can have, or 0 if that is too little.

    Lines that have the words themselves come first, and before them those that have the words in order.
    """
    size = len(segment.spans)
    own, near = np.zeros(size, np.float32), np.zeros(size, np.float32)
    has_quoted = np.ones(size, bool)
    steps = np.arange(-query.reach, query.reach + 1)[:, None]
    for word, lines in postings.items():
        around = (lines + steps).clip(0, size - 1)  # (steps, lines)
        is_near = np.zeros(size, bool)
        is_near[around[segment.paragraphs[around] == segment.paragraphs[lines]]] = True
        own[lines] += shares[word]
        near[is_near] += shares[word]
        if query.quoted[word]:
            has_quoted &= is_near
    near += 1 - shares[list(postings)].sum()  # The words that are too common to look up may all be there.
    enough = has_quoted if query.phrases else near > LEAST_COVERAGE
    scores = np.where(enough & (own > 0), near + own, 0)
    for phrase in query.phrases or [query.words]:
        if len(phrase) > 1 and scores.any():
            scores[segment.lines_with([" ".join(phrase[:MAX_WORDS])])] += 1
    return scores


def _passages(segment: WordSegment, line: int, reach: int) -> Iterator[tuple[range, Passage]]:
    """The runs of up to `reach` + 1 lines that hold this one, shortest first."""
    first = last = line
    while first > max(line - reach, 0) and segment.joins[first - 1]:
        first -= 1
    while last < line + reach and segment.joins[last]:
        last += 1
    cut = dict(enumerate(map(parts, segment.texts(range(first, last + 1))), first))
    for length in range(1, reach + 2):
        for start in range(max(first, line - length + 1), min(line, last - length + 1) + 1):
            lines = range(start, start + length)
            yield lines, Passage([part for own in lines for part in cut[own]])
