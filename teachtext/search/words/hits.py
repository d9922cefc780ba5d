"""What a search of words finds."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

TIMED_SOURCES = ("speech", "subtitles", "ocr")
SOURCES = (*TIMED_SOURCES, "captions", "paths")
MIN_STRENGTH = 0.1
HITS_PER_VIDEO = 10


class Hit(NamedTuple):
    """Words of a video. `strength` is about the probability that they are what the query asks for.

    Captions and paths have no times. `text` is None for features that were stored without their words.
    """

    video: str
    source: str
    text: str | None
    start: float | None
    end: float | None
    strength: float


def best_hits(hits: Iterable[Hit], limit: int) -> list[Hit]:
    """The strongest hits of each of the best `limit` videos, strongest first, with no passage twice."""
    by_video: dict[str, list[Hit]] = defaultdict(list)
    kept = []
    for hit in sorted(hits, key=lambda hit: (-hit.strength, hit.video, hit.start or 0.0)):
        if hit.strength < MIN_STRENGTH or (hit.video not in by_video and len(by_video) >= limit):
            continue
        own = by_video[hit.video]
        if len(own) < HITS_PER_VIDEO and not any(_same_passage(hit, other) for other in own):
            own.append(hit)
            kept.append(hit)
    return kept


def _same_passage(one: Hit, other: Hit) -> bool:
    if one.source != other.source:
        return False
    if one.start is None or one.end is None or other.start is None or other.end is None:
        return one.text == other.text
    return one.start == other.start or max(one.start, other.start) < min(one.end, other.end)
