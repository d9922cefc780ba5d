"""Ranks in both directions for MSR-VTT's full test split, beside sorting each row and column."""

import numpy as np
import torch

from benchmarks.timing import report, timed
from teachtext.evaluate.metrics import rank

VIDEOS, CAPTIONS_EACH = 2990, 20


def by_sorting(scores, video_of):
    t2v = (np.argsort(-scores, axis=1) == video_of[:, None]).argmax(axis=1)
    v2t = (video_of[np.argsort(-scores.T, axis=1)] == np.arange(VIDEOS)[:, None]).argmax(axis=1)
    return t2v + 1, v2t + 1


def main():
    video_of = np.repeat(np.arange(VIDEOS), CAPTIONS_EACH)
    scores = np.random.default_rng(0).standard_normal((len(video_of), VIDEOS), np.float32)
    matrix = torch.from_numpy(scores)
    theirs, expected = timed(lambda: by_sorting(scores, video_of))
    ours, found = timed(lambda: rank(lambda rows, columns: matrix[rows, columns], torch.from_numpy(video_of), VIDEOS))
    for ranks, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(ranks, other, atol=1)  # Sorting breaks ties, where `rank` counts them half.
    report(f"Ranks for {len(video_of)} x {VIDEOS}", "sorting", theirs, ours)


if __name__ == "__main__":
    main()
