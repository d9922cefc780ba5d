"""Ranks and retrieval metrics in both directions, from a few rows of the score matrix at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from teachtext.base.errors import TeachTextError
from teachtext.batches.overlaps import Overlaps

RECALL_AT = (1, 5, 10, 50)
SMALLEST_GALLERY = 20  # With fewer videos, a random order gets R@10 of over 50.
SCORES_HELD = 1 << 22  # On a CPU, larger temporaries come as fresh pages each time, which costs more than they save.

ScoreTile = Callable[[slice, slice], Tensor]


def rank(
    scores: ScoreTile,
    video_of: Tensor,
    videos: int,
    tile: int | None = None,
    overlaps: Overlaps | None = None,
    adjustments: Sequence[Callable[[Tensor], Tensor]] = (),
    dtype: torch.dtype = torch.float32,
) -> tuple[Tensor, ...]:
    """The (Q,) text-to-video and (V,) video-to-text ranks. Ranks start at 1, and a tie counts half.

    `scores(queries, videos)` gives that part of the matrix, and `video_of` each query's video. A video is ranked
    by the best of its own captions, among the captions of others; without one, its rank means nothing.
    Each adjustment maps whole rows of scores to new ones, and adds its text-to-video ranks to the result.

    Where the videos are clips that overlap, those that overlap a query's own are no rivals, and others count once.
    """
    device, queries = video_of.device, len(video_of)
    tile = tile or (4096 if video_of.is_cuda else 512)
    height = max(1, min(tile, SCORES_HELD * (4 if video_of.is_cuda else 1) // videos))
    rows = [slice(start, start + height) for start in range(0, queries, height)]
    columns = [slice(start, start + tile) for start in range(0, videos, tile)]

    # True scores come from the very tiles that they are compared in, since other shapes round differently.
    true = torch.empty(queries, dtype=dtype, device=device)
    for row in rows:
        tile_of = video_of[row] // tile
        for column in tile_of.unique().tolist():
            inside = (tile_of == column).nonzero()[:, 0]
            true[row][inside] = scores(row, columns[column])[inside, video_of[row][inside] - column * tile].to(dtype)
    best = true.new_full((videos,), -torch.inf).scatter_reduce(0, video_of, true, "amax")

    t2v = torch.ones((1 + len(adjustments), queries), dtype=torch.float64, device=device)
    v2t = torch.ones(videos, dtype=torch.float64, device=device)
    total = true.new_zeros(())
    for row in rows:
        part, own = torch.cat([scores(row, column).to(dtype) for column in columns], dim=1), video_of[row, None]
        total += part.sum()
        variants = [part, *(adjust(part) for adjust in adjustments)]
        targets = [variant.gather(1, own) for variant in variants]
        for ranks, variant, target in zip(t2v, variants, targets, strict=True):
            if overlaps:
                rivals = overlaps.best_of_groups(
                    variant.masked_fill_(overlaps.between(own[:, 0], slice(None)), -torch.inf)
                )
            else:
                rivals = variant.scatter_(1, own, -torch.inf)
            ranks[row] += _count_ahead(rivals, target, dim=1)
        v2t += _count_ahead(part, best, dim=0)  # By now, only the rivals are left in it.
    if not total.isfinite():
        raise TeachTextError("The model gives scores that are NaN or infinite. Train it with a lower --learning-rate.")
    return t2v[0], v2t, *t2v[1:]


def _count_ahead(rivals: Tensor, target: Tensor, dim: int) -> Tensor:
    """A rival counts (sign + 1) / 2, so one sum of signs gives both wins and ties."""
    return ((rivals - target).sign_().sum(dim=dim).double() + rivals.shape[dim]) / 2


def summarize(ranks: Tensor) -> dict[str, float]:
    """Recalls in percent, the median and mean rank, and the geometric mean of R@1, R@5 and R@10."""
    ranks = ranks.double().cpu().sort().values
    metrics = {f"R@{k}": 100 * int((ranks <= k).sum()) / len(ranks) for k in RECALL_AT}
    metrics["MdR"] = float(ranks[(len(ranks) - 1) // 2] + ranks[len(ranks) // 2]) / 2
    metrics["MnR"] = float(ranks.mean())
    metrics["geomean"] = (metrics["R@1"] * metrics["R@5"] * metrics["R@10"]) ** (1 / 3)
    return metrics


def selection_key(metrics: Mapping[str, Any]) -> tuple[float, float]:
    """Higher is better. The mean rank decides where recalls are equal, as they often are on a few videos."""
    return metrics["geomean"], -metrics["MnR"]
