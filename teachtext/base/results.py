"""The results of the Python API, which are what the commands print with --json. docs/interfaces.md explains them."""

from typing import TypedDict

Metrics = TypedDict(
    "Metrics",
    {"R@1": float, "R@5": float, "R@10": float, "R@50": float, "MdR": float, "MnR": float, "geomean": float},
)


class RunSummary(TypedDict):
    run: str
    dataset: str
    model: str
    text: str
    experts: list[str]
    teachers: list[str]
    finished: bool
    epochs: int
    best_epoch: int | None
    val: Metrics | None
    qb_norm: float | None


class Spread(TypedDict):
    mean: float
    deviation: float | None


class Series(TypedDict):
    name: str
    runs: list[str]
    t2v: dict[str, Spread]
    v2t: dict[str, Spread]


class Interval(TypedDict):
    value: float
    low: float
    high: float


Difference = TypedDict(
    "Difference", {"against": str, "R@1": Interval, "R@5": Interval, "R@10": Interval, "geomean": Interval}
)


class Published(TypedDict):
    recipe: str
    t2v: dict[str, float]


class Scores(TypedDict):
    run: str
    model: str
    dataset: str
    split: str
    videos: int
    clips: int
    queries: int
    too_few_videos: bool
    left_out: int
    left_out_videos: list[str]
    qb_norm: float | None
    t2v: Metrics
    v2t: Metrics
    published: Published | None


class EvaluationResult(Scores):
    series: Series
    difference: Difference | None
    zero_shot: Scores | None
