"""Join what a model sees in a video with the words that were found in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from teachtext.base.results import Evidence, FoundMoment
from teachtext.search.moments import MOST_MOMENTS, Moment
from teachtext.search.queries import PICTURES
from teachtext.search.ranking import Match
from teachtext.search.words import Hit

LOGITS_PER_SPREAD = 3.0
WEAK_WORDS, SURE = 0.2, 1 - 1e-4
SLACK_SECONDS = 1.0
LINE_SECONDS = 5.0  # For words that were stored with only the time of their middle.


@dataclass(frozen=True)
class Scale:
    """Reads a model's score as the probability that a video is the right one, a half at one spread over the bar."""

    bar: float = 0.0
    spread: float = 1.0

    def fused(self, score: float | None, strength: float) -> float:
        """The score of the probability that either the model or the words are right. Without words, it is `score`."""
        if not strength:
            return -math.inf if score is None else score
        strength = min(strength, SURE)
        middle, unit = self.bar + self.spread, self.spread / LOGITS_PER_SPREAD
        logit = -math.inf if score is None else (score - middle) / unit
        return middle + unit * (float(np.logaddexp(logit, math.log(strength))) - math.log(1 - strength))

    def is_weak(self, score: float | None, strength: float) -> bool:
        return strength < WEAK_WORDS and (score is None or score < self.bar)


def joint_strength(hits: Sequence[Hit]) -> float:
    """Of a video's hits, strongest first. Other sources count half, since they often repeat the first."""
    best = {hit.source: hit.strength for hit in reversed(hits)}
    doubt = 1.0
    for source, strength in best.items():
        doubt *= (1 - strength) ** (1 if source == hits[0].source else 0.5)
    return 1 - doubt


def fused_moments(match: Match | None, hits: Sequence[Hit], scale: Scale) -> list[FoundMoment]:
    """Best first. Timed words make moments of their own, and words without a time speak for the best one.

    `hits` come strongest first.
    """
    seen = {moment: match.score - moment.behind for moment in match.moments} if match else {}
    moments, explained = _moments_of_words(hits, seen, scale)
    # Where words were found, a picture is worth listing only if it is no weak match, or better than they are.
    untimed = [hit for hit in hits if hit.start is None]
    if moments:
        least = min(scale.bar, moments[0]["score"])
    else:
        least = min(scale.bar, match.score) if match and untimed else -math.inf
    for moment, score in seen.items():
        if moment not in explained and score >= least:
            moments.append(_moment(moment.start, moment.end, moment.time, score, [_pictures()]))
    if not moments:  # A photo, a recording, or features without times.
        moments = [_moment(None, None, None, match.score if match else -math.inf, [_pictures()] if match else [])]
    moments.sort(key=lambda moment: -moment["score"])
    if untimed:
        best = moments[0]
        kept = [own for own in best["evidence"] if own["source"] != PICTURES or best["score"] >= scale.bar]
        best["evidence"] = [*kept, *map(_evidence, untimed)]
    return moments[:MOST_MOMENTS]


def _moments_of_words(
    hits: Sequence[Hit], seen: dict[Moment, float], scale: Scale
) -> tuple[list[FoundMoment], set[Moment]]:
    """The moments of the timed hits, and those of `seen` that they stand for. `seen` has each one's score."""
    moments: list[FoundMoment] = []
    explained: set[Moment] = set()
    for hit in hits:
        if hit.start is None or hit.end is None:
            continue
        start, end, time = hit.start, hit.end, (hit.start + hit.end) / 2
        if start == end:
            start, end = max(time - LINE_SECONDS / 2, 0.0), time + LINE_SECONDS / 2
        if same := [own for own in moments if _overlap(own["start"], own["end"], start, end, 0.0)]:
            same[0]["evidence"].append(_evidence(hit))
            continue
        beside = [moment for moment in seen if _overlap(moment.start, moment.end, start, end, SLACK_SECONDS)]
        score = seen[beside[0]] if beside else None
        if score is not None and score > scale.fused(None, hit.strength) and beside[0] not in explained:
            start, end, time = beside[0].start, beside[0].end, beside[0].time  # The picture says more than the words.
        explained.update(beside)
        evidence = [_evidence(hit), _pictures()] if score is not None and score >= scale.bar else [_evidence(hit)]
        moments.append(_moment(start, end, time, scale.fused(score, hit.strength), evidence))
    return moments, explained


def _overlap(start: float | None, end: float | None, other_start: float, other_end: float, slack: float) -> bool:
    return start is not None and end is not None and max(start, other_start) < min(end, other_end) + slack


def _pictures() -> Evidence:
    return {"source": PICTURES, "text": None}


def _evidence(hit: Hit) -> Evidence:
    return {"source": hit.source, "text": hit.text}


def _moment(
    start: float | None, end: float | None, time: float | None, score: float, evidence: list[Evidence]
) -> FoundMoment:
    start, end, time = (None if second is None else round(second, 3) for second in (start, end, time))
    return {"start": start, "end": end, "time": time, "score": score, "evidence": evidence}
