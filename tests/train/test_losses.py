import math
from itertools import permutations, product

import pytest
import torch

from teachtext.train.losses import distillation_loss, info_nce, max_margin


@pytest.fixture(params=[2, 3, 7])
def scores(request):
    size = request.param
    return torch.rand(size, size, generator=torch.Generator().manual_seed(size), dtype=torch.float64) * 2 - 1


def test_max_margin_equals_its_formula(scores):
    s, size = scores.tolist(), len(scores)
    terms = [max(0, 0.3 + s[i][j] - s[i][i]) + max(0, 0.3 + s[j][i] - s[i][i]) for i, j in permutations(range(size), 2)]
    assert float(max_margin(scores, 0.3)) == pytest.approx(sum(terms) / (2 * size * (size - 1)))


def test_info_nce_equals_its_formula(scores):
    e, size = (7 * scores).exp(), len(scores)
    terms = [math.log(e[i, i] / e[i].sum()) + math.log(e[i, i] / e[:, i].sum()) for i in range(size)]
    assert float(info_nce(scores, 7)) == pytest.approx(-sum(terms) / (2 * size))


def test_distillation_is_huber_to_the_mean_of_the_teachers_that_have_the_video(scores):
    size = len(scores)
    teachers = torch.stack([-scores, scores.T * 0.5, -scores.sign()])
    present = torch.ones(3, size, dtype=torch.bool)
    present[1, 0] = False
    present[:, 1] = False
    total = 0.0
    for i, j in product(range(size), repeat=2):
        if opinions := [float(teacher[i, j]) for teacher, has in zip(teachers, present, strict=True) if has[j]]:
            error = abs(float(scores[i, j]) - sum(opinions) / len(opinions))
            total += error**2 / 2 if error <= 1 else error - 0.5
    assert float(distillation_loss(scores, teachers, present)) == pytest.approx(total / size**2)
