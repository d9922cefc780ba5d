import math
from itertools import permutations

import pytest
import torch

from teachtext.train.losses.ranking import InfoNCE, MaxMargin
from tests.synthetic import batch_of


@pytest.fixture(params=[2, 3, 7])
def scores(request):
    size = request.param
    return torch.rand(size, size, generator=torch.Generator().manual_seed(size), dtype=torch.float64) * 2 - 1


def test_max_margin_equals_its_formula(scores):
    s, size = scores.tolist(), len(scores)
    terms = [max(0, 0.3 + s[i][j] - s[i][i]) + max(0, 0.3 + s[j][i] - s[i][i]) for i, j in permutations(range(size), 2)]
    assert float(MaxMargin(margin=0.3)(batch_of(scores))) == pytest.approx(sum(terms) / (2 * size * (size - 1)))


def test_info_nce_equals_its_formula(scores):
    e, size = (7 * scores).exp(), len(scores)
    terms = [math.log(e[i, i] / e[i].sum()) + math.log(e[i, i] / e[:, i].sum()) for i in range(size)]
    assert float(InfoNCE()(batch_of(scores, 7))) == pytest.approx(-sum(terms) / (2 * size))
