"""A score matrix with its ground truth, as a file. docs/experiments.md gives the format."""

import json
import logging
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from teachtext.base.errors import InputError, some
from teachtext.base.files import staged
from teachtext.datasets.annotations import read_list
from teachtext.datasets.dataset import Clip, Video
from teachtext.datasets.pickles import as_text
from teachtext.evaluate.matrix import EVERY, ScoreMatrix
from teachtext.evaluate.metrics import ScoreTile
from teachtext.exchange.sources import ARRAY_FILES, open_arrays

log = logging.getLogger(__name__)

ABOUT = "teachtext"


@dataclass(frozen=True, kw_only=True)
class About:
    """What a saved matrix says of itself. The hub correction is that of its array "corrected"."""

    dataset: str = ""
    split: str = ""
    left_out: tuple[str, ...] = ()
    qb_norm: float | None = None
    hub_correction: str | None = None


def save_scores(path: Path, matrix: ScoreMatrix, about: About) -> None:
    """It replaces no file but one that it wrote."""
    if path.exists() and not (zipfile.is_zipfile(path) and f"{ABOUT}.npy" in zipfile.ZipFile(path).namelist()):
        raise InputError(f"{path} exists, and evaluate did not write it. Give --save-scores another folder.")
    clips, shape = matrix.clips, (len(matrix.clip_of), len(matrix.clips))
    arrays: dict[str, Any] = {
        "scores": np.empty(shape, np.float32),
        "truth": matrix.clip_of.cpu().numpy(),
        "captions": [caption for clip in clips for caption in clip.captions],
        "videos": [clip.video.name for clip in clips],
        "spans": np.array([(clip.start, clip.end) for clip in clips], float),
        ABOUT: json.dumps(vars(about)),
    }
    if matrix.correct:
        arrays["corrected"] = np.empty(shape, np.float32)
    for rows in matrix.blocks():
        arrays["scores"][rows] = matrix.v2t(rows, EVERY).cpu().numpy()
        if matrix.correct:
            arrays["corrected"][rows] = matrix.corrected(rows).cpu().numpy()
    with staged(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def read_scores(path: Path, truth_file: Path | None) -> tuple[ScoreMatrix, About]:
    """`truth_file` serves a matrix that has no ground truth of its own."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give a run, a dataset, or the path of a score matrix.")
    with open_arrays(path) as content:
        arrays = {"scores": content} if isinstance(content, np.ndarray) else dict(content)
        about = msgspec.convert(json.loads(str(arrays[ABOUT])), About) if ABOUT in arrays else About()
    if len(arrays) == 1:
        arrays = {"scores": next(iter(arrays.values()))}
    if "scores" not in arrays:
        raise InputError(f"{path} holds the arrays {some(list(arrays))}. Save the matrix under the name scores.")
    if "truth" not in arrays:
        arrays["truth"] = _given_truth(path, arrays["scores"].shape, truth_file)
    _check(path, arrays)

    truth = torch.from_numpy(arrays["truth"].astype(np.int64))
    clip_of, order = truth.sort(stable=True)
    exact = np.can_cast(arrays["scores"].dtype, np.float32)

    def tile(name: str) -> ScoreTile:
        scores = torch.from_numpy(arrays[name].astype(np.float32 if exact else np.float64, copy=False))
        return lambda rows, columns: scores[order[rows], columns]

    plain = tile("scores")
    matrix = ScoreMatrix(
        clips=_clips(arrays),
        clip_of=clip_of,
        t2v=tile("corrected") if "corrected" in arrays else plain,
        v2t=plain,
        dtype=torch.float32 if exact else torch.float64,
    )
    return matrix, about


def _given_truth(path: Path, shape: tuple[int, ...], file: Path | None) -> np.ndarray:
    if file and file.suffix.lower() in ARRAY_FILES:
        with open_arrays(file) as content:
            return np.asarray(content)
    if file:
        lines = read_list(file)
        return np.array([int(line) if line.isdecimal() and len(line) < 10 else -1 for line in lines], int)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(
            f"{path} has the shape {shape}, and does not say which video is right for each query. Give a matrix "
            "with a row for each query, and --truth FILE with each row's column, one a line."
        )
    log.info("%s has no ground truth, so its diagonal is taken as right, and its rows as the captions.", path.name)
    return np.arange(shape[0])


def _check(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    scores, truth = arrays["scores"], arrays["truth"]
    if scores.ndim != 2 or not scores.size:
        raise InputError(f"{path} has scores of shape {scores.shape}. Give a matrix of (queries, videos).")
    queries, videos = scores.shape
    shapes = {"truth": (queries,), "captions": (queries,), "videos": (videos,), "spans": (videos, 2)}
    for name, shape in {**shapes, "corrected": scores.shape}.items():
        if name in arrays and arrays[name].shape != shape:
            raise InputError(
                f"{path} has {queries} rows and {videos} columns, so its {name} must have the shape {shape}, and not "
                f"{arrays[name].shape}. Give a row for each query, and a column for each video."
            )
    for name in arrays.keys() & {"scores", "corrected", "spans"}:
        if arrays[name].dtype.kind not in "iuf" or not (name == "spans" or np.isfinite(arrays[name]).all()):
            raise InputError(f"{path} has {name} that are NaN, infinite or no numbers. Give finite numbers.")
    if truth.dtype.kind not in "iuf" or not np.isin(truth, np.arange(videos)).all():
        raise InputError(f"The truth of {path} names a column that it lacks. Number them from 0 to {videos - 1}.")


def _clips(arrays: Mapping[str, np.ndarray]) -> list[Clip]:
    """Rows and columns that have no names are known by their numbers."""
    queries, videos = arrays["scores"].shape
    captions: list[list[str]] = [[] for _ in range(videos)]
    for column, caption in zip(arrays["truth"].tolist(), arrays.get("captions", range(queries)), strict=True):
        captions[int(column)].append(as_text(caption))
    spans = arrays.get("spans", np.full((videos, 2), np.nan))
    clips = []
    for name, span, own in zip(arrays.get("videos", range(videos)), spans.tolist(), captions, strict=True):
        start, end = (None if np.isnan(second) else second for second in span)
        clips.append(Clip(Video(as_text(name), ""), start, end, tuple(own)))
    return clips
