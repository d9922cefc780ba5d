"""The results of the Python API, which are what the commands print with --json. docs/interfaces.md explains them."""

from typing import NotRequired, TypedDict

Metrics = TypedDict(
    "Metrics",
    {"R@1": float, "R@5": float, "R@10": float, "R@50": float, "MdR": float, "MnR": float, "geomean": float},
)


MomentMetrics = TypedDict(
    "MomentMetrics",
    {"R@1 IoU 0.5": float, "R@1 IoU 0.7": float, "R@5 IoU 0.5": float, "R@5 IoU 0.7": float, "mIoU": float},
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
    hub_correction: str | None


class Contender(TypedDict):
    run: str
    text: str
    val: Metrics | None
    query_ms: float | None
    megabytes: float | None


class Gain(TypedDict):
    student: Contender
    teacher: Contender | None
    untaught: Contender | None
    over_teacher: float | None
    over_untaught: float | None
    times_faster: float | None
    times_smaller: float | None
    teachers_add_nothing: bool | None
    advice: str | None


class StudentSummary(RunSummary):
    gain: Gain


class Spread(TypedDict):
    mean: float
    deviation: float | None


class Series(TypedDict):
    name: str
    runs: list[str]
    t2v: dict[str, Spread]
    v2t: dict[str, Spread]
    moments: dict[str, Spread] | None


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
    hub_correction: str | None
    dual_softmax: float | None
    saw_test_queries: bool
    t2v: Metrics
    v2t: Metrics
    moments: MomentMetrics | None
    published: Published | None


class EvaluationResult(Scores):
    series: Series
    difference: Difference | None
    zero_shot: Scores | None


class Unreachable(TypedDict):
    path: str
    videos: int


class SplitSize(TypedDict):
    videos: int
    stated: int
    benchmark: int
    kept: int
    few: int
    hash: int


class Failure(TypedDict):
    video: str
    reason: str


class ExtractFailure(Failure):
    new: bool


class ExtractedFeature(TypedDict):
    computed: int
    cached: int
    absent: int
    failed: int
    to_compute: NotRequired[int]


class SubtitleFailure(TypedDict):
    file: str
    reason: str


class ExtractedSubtitles(TypedDict):
    videos: int
    computed: int
    to_compute: int
    failures: list[SubtitleFailure]


class ExtractResult(TypedDict):
    dataset: str
    files: dict[str, int]
    excluded: dict[str, int]
    features: dict[str, ExtractedFeature]
    failures: list[ExtractFailure]
    missing_videos: list[str]
    removed_videos: list[str]
    unreachable: list[Unreachable]
    skipped: dict[str, int]
    splits: dict[str, SplitSize]
    pending: list[str]
    token_bytes: NotRequired[int]
    subtitles: NotRequired[ExtractedSubtitles]


class Coverage(TypedDict):
    cached: int
    absent: int
    failed: int
    missing: int
    width: int
    bytes: int


class DatasetStatus(TypedDict):
    dataset: str
    videos: int
    files: dict[str, int]
    changed_videos: int
    captions: int
    splits: dict[str, int]
    features: dict[str, Coverage]
    pending: dict[str, Coverage]
    unreachable: list[Unreachable]
    failures: list[Failure]


class DamagedDataset(TypedDict):
    dataset: str
    error: str


class Status(TypedDict):
    datasets: list[DatasetStatus]
    damaged_datasets: list[DamagedDataset]
    runs: list[RunSummary]


class ImportedFeature(TypedDict):
    modality: str
    width: int
    imported: int
    absent: int
    missing: NotRequired[list[str]]
    unknown: NotRequired[list[str]]


class ImportResult(TypedDict):
    dataset: str
    videos: int
    captions: int
    splits: dict[str, SplitSize]
    features: dict[str, ImportedFeature]


class FeatureExport(TypedDict):
    feature: str
    to: str
    exported: int
    absent: int
    left_out: list[str]


class TranscriptExport(TypedDict):
    dataset: str
    to: str
    transcripts: dict[str, str]
    absent: int


class Vectors(TypedDict):
    width: int
    exact: bool
    scoring: str
    videos: int
    texts: int


class BundleExport(TypedDict):
    run: str | None
    dataset: str
    to: str
    exported: int
    left_out: list[str]
    downloads: list[str]
    searchable: bool
    vectors: Vectors


class Evidence(TypedDict):
    source: str
    text: str | None


class FoundMoment(TypedDict):
    start: float | None
    end: float | None
    time: float | None
    score: float
    evidence: list[Evidence]
    cut: NotRequired[str]


class SearchResult(TypedDict):
    video: str
    path: str | None
    kind: str
    key: str
    score: float
    weak: bool
    time: float | None
    window: list[float] | None
    qb_norm: float | None
    hub_correction: str | None
    plain_score: float | None
    stale: bool
    copies: list[str]
    moments: list[FoundMoment]


class Answer(TypedDict):
    query: str
    results: list[SearchResult]
    experts: dict[str, float | None]
    nothing_matches: bool
    left_out: list[str]


class ReportResult(TypedDict):
    to: str
    runs: list[str]


class Verification(TypedDict):
    segments: int
    damaged: list[str]


class Compaction(TypedDict):
    merged: int
    written: int


class PrunedItem(TypedDict):
    path: str
    reason: str
    bytes: int


class Pruning(TypedDict):
    deleted: bool
    workspaces: list[str]
    items: list[PrunedItem]
    kept: list[PrunedItem]
