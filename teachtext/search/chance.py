"""What a model's scores are worth: how high a video scores by chance, and from where on it is likely to be right."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

from torch import Tensor

SENTENCES, VIDEOS = 48, 256  # Enough of each to measure a mean and a spread.
MIN_SPREAD = 1e-3
# In units of the spread. docs/figures.md has what they give.
PENALTY = 0.15
BAR, BAR_PER_CHANCE = 0.7, 0.4
QUERY_SHARE = 0.5


@dataclass(frozen=True)
class Chance:
    """The mean and the standard deviation of the scores that generic sentences give a gallery's videos."""

    mean: float
    spread: float

    @classmethod
    def of(cls, scores: Tensor) -> Self:
        return cls(float(scores.mean()), max(float(scores.std()), MIN_SPREAD))

    def penalty(self, scenes: int) -> float:
        """What a part of a long video loses, since the best of many parts is high by chance alone."""
        return PENALTY * self.spread * expected_best(scenes)

    def bar(self, typical: float, videos: int) -> float:
        """The score below which the best of so many videos is a weak match. `typical` is the query's median score."""
        level = QUERY_SHARE * typical + (1 - QUERY_SHARE) * self.mean
        return level + self.spread * (BAR + BAR_PER_CHANCE * expected_best(videos))


def expected_best(count: int) -> float:
    """The expected maximum of so many standard normal values, by Blom's approximation."""
    return NormalDist().inv_cdf((count - 0.375) / (count + 0.25)) if count > 1 else 0.0
