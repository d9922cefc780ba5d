"""A run is scored on a dataset that it has never seen: on all of it, and on that dataset's own imports."""

import numpy as np
import pytest

from teachtext.base.errors import InputError, LeakError, MissingFeaturesError
from tests.datasets.files import write

VIEWS = np.random.default_rng(0).normal(size=(2, 4, 8))
LEARN = {"model": "moee", "epochs": 15, "batch_size": 16, "learning_rate": 0.01, "device": "cpu", "workers": 1}


@pytest.fixture
def add(workspace, tmp_path):
    """Import videos and captions whose features are two views of a hidden vector."""

    def add(dataset, prefix, seed, count=40, scale=1.0, width=8, name="look", split=""):
        hidden = np.random.default_rng(seed).normal(size=(count, 4))
        ids = [f"{prefix}{index}" for index in range(count)]
        write(tmp_path, {"c.csv": "video,caption\n" + "".join(f"{video},about {video}\n" for video in ids)})
        np.savez(tmp_path / "v.npz", **dict(zip(ids, scale * (hidden @ VIEWS[0])[:, :width], strict=True)))
        np.savez(tmp_path / "t.npz", **dict(zip(ids, hidden @ VIEWS[1], strict=True)))
        workspace.import_(dataset, tmp_path / "v.npz", name=name, captions=f"{split}{tmp_path}/c.csv")
        workspace.import_(dataset, tmp_path / "t.npz", name="words", modality="sentence")

    add("a", "a", seed=1, count=120)
    workspace.train("a", name="run", **LEARN)
    return add


def t2v(workspace, dataset, split="all"):
    return workspace.evaluate("run", dataset=dataset, split=split)[0]["t2v"]


def test_a_run_reads_the_imports_of_another_dataset_at_the_scale_that_it_knows(workspace, add, tmp_path):
    add("b", "b", seed=2)
    [result] = workspace.evaluate("run", dataset="b", split="all")
    assert (result["videos"], result["split"]) == (40, "all")
    assert result["t2v"]["R@1"] > 40  # Chance is 2.5.
    add("stated", "b", seed=2, split="test=")
    assert t2v(workspace, "stated", "test") == result["t2v"]

    # One faint video, which has no caption, makes the import store all the others at another scale.
    videos = dict(np.load(tmp_path / "v.npz"), faint=np.full(8, 1e-6))
    np.savez(tmp_path / "v.npz", **videos)
    workspace.import_("c", tmp_path / "v.npz", name="look", captions=tmp_path / "c.csv")
    workspace.import_("c", tmp_path / "t.npz", name="words", modality="sentence")
    assert workspace.datasets.pins("c").experts["look"].settings["exponent"] > 3
    assert t2v(workspace, "c") == result["t2v"]


def test_the_same_ids_are_read_from_the_named_dataset_and_a_run_keeps_its_own(workspace, add):
    own = workspace.evaluate("run")[0]["t2v"]
    add("flipped", "a", seed=1, count=120, scale=-1.0)
    assert t2v(workspace, "flipped", "test")["MnR"] > 2 * own["MnR"]
    add("a", "a", seed=1, count=120, scale=-1.0)
    assert t2v(workspace, "a", "test") == own


def test_what_does_not_fit_or_was_seen_is_refused(workspace, add):
    with pytest.raises(LeakError, match="Use --split test"):
        t2v(workspace, "a")
    add("narrow", "b", seed=2, width=6)
    with pytest.raises(InputError, match="width 6, and the run was trained on features of width 8"):
        t2v(workspace, "narrow")
    add("renamed", "b", seed=2, name="other")
    with pytest.raises(MissingFeaturesError, match="--name look"):
        t2v(workspace, "renamed")
