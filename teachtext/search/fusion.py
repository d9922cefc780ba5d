"""Join what a model sees in a video with the words that were found in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from teachtext.base.results import Evidence, FoundMoment
from teachtext.search.moments import MOST_MOMENTS, Moment
from teachtext.search.queries import PICTURES
from teachtext.search.searcher import Match
from teachtext.search.words import Hit

LOGITS_PER_SPREAD = 3.0
WEAK_WORDS, SURE = 0.2, 1 - 1e-4
SLACK_SECONDS = 1.0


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
    """Best first. Timed words make moments of their own, and words without a time speak for the best one."""
    seen = [(moment, match.score - moment.behind) for moment in match.moments] if match else []
    moments: list[FoundMoment] = []
    explained: set[Moment] = set()
    for hit in sorted(hits, key=lambda hit: -hit.strength):
        if hit.start is None or hit.end is None:
            continue
        if same := [own for own in moments if _overlap(own["start"], own["end"], hit.start, hit.end, 0.0)]:
            same[0]["evidence"].append(_evidence(hit))
            continue
        beside = [pair for pair in seen if _overlap(pair[0].start, pair[0].end, hit.start, hit.end, SLACK_SECONDS)]
        score = beside[0][1] if beside else None
        if score is not None and score > scale.fused(None, hit.strength):
            start, end, time = beside[0][0][:3]  # The picture says more than the words do.
        else:
            start, end, time = hit.start, hit.end, (hit.start + hit.end) / 2
        evidence = [_evidence(hit)]
        if score is not None and score >= scale.bar:
            evidence.append({"source": PICTURES, "text": None})
        explained.update(moment for moment, _ in beside)
        if not any(own["start"] == round(start, 3) for own in moments):
            moments.append(_moment(start, end, time, scale.fused(score, hit.strength), evidence))
    said = bool(moments)
    for moment, score in seen:
        if moment not in explained and (score >= scale.bar or not said or score > moments[0]["score"]):
            moments.append(_moment(*moment[:3], score, [{"source": PICTURES, "text": None}]))
    moments.sort(key=lambda moment: -moment["score"])
    untimed = [hit for hit in hits if hit.start is None]
    if not moments:  # A photo, or features without times.
        evidence = [{"source": PICTURES, "text": None}] if match else []
        moments = [_moment(None, None, None, scale.fused(match.score if match else None, 0.0), evidence)]
    if untimed:
        best = moments[0]
        kept = [own for own in best["evidence"] if own["source"] != PICTURES or best["score"] >= scale.bar]
        best["evidence"] = [*kept, *map(_evidence, untimed)]
    return moments[:MOST_MOMENTS]


def _overlap(start: float | None, end: float | None, other_start: float, other_end: float, slack: float) -> bool:
    return start is not None and end is not None and max(start, other_start) < min(end, other_end) + slack


def _evidence(hit: Hit) -> Evidence:
    return {"source": hit.source, "text": hit.text}


def _moment(
    start: float | None, end: float | None, time: float | None, score: float, evidence: list[Evidence]
) -> FoundMoment:
    start, end, time = (None if second is None else round(second, 3) for second in (start, end, time))
    return {"start": start, "end": end, "time": time, "score": score, "evidence": evidence}
