"""A corpus: the lines of one source that are searched in one way, and the videos that they belong to."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from teachtext.search.words.hits import TIMED_SOURCES, Hit
from teachtext.search.words.segment import WordSegment
from teachtext.store.spec import Spec


@dataclass(kw_only=True)
class Corpus:
    """`items` has each video's item keys. The vectors, if any, are those of `feature` and made by `encoder`.

    An item is a feature's rows for a file, or one caption or path, whose key is its text. Captions are in two corpora,
    since they can be matched `exact`ly before they have vectors.
    """

    source: str
    items: Mapping[str, Sequence[str]]
    exact: bool = True
    feature: Spec | None = None
    encoder: Spec | None = None
    segments: list[WordSegment] = field(default_factory=list)

    @property
    def address(self) -> str:
        """What its segments are stored under."""
        return f"{self.source}/{self.feature.key}" if self.feature else self.source

    @cached_property
    def owners(self) -> dict[str, list[str]]:
        """The videos of each item. Identical files share theirs."""
        owners = defaultdict(list)
        for video, keys in self.items.items():
            for key in keys:
                owners[key].append(video)
        return dict(owners)

    @cached_property
    def places(self) -> dict[str, tuple[WordSegment, int]]:
        return {key: (segment, item) for segment in self.segments for item, key in enumerate(segment.keys)}

    @cached_property
    def live(self) -> dict[WordSegment, np.ndarray]:
        """Which lines count: not those of items that have gone, and only once those that are stored twice."""
        live = {}
        for segment in self.segments:
            kept = [key in self.owners and self.places[key][0] is segment for key in segment.keys]
            live[segment] = np.repeat(kept, segment.counts)
        return live

    @cached_property
    def size(self) -> int:
        """The number of lines that count, and at least 1."""
        return max(sum(int(lines.sum()) for lines in self.live.values()), 1)

    def line_count(self, video: str) -> int:
        if self.source not in TIMED_SOURCES:
            return len(self.items[video])
        return sum(len(segment.lines(item)) for segment, item in self._places_of(video))

    def best_lines(
        self, scores: Sequence[np.ndarray], videos: Collection[str] | None, per_item: int
    ) -> Iterator[tuple[WordSegment, int, list[str]]]:
        """The lines that score above 0, best first, each with those of its videos that are wanted.

        `scores` has an (L,) array for each segment.
        """
        lines = [np.flatnonzero(own > 0) for own in scores]
        numbers = np.repeat(np.arange(len(lines)), [len(own) for own in lines])
        order = np.argsort(-np.concatenate([own[at] for own, at in zip(scores, lines, strict=True)]), kind="stable")
        taken: Counter[str] = Counter()
        for number, line in zip(numbers[order].tolist(), np.concatenate(lines)[order].tolist(), strict=True):
            segment = self.segments[number]
            key = segment.keys[segment.items[line]]
            if taken[key] < per_item:
                taken[key] += 1
                if owners := [video for video in self.owners.get(key, ()) if videos is None or video in videos]:
                    yield segment, line, owners

    def hit(self, video: str, segment: WordSegment, lines: range, strength: float) -> Hit:
        """These lines, as one passage."""
        text = " ".join(segment.texts(lines)) or None
        start, end = float(segment.spans[lines.start, 0]), float(segment.spans[lines, 1].max())
        if math.isnan(start):
            return Hit(video, self.source, text, None, None, strength)
        return Hit(video, self.source, text, round(start, 3), round(end, 3), strength)

    def lines(self, video: str) -> list[Hit]:
        """Of timed words, only the first item's: the others are such as subtitles in other languages."""
        places = self._places_of(video)
        if self.source in TIMED_SOURCES:
            places = places[:1]
        return [
            self.hit(video, segment, range(line, line + 1), 1.0)
            for segment, item in places
            for line in segment.lines(item)
        ]

    def _places_of(self, video: str) -> list[tuple[WordSegment, int]]:
        return [self.places[key] for key in self.items.get(video, ()) if key in self.places]
