"""Each distillation loss against its formula, written out one entry at a time."""

import math
import statistics
from itertools import product
from types import SimpleNamespace

import pytest
import torch

from teachtext.train.losses import DISTILL_LOSSES
from teachtext.train.losses.base import Batch, Encoded
from teachtext.train.losses.relational import Relational
from tests.synthetic import batch_of

JOIN = {"mean": statistics.fmean, "min": min, "max": max}
SCALE = 7.0


@pytest.fixture(params=[3, 6])
def batch(request):
    """The second teacher lacks video 0, and all lack video 1."""
    size, generator = request.param, torch.Generator().manual_seed(request.param)
    scores = torch.rand(4, size, size, generator=generator, dtype=torch.float64) * 2 - 1
    present = torch.ones(3, size, dtype=torch.bool)
    present[1, 0] = present[:, 1] = False
    return scores[0].requires_grad_(), scores[1:], present


def loss(scores, teachers, present, distill_loss, **options):
    function = DISTILL_LOSSES.named(distill_loss)(**{"rescale": False, **options})
    return function(batch_of(scores, SCALE, teachers, present))


def relational_loss(student, teachers, present):
    as_they_are = SimpleNamespace(text_vectors=lambda text: text, video_vectors=lambda video: video)
    encoded = [Encoded(as_they_are, *vectors, has) for vectors, has in zip(teachers, present, strict=True)]
    return Relational()(Batch(torch.zeros(0), None, 1.0, Encoded(as_they_are, *student, None), encoded))


def huber(error):
    return error**2 / 2 if abs(error) <= 1 else abs(error) - 0.5


def entries(matrix, has):
    return {(i, j): float(matrix[i, j].detach()) for i, j in product(range(len(matrix)), repeat=2) if has[j]}


def plain(batch, how="mean", student=lambda own: own, teacher=lambda own: own):
    """The student's entries and the target's, over the videos that some teacher has."""
    scores, teachers, present = batch
    ours = student(entries(scores, present.any(dim=0)))
    theirs = [teacher(entries(*own)) for own in zip(teachers, present, strict=True)]
    return ours, {key: JOIN[how]([own[key] for own in theirs if key in own]) for key in ours}


@pytest.mark.parametrize("how", JOIN)
def test_huber_is_the_distance_to_the_joined_teachers_that_have_the_video(batch, how):
    ours, target = plain(batch, how)
    expected = sum(huber(ours[key] - target[key]) for key in ours) / batch[0].numel()
    assert loss(*batch, distill_loss="huber", aggregate=how).item() == pytest.approx(expected)


@pytest.mark.parametrize("k", [1, 2])
def test_rank_k_counts_each_row_s_highest_targets(batch, k):
    ours, target = plain(batch)
    rows = [sorted((key for key in target if key[0] == i), key=target.get)[-k:] for i in range(len(batch[0]))]
    expected = statistics.fmean(huber(ours[key] - target[key]) for row in rows for key in row)
    assert loss(*batch, distill_loss="rank-k", rank_k=k).item() == pytest.approx(expected)


@pytest.mark.parametrize(("how", "of_distances"), [("mean", "mean"), ("max", "min")])
def test_pdist_compares_distances_over_their_mean(batch, how, of_distances):
    def relative(own):
        distances = {key: math.sqrt(2 - 2 * score) for key, score in own.items()}
        return {key: distance / statistics.fmean(distances.values()) for key, distance in distances.items()}

    ours, target = plain(batch, of_distances, relative, relative)
    expected = sum(huber(ours[key] - target[key]) for key in ours) / batch[0].numel()
    assert loss(*batch, distill_loss="pdist", aggregate=how).item() == pytest.approx(expected)


@pytest.mark.parametrize("rescale", [False, True])
def test_kl_is_the_mean_divergence_over_rows_and_columns(batch, rescale):
    ours = plain(batch)[0]
    mean, deviation = statistics.fmean(ours.values()), statistics.pstdev(ours.values())

    def on_our_scale(own):
        centre, spread = statistics.fmean(own.values()), statistics.pstdev(own.values())
        return {key: (score - centre) / spread * deviation + mean if rescale else score for key, score in own.items()}

    target = plain(batch, teacher=on_our_scale)[1]

    def divergence(keys):
        p, q = ([math.exp(SCALE * own[key] / 2) for key in keys] for own in (target, ours))
        return sum(a / sum(p) * math.log(a / sum(p) / (b / sum(q))) for a, b in zip(p, q, strict=True))

    lines = [[[key for key in ours if key[axis] == at] for at in {key[axis] for key in ours}] for axis in (0, 1)]
    expected = statistics.fmean(statistics.fmean(map(divergence, own)) for own in lines)
    assert loss(*batch, distill_loss="kl", temperature=2, rescale=rescale).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["kl", "huber", "pdist", "rank-k"])
def test_rescaling_makes_a_teacher_s_own_scale_irrelevant(batch, name):
    scores, teachers, present = batch
    stretched = teachers * torch.tensor([0.01, 1, 30])[:, None, None] + 0.3
    found, expected = (loss(scores, own, present, distill_loss=name, rescale=True) for own in (stretched, teachers))
    assert found.item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("how", ["min", "max"])
def test_rescaled_teachers_push_the_student_s_mean_score_nowhere(batch, how):
    scores, teachers, present = batch
    loss(scores / 10, teachers, present, distill_loss="huber", aggregate=how, rescale=True).backward()
    assert scores.grad.sum().abs() < 1e-4 * scores.grad.abs().sum()


@pytest.mark.parametrize("name", ["kl", "huber", "pdist", "rank-k"])
def test_a_batch_that_no_teacher_can_score_teaches_nothing(batch, name):
    scores, teachers, present = batch
    found = loss(scores, teachers, present & False, distill_loss=name, rescale=True)
    found.backward()
    assert found == 0
    assert not scores.grad.any()


def test_identical_captions_give_the_relational_loss_no_angle_and_no_large_gradient():
    torch.manual_seed(0)
    student, teacher = ([torch.randn(4, 768)[[0, 0, 1, 2]].requires_grad_() for _ in "tv"] for _ in range(2))
    relational_loss(student, [teacher], torch.ones(1, 4, dtype=torch.bool)).backward()
    assert all(0 < vectors.grad.abs().max() < 1 for vectors in student)


def test_the_relational_loss_equals_its_formula():
    torch.manual_seed(0)
    student, *teachers = [[torch.randn(5, width, requires_grad=True) for _ in "tv"] for width in (3, 4, 6)]
    present = torch.ones(2, 5, dtype=torch.bool)
    present[1, 2] = False

    def relations(e, real):
        distances = {(i, j): math.dist(e[i].tolist(), e[j].tolist()) for i, j in product(real, repeat=2) if i != j}
        angles = {
            (i, j, k): torch.cosine_similarity(e[j] - e[i], e[k] - e[i], dim=0).item()
            for i, j, k in product(real, repeat=3)
            if i not in (j, k)
        }
        return {key: own / statistics.fmean(distances.values()) for key, own in distances.items()}, angles

    expected = 0
    for side, real in enumerate([range(5), [0, 1, 3, 4]]):
        ours, first, second = (relations(own[side], real) for own in (student, *teachers))
        for term, (weight, count) in enumerate([(1, 25), (2, 125)]):
            errors = (own - (first[term][key] + second[term][key]) / 2 for key, own in ours[term].items())
            expected += weight * sum(map(huber, errors)) / count
    found = relational_loss(student, teachers, present)
    found.backward()
    assert found.item() == pytest.approx(expected, rel=1e-4)
    assert all(0 < own.grad.abs().max() < 1 for own in student)
