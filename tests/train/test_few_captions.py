"""With few captions, training must not end below plain search."""

import logging

import pytest
import torch

from teachtext.base.errors import EncoderError, InputError
from teachtext.retriever import Retriever
from teachtext.train import folds
from tests.search.world import World
from tests.synthetic import fill

HARMFUL = {"learning_rate": 0.3, "epochs": 4}


@pytest.mark.parametrize(("train", "val"), [(5, 0), (24, 0), (24, 3)])
def test_without_a_clear_gain_a_run_scores_exactly_as_plain_search(workspace, caplog, train, val):
    caplog.set_level(logging.INFO, "teachtext")
    World(workspace).add(train, "train").add(val, "val").add(20, "test")
    summary = workspace.train("d", name="few", **HARMFUL)
    assert (summary["best_epoch"], summary["hub_correction"]) == (0, "neighbours")
    assert val or "keeps the untrained scorer" in caplog.text
    workspace.train("d", name="last", keep_best=False, **HARMFUL)
    plain, few, last = (result["t2v"] for result in workspace.evaluate("d", "few", "last"))
    assert few == plain
    assert last["geomean"] < plain["geomean"]


def test_a_gain_that_cross_validation_shows_is_kept(workspace):
    fill(workspace, val=0, test=40, hub=3)
    assert workspace.train("toy", name="few", learning_rate=0.01, epochs=10)["best_epoch"] == 10
    plain, few = (result["t2v"]["geomean"] for result in workspace.evaluate("toy", "few"))
    assert few > plain


def test_each_clip_is_tested_once_by_a_student_that_has_not_seen_it(workspace, monkeypatch):
    def recorded(*arguments):
        found.extend(real(*arguments))
        return found

    found, real = [], folds._folds
    monkeypatch.setattr(folds, "_folds", recorded)
    toy = fill(workspace, train=25, val=0)
    workspace.distill("toy", name="student", teachers="zero-shot", epochs=1)
    everything = sorted(clip.video.name for clip in toy.clips("train"))
    assert sorted(clip.video.name for _, held_out in found for clip in held_out.gallery.clips) == everything
    for step, held_out in found:
        clips = [*step.examples.gallery.clips, *held_out.gallery.clips]
        assert sorted(clip.video.name for clip in clips) == everything
        teacher, gallery = step.teachers[0], step.examples.gallery
        frames = gallery.take(torch.arange(len(gallery.clips)))[0]
        means = (torch.nn.functional.normalize(frames.values, dim=2) * frames.mask[..., None]).sum(dim=1)
        assert torch.cosine_similarity(teacher.videos[0], means).min() > 0.999


def test_a_cache_trains_where_its_encoders_are_missing(workspace, world, monkeypatch, caplog):
    def unavailable(*arguments):
        raise EncoderError("Its weights are gone.")

    monkeypatch.setattr(Retriever, "encode_generic", unavailable)
    assert workspace.train("d", name="away", epochs=1)["hub_correction"] is None
    assert caplog.text.count("Its weights are gone") == 1


def test_evaluate_says_what_to_do_when_all_videos_train(workspace):
    World(workspace).add(5, "train")
    workspace.train("d", name="few", epochs=1)
    with pytest.raises(InputError, match=r"All 5 captioned videos train.*test=FILE.*evaluate d --split all"):
        workspace.evaluate("few")
    assert workspace.evaluate("d", split="all")[0]["videos"] == 5
