"""Clips of one video that overlap are never each other's negatives."""

import csv
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from teachtext.batches.overlaps import Overlaps
from teachtext.cli.results import show_evaluation
from teachtext.datasets.dataset import Clip, Video
from teachtext.evaluate.metrics import rank
from teachtext.train.losses.ranking import InfoNCE, MaxMargin
from teachtext.train.step import Step
from tests.synthetic import QUICK, batch_of, fill


def overlap(first, second):
    end = min(math.inf if clip.end is None else clip.end for clip in (first, second))
    return first.video == second.video and max(first.start or 0, second.start or 0) < end


@pytest.mark.parametrize("seed", range(10))
def test_ranks_equal_the_plain_definition(seed):
    random = np.random.default_rng(seed)
    spans = [(None, None), (0, 4), (4, 8), (3, 5), (9, 10), (9.5, None)]
    clips = [Clip(Video(name, name), *spans[at]) for name in "abc" for at in random.permutation(6)[:4]]
    clip_of = np.repeat(np.arange(len(clips)), random.integers(1, 3, len(clips)))
    scores = random.integers(-3, 4, (len(clip_of), len(clips))) / 4
    linked = np.linalg.matrix_power(np.array([[overlap(a, b) for b in clips] for a in clips]), len(clips))
    groups = {tuple(np.flatnonzero(row)) for row in linked}

    def place(own, rivals):
        return 1 + sum(rival > own for rival in rivals) + sum(rival == own for rival in rivals) / 2

    t2v = [
        place(
            row[own],
            [max((row[at] for at in group if not overlap(clips[at], clips[own])), default=-9) for group in groups],
        )
        for row, own in zip(scores, clip_of, strict=True)
    ]
    v2t = [
        place(column[clip_of == at].max(), column[[not overlap(clips[own], clips[at]) for own in clip_of]])
        for at, column in enumerate(scores.T)
    ]
    matrix, overlaps = torch.tensor(scores).float(), Overlaps.find(clips, [clip.video.name for clip in clips], "cpu")
    for tile in (5, None):
        found = rank(lambda rows, columns: matrix[rows, columns], torch.tensor(clip_of), len(clips), tile, overlaps)
        assert [own.tolist() for own in found] == [t2v, v2t]


@pytest.mark.parametrize("loss", [InfoNCE(), MaxMargin(margin=5)])
def test_a_pair_that_is_no_negative_gets_no_gradient(loss):
    batch = batch_of(torch.rand(3, 3).requires_grad_())
    batch.negatives[0, 1] = batch.negatives[1, 0] = False
    loss(batch).backward()
    assert torch.equal(batch.scores.grad > 0, batch.negatives)


@pytest.mark.parametrize("spans", [[(0, 8), (0.1, 8), (0, 8)], [(None, None), (0, 8), (0, 9)]])
def test_nearly_equal_spans_change_no_score_and_no_count(workspace, spans, monkeypatch):
    toy = fill(workspace)
    workspace.train("toy", name="zero", model="zero-shot")
    (untimed,) = workspace.evaluate("zero")
    timed = [caption._replace(start=spans[at % 3][0], end=spans[at % 3][1]) for at, caption in enumerate(toy.captions)]
    workspace.datasets.save(replace(toy, captions=timed))
    (result,) = workspace.evaluate("zero")
    assert (result["videos"], result["t2v"]) == (20, untimed["t2v"])

    checked, make_batch = [], Step.batch

    def checking(step, captions):
        batch, clips = make_batch(step, captions), step.examples.queries.clip_of[captions].tolist()
        videos = [step.examples.gallery.clips[at].video for at in clips]
        checked.append(batch.negatives.tolist() == [[first != second for first in videos] for second in videos])
        return batch

    monkeypatch.setattr(Step, "batch", checking)
    workspace.train("toy", name="run", **QUICK)
    assert checked and all(checked)


@pytest.mark.parametrize(("videos", "too_few"), [(1, True), (19, True), (20, False)])
def test_every_format_gives_the_number_of_videos_and_says_when_they_are_too_few(workspace, caplog, videos, too_few):
    fill(workspace, test=videos)
    workspace.train("toy", name="zero", model="zero-shot")
    results = workspace.evaluate("zero")
    assert results[0]["too_few_videos"] == ("mean little" in caplog.text) == too_few
    for style in ("table", "markdown", "latex", "csv"):
        assert "videos" in show_evaluation(results, style)
    assert all(("mean little" in show_evaluation(results, style)) == too_few for style in ("markdown", "latex"))
    assert next(csv.DictReader(show_evaluation(results, "csv").splitlines()))["too_few_videos"] == str(too_few)
