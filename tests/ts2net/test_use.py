import shutil

import numpy as np
import pytest
import torch

from teachtext import Workspace
from teachtext.base.errors import InputError, MissingFeaturesError, StorageError
from teachtext.datasets.dataset import Clip
from teachtext.store.feature import segment_paths
from teachtext.store.segment import Rows, Segment
from tests.ts2net.started import loader

QUICK = {"model": "ts2net", "epochs": 2, "batch_size": 8, "device": "cpu"}
LIGHT = {"model": "moee", "epochs": 2, "batch_size": 8, "device": "cpu"}


def copied(bars, tmp_path):
    return Workspace(shutil.copytree(bars.workspace.path, tmp_path / "copy"))


def test_the_shift_learns_the_direction_of_motion_and_a_mean_of_frames_cannot(bars):
    options = {**QUICK, "epochs": 60, "batch_size": 16, "learning_rate": 3e-3, "backbone_rate": 3e-3}
    options |= {"experts": bars.tokens["clip"], "selection": False, "matching": False}
    options |= {"keep_best": False, "qb_norm": False}

    def held_out_scores(name, shift):
        bars.workspace.train("bars", name=name, shift=shift, **options)
        results = bars.workspace.search("bars", "right", run=name, top=99, only="pictures")
        found = {own["video"]: own["score"] for own in results}
        return ([found[own] for own in sorted(found) if own.startswith(f"test-{way}")] for way in ("right", "left"))

    right, left = held_out_scores("shifted", True)
    assert min(right) > max(left) + 0.1
    right, left = held_out_scores("unshifted", False)
    assert right == pytest.approx(left, abs=1e-3)


@pytest.mark.parametrize("backbone", ["clip", "siglip"])
def test_it_is_taught_evaluated_and_searched_and_teaches_a_light_student(bars, backbone):
    workspace, name = bars.workspace, f"ts2-{backbone}"
    workspace.distill("bars", name=name, teachers="zero-shot", experts=bars.tokens[backbone], **QUICK)
    assert [own["epoch"] for own in workspace.runs.finished(name).history()["epochs"]] == [0, 1, 2]
    (result,) = workspace.evaluate(name)
    assert (result["videos"], result["queries"]) == (8, 8)
    assert [result] == workspace.evaluate(name)
    found = workspace.search("bars", "a bar that moves", run=name, top=99)
    assert len(found) == 29 and {own["time"] for own in found} <= {0, 1, 2, 3}

    workspace.distill("bars", name=f"taught-{backbone}", teachers=name, **LIGHT)
    workspace.train("bars", name=f"untaught-{backbone}", **LIGHT)
    taught, untaught = (workspace.runs.finished(f"{own}-{backbone}") for own in ("taught", "untaught"))
    assert list(taught.teachers) == [name]
    assert set(taught.architecture.inputs.pins.experts) == set(bars.plain.values())
    assert taught.history()["epochs"][0]["loss"] > untaught.history()["epochs"][0]["loss"]


def test_the_papers_recipe_has_no_gates_and_trains(bars):
    bars.workspace.train("bars", name="paper", recipe="msrvtt/ts2net", epochs=1, rounds=1, device="cpu")
    assert not bars.workspace.runs.finished("paper").architecture.options["gated"]
    assert bars.workspace.evaluate("paper")[0]["videos"] == 8


def test_a_frozen_backbone_with_nothing_new_is_refused(bars):
    with pytest.raises(InputError, match="nothing to train"):
        bars.workspace.train("bars", name="still", backbone_rate=0.0, shift=False, selection=False, **QUICK)


def test_extract_says_the_disk_that_tokens_take_before_it_starts(bars, workspace, clips, caplog, monkeypatch):
    source = {"videos": clips.videos, "captions": clips.captions, "experts": bars.tokens["siglip"], "frames": 3}
    estimate = workspace.extract("d", **source, dry_run=True)["token_bytes"]
    assert "0.1 MB of disk" in caplog.text
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(10, 5, 5))
        with pytest.raises(InputError, match="fewer --frames"):
            workspace.extract("d", **source)
    assert not workspace.datasets.pins("d").labelled()
    assert workspace.extract("d", **source)["token_bytes"] == estimate
    pins = workspace.datasets.pins("d")
    features = map(workspace.cache.open, pins.labelled().values())
    assert estimate == sum(2 * own.width * sum(own.lengths.values()) for own in features)
    assert "token_bytes" not in workspace.extract("d")
    assert not pins.aligned()

    assert workspace.train("d", name="default", epochs=1, device="cpu")["model"] == "ts2net"
    for model in ("moee", "zero-shot"):
        with pytest.raises(MissingFeaturesError, match="teachtext extract d"):
            workspace.train("d", name="other", model=model)


def test_the_cut_is_remembered_and_a_wrong_one_is_refused(bars, tmp_path, clips):
    workspace, name = copied(bars, tmp_path), bars.tokens["clip"]
    assert workspace.datasets.pins("bars").experts[name].settings == {"frames": 4, "frozen": 2}
    workspace.extract("d", videos=clips.videos, experts=name, frames=1, frozen_blocks=1)
    assert workspace.extract("d")["features"][f"experts/{name}"]["cached"] == 6
    with pytest.raises(InputError, match="from 0 to 3"):
        workspace.extract("d", frozen_blocks=4)
    with pytest.raises(InputError, match="--experts siglip-tokens"):
        workspace.extract("e", videos=clips.videos, experts=bars.plain["clip"], frozen_blocks=1)


def test_features_and_models_that_do_not_fit_are_refused(bars):
    tokens, plain = bars.tokens["clip"], bars.plain["clip"]
    for options, message in (
        ({"model": "moee", "experts": tokens}, "does not read"),
        ({"model": "moee", "text": tokens}, "does not read"),
        ({"model": "ts2net", "experts": plain}, "one backbone"),
        ({"model": "ts2net", "experts": tokens, "text": bars.tokens["siglip"]}, "one backbone"),
        ({"model": "ts2net", "top_k": 17}, "16 patches"),
    ):
        with pytest.raises(InputError, match=message):
            bars.workspace.train("bars", name="refused", **options)


def test_tokens_are_streamed_and_checked_once_and_outlast_a_compaction(bars, tmp_path, monkeypatch):
    workspace, reads, read = copied(bars, tmp_path), [], Segment._read
    own, _ = loader(workspace, "bars", bars.tokens["clip"])
    spec, video = own.inputs.experts[0].spec, workspace.datasets.load("bars").videos[-1]
    ((_, rows),) = workspace.cache.open(spec).read([video.key])
    workspace.cache.write(spec, {"0" * len(video.key): Rows(rows.values, rows.times)})
    gallery = own.gallery([Clip(video), Clip(video, 1.0, 2.0)])
    assert gallery.experts[0].values.tolist() == [0, 1, 2, 3, 1, 2]

    def check():
        (batch,) = gallery.take(torch.tensor([1, 0]))
        np.testing.assert_array_equal(batch.values[batch.mask], rows.values[[1, 2, 0, 1, 2, 3]])

    workspace.cache_compact()
    assert len(segment_paths(workspace.cache.feature_folder(spec))) == 1
    check()
    monkeypatch.setattr(Segment, "_read", lambda self, name: reads.append(name) or read(self, name))
    check()
    assert "values" not in reads


def test_damaged_tokens_are_found_before_training(bars, tmp_path):
    workspace = copied(bars, tmp_path)
    own, _ = loader(workspace, "bars", bars.tokens["clip"])
    with (own.features[0].segments[0].path / "values/c.0.0").open("r+b") as file:
        file.write(b"damage")
    with pytest.raises(StorageError, match="checksum"):
        own.gallery([Clip(video) for video in workspace.datasets.load("bars").videos])
