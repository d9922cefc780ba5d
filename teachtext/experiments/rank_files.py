"""Each query's rank and best results, as CSV."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teachtext.base.errors import InputError
from teachtext.base.files import staged
from teachtext.base.spreadsheets import csv_text
from teachtext.datasets.dataset import Clip

if TYPE_CHECKING:
    from teachtext.experiments.evaluation import Evaluation

FIRST_COLUMNS = {
    "t2v": ("run", "video", "start", "end", "caption", "rank"),
    "v2t": ("run", "video", "start", "end", "rank"),
}


def refuse_other_file(path: Path, flag: str) -> None:
    """Ranks replace no file but one of ranks."""
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            first_line = file.readline(100)
        headers = tuple(",".join(columns).encode() for columns in FIRST_COLUMNS.values())
        if not first_line or first_line.startswith(headers):
            return
    raise InputError(f"{path} exists, and is not a file of ranks. Give {flag} the name of a new file.")


def write_ranks(path: Path, way: str, evaluations: Sequence[Evaluation], top: int) -> None:
    """A line for each caption ("t2v") or each captioned clip ("v2t"), of each evaluation."""
    header = [*FIRST_COLUMNS[way], "saw_test_queries"]
    header += [f"top{place}{part}" for place in range(1, top + 1) for part in ("", "_score")]
    lines = (line for evaluation in evaluations for line in _lines(evaluation, way))
    padded = (line + [None] * (len(header) - len(line)) for line in lines)
    with staged(path) as temporary:
        temporary.write_text(csv_text(header, padded), "utf-8", "backslashreplace")


def _lines(evaluation: Evaluation, way: str) -> Iterator[list[Any]]:
    clips = evaluation.clips
    queries: list[tuple[int, Clip, list[Any]]]  # Each one's row among the best results, its clip and its own cells.
    if way == "t2v":
        queries = [(row, clip, [caption, rank]) for row, (clip, caption, rank) in enumerate(evaluation.queries())]
        candidates = list(map(_label, clips))
    else:
        captioned = [(row, clip) for row, clip in enumerate(clips) if clip.captions]
        queries = [(*pair, [rank]) for pair, rank in zip(captioned, evaluation.v2t.tolist(), strict=True)]
        candidates = [caption for clip in clips for caption in clip.captions]
    scores, positions = (part.tolist() for part in evaluation.best[way])
    for row, clip, cells in queries:
        line = [evaluation.name, clip.video.name, clip.start, clip.end, *cells, bool(evaluation.dual_softmax)]
        for position, score in zip(positions[row], scores[row], strict=True):
            line += [candidates[position], float(f"{score:.6g}")]
        yield line


def _label(clip: Clip) -> str:
    """A part of a video is written as a media fragment."""
    if clip.start is None and clip.end is None:
        return clip.video.name
    return f"{clip.video.name}#t={clip.start or 0:g}" + ("" if clip.end is None else f",{clip.end:g}")
