import numpy as np
import pytest
import torch

from teachtext import TeachTextError
from teachtext.evaluate.metrics import rank, summarize


def plain_ranks(scores, video_of):
    def place(own, rivals):
        return 1 + sum(rival > own for rival in rivals) + sum(rival == own for rival in rivals) / 2

    t2v = [place(row[video], np.delete(row, video)) for row, video in zip(scores, video_of, strict=True)]
    v2t = [place(column[video_of == j].max(), column[video_of != j]) for j, column in enumerate(scores.T)]
    return t2v, v2t


def ranks(scores, video_of, tile=None):
    matrix = torch.tensor(scores, dtype=torch.float32)
    found = rank(lambda rows, columns: matrix[rows, columns], torch.tensor(video_of), matrix.shape[1], tile)
    return tuple(own.tolist() for own in found)


@pytest.mark.parametrize("seed", range(10))
def test_ranks_equal_the_plain_definition_with_ties_in_tiles_of_any_size(seed):
    random = np.random.default_rng(seed)
    videos = int(random.integers(1, 12))
    video_of = random.permutation(np.repeat(np.arange(videos), random.integers(1, 5, videos)))
    scores = random.integers(-3, 4, (len(video_of), videos)) / 4
    for tile in (1, 3, None):
        assert ranks(scores, video_of, tile) == plain_ranks(scores, video_of)


def test_a_model_that_scores_everything_alike_ranks_in_the_middle():
    assert ranks(np.zeros((5, 5)), np.arange(5)) == ([3.0] * 5, [3.0] * 5)


def test_a_rank_of_five_and_a_half_is_not_within_five():
    metrics = summarize(torch.tensor([1, 5, 5.5, 60]))
    expected = {"R@1": 25, "R@5": 50, "R@10": 75, "R@50": 75, "MdR": 5.25, "MnR": 17.875, "geomean": 93750 ** (1 / 3)}
    assert metrics == pytest.approx(expected)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_scores_that_are_not_finite_are_refused(value):
    with pytest.raises(TeachTextError, match="NaN or infinite"):
        ranks(np.array([[1, value], [0, 1]]), np.arange(2))
