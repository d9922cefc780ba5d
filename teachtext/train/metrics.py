"""Ranks and retrieval metrics in both directions, from a few rows of the score matrix at a time."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from teachtext.base.errors import TeachTextError

RECALL_AT = (1, 5, 10, 50)
SCORES_HELD = 1 << 22  # On a CPU, larger temporaries come as fresh pages each time, which costs more than they save.

ScoreTile = Callable[[slice, slice], Tensor]


def rank(
    scores: ScoreTile,
    video_of: Tensor,
    videos: int,
    tile: int | None = None,
    adjustments: Sequence[Callable[[Tensor], Tensor]] = (),
) -> tuple[Tensor, ...]:
    """The (Q,) text-to-video and (V,) video-to-text ranks. Ranks start at 1, and a tie counts half.

    `scores(queries, videos)` gives that part of the matrix, and `video_of` each query's video. A video is ranked
    by the best of its own captions, among the captions of others; every video must have one. Each adjustment maps
    whole rows of scores to new ones, and adds its text-to-video ranks to the result.
    """
    device, queries = video_of.device, len(video_of)
    tile = tile or (4096 if video_of.is_cuda else 512)
    height = max(1, min(tile, SCORES_HELD * (4 if video_of.is_cuda else 1) // videos))
    rows = [slice(start, start + height) for start in range(0, queries, height)]
    columns = [slice(start, start + tile) for start in range(0, videos, tile)]

    # True scores come from the very tiles that they are compared in, since other shapes round differently.
    true = torch.empty(queries, device=device)
    for row in rows:
        tile_of = video_of[row] // tile
        for column in tile_of.unique().tolist():
            inside = (tile_of == column).nonzero()[:, 0]
            true[row][inside] = scores(row, columns[column])[inside, video_of[row][inside] - column * tile].float()
    best = torch.full((videos,), -torch.inf, device=device).scatter_reduce(0, video_of, true, "amax")

    # A rival adds (sign + 1) / 2 to a rank, so one sum of signs counts both wins and ties.
    row_signs = torch.zeros((1 + len(adjustments), queries), dtype=torch.float64, device=device)
    column_signs = torch.zeros(videos, dtype=torch.float64, device=device)
    total = torch.zeros((), device=device)
    for row in rows:
        part = torch.cat([scores(row, column).float() for column in columns], dim=1)
        total += part.sum()
        column_signs += (part - best).sign_().sum(dim=0)
        for signs, variant in zip(row_signs, [part, *(adjust(part) for adjust in adjustments)], strict=True):
            signs[row] = (variant - variant.gather(1, video_of[row, None])).sign_().sum(dim=1)
    if not total.isfinite():
        raise TeachTextError("The model gives scores that are NaN or infinite. Train it with a lower --learning-rate.")
    column_signs.index_add_(0, video_of, -(true - best[video_of]).sign().double())
    others = queries - torch.bincount(video_of, minlength=videos)
    t2v, *adjusted = 1 + (row_signs + videos - 1) / 2
    return t2v, 1 + (column_signs + others) / 2, *adjusted


def summarize(ranks: Tensor) -> dict[str, float]:
    """Recalls in percent, the median and mean rank, and the geometric mean of R@1, R@5 and R@10."""
    ranks = ranks.double().cpu().sort().values
    metrics = {f"R@{k}": 100 * int((ranks <= k).sum()) / len(ranks) for k in RECALL_AT}
    metrics["MdR"] = float(ranks[(len(ranks) - 1) // 2] + ranks[len(ranks) // 2]) / 2
    metrics["MnR"] = float(ranks.mean())
    metrics["geomean"] = (metrics["R@1"] * metrics["R@5"] * metrics["R@10"]) ** (1 / 3)
    return metrics


def merit(metrics: dict[str, float]) -> tuple[float, float]:
    """Higher is better. The mean rank decides where recalls are equal, as they often are on a few videos."""
    return metrics["geomean"], -metrics["MnR"]
