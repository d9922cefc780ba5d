"""Runs that train on validation data, on several datasets, or on from another run; and their curves."""

import numpy as np
import pytest
import torch

from teachtext.base.errors import InputError, LeakError, MissingFeaturesError
from teachtext.experiments.identity import stored_differences
from tests.datasets.files import write
from tests.synthetic import QUICK, fill, resplit

VIEWS = np.random.default_rng(0).normal(size=(2, 4, 8))
SMALL = {"model": "moee", "epochs": 2, "batch_size": 16, "device": "cpu"}


@pytest.fixture
def toy(workspace):
    return fill(workspace, train=24, val=8, test=8)


@pytest.fixture
def add(workspace, tmp_path):
    """Import a dataset of 20 train, 5 val and 5 test videos, whose features are two views of a hidden vector."""

    def add(name, seed, prefix=None, splits=("train",) * 20 + ("val",) * 5 + ("test",) * 5, faint=False, text="words"):
        hidden = np.random.default_rng(seed).normal(size=(30, 4))
        ids = [f"{prefix or name}{index}" for index in range(30)]
        lines = [f"{video},about {video},{split}\n" for video, split in zip(ids, splits, strict=True)]
        write(tmp_path, {"c.csv": "video,caption,split\n" + "".join(lines)})
        others = {"faint": np.full(8, 1e-6)} if faint else {}  # It makes the import store the rest at another scale.
        np.savez(tmp_path / "v.npz", **dict(zip(ids, hidden @ VIEWS[0], strict=True)), **others)
        np.savez(tmp_path / "t.npz", **dict(zip(ids, hidden @ VIEWS[1], strict=True)))
        workspace.import_(name, tmp_path / "v.npz", name="look", captions=tmp_path / "c.csv")
        workspace.import_(name, tmp_path / "t.npz", name=text, modality="sentence")

    return add


def weights(workspace, name):
    return workspace.retriever(name, device="cpu").model.state_dict()


def assert_same_weights(workspace, first, second):
    torch.testing.assert_close(weights(workspace, first), weights(workspace, second), rtol=0, atol=0)


def test_training_on_val_equals_training_on_a_dataset_without_that_split(workspace, toy):
    resplit(workspace, toy, "whole", {"train": "train", "val": "train", "test": "test"})
    workspace.train("whole", name="expected", **QUICK)
    summary = workspace.train("toy", name="run", train_on_val=True, **QUICK)
    assert (summary["best_epoch"], summary["val"]) == (3, None)
    assert_same_weights(workspace, "run", "expected")
    with pytest.raises(InputError, match="QB-Norm chooses"):
        workspace.train("toy", name="tuned", train_on_val=True, hubs="qb-norm", **QUICK)
    with pytest.raises(LeakError, match="--train-on-val"):
        workspace.evaluate("run", split="val")
    with pytest.raises(LeakError, match="8 val videos"):
        workspace.distill("toy", name="student", teachers="run", **QUICK)
    student = workspace.distill("toy", name="student", teachers="run,words", train_on_val=True, **QUICK)
    assert all(workspace.runs.finished(name).trains_on_val for name in student["teachers"])
    with pytest.raises(InputError, match=r"differs in .*--train-on-val"):
        workspace.train("toy", name="run", **QUICK)


def test_a_run_starts_from_the_weights_and_inherits_what_they_saw(workspace, add):
    add("a", 1)
    add("b", 2)
    workspace.train("a", name="first", seeds=2, **SMALL)
    frozen = workspace.train("b", name="next", init="first", seeds=2, epochs=1, learning_rate=1e-12)
    assert [run["model"] for run in frozen] == ["moee"] * 2
    for seed in (0, 1):
        ours, theirs = (workspace.retriever(f"{name}-seed{seed}").model for name in ("next", "first"))
        torch.testing.assert_close(dict(ours.named_parameters()), dict(theirs.named_parameters()))
        assert workspace.runs.finished(f"next-seed{seed}").history()["epochs"][0]["epoch"] == 0
    assert workspace.evaluate("next")[0]["series"]["runs"] == ["next-seed0", "next-seed1"]
    with pytest.raises(LeakError, match="25 videos of 'a'"):
        workspace.evaluate("next", dataset="a", split="all")
    with pytest.raises(InputError, match="differs in --init"):
        workspace.train("b", name="next-seed0", init="first-seed1", epochs=1, learning_rate=1e-12)

    add("turned", 1, prefix="a", splits=("test",) * 5 + ("train",) * 25)
    with pytest.raises(LeakError, match="of --init has seen 5 test videos"):
        workspace.train("turned", name="leaky", init="first-seed0")


def test_a_start_that_does_not_fit_is_refused_and_one_in_a_sweep_goes_first(workspace, toy, tmp_path):
    (file := tmp_path / "s.toml").write_text(
        'dataset = "toy"\nepochs = 1\n[runs.first]\nmodel = "ce"\nwidth = 8\n[runs.next]\ninit = "first"'
    )
    assert [run["finished"] for run in workspace.sweep(file)] == [True, True]
    assert stored_differences(*map(workspace.runs.finished, ("first", "next"))) == ["--init"]
    workspace.train("toy", name="zero", model="zero-shot")
    for options, message in (
        ({"width": 4}, "do not fit"),
        ({"text": "words"}, "other features"),
        ({"model": "moee"}, "leave out --model"),
        ({"init": "zero"}, "no weights"),
        ({"init": "typo"}, "no run 'typo'"),
    ):
        with pytest.raises(InputError, match=message):
            workspace.train("toy", name="run", **{"init": "first", **options})


def test_several_datasets_train_together_each_at_its_own_scale(workspace, add):
    add("a", 1)
    add("b", 2)
    add("scaled", 2, prefix="b", faint=True)
    workspace.train("a", name="run", also="b", **SMALL)
    workspace.train("a", name="scaled", also="scaled", **SMALL)
    assert_same_weights(workspace, "run", "scaled")
    seen = workspace.runs.finished("run").seen()
    assert (len(seen.trained), len(seen.selected)) == (40, 5)
    assert workspace.evaluate("run", dataset="b")[0]["videos"] == 5
    with pytest.raises(LeakError, match="20 videos of 'b'"):
        workspace.evaluate("run", dataset="b", split="all")
    [teacher] = workspace.distill("a", name="student", also="b", **SMALL)["teachers"]
    assert teacher == "run"
    with pytest.raises(InputError, match="--also"):
        workspace.train("a", name="run", **SMALL)

    add("clash", 3, prefix="a")
    add("unlike", 3, text="other")
    with pytest.raises(InputError, match="both have the id"):
        workspace.train("a", name="bad", also="clash", **SMALL)
    with pytest.raises(MissingFeaturesError, match="'unlike' lacks text/words"):
        workspace.train("a", name="bad", also="unlike", **SMALL)


def test_what_any_dataset_holds_out_does_not_train(workspace, toy):
    resplit(workspace, toy, "other", {"train": "train", "val": "test", "test": "train"})
    workspace.train("toy", name="run", also="other", **QUICK)
    seen = workspace.runs.finished("run").seen()
    assert (seen.trained, seen.selected) == ({video.key for video in toy.videos_in("train")}, set())
    assert workspace.evaluate("run") and workspace.evaluate("run", dataset="other")


def test_a_converted_copy_of_what_the_start_saw_is_recognised(workspace, toy):
    workspace.train("toy", name="first", **QUICK)
    resplit(workspace, toy, "later", {"train": "", "val": "train", "test": "test"})
    workspace.train("later", name="next", init="first", epochs=1)
    converted = [video._replace(key=video.key[::-1], split="test") for video in toy.videos_in("train")]
    workspace.datasets.save(type(toy)(name="converted", videos=converted, captions=toy.captions))
    with pytest.raises(LeakError, match="24 test videos"):
        workspace.evaluate("next", dataset="converted")


def test_curves_hold_the_history_of_a_new_and_of_a_finished_run(workspace, toy, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for _ in range(2):
        workspace.train("toy", name="run", tensorboard=tmp_path / "curves", **QUICK)
        history = workspace.runs.finished("run").history()["epochs"]
        events = EventAccumulator(str(tmp_path / "curves/run")).Reload()
        assert [event.value for event in events.Scalars("train/loss")] == pytest.approx([e["loss"] for e in history])
        assert [event.step for event in events.Scalars("val/geomean")] == [1, 2, 3]
