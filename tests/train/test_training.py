import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from teachtext.base.errors import InputError, LeakError, MissingFeaturesError
from teachtext.base.files import text_key
from teachtext.batches import tensors
from teachtext.batches.rows import part_of
from teachtext.datasets.dataset import Caption, Clip, Video
from teachtext.store.segment import ABSENT, Rows
from teachtext.train import loop
from teachtext.train.config import Training
from teachtext.train.losses.base import Batch
from tests.synthetic import EXPERTS, QUICK, fill, resplit, spec

CHANCE = 22  # The geometric mean of a random ranking of 20 videos.


@pytest.fixture
def toy(workspace):
    return fill(workspace)


def weights(workspace, name):
    return load_file(workspace.runs.finished(name).weights_path)


def assert_same_weights(workspace, first, second):
    torch.testing.assert_close(weights(workspace, first), weights(workspace, second), atol=0, rtol=0)


@pytest.mark.parametrize(("model", "loss"), [("moee", "max-margin"), ("ce", "infonce"), ("ce+", "max-margin")])
def test_models_learn_to_retrieve_unseen_videos(workspace, toy, model, loss):
    options = {**QUICK, "epochs": 15, "learning_rate": 0.01}
    workspace.train("toy", name="run", loss=loss, text="words", **{**options, "model": model})
    (result,) = workspace.evaluate("run")
    assert (result["videos"], result["queries"], result["left_out"]) == (20, 60, 0)
    assert min(result["t2v"]["geomean"], result["v2t"]["geomean"]) > 3 * CHANCE


def test_zero_shot_is_the_cosine_with_the_mean_of_unit_frames(workspace, toy):
    workspace.train("toy", name="zero", model="zero-shot")
    clips = toy.clips("test")

    def unit(x):
        return x / np.linalg.norm(x, axis=-1, keepdims=True)

    def read(own, keys):
        return [rows.values.astype(float) for _, rows in sorted(workspace.cache.open(own).read(keys))]

    videos = np.array([unit(unit(rows).mean(0)) for rows in read(spec("look"), [clip.video.key for clip in clips])])
    texts = np.concatenate(read(spec("look", "sentence"), [text_key(text) for clip in clips for text in clip.captions]))
    ranks = [1 + (row > row[index // 3]).sum() for index, row in enumerate(texts @ videos.T)]
    assert workspace.evaluate("zero")[0]["t2v"]["MnR"] == pytest.approx(np.mean(ranks))


def test_the_seed_alone_decides_the_weights(workspace, toy):
    state = torch.get_rng_state()
    workspace.train("toy", name="a", experts="look,move,hear", **QUICK)
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    workspace.train("toy", name="b", experts="hear,move,look", **QUICK)
    workspace.train("toy", name="c", seed=1, **QUICK)
    assert_same_weights(workspace, "a", "b")
    assert not torch.equal(*(weights(workspace, name)["text_projection.weight"] for name in "ac"))


def test_mapped_features_give_the_same_weights_as_resident_ones(workspace, toy, monkeypatch):
    workspace.distill("toy", name="resident", text="words", **QUICK)
    monkeypatch.setattr(tensors, "ALWAYS_FITS", 0)
    monkeypatch.setattr(tensors, "_free_memory", lambda: 0)
    workspace.distill("toy", name="mapped", text="words", **QUICK)
    assert_same_weights(workspace, "resident", "mapped")


def test_a_killed_run_resumes_and_ends_where_an_unbroken_one_does(workspace, toy):
    options = {**QUICK, "epochs": 30, "text": "words", "teachers": "zero-shot"}
    script = (
        "import teachtext, teachtext.experiments.job as job; job.SAVE_SECONDS = 0; "
        f"teachtext.Workspace({str(workspace.path)!r}).distill('toy', name='killed', **{options!r})"
    )
    state = workspace.path / "runs/killed/resume.safetensors"
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while not state.exists() and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    with pytest.raises(InputError, match="has not finished"):
        workspace.evaluate("killed")
    assert state.exists()
    for name in ("killed", "unbroken"):
        workspace.distill("toy", name=name, **options)
    assert_same_weights(workspace, "killed", "unbroken")
    assert len({(workspace.path / "runs" / name / "history.json").read_text() for name in ("killed", "unbroken")}) == 1
    assert not state.exists()


def test_the_kept_epoch_is_the_best_on_validation_data(workspace, toy):
    summary = workspace.train("toy", name="run", **{**QUICK, "epochs": 8, "learning_rate": 0.05})
    epochs = json.loads((workspace.path / "runs/run/history.json").read_text())["epochs"]
    assert summary["val"]["geomean"] == max(epoch["val"]["geomean"] for epoch in epochs)
    assert workspace.evaluate("run", split="val", qb_norm=False)[0]["t2v"] == summary["val"]


def test_without_validation_data_the_last_epoch_is_kept(workspace):
    fill(workspace, val=0)
    summary = workspace.train("toy", name="run", **QUICK)
    assert (summary["best_epoch"], summary["val"]) == (3, None)


@pytest.mark.parametrize(("clips", "sizes"), [(130, [64, 66]), (160, [64, 64, 32]), (20, [20])])
def test_a_small_remainder_joins_the_batch_before_it(clips, sizes):
    batches = loop.epoch_batches(torch.arange(clips), Training(), np.random.default_rng(0))
    assert [len(batch) for batch in batches] == sizes


@pytest.mark.parametrize("clips", [2, 4, 5, 9, 10])
def test_an_epoch_draws_one_caption_of_each_clip_and_no_batch_of_one(clips):
    random = np.random.default_rng(clips)
    clip_of = torch.repeat_interleave(torch.tensor(random.integers(1, 4, clips)))
    epochs = [loop.epoch_batches(clip_of, Training(batch_size=4), random) for _ in range(50)]
    assert all(sorted(clip_of[torch.cat(batches)].tolist()) == list(range(clips)) for batches in epochs)
    assert {len(batch) for batches in epochs for batch in batches} <= {2, 3, 4, 5}
    assert len(torch.cat([torch.cat(batches) for batches in epochs]).unique()) == len(clip_of)


def test_a_name_is_reused_only_by_the_same_configuration(workspace, toy, monkeypatch):
    first = workspace.train("toy", name="run", **QUICK)
    monkeypatch.setattr(loop, "train", pytest.fail)
    assert workspace.train("toy", name="run", **QUICK) == first
    with pytest.raises(InputError, match="differs in --seed, --text"):
        workspace.train("toy", name="run", seed=1, text="words", **QUICK)


def test_distill_trains_the_teachers_that_it_lacks_and_reuses_the_rest(workspace, toy):
    workspace.train("toy", name="mine", text="pieces", **QUICK)
    first = workspace.distill("toy", name="first", text="words", **QUICK)
    assert len(first["teachers"]) == 4
    assert "mine" in first["teachers"]
    before = workspace.runs.names()
    second = workspace.distill("toy", name="second", text="words", distill_weight=2, **QUICK)
    assert second["teachers"] == first["teachers"]
    assert workspace.runs.names() == sorted([*before, "second"])


def test_a_step_is_taught_the_scores_of_its_own_captions_and_videos(workspace, toy, monkeypatch):
    workspace.train("toy", name="teacher", text="pieces", **{**QUICK, "epochs": 15, "learning_rate": 0.01})
    seen, scores = [], Batch.teacher_scores
    monkeypatch.setattr(Batch, "teacher_scores", lambda batch: seen.append(scores(batch)[0][0]) or scores(batch))
    workspace.distill("toy", name="student", text="words", teachers="teacher", **QUICK)
    hits = torch.cat([scores.argmax(dim=1) == torch.arange(len(scores)) for scores in seen])
    assert len(hits) == 3 * 60
    assert hits.float().mean() > 0.6


def test_a_distillation_weight_of_zero_is_plain_training(workspace, toy):
    workspace.train("toy", name="plain", **QUICK)
    workspace.distill("toy", name="untaught", teachers="words", distill_weight=0, **QUICK)
    workspace.distill("toy", name="taught", teachers="words", **QUICK)
    assert_same_weights(workspace, "plain", "untaught")
    assert not torch.equal(*(weights(workspace, name)["text_projection.weight"] for name in ("plain", "taught")))


def test_no_test_score_is_given_on_videos_that_a_run_or_its_teacher_saw(workspace, toy):
    resplit(workspace, toy, "swapped", {"train": "test", "val": "val", "test": "train"})
    resplit(workspace, toy, "untested", {"train": "", "val": "val", "test": "train"})
    resplit(workspace, toy, "on-val", {"train": "train", "val": "test", "test": ""})
    workspace.train("toy", name="teacher", **QUICK)
    workspace.distill("untested", name="student", teachers="teacher", **QUICK)
    for run, dataset in (("teacher", "swapped"), ("student", "swapped"), ("teacher", "on-val")):
        with pytest.raises(LeakError, match="has seen"):
            workspace.evaluate(run, dataset=dataset)
    with pytest.raises(LeakError, match="teacher 'teacher' has seen 60 test videos"):
        workspace.distill("swapped", name="other", teachers="words,teacher", **QUICK)
    assert workspace.runs.names() == ["student", "teacher"]


def test_a_training_copy_of_a_test_video_is_left_out(workspace, toy):
    copy = toy.videos[-1]._replace(name="copy.mp4", split="train")
    captions = [*toy.captions, Caption("copy.mp4", toy.captions[-1].text)]
    workspace.datasets.save(replace(toy, videos=[*toy.videos, copy], captions=captions))
    workspace.train("toy", name="run", **QUICK)
    assert copy.key not in workspace.runs.finished("run").seen().trained
    assert workspace.evaluate("run")[0]["videos"] == 20


def test_videos_that_failed_or_lack_every_expert_are_left_out_by_name(workspace, toy):
    bad = Video("bad.mp4", text_key("bad"), "test")
    captions = [*toy.captions, Caption(bad.name, toy.captions[0].text)]
    workspace.datasets.save(replace(toy, videos=[*toy.videos, bad], captions=captions))
    workspace.train("toy", name="run", experts="hear", **QUICK)
    with pytest.raises(MissingFeaturesError, match=r"bad\.mp4.*teachtext extract toy --run run"):
        workspace.evaluate("run")
    workspace.cache.write(spec("hear", EXPERTS["hear"][0]), {}, {bad.key: "cut short"})
    (result,) = workspace.evaluate("run")
    assert result["left_out_videos"] == [*(f"{index}.mp4" for index in range(72, 92, 3)), "bad.mp4"]
    assert (result["videos"], result["left_out"]) == (13, 8)


@pytest.mark.parametrize(
    ("start", "end", "modality", "expected"),
    [
        (None, None, "picture", [1, 3, 5, 7]),
        (2.0, 6.0, "picture", [3, 5]),
        (4.0, None, "picture", [5, 7]),
        (3.2, 3.9, "picture", [3]),
        (3.2, 3.9, "speech", []),
        (20.0, 30.0, "picture", []),
    ],
)
def test_a_timed_caption_selects_its_own_rows(start, end, modality, expected):
    times = np.array([1.0, 3.0, 5.0, 7.0])
    assert (
        part_of(Rows(times[:, None], times), Clip(Video("a", "a"), start, end), modality).values[:, 0].tolist()
        == expected
    )


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [(200, 205, [2]), (30, 40, [1]), (29, 39, [1]), (10, 60, [0, 1, 2]), (280, None, [2]), (5, 5, [0]), (900, 910, [])],
)
def test_a_timed_caption_selects_the_scenes_that_stand_for_it(start, end, expected):
    rows = Rows(np.arange(3)[:, None], np.array([15.0, 35, 50]), np.array([[0.0, 30], [30, 40], [40, 300]]))
    part = part_of(rows, Clip(Video("a", "a"), start, end), "picture")
    assert part.values[:, 0].tolist() == expected
    assert all(0 <= time <= (end or 300) - start for time in part.times)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "--epochs is 0. Expected int >= 1"),
        ({"learning_rate": float("nan")}, "--learning-rate"),
        ({"model": "bert"}, "Use one of aligned, matched"),
        ({"epoch": 3}, "no training option 'epoch'"),
        ({"text": "gpt2"}, "teachtext extract toy --text gpt2"),
        ({"model": "moee", "text": ["words", "pieces"], "fuse": "mean"}, "one width"),
        ({"model": "aligned", "text": "words"}, "have both name one of: look"),
        ({"model": "mmt", "width": 10}, "multiple of 4"),
        ({"model": "ce", "max_rows": "3,4"}, "one each for sound, speech, ocr"),
        ({"denoise": 40}, "--denoise needs teachers"),
        ({"recipe": "msrvtt/clip"}, "For msrvtt, use one of: msrvtt/moee"),
        ({"model": "zero-shot", "text": "words"}, "one aligned expert"),
        ({"precision": "float32"}, "option of extract"),
        ({"temperature": 2}, "--temperature needs teachers"),
        ({"epochs": [3]}, "Expected int"),
        ({"model": 3}, "Expected str"),
        ({"seeds": "many"}, "--seeds is 'many'"),
        ({"workers": "two"}, "--workers is 'two'"),
        ({"model": "ce", "width": 16384, "text": "words", "text_clusters": 1024}, "million weights"),
        ({"device": "tpu"}, "no device 'tpu'"),
    ],
)
def test_wrong_options_are_named_and_take_no_run_name(workspace, toy, options, message):
    with pytest.raises((InputError, MissingFeaturesError), match=message):
        workspace.train("toy", name="run", **options)
    assert workspace.runs.names() == []


def test_an_expert_that_no_training_video_has_is_not_scored_with_random_weights(workspace, toy):
    items = {own.key: Rows(np.ones((1, 4)), np.zeros(1)) if own.split == "test" else ABSENT for own in toy.videos}
    workspace.cache.write(spec("rare"), items)
    workspace.datasets.pin("toy", "experts/rare", spec("rare"))
    assert sorted(workspace.train("toy", name="run", **QUICK)["experts"]) == sorted(EXPERTS)
    with pytest.raises(MissingFeaturesError, match="Fewer than two training videos"):
        workspace.train("toy", name="asked", experts="experts/look,rare", **QUICK)


def test_a_timed_caption_is_refused_for_rows_without_times():
    with pytest.raises(InputError, match="--rate"):
        part_of(Rows(np.ones((3, 2))), Clip(Video("a", "a"), 1.0, 2.0, ("a caption",)), "features")


def test_a_student_may_have_the_name_of_a_teacher_s_embedding(workspace, toy):
    first, again = (workspace.distill("toy", name="words", teachers="words,pieces", **QUICK) for _ in range(2))
    assert first == again
